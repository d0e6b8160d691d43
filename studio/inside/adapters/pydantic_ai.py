"""Pydantic AI."""

import copy
from contextlib import aclosing
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from .. import functions, tools
from . import evidence, mcp

_offered_name: ContextVar[str | None] = ContextVar("offered_name", default=None)
"""What the model calls the tool that is running. Toolsets further in know it by other names."""


class _Replaced:
    """Marks a tool of a toolset that asks the studio. A class survives the copies that renaming makes."""


@cache
def _marked_class(original: type) -> type:
    return type(original.__name__, (original, _Replaced), {})


def _marked(tool: Any) -> Any:
    if isinstance(tool, _Replaced):
        return tool
    tool = copy.copy(tool)
    tool.__class__ = _marked_class(tool.__class__)
    return tool


def _source(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool


def _function_schema(tool: Any) -> Any:
    """None for a tool that no function stands behind."""
    return getattr(getattr(_source(tool), "call_func", None), "__self__", None)


def _unnested(parameter: str, name: str, arguments: dict[str, Any]) -> tuple[str, Any]:
    """The model is offered the fields of a function's only parameter, if that is an object."""
    return name, arguments[parameter]


def _replace(schema: Any, name: str) -> bool:
    try:
        body = functions.replace_body(getattr(schema, "function", None), name)
    except functions.NotAFunction:
        return False
    tools.note_attached(name)
    if getattr(schema, "single_arg_name", None) in body.signature.parameters:
        body.read = partial(_unnested, schema.single_arg_name)
    return True


def _has_output_function(name: str, tool: Any) -> bool:
    if tool.tool_def.kind != "output":
        return False
    processor = getattr(_source(tool).toolset, "processors", {}).get(name)
    return getattr(processor, "_function_schema", None) is not None


def _is_replaced(name: str, tool: Any) -> bool:
    return _has_output_function(name, tool) or _kind(name, tool) == "replaced"


def _kind(name: str, tool: Any) -> str | None:
    """How to declare the tool. Its body is replaced on the way."""
    if tool.tool_def.kind == "output":
        return "outputs"
    if tool.tool_def.kind == "external":
        return None  # The user's own code runs it, after the run has ended.
    if type(_source(tool)).__name__ == "_SearchTool" or getattr(tool.tool_def, "tool_kind", "") == "capability-load":
        return "handled"
    if isinstance(_source(tool), _Replaced) or _replace(_function_schema(tool), name):
        return "replaced"
    return None


def _declare(offered: dict[str, Any]) -> None:
    names: dict[str, list[str]] = {}
    for name, tool in offered.items():
        if kind := _kind(name, tool):
            names.setdefault(kind, []).append(name)
        if _has_output_function(name, tool):
            names.setdefault("replaced", []).append(name)
    tools.declare(**names, framework=True)


def _adapt_tools(tool_class: Any) -> None:
    create = tool_class.__init__

    @wraps(create)
    def create_and_replace(tool: Any, *args: Any, **keywords: Any) -> None:
        create(tool, *args, **keywords)
        _replace(getattr(tool, "function_schema", None), tool.name)

    tool_class.__init__ = create_and_replace


def _adapt_manager(manager_class: Any) -> None:
    prepare = manager_class.for_run_step
    execute = manager_class.execute_tool_call

    async def prepare_and_declare(*args: Any, **keywords: Any) -> Any:
        manager = await prepare(*args, **keywords)
        _declare(manager.tools)
        return manager

    async def execute_by_name(manager: Any, validated: Any, **keywords: Any) -> Any:
        name = validated.call.tool_name
        token = _offered_name.set(name)
        try:
            with functions.called_as(getattr(_function_schema(validated.tool), "function", None), name):
                return await execute(manager, validated, **keywords)
        finally:
            _offered_name.reset(token)

    manager_class.for_run_step = prepare_and_declare
    manager_class.execute_tool_call = execute_by_name


def _adapt_custom_toolset(toolset_class: Any) -> None:
    """Its `call_tool` is the body of its tools, except those that it only passes on to another toolset."""
    get_tools = toolset_class.get_tools
    call_tool = toolset_class.call_tool

    async def get_marked_tools(toolset: Any, ctx: Any) -> Any:
        offered = await get_tools(toolset, ctx)
        return {name: _marked(tool) if tool.toolset is toolset else tool for name, tool in offered.items()}

    async def ask(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        real = partial(call_tool, toolset, name, tool_args, ctx, tool)
        if not isinstance(tool, _Replaced):
            return await real()
        return await tools.run_async(_offered_name.get() or name, tool_args, real, function=call_tool)

    toolset_class.get_tools = get_marked_tools
    toolset_class.call_tool = ask


def _watch_for_custom_toolsets(abstract: Any) -> None:
    def on_subclass(subclass: Any, /, **keywords: Any) -> None:
        super(abstract, subclass).__init_subclass__(**keywords)
        is_the_frameworks = [
            base.__module__.startswith("pydantic_ai.") for base in subclass.__mro__[: subclass.__mro__.index(abstract)]
        ]
        if not any(is_the_frameworks):
            _adapt_custom_toolset(subclass)

    abstract.__init_subclass__ = classmethod(on_subclass)


def _adapt_output_functions(module: Any) -> None:
    """One runs for real unless the fixture mocks it. Where the answer comes as text, it has no name to be mocked by."""
    execute = module.execute_output_function

    async def ask(schema: Any, *, run_context: Any, args: Any, **keywords: Any) -> Any:
        real = partial(execute, schema, run_context=run_context, args=args, **keywords)
        if not run_context.tool_name:
            return await real()
        evidence.note_passed_on(run_context.tool_call_id)
        given = args.get(schema.single_arg_name, args)
        returns = tools.return_type(schema.function)
        return await tools.run_async(
            run_context.tool_name, given, real, returns=returns, delegates=True, function=schema.function
        )

    module.execute_output_function = ask


def _gather_evidence(framework: Any, graph: Any) -> None:
    process = graph.process_tool_calls
    call_function = framework.FunctionToolset.call_tool
    make_requests = framework.DeferredToolRequests.__init__

    async def process_and_report(*args: Any, **keywords: Any) -> Any:
        held = (args[0] if args else keywords["tool_manager"]).tools or {}
        calls = [(call.tool_name, call.tool_call_id) for call in keywords.get("tool_calls", ())]
        calls = [(name, call_id) for name, call_id in calls if name not in held or _is_replaced(name, held[name])]
        with evidence.deciding_on(calls):
            async with aclosing(process(*args, **keywords)) as events:
                async for event in events:
                    yield event

    async def note_and_call(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        evidence.note_passed_on(ctx.tool_call_id)
        return await call_function(toolset, name, tool_args, ctx, tool)

    @wraps(make_requests)
    def note_deferred(requests: Any, *args: Any, **keywords: Any) -> None:
        """Its `calls`, unlike its `approvals`, are for the user's own code to run."""
        make_requests(requests, *args, **keywords)
        for call in requests.calls:
            evidence.note_passed_on(call.tool_call_id)

    framework.FunctionToolset.call_tool = note_and_call
    framework.DeferredToolRequests.__init__ = note_deferred
    graph.process_tool_calls = process_and_report


def install() -> None:
    framework = import_module("pydantic_ai")
    functions.CONTEXT_TYPES.append(framework.RunContext)
    _adapt_tools(framework.Tool)
    _watch_for_custom_toolsets(framework.AbstractToolset)
    _adapt_output_functions(import_module("pydantic_ai._output"))
    _adapt_manager(import_module("pydantic_ai.tool_manager").ToolManager)
    _gather_evidence(framework, import_module("pydantic_ai._agent_graph"))


def install_mcp() -> None:
    """The MCP adapter answers the calls of this toolset, and here they get the model's names."""
    toolset_class = import_module("pydantic_ai.mcp").MCPToolset
    get_tools = toolset_class.get_tools
    call_tool = toolset_class.call_tool

    async def get_marked_tools(toolset: Any, ctx: Any) -> Any:
        offered = await get_tools(toolset, ctx)
        return {name: _marked(tool) for name, tool in offered.items()}

    async def call_by_name(toolset: Any, name: str, *args: Any, **keywords: Any) -> Any:
        with mcp.called_as(name, _offered_name.get() or name):
            return await call_tool(toolset, name, *args, **keywords)

    toolset_class.get_tools = get_marked_tools
    toolset_class.call_tool = call_by_name
