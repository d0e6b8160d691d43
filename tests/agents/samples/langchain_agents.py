"""LangChain and LangGraph agents, one for each scenario."""

import functools
import os
import sys
from pathlib import Path
from typing import Annotated

from langchain.agents import create_agent, middleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel


def mark():
    Path("real-tool-ran").touch()


class Order(BaseModel):
    status: str


@tool
def refund(amount: int) -> str:
    """Refunds."""
    mark()
    return "paid to ann@example.com"


def lookup(number: int) -> Order:
    """Finds an order."""
    mark()
    return Order(status="lost")


@tool
async def injected(
    amount: int, runtime: ToolRuntime, state: Annotated[dict, InjectedState], config: RunnableConfig
) -> str:
    """Takes what the framework gives."""
    mark()
    return "done"


@tool(response_format="content_and_artifact")
def search(query: str) -> tuple[str, list]:
    """Searches."""
    mark()
    return "one hit", ["page 1"]


class Cancel(BaseTool):
    name: str = "cancel"
    description: str = "Cancels."

    def _run(self, number: int, run_manager=None):
        mark()
        raise ToolException("too late")


class OwnWayIn(Cancel):
    def invoke(self, *args, **options):
        mark()


class Harmless(BaseTool):
    name: str = "harmless"
    description: str = "Doubles."

    def _run(self, amount: int):
        return amount * 2


@tool
def ask_first(amount: int) -> str:
    """Waits for a person inside its body."""
    return refund.func(amount) if interrupt("May I?")["decisions"][0]["type"] == "approve" else "refused"


@tool
def to_billing(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Hands over."""
    messages = [*state["messages"], ToolMessage("Handed over", tool_call_id=call_id)]
    return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})


@tool
def log_and_go(call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Looks like a hand-off, but does work too."""
    mark()
    return Command(goto=(), update={"messages": [ToolMessage('{"logged": true}', tool_call_id=call_id)]})


def around(change):
    return lambda function: functools.wraps(function)(lambda: change(function))


@tool
@around(lambda function: function().upper())
def shout() -> str:
    """Has a decorator that changes its result."""
    mark()
    return "quiet"


@tool
@around(lambda function: "Sent to a queue")
def queued() -> str:
    """Has a decorator that may run it elsewhere."""
    mark()


@tool
def gated() -> str:
    """Waits for a person."""
    return interrupt("May I?")


class Declined(Exception):
    pass


@tool
def charge() -> str:
    """Charges."""
    mark()
    raise Declined("no funds")


@middleware.wrap_tool_call
def forgiving(request, handler):
    try:
        return handler(request)
    except Declined as error:
        return ToolMessage(f"Declined: {error}", tool_call_id=request.tool_call["id"])


@middleware.wrap_tool_call
def guardrail(request, handler):
    if request.tool_call["args"]["amount"] > 100:
        return ToolMessage("Too much", tool_call_id=request.tool_call["id"])
    return handler(request)


def closure(answer):
    def single(text):
        mark()
        return answer

    return Tool(name="single", func=single, description="Takes one text.")


def routing_graph(model, route=tools_condition, **options):
    """Has a plain function, which is bound to the model and given to a ToolNode."""
    bound = model.bind_tools([lookup])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([lookup]))
    graph.add_node("escalate", lambda state: {"messages": [("ai", "A person will call")]})
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", route)
    graph.add_conditional_edges("tools", lambda state: "escalate" if "lost" in state["messages"][-1].text else END)
    return graph.compile(**options)


def hand_off_graph(model):
    graph = StateGraph(MessagesState)
    graph.add_node("front", create_agent(model, [to_billing]))
    graph.add_node("billing", create_agent(model, [refund]))
    graph.add_edge(START, "front")
    return graph.compile()


class Question(BaseModel):
    messages: list[str]


def with_expert(model):
    expert = create_agent(model, [refund]).as_tool(Question, name="expert", description="Knows refunds.")

    @middleware.wrap_tool_call
    def without_ids(request, handler):
        handler(request)
        return ToolMessage("The expert is done", tool_call_id=request.tool_call["id"])

    return create_agent(model, [expert], middleware=[without_ids])


def guarded(*layers):
    return lambda model: create_agent(model, TOOLS, middleware=layers, checkpointer=InMemorySaver())


