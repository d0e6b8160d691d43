"""What importing libraries ahead of the user's code takes for granted, and whether that code leaves it true."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from itertools import accumulate
from types import BuiltinFunctionType, FunctionType
from typing import Any

from studio.agents.host.modules import is_installed, namespace_of


def _borrowed(module: str) -> Iterator[Any]:
    """The functions and classes of other packages that a module has taken, by name or as a base."""
    package = module.partition(".")[0]
    for value in list(namespace_of(module).values()):
        if issubclass(type(value), type):
            candidates = [value, *value.__bases__]
        elif type(value) in (FunctionType, BuiltinFunctionType):
            candidates = [value]
        else:
            continue
        yield from (each for each in candidates if str(each.__module__).partition(".")[0] != package)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


class Premises:
    def __init__(self) -> None:
        self._variables: dict[str, str | None] = {}
        """The environment variables that the libraries read, and their values then."""
        self._folder: str | None = None
        self._top_names: set[str] = set()
        self._top_modules: dict[str, object] = {}
        self._borrowed: dict[tuple[str, str], object] = {}
        """By the module and name at which a patch would replace each, too late for the library that holds it."""

    @contextmanager
    def noting_variables(self) -> Iterator[None]:
        names = set()
        environment_class: Any = type(os.environ)
        read_variable = environment_class.__getitem__

        def note_and_read(environment: Any, name: Any) -> Any:
            names.add(os.fsdecode(name))
            return read_variable(environment, name)

        environment_class.__getitem__ = note_and_read
        yield
        environment_class.__getitem__ = read_variable
        self._variables = {name: os.environ.get(name) for name in names.union(self._variables)}

    def remember(self, asked_for: list[str]) -> None:
        """`asked_for`: the modules that were looked for while libraries loaded, found or not."""
        self._folder = _working_folder()
        self._top_names |= {name for name in asked_for if "." not in name}
        self._top_modules = {name: sys.modules.get(name) for name in self._top_names}
        borrowed = {id(value): value for module in asked_for for value in _borrowed(module)}
        for value in borrowed.values():
            name = value.__name__
            for module in accumulate(str(value.__module__).split("."), "{}.{}".format):
                if namespace_of(module).get(name) is value:
                    self._borrowed[module, name] = value

    def settings_hold(self, given: dict[str, str]) -> bool:
        """`given` is the conversation's environment, which the studio itself has set."""
        for name, value in self._variables.items():
            if os.environ.get(name) not in (value, given.get(name, value)):
                return False
        return self._folder in (None, _working_folder())

    def modules_hold(self) -> bool:
        """Whether no library has been patched, replaced, or hidden by a module of the project."""
        if any(namespace_of(module).get(name) is not value for (module, name), value in self._borrowed.items()):
            return False
        if any(sys.modules.get(name) is not module for name, module in self._top_modules.items()):
            return False
        own_folders = [folder for folder in map(str, sys.path) if not is_installed(folder)]
        specs = [PathFinder.find_spec(name, own_folders) for name in self._top_names]
        return not any(spec and spec.has_location for spec in specs)
