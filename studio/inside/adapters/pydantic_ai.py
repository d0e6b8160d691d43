"""Pydantic AI."""

import copy
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from .. import functions, tools
from .attributes import require

offered_name: ContextVar[str | None] = ContextVar("offered_name", default=None)
"""What the model calls the tool that is running. Toolsets further in know it by other names."""


class _Replaced:
    """Marks a tool of a toolset that asks the studio. A class survives the copies that renaming makes."""


@cache
def _marked_class(original: type) -> type:
    return type(original.__name__, (original, _Replaced), {})


def marked(tool: Any) -> Any:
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
    if schema.single_arg_name in body.signature.parameters:
        body.read = partial(_unnested, schema.single_arg_name)
    return True


def _declare(offered: dict[str, Any]) -> None:
    search_tool = import_module("pydantic_ai.toolsets._tool_search")._SearchTool
    replaced = []
    handled = []
    outputs = []
    for name, tool in offered.items():
        if tool.tool_def.kind == "output":
            outputs.append(name)
        elif tool.tool_def.kind == "external":
            continue  # The user's own code runs it, after the run has ended.
        elif isinstance(_source(tool), search_tool) or tool.tool_def.tool_kind == "capability-load":
            handled.append(name)
        elif isinstance(_source(tool), _Replaced) or _replace(_function_schema(tool), name):
            replaced.append(name)
    tools.declare(replaced=replaced, handled=handled, outputs=outputs)


def _adapt_tools(tool_class: Any) -> None:
    create = tool_class.__init__

    @wraps(create)
    def create_and_replace(tool: Any, *args: Any, **keywords: Any) -> None:
        create(tool, *args, **keywords)
        _replace(tool.function_schema, tool.name)

    tool_class.__init__ = create_and_replace


def _adapt_manager(manager_class: Any) -> None:
    prepare = manager_class.for_run_step
    execute = manager_class._raw_execute

    async def prepare_and_declare(*args: Any, **keywords: Any) -> Any:
        manager = await prepare(*args, **keywords)
        _declare(manager.tools)
        return manager

    async def execute_by_name(manager: Any, validated: Any, **keywords: Any) -> Any:
        name = validated.call.tool_name
        token = offered_name.set(name)
        try:
            with functions.called_as(getattr(_function_schema(validated.tool), "function", None), name):
                return await execute(manager, validated, **keywords)
        finally:
            offered_name.reset(token)

    manager_class.for_run_step = prepare_and_declare
    manager_class._raw_execute = execute_by_name


def _adapt_custom_toolset(toolset_class: Any) -> None:
    """Its `call_tool` is the body of its tools, except those that it only passes on to another toolset."""
    get_tools = toolset_class.get_tools
    call_tool = toolset_class.call_tool

    async def get_marked_tools(toolset: Any, ctx: Any) -> Any:
        offered = await get_tools(toolset, ctx)
        return {name: marked(tool) if tool.toolset is toolset else tool for name, tool in offered.items()}

    async def ask(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        real = partial(call_tool, toolset, name, tool_args, ctx, tool)
        if not isinstance(tool, _Replaced):
            return await real()
        return await tools.run_async(offered_name.get() or name, tool_args, real)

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


def install() -> None:
    framework = import_module("pydantic_ai")
    require(import_module("pydantic_ai._function_schema").FunctionSchema, "function", "single_arg_name")
    require(import_module("pydantic_ai.toolsets.function").FunctionToolsetTool, "call_func")
    require(import_module("pydantic_ai.toolsets.combined")._CombinedToolsetTool, "source_tool")
    require(import_module("pydantic_ai.toolsets._tool_search"), "_SearchTool")
    require(framework.ToolDefinition, "kind", "tool_kind")
    functions.CONTEXT_TYPES.append(framework.RunContext)
    _adapt_tools(framework.Tool)
    _adapt_manager(import_module("pydantic_ai.tool_manager").ToolManager)
    _watch_for_custom_toolsets(framework.AbstractToolset)