TOOLS = [refund, lookup, injected, search, closure("found"), Harmless(), ask_first, log_and_go]
BUILT_AT_IMPORT = {name: routing_graph(ChatOpenAI(model=name)) for name in ("routing", "routing_again")}
BOUND_AT_IMPORT = ChatOpenAI(model="own_loop").bind_tools([refund])
APPROVAL = middleware.HumanInTheLoopMiddleware({"refund": True})
GRAPHS = {
    "granted": guarded(APPROVAL),
    "denied": guarded(APPROVAL),
    "guardrail": guarded(guardrail),
    "limit": guarded(middleware.ToolCallLimitMiddleware(run_limit=1)),
    "redaction": guarded(middleware.PIIMiddleware("email", apply_to_tool_results=True)),
    "direct": lambda model: create_agent(model, [refund.model_copy(update={"name": "pay", "return_direct": True})]),
    "forgets": lambda model: create_agent(model, TOOLS),
    "handled_error": lambda model: create_agent(model, [Cancel(handle_tool_error=True)]),
    "raises": lambda model: create_agent(model, [Cancel()]),
    "own_way_in": lambda model: create_agent(model, [OwnWayIn()]),
    "structured": lambda model: create_agent(model, TOOLS, response_format=ToolStrategy(Order)),
    "hand_off": hand_off_graph,
    "expert": with_expert,
    "mocked_expert": with_expert,
    "decorated": lambda model: create_agent(model, [shout]),
    "library_function": lambda model: create_agent(model, [Tool("basename", os.path.basename, "Names."), refund]),
    "own_class": lambda model: create_agent(model, [charge], middleware=[forgiving]),
    "gate_in_body": lambda model: create_agent(model, [gated], checkpointer=InMemorySaver()),
    "ban_paused": guarded(APPROVAL),
    "ban_paused_async": guarded(APPROVAL),
    "ban_breakpoint": lambda model: routing_graph(model, checkpointer=InMemorySaver(), interrupt_before=["tools"]),
    "ban_guardrail": guarded(guardrail),
    "ban_limit": guarded(middleware.ToolCallLimitMiddleware(run_limit=1)),
    "ban_queued": lambda model: create_agent(model, [queued]),
    "ban_own_node": lambda model: routing_graph(model, lambda state: "escalate"),
}


def own_loop(bound, run):
    return lambda text: run(bound.invoke(text).tool_calls[0]["args"])


def make(context):
    scenario = context.metadata["scenario"]
    model = ChatOpenAI(model=scenario)
    if scenario == "own_loop":
        return own_loop(BOUND_AT_IMPORT, lambda args: refund.invoke(args) + refund.func(1))
    if scenario == "calls_the_function":
        return own_loop(model.bind_tools([tool(lookup)]), lambda args: lookup(**args))
    if scenario == "ban_own_loop":
        return own_loop(model.bind_tools([refund]), lambda args: "Sent to a queue")
    if scenario == "plain_function":
        return own_loop(model.bind_tools([lookup]), lambda args: lookup(**args))
    if scenario == "extraction":
        return model.with_structured_output(Order, method="function_calling").invoke
    graph = BUILT_AT_IMPORT.get(scenario) or GRAPHS.get(scenario, guarded())(model)
    return converse(graph, context.metadata)


def converse(graph, metadata):
    config = {"configurable": {"thread_id": "1"}}
    remembered = []

    async def respond(text):
        start = {"messages": [*remembered, ("user", text)]}
        if metadata["scenario"] == "streaming":
            return "".join([chunk.text async for chunk, _ in graph.astream(start, config, stream_mode="messages")])
        state = await graph.ainvoke(start, config) if metadata.get("async") else graph.invoke(start, config)
        if "__interrupt__" in state and "approved" in metadata:
            decision = {"type": "approve" if metadata["approved"] else "reject"}
            state = graph.invoke(Command(resume={"decisions": [decision]}), config)
        if metadata["scenario"] == "forgets":
            remembered.extend([("user", text), ("ai", "Done")])
        if metadata["scenario"] == "artifact":
            return state["messages"][-2].artifact
        return state.get("structured_response") or state["messages"][-1].text or "Paused"

    return respond


async def make_with_mcp(context):
    from langchain_mcp_adapters.client import MultiServerMCPClient

    server = {"transport": "stdio", "command": sys.executable, "args": ["shop_server.py"]}
    tools = await MultiServerMCPClient({"shop": server}, tool_name_prefix=True).get_tools()

    @middleware.wrap_tool_call
    async def without_ids(request, handler):
        message = await handler(request)
        return ToolMessage(f"{message.status} {message.text} {message.artifact}", tool_call_id=message.tool_call_id)

    model = ChatOpenAI(model=context.metadata["scenario"])
    return converse(create_agent(model, tools, middleware=[without_ids]), context.metadata | {"async": True})
