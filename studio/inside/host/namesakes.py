"""Keeps a mock that is attached to nothing from being passed over, where the user's code calls the function itself."""

import inspect
from collections.abc import Iterable
from types import FunctionType

from ..files import own_modules
from ..functions import body_of
from .modules import is_users, namespace_of


def guard_namesakes(mocks: Iterable[str]) -> None:
    """Has each of the user's functions and methods that has the name of a mock ask the studio before it runs."""
    names = set(mocks)
    for module in list(own_modules):
        namespace = namespace_of(module)
        classes = [vars(value) for value in list(namespace.values()) if issubclass(type(value), type)]
        for holder in (namespace, *classes):
            for name in names.intersection(holder):
                function = inspect.unwrap(holder[name])
                is_a_def = type(function) is FunctionType and function.__name__ == name
                if is_a_def and is_users(function.__code__.co_filename):
                    body_of(function)
