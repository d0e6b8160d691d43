"""The OpenAI Agents SDK."""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from importlib import import_module
from typing import Any

from .. import functions, tools
from . import evidence, mcp

agents = import_module("agents")


class _Whole:
    """Stands for all that a tool does, where it has no function of the user's: an agent as a tool, or a built-in."""

    def __init__(self, real: Callable[[Any, str], Awaitable[Any]], delegates: bool) -> None:
        self._real = real
        self._delegates = delegates

    async def __call__(self, context: Any, arguments: str) -> Any:
        given = json.loads(arguments or "{}")
        evidence.note_passed_on(getattr(context, "tool_call_id", None))
        real = partial(self._real, context, arguments)
        return await tools.run_async(context.tool_name, given, real, delegates=self._delegates)


def _calling(function: Any, invoke: Any) -> Any:
    """`invoke` validates the arguments, and then calls the function of the user's."""

    @wraps(invoke)
    async def invoke_by_name(context: Any, arguments: str) -> Any:
        is_refused = False
        try:
            with functions.called_as(function, context.tool_name):
                return await invoke(context, arguments)
        except agents.ModelBehaviorError as error:
            is_refused = str(error).startswith("Invalid JSON input for tool")
            raise
        finally:
            if not is_refused:
                evidence.note_passed_on(getattr(context, "tool_call_id", None))

    vars(invoke_by_name)["studio_function"] = function
    return invoke_by_name


def _function_of(tool: Any, invoke: Any) -> Any:
    """What `function_tool` was given, or None. Older versions keep it only in a closure."""
    if function := getattr(invoke, "studio_function", None) or getattr(tool, "__wrapped__", None):
        return function
    return inspect.getclosurevars(invoke).nonlocals.get("the_func") if inspect.isfunction(invoke) else None


def _read_invocation(name: str, arguments: dict[str, Any]) -> tuple[str, Any]:
    """For an `on_invoke_tool` written by hand, which takes the context and then JSON text."""
    values = list(arguments.values())
    if isinstance(values[-1], tuple):  # It takes `*args`.
        values.extend(values.pop())
    context = next((value for value in values if isinstance(value, agents.RunContextWrapper)), None)
    text = values[values.index(context) + 1]
    return getattr(context, "tool_name", name), json.loads(text or "{}")


def _replace(tool: Any) -> None:
    """May be done again, as after the user's code has given the tool another `on_invoke_tool`."""
    tools.note_attached(tool.name)
    invoker = tool.on_invoke_tool
    if not type(invoker).__module__.startswith("agents."):
        _replace_invoker(tool)
        return
    origin = getattr(getattr(tool, "_tool_origin", None), "type", None)
    invoke = getattr(invoker, "_invoke_tool_impl", None)
    if origin == "mcp" or isinstance(invoke, _Whole):
        return
    if invoke is None:
        tool.on_invoke_tool = _Whole(invoker, delegates=origin == "agent_as_tool")
        return
    function = _function_of(tool, invoke)
    try:
        functions.replace_body(function, tool.name)
    except functions.NotAFunction:
        invoker._invoke_tool_impl = _Whole(invoke, delegates=origin == "agent_as_tool")
        return
    if not hasattr(invoke, "studio_function"):
        invoker._invoke_tool_impl = _calling(function, invoke)


def _replace_invoker(tool: Any) -> None:
    if isinstance(tool.on_invoke_tool, _Whole):
        return
    try:
        body = functions.replace_body(tool.on_invoke_tool, tool.name)
    except functions.NotAFunction:
        tool.on_invoke_tool = _Whole(tool.on_invoke_tool, delegates=False)
        return
    body.read = _read_invocation
    body.is_awaited = True


def _replace_all(offered: list[Any]) -> list[str]:
    function_tools = [tool for tool in offered if isinstance(tool, agents.FunctionTool)]
    for tool in function_tools:
        _replace(tool)
    return [tool.name for tool in function_tools]


def _reachable(first: Any) -> list[Any]:
    """The agents that hand-offs lead to, from `first` on."""
    found = [first]
    for agent in found:
        for target in agent.handoffs:
            if isinstance(target, agents.Handoff):
                reference = getattr(target, "_agent_ref", None)
                target = reference and reference()
            if target is not None and not any(target is known for known in found):
                found.append(target)
    return found


def _adapt_function_tools() -> None:
    finish = agents.FunctionTool.__post_init__

    def finish_and_replace(tool: Any) -> None:
        finish(tool)
        if getattr(tool, "_emit_tool_origin", True):  # The others are the SDK's own, and carry structured output.
            _replace(tool)

    agents.FunctionTool.__post_init__ = finish_and_replace


def _declare_tools(loop: Any) -> None:
    get_tools = loop.get_all_tools

    async def declare_tools(agent: Any, *args: Any, **keywords: Any) -> Any:
        offered = await get_tools(agent, *args, **keywords)
        later = [tool for other in _reachable(agent) for tool in other.tools]
        tools.declare(replaced=_replace_all([*offered, *later]))
        return offered

    # In older versions, a run that is not streamed asks from the other module.
    for module in (loop, import_module("agents.run")):
        vars(module)["get_all_tools"] = declare_tools


def _declare_handoffs(loop: Any) -> None:
    get_handoffs = loop.get_handoffs

    async def declare_handoffs(*args: Any, **keywords: Any) -> Any:
        handoffs = await get_handoffs(*args, **keywords)
        tools.declare(handled=[handoff.tool_name for handoff in handoffs])
        return handoffs

    loop.get_handoffs = declare_handoffs


def _gather_evidence(loop: Any) -> None:
    take_step = loop.get_single_step_result_from_response

    async def take_step_and_report(*args: Any, **keywords: Any) -> Any:
        items = getattr(keywords.get("new_response"), "output", ())
        with evidence.deciding_on([(item.name, item.call_id) for item in items if item.type == "function_call"]):
            return await take_step(*args, **keywords)

    loop.get_single_step_result_from_response = take_step_and_report


def _adapt_mcp() -> None:
    util = agents.mcp.util.MCPUtil
    invoke = util.invoke_mcp_tool.__func__

    async def invoke_by_name(
        cls: Any, /, server: Any, tool: Any, context: Any, input_json: str, **keywords: Any
    ) -> Any:
        name = keywords.get("tool_display_name") or tool.name
        real = partial(invoke, cls, server, tool, context, input_json, **keywords)
        # Reading these names imports the MCP client, which is slow.
        with_a_session = (agents.mcp.MCPServerStdio, agents.mcp.MCPServerSse, agents.mcp.MCPServerStreamableHttp)
        with mcp.called_as(tool.name, name):
            if isinstance(server, with_a_session):
                return await real()  # The MCP adapter answers, in the client's session.
            return await tools.run_async(name, json.loads(input_json or "{}"), real)

    util.invoke_mcp_tool = classmethod(invoke_by_name)


def install() -> None:
    if not hasattr(agents, "set_default_openai_key"):
        return  # It is a package of the user's own.
    functions.CONTEXT_TYPES.append(agents.RunContextWrapper)
    _adapt_function_tools()
    _adapt_mcp()
    loop = import_module("agents.run_internal.run_loop")
    _declare_tools(loop)
    _declare_handoffs(loop)
    _gather_evidence(loop)
