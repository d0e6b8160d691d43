"""Automatic function calling in Google's Gen AI SDK, whose tools are plain functions."""

import importlib
from typing import Any

from .. import functions, tools
from .seams import require_use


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


def install() -> None:
    calling: Any = importlib.import_module("google.genai._extra_utils")
    require_use(calling.get_function_response_parts, "invoke_function_from_dict_args")
    require_use(calling.get_function_response_parts_async, "invoke_function_from_dict_args_async")
    get_function_map = calling.get_function_map
    invoke = calling.invoke_function_from_dict_args
    invoke_async = calling.invoke_function_from_dict_args_async

    def get_replaced_functions(*args: Any, **options: Any) -> Any:
        function_map = get_function_map(*args, **options)
        _replace(function_map)
        return function_map

    def invoke_by_name(args: Any, function: Any) -> Any:
        with functions.called_as(function, function.__name__):
            return invoke(args, function)

    async def invoke_by_name_async(args: Any, function: Any) -> Any:
        with functions.called_as(function, function.__name__):
            return await invoke_async(args, function)

    calling.get_function_map = get_replaced_functions
    calling.invoke_function_from_dict_args = invoke_by_name
    calling.invoke_function_from_dict_args_async = invoke_by_name_async
