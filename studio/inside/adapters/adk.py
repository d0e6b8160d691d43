"""Google's Agent Development Kit."""

import functools
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool

from .. import tools
from .bodies import real_function, renaming
from .seams import require_use

_FUNCTIONS_THAT_ONLY_STEER = ("google.adk.tools.transfer_to_agent_tool", "google.adk.tools.exit_loop_tool")
_KINDS_BY_CLASS = {
    "SetModelResponseTool": "outputs",
    "FinishTaskTool": "handled",
    "_TaskAgentTool": "handled",
    "ExecuteBashTool": None,  # It asks for confirmation in its body, which a mock would skip.
}
"""The kit's own tools that are not replaced. They go by name, since each is imported only where it is used."""


def _is_the_kits(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("google.adk.")


def _kit_classes(tool: BaseTool) -> list[str]:
    return [each.__name__ for each in type(tool).__mro__ if _is_the_kits(each)]


def _kind(tool: BaseTool) -> str | None:
    """How to declare the tool. None where the user's class overrides the kit's logic, which may be a guard or work."""
    classes = _kit_classes(tool)
    has_logic = {"FunctionTool", "AgentTool", "BaseAuthenticatedTool", *_KINDS_BY_CLASS}.intersection(classes)
    if has_logic and not _is_the_kits(type(tool).run_async):
        return None
    for name in classes:
        if name in _KINDS_BY_CLASS:
            return _KINDS_BY_CLASS[name]
    if not isinstance(tool, FunctionTool):
        return "replaced"
    if type(tool)._invoke_callable is not FunctionTool._invoke_callable:
        return None
    if getattr(tool.func, "__module__", None) in _FUNCTIONS_THAT_ONLY_STEER:
        return "handled"
    return "replaced"


def _body_method(tool: BaseTool) -> str | None:
    """The method that does the work of a tool that holds no function."""
    if isinstance(tool, FunctionTool) or _KINDS_BY_CLASS.keys() & _kit_classes(tool):
        return None
    return "_run_async_impl" if "BaseAuthenticatedTool" in _kit_classes(tool) else "run_async"


def _get_attribute(tool: Any, name: str) -> Any:
    """Methods are replaced as they are read, which also holds for subclasses and for a toolset's renamed copies."""
    method = object.__getattribute__(tool, name)
    if name not in ("run_async", "_run_async_impl") or name != _body_method(tool):
        return method
    if "McpTool" in _kit_classes(tool) and _is_the_kits(method):
        return renaming(method, tool._mcp_tool.name, tool, is_async=True)
    delegates = isinstance(tool, AgentTool) and _is_the_kits(method)

    async def ask(*, args: dict[str, Any], **context: Any) -> Any:
        real = functools.partial(method, args=args, **context)
        return await tools.run_async(tool.name, args, real, delegates=delegates)

    return ask


async def _run_function(tool: Any, arguments: dict[str, Any], real: Any) -> Any:
    given = {name: value for name, value in arguments.items() if name not in tool._ignore_params}
    return await tools.run_async(tool.name, given, real, returns=tools.return_type(tool.func))


def install() -> None:
    tool_class: Any = BaseTool
    function_class: Any = FunctionTool
    request_class: Any = LlmRequest
    require_use(function_class.run_async, "_invoke_callable", "_run_generator_as_node")
    require_use(function_class.__init__, "_ignore_params")
    require_use(tool_class.process_llm_request, "append_tools")
    make_tool = function_class.__init__
    invoke = function_class._invoke_callable
    run_generator = function_class._run_generator_as_node
    append_tools = request_class.append_tools

    def make_from_real_function(tool: Any, func: Any, **options: Any) -> None:
        make_tool(tool, real_function(func), **options)  # A LangChain tool would be answered twice.

    async def invoke_or_ask(tool: Any, target: Any, args_to_call: dict[str, Any]) -> Any:
        real = functools.partial(invoke, tool, target, args_to_call)
        # The function that decides on confirmation comes this way too.
        if target is tool._require_confirmation or _kind(tool) == "handled":
            return await real()
        return await _run_function(tool, args_to_call, real)

    async def ask_for_generator(tool: Any, *, args_to_call: dict[str, Any], **context: Any) -> Any:
        real = functools.partial(run_generator, tool, args_to_call=args_to_call, **context)
        return await _run_function(tool, args_to_call, real)

    def declare_and_append(request: Any, offered: list[BaseTool]) -> None:
        names: dict[str, list[str]] = {}
        for tool in offered or ():
            if kind := _kind(tool):
                names.setdefault(kind, []).append(tool.name)
            else:
                tools.leave_undeclared(tool.name)
        tools.declare(**names, framework=True)
        append_tools(request, offered)

    tool_class.__getattribute__ = _get_attribute
    function_class.__init__ = make_from_real_function
    function_class._invoke_callable = invoke_or_ask
    function_class._run_generator_as_node = ask_for_generator
    request_class.append_tools = declare_and_append
