"""Automatic function calling in Google's Gen AI SDK, whose tools are plain functions."""

import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import functions, tools


def _replace(function_map: dict[str, Any]) -> None:
    """In place, since at its limit of calls the SDK leaves the last one for the user's code to run."""
    replaced = []
    for name, function in function_map.items():
        if not callable(function):
            continue  # The tools of an MCP session have an adapter of their own.
        try:
            functions.replace_body(function, name)
        except functions.NotAFunction:
            tools.leave_undeclared(name)
        else:
            replaced.append(name)
    tools.declare(replaced=replaced, framework=False)


@contextmanager
def _invoking(convert: Any, args: Any, function: Any) -> Iterator[None]:
    try:
        with functions.called_as(function, function.__name__):
            yield
    except Exception:
        try:
            inspect.signature(function).bind(**convert(args, function))
        except Exception:  # The SDK failed in the same way, before it entered the function.
            tools.not_run(function.__name__)
        raise


def install() -> None:
    calling: Any = importlib.import_module("google.genai._extra_utils")
    get_function_map = calling.get_function_map
    convert = calling.convert_argument_from_function
    invoke = calling.invoke_function_from_dict_args
    invoke_async = calling.invoke_function_from_dict_args_async

    def get_replaced_functions(*args: Any, **options: Any) -> Any:
        function_map = get_function_map(*args, **options)
        _replace(function_map)
        return function_map

    def invoke_by_name(args: Any, function: Any) -> Any:
        with _invoking(convert, args, function):
            return invoke(args, function)

    async def invoke_by_name_async(args: Any, function: Any) -> Any:
        with _invoking(convert, args, function):
            return await invoke_async(args, function)

    calling.get_function_map = get_replaced_functions
    calling.invoke_function_from_dict_args = invoke_by_name
    calling.invoke_function_from_dict_args_async = invoke_by_name_async
