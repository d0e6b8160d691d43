"""Google's Agent Development Kit."""

import functools
import inspect
from contextvars import ContextVar
from typing import Any

from google.adk.agents.llm_agent import LlmAgent
from google.adk.flows.llm_flows import functions as flow
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool

from .. import tools
from . import evidence, require_use
from .bodies import ToolFunction, real_function, renaming

_FUNCTIONS_THAT_ONLY_STEER = ("google.adk.tools.transfer_to_agent_tool", "google.adk.tools.exit_loop_tool")
_KINDS_BY_CLASS = {
    "SetModelResponseTool": "outputs",
    "FinishTaskTool": "handled",
    "_TaskAgentTool": "handled",
    "ExecuteBashTool": None,  # It asks for confirmation in its body, which a mock would skip.
}
"""The kit's own tools that are not replaced. They go by name, since each is imported only where it is used."""
_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)


class _AdkFunction(ToolFunction):
    def without_injected(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self.tool._ignore_params}

    def note_entry(self) -> None:
        evidence.note_passed_on(_call_id.get())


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


def _is_replaced(tool: BaseTool) -> bool:
    return _kind(tool) == "replaced"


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
        evidence.note_passed_on(getattr(context.get("tool_context"), "function_call_id", None))
        real = functools.partial(method, args=args, **context)
        return await tools.run_async(tool.name, args, real, delegates=delegates, function=method)

    return ask


def _adapt_function_tools(tool_class: Any) -> None:
    require_use(tool_class.run_async, "_invoke_callable")
    require_use(tool_class.__init__, "_ignore_params", "_require_confirmation")
    make_tool = tool_class.__init__
    run = tool_class.run_async
    invoke = tool_class._invoke_callable

    @functools.wraps(make_tool)
    def make_and_attach(tool: Any, func: Any, **options: Any) -> None:
        make_tool(tool, real_function(func), **options)  # A LangChain tool would be answered twice.
        if _is_replaced(tool):
            _AdkFunction(tool, tool.func).attach()

    @functools.wraps(run)
    async def run_by_id(tool: Any, *, args: dict[str, Any], tool_context: Any) -> Any:
        token = _call_id.set(getattr(tool_context, "function_call_id", None))
        try:
            return await run(tool, args=args, tool_context=tool_context)
        finally:
            _call_id.reset(token)

    async def invoke_or_ask(tool: Any, target: Any, args_to_call: dict[str, Any]) -> Any:
        real = functools.partial(invoke, tool, target, args_to_call)
        # The function that decides on confirmation comes this way too.
        if target is tool._require_confirmation or _kind(tool) == "handled":
            return await real()
        return await _AdkFunction(tool, tool.func).run_async(args_to_call, real)

    tool_class.__init__ = make_and_attach
    tool_class.run_async = run_by_id
    tool_class._invoke_callable = invoke_or_ask
    if run_generator := getattr(tool_class, "_run_generator_as_node", None):

        async def ask_for_generator(tool: Any, *, args_to_call: dict[str, Any], **context: Any) -> Any:
            real = functools.partial(run_generator, tool, args_to_call=args_to_call, **context)
            return await _AdkFunction(tool, tool.func).run_async(args_to_call, real)

        tool_class._run_generator_as_node = ask_for_generator


def _adapt_other_tools(tool_class: Any) -> None:
    make_tool = tool_class.__init__

    @functools.wraps(make_tool)
    def make_and_note(tool: Any, *args: Any, **options: Any) -> None:
        make_tool(tool, *args, **options)
        if _body_method(tool) and _is_replaced(tool):
            tools.note_attached(tool.name)

    tool_class.__init__ = make_and_note
    tool_class.__getattribute__ = _get_attribute


def _attach_plain_functions(agent_class: Any) -> None:
    """The kit makes tools of them only when their agent first runs."""
    make_agent = agent_class.__init__

    @functools.wraps(make_agent)
    def make_and_attach(agent: Any, /, **fields: Any) -> None:
        make_agent(agent, **fields)
        for function in filter(inspect.isroutine, agent.tools):
            FunctionTool(function)

    agent_class.__init__ = make_and_attach


def _declare_tools(request_class: Any) -> None:
    append_tools = request_class.append_tools

    def declare_and_append(request: Any, offered: list[BaseTool]) -> None:
        names: dict[str, list[str]] = {}
        for tool in offered or ():
            if kind := _kind(tool):
                names.setdefault(kind, []).append(tool.name)
            else:
                tools.leave_undeclared(tool.name)
        tools.declare(**names, framework=True)
        append_tools(request, offered)

    request_class.append_tools = declare_and_append


def _gather_evidence(module: Any) -> None:
    handle = module.handle_function_calls_async

    async def handle_and_report(context: Any, event: Any, held: dict[str, BaseTool], *args: Any, **options: Any) -> Any:
        calls = [call for call in event.get_function_calls() if call.name not in held or _is_replaced(held[call.name])]
        with evidence.deciding_on([(call.name, call.id) for call in calls]):
            return await handle(context, event, held, *args, **options)

    module.handle_function_calls_async = handle_and_report


def install() -> None:
    _adapt_function_tools(FunctionTool)
    _adapt_other_tools(BaseTool)
    _attach_plain_functions(LlmAgent)
    _declare_tools(LlmRequest)
    _gather_evidence(flow)
