"""The Anthropic SDK's tool runner."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool, ToolError, _beta_runner

from .. import tools
from ..values import as_returned
from .bodies import ToolFunction, renaming

_TOOL_CLASSES: tuple[Any, ...] = (BetaFunctionTool, BetaAsyncFunctionTool)
_BLOCK_TYPES = ("text", "image", "document", "search_result", "tool_reference")


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in _BLOCK_TYPES


class _AnthropicFunction(ToolFunction):
    error_class = ToolError

    def returns(self) -> Any:
        return str if super().returns() is str else Any

    def note_entry(self) -> None:
        self.tool.studio_entries += 1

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


@contextmanager
def _noting_refusal(tool: Any) -> Iterator[None]:
    """An error before the function is entered is about the arguments."""
    entries = tool.studio_entries
    try:
        yield
    except (TypeError, ValueError):
        if tool.studio_entries == entries:
            tools.not_run(tool.name)
        raise


def _adapt_tools() -> None:
    sync_class, async_class = _TOOL_CLASSES
    make_tool = sync_class.__init__
    call = sync_class.call
    call_async = async_class.call

    def make_replaced_tool(tool: Any, func: Any, **options: Any) -> None:
        tool.studio_entries = 0
        is_async = inspect.iscoroutinefunction(func)
        if getattr(func, "__module__", None) == "anthropic.lib.tools.mcp":
            make_tool(tool, renaming(func, options["name"], tool, is_async=is_async), **options)
            return
        body = _AnthropicFunction(tool, func)
        make_tool(tool, body.stand_in(is_async=is_async), **options)
        body.attach()

    def call_or_note(tool: Any, input: object) -> Any:
        with _noting_refusal(tool):
            return call(tool, input)

    async def call_or_note_async(tool: Any, input: object) -> Any:
        with _noting_refusal(tool):
            return await call_async(tool, input)

    sync_class.__init__ = async_class.__init__ = make_replaced_tool
    sync_class.call = call_or_note
    async_class.call = call_or_note_async


def _adapt_runner(runner_class: Any) -> None:
    make_runner = runner_class.__init__
    add_tools = getattr(runner_class, "add_tools", None)

    def make_and_declare(runner: Any, **options: Any) -> None:
        make_runner(runner, **options)
        # Newer versions also run the tools of a thread, which `options` does not hold.
        held = runner._runnable_tools() if hasattr(runner, "_runnable_tools") else getattr(runner, "_tools_by_name", {})
        _declare(held.values())

    runner_class.__init__ = make_and_declare
    if add_tools:

        def add_and_declare(runner: Any, *added: Any) -> None:
            add_tools(runner, *added)
            _declare(added)

        runner_class.add_tools = add_and_declare


def _noting_unknown_tools(response: Any) -> Any:
    for result in response["content"] if response else ():
        unknown = re.fullmatch(r"Error: Tool '(.+)' not found", str(result.get("content")))
        if unknown and result.get("is_error"):
            tools.not_run(unknown[1], result["tool_use_id"])
    return response


def _gather_evidence(sync_class: Any, async_class: Any) -> None:
    generate = sync_class._generate_tool_call_response
    generate_async = async_class._generate_tool_call_response

    async def generate_and_note(runner: Any) -> Any:
        return _noting_unknown_tools(await generate_async(runner))

    sync_class._generate_tool_call_response = lambda runner: _noting_unknown_tools(generate(runner))
    async_class._generate_tool_call_response = generate_and_note


def install() -> None:
    _adapt_tools()
    _adapt_runner(_beta_runner.BaseToolRunner)
    _gather_evidence(_beta_runner.BaseSyncToolRunner, _beta_runner.BaseAsyncToolRunner)
