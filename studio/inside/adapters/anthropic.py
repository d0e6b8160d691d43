"""The Anthropic SDK's tool runner."""

import inspect
from typing import Any

from anthropic.lib.tools import _beta_functions, _beta_runner

from .. import tools
from ..values import as_returned
from .bodies import Body, renaming
from .seams import require_use

_TOOL_CLASSES: tuple[Any, ...] = (_beta_functions.BetaFunctionTool, _beta_functions.BetaAsyncFunctionTool)
_BLOCK_TYPES = ("text", "image", "document", "search_result", "tool_reference")


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in _BLOCK_TYPES


class _Body(Body):
    error_class = _beta_functions.ToolError

    def returns(self) -> Any:
        return Any

    def for_the_framework(self, result: Any) -> Any:
        """The runner takes only text or content blocks."""
        is_data = isinstance(result, dict | int | float)
        if isinstance(result, list):
            is_data = not result or not all(map(_is_block, result))
        return as_returned(result, str) if is_data else result


def _declare(runnable_tools: Any) -> None:
    """A class with a `call` of its own could do anything there, so its calls are withheld."""
    known_calls = [tool_class.call for tool_class in _TOOL_CLASSES]
    replaced = []
    for tool in runnable_tools:
        if getattr(type(tool), "call", None) in known_calls:
            replaced.append(tool.name)
        elif not isinstance(tool, dict):
            tools.leave_undeclared(tool.name)
    tools.declare(replaced=replaced)


def install() -> None:
    tool_class: Any = _beta_functions.BaseFunctionTool
    runner_class: Any = _beta_runner.BaseToolRunner
    require_use(tool_class.__init__, "func", "_func_with_validate")
    require_use(runner_class.__init__, "_runnable_tools")
    for each in _TOOL_CLASSES:
        require_use(each.call, "_func_with_validate")
    make_tool = tool_class.__init__
    make_runner = runner_class.__init__
    add_tools = runner_class.add_tools

    def make_replaced_tool(tool: Any, func: Any, **options: Any) -> None:
        is_async = inspect.iscoroutinefunction(func)
        if getattr(func, "__module__", None) == "anthropic.lib.tools.mcp":
            func = renaming(func, options["name"], tool, is_async=is_async)
        else:
            func = _Body(tool, func).stand_in(is_async=is_async)
        make_tool(tool, func, **options)

    def make_and_declare(runner: Any, **options: Any) -> None:
        make_runner(runner, **options)
        _declare(runner._runnable_tools().values())

    def add_and_declare(runner: Any, *added: Any) -> None:
        add_tools(runner, *added)
        _declare(added)

    tool_class.__init__ = make_replaced_tool
    runner_class.__init__ = make_and_declare
    runner_class.add_tools = add_and_declare
