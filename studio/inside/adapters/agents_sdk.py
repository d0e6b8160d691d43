"""The OpenAI Agents SDK."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import Any

from .. import functions, tools
from . import mcp
from .attributes import require
from .seams import require_use

agents = import_module("agents")


class _Whole:
    """Stands for all that a tool does, where it has no function of the user's: an agent as a tool, or a built-in."""

    def __init__(self, real: Callable[[Any, str], Awaitable[Any]], delegates: bool) -> None:
        self._real = real
        self._delegates = delegates

    async def __call__(self, context: Any, arguments: str) -> Any:
        real = partial(self._real, context, arguments)
        return await tools.run_async(context.tool_name, json.loads(arguments or "{}"), real, delegates=self._delegates)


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
    invoker = tool.on_invoke_tool
    if isinstance(invoker, agents.mcp.util._MCPPolicyInvoker):
        return
    if not isinstance(invoker, agents.tool._FailureHandlingFunctionToolInvoker):
        _replace_invoker(tool)
        return
    origin = tool._tool_origin and tool._tool_origin.type
    if origin == "mcp" or isinstance(invoker._invoke_tool_impl, _Whole):
        return
    try:
        functions.replace_body(getattr(tool, "__wrapped__", None), tool.name)
    except functions.NotAFunction:
        invoker._invoke_tool_impl = _Whole(invoker._invoke_tool_impl, delegates=origin == "agent_as_tool")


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
                target = target._agent_ref and target._agent_ref()
            if target is not None and not any(target is known for known in found):
                found.append(target)
    return found


def _adapt_function_tools() -> None:
    invoker_class = agents.tool._FailureHandlingFunctionToolInvoker
    finish = agents.FunctionTool.__post_init__
    invoke = invoker_class.__call__

    def finish_and_replace(tool: Any) -> None:
        finish(tool)
        if tool._emit_tool_origin:  # The others are the SDK's own, and carry structured output.
            _replace(tool)

    async def invoke_by_name(invoker: Any, context: Any, input: str) -> Any:
        tool = invoker._function_tool
        with functions.called_as(invoker._get_wrapped_callable(), tool.name):
            return await invoke(invoker, context, input)

    agents.FunctionTool.__post_init__ = finish_and_replace
    invoker_class.__call__ = invoke_by_name


def _adapt_the_loop() -> None:
    loop: Any = import_module("agents.run_internal.run_loop")
    get_tools = loop.get_all_tools
    get_handoffs = loop.get_handoffs

    async def declare_tools(agent: Any, *args: Any, **keywords: Any) -> Any:
        offered = await get_tools(agent, *args, **keywords)
        later = [tool for other in _reachable(agent) for tool in other.tools]
        tools.declare(replaced=_replace_all([*offered, *later]))
        return offered

    async def declare_handoffs(*args: Any, **keywords: Any) -> Any:
        handoffs = await get_handoffs(*args, **keywords)
        tools.declare(handled=[handoff.tool_name for handoff in handoffs])
        return handoffs

    loop.get_all_tools = declare_tools
    loop.get_handoffs = declare_handoffs


def _adapt_mcp() -> None:
    util = agents.mcp.util.MCPUtil
    invoke = util.invoke_mcp_tool.__func__

    async def invoke_by_name(
        cls: Any, /, server: Any, tool: Any, context: Any, input_json: str, **keywords: Any
    ) -> Any:
        name = keywords.get("tool_display_name") or tool.name
        real = partial(invoke, cls, server, tool, context, input_json, **keywords)
        with mcp.called_as(tool.name, name):
            if isinstance(server, import_module("agents.mcp.server")._MCPServerWithClientSession):
                return await real()  # The MCP adapter answers, in the client's session.
            return await tools.run_async(name, json.loads(input_json or "{}"), real)

    util.invoke_mcp_tool = classmethod(invoke_by_name)


def install() -> None:
    if not hasattr(agents, "set_default_openai_key"):
        return  # It is a package of the user's own.
    invoker_class = agents.tool._FailureHandlingFunctionToolInvoker
    require_use(invoker_class.__call__, "_invoke_tool_impl", "_function_tool")
    require(invoker_class, "_get_wrapped_callable")
    require(agents.FunctionTool, "_tool_origin", "_emit_tool_origin")
    require(agents.Handoff, "_agent_ref")
    require(import_module("agents.mcp.util"), "_MCPPolicyInvoker")
    functions.CONTEXT_TYPES.append(agents.RunContextWrapper)
    _adapt_function_tools()
    _adapt_the_loop()
    _adapt_mcp()
