"""Replaces the bodies of LangChain's tools, and declares those that are bound to a model when it is asked."""

import functools
import inspect
from contextvars import ContextVar
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tools.base import _get_runnable_config_param
from langchain_core.utils.function_calling import convert_to_openai_tool

from ... import tools
from .. import evidence, require_use
from ..bodies import ToolFunction, renaming
from . import kinds

_FIELDS = ("func", "coroutine")
_METHODS = ("_run", "_arun")
_WAYS_TO_ASK = (
    "_generate_with_cache",
    "_agenerate_with_cache",
    "_should_stream",
    "_chat_model_stream_v3",
    "_achat_model_stream_v3",
)
"""Each request of a chat model passes one of these methods, with the options that were bound."""
_MCP_WRAPPERS = ("langchain_mcp_adapters.tools", "langchain.mcp.tools")
_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)


class ToolError(tools.ToolError, ToolException):
    """A mock's error, of the kind that a tool's `handle_tool_error` deals with."""


class _LangChainFunction(ToolFunction):
    error_class = ToolError

    def __init__(self, tool: Any, function: Any) -> None:
        super().__init__(tool, function)
        self.delegates = kinds.runs_an_agent(self.function)
        self._has_artifact = tool.response_format == "content_and_artifact"

    def without_injected(self, arguments: dict[str, Any]) -> dict[str, Any]:
        config = _get_runnable_config_param(self.function)
        given = self.tool._filter_injected_args(arguments)
        return {name: value for name, value in given.items() if name != config}

    def note_entry(self) -> None:
        evidence.note_passed_on(_call_id.get())

    def returns(self) -> Any:
        declared = super().returns()
        # Any mapping would pass for an empty Command, and the model would never see it.
        if self._has_artifact or "langgraph.types.Command" in repr(declared):
            return Any
        return declared

    def for_the_framework(self, result: Any) -> Any:
        if not self._has_artifact or isinstance(result, tuple):
            return result
        if isinstance(result, dict) and result.keys() == {"content", "artifact"}:
            return result["content"], result["artifact"]
        return result, None


def _get_attribute(tool: BaseTool, name: str) -> Any:
    """Bodies are replaced as they are read, which also holds for subclasses, copies and tools renamed later."""
    value = object.__getattribute__(tool, name)
    if name in _METHODS:
        is_body = not kinds.is_the_frameworks(value)
    else:
        is_body = name in _FIELDS and value is not None and isinstance(tool, StructuredTool | Tool)
    if not is_body or kinds.only_steers(tool):
        return value
    is_async = name in ("coroutine", "_arun")
    if inspect.isfunction(value) and value.__code__.co_name == "call_tool" and value.__module__ in _MCP_WRAPPERS:
        server_tool = inspect.getclosurevars(value).nonlocals["tool"]
        return renaming(value, server_tool.name, tool, is_async=is_async)
    body = _LangChainFunction(tool, value)
    body.attach()
    return body.stand_in(is_async=is_async)


def _adapt_tools(tool_class: Any) -> None:
    require_use(tool_class.run, "_run", "_filter_injected_args")
    require_use(tool_class.arun, "_arun")
    for each in (StructuredTool, Tool):
        require_use(each._run, "func")
        require_use(each._arun, "coroutine")
    make_tool = tool_class.__init__
    run = tool_class.run
    run_async = tool_class.arun

    @functools.wraps(make_tool)
    def make_and_attach(tool: Any, /, **fields: Any) -> None:
        make_tool(tool, **fields)
        if kinds.is_replaced(tool) and not isinstance(tool, kinds.OutputTool):
            for name in (*_FIELDS, *_METHODS):
                getattr(tool, name, None)  # Reading a body replaces it.

    @functools.wraps(run)
    def run_by_id(tool: Any, *args: Any, **options: Any) -> Any:
        token = _call_id.set(options.get("tool_call_id"))
        try:
            return run(tool, *args, **options)
        finally:
            _call_id.reset(token)

    @functools.wraps(run_async)
    async def run_by_id_async(tool: Any, *args: Any, **options: Any) -> Any:
        token = _call_id.set(options.get("tool_call_id"))
        try:
            return await run_async(tool, *args, **options)
        finally:
            _call_id.reset(token)

    tool_class.__init__ = make_and_attach
    tool_class.run = run_by_id
    tool_class.arun = run_by_id_async
    tool_class.__getattribute__ = _get_attribute


class _BoundTools(list[Any]):
    """The tools of a bound model, as its provider spells them. They carry what to declare to each request."""

    names: dict[str, list[str]]


def _remember_bound_tools(model_class: Any) -> None:
    bind_tools = vars(model_class).get("bind_tools")
    if bind_tools is None:
        return

    @functools.wraps(bind_tools)
    def bind_and_remember(model: Any, tools: Any, *args: Any, **options: Any) -> Any:
        offered = list(tools)
        bound = bind_tools(model, offered, *args, **options)
        if isinstance(getattr(bound, "kwargs", {}).get("tools"), list):
            definitions = _BoundTools(bound.kwargs["tools"])
            definitions.names = kinds.sort_names(offered)
            if "ls_structured_output_format" in options:  # From `with_structured_output`.
                definitions.names["outputs"].append(convert_to_openai_tool(offered[0])["function"]["name"])
            bound.kwargs["tools"] = definitions
        return bound

    model_class.bind_tools = bind_and_remember


def _declaring(method: Any) -> Any:
    @functools.wraps(method)
    def declare_and_call(model: Any, *args: Any, **options: Any) -> Any:
        if isinstance(options.get("tools"), _BoundTools):
            # The loop may be hand-written, and might then run a tool that was not offered.
            tools.declare(**options["tools"].names, framework=False)
        return method(model, *args, **options)

    return declare_and_call


def _note_calls(result: Any) -> Any:
    if calls := kinds.graph_calls.get():
        for generation in result.generations:
            calls.note(generation.message)
    return result


def _adapt_models(model_class: Any) -> None:
    def adapt_subclass(subclass: Any, /, **options: Any) -> None:
        super(model_class, subclass).__init_subclass__(**options)
        _remember_bound_tools(subclass)

    model_class.__init_subclass__ = classmethod(adapt_subclass)
    for name in _WAYS_TO_ASK:
        if hasattr(model_class, name):
            setattr(model_class, name, _declaring(getattr(model_class, name)))
    generate = model_class._generate_with_cache
    generate_async = model_class._agenerate_with_cache

    def generate_and_note(*args: Any, **options: Any) -> Any:
        return _note_calls(generate(*args, **options))

    async def generate_and_note_async(*args: Any, **options: Any) -> Any:
        return _note_calls(await generate_async(*args, **options))

    model_class._generate_with_cache = functools.wraps(generate)(generate_and_note)
    model_class._agenerate_with_cache = functools.wraps(generate_async)(generate_and_note_async)


def install() -> None:
    _adapt_tools(BaseTool)
    _adapt_models(BaseChatModel)
