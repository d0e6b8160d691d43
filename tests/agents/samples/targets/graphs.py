"""Graphs that are built by hand, and things that are no target."""

import json
from dataclasses import dataclass
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from on_langchain import lookup, refund
from shop import Receipt, really

model = ChatOpenAI(model="m")


def written(what):
    Path("app-storage").write_text(what)


class AppSaver(InMemorySaver):
    def put(self, *args):
        written("a checkpoint")
        return super().put(*args)


class AppStore(BaseStore):
    def __init__(self):
        self.held = InMemoryStore()
        self.held.put(("facts",), "old", {"text": "likes tea"})

    def batch(self, operations):
        if any(isinstance(each, PutOp) for each in operations):
            written("an item")
        return self.held.batch(operations)

    async def abatch(self, operations):
        return self.batch(operations)


class AppHistory(InMemoryChatMessageHistory):
    def add_message(self, message):
        written("a message")


def pay(amount: int) -> str:
    return really("paid")


@tool
def guarded(amount: int) -> str:
    """Asks first."""
    return pay(amount) if interrupt("Pay?") else "not paid"


def ask_model(state):
    return {"messages": [model.bind_tools([refund, guarded]).invoke(state["messages"])]}


async def review(state):
    (call,) = state["messages"][-1].tool_calls
    if call["name"] != "refund" or interrupt(call["args"]):
        return Command(goto="tools")
    return Command(goto="model", update={"messages": [{"role": "tool", "content": "no", "tool_call_id": call["id"]}]})


def loop(after_model):
    graph = StateGraph(MessagesState)
    graph.add_node("model", ask_model).add_node("review", review).add_node("tools", ToolNode([refund, guarded]))
    graph.add_conditional_edges("model", tools_condition, {"tools": after_model, END: END})
    return graph.add_edge("tools", "model").set_entry_point("model")


reviewing = StateGraph(MessagesState).add_node("inner", loop("review").compile()).set_entry_point("inner")
stopping = loop("tools").compile(interrupt_before=["tools"])

store = AppStore()
expert = create_agent(model, [lookup], checkpointer=AppSaver())


class Facts(MessagesState):
    city: str


def remember(state, config):
    text = state["messages"][-1].text
    store.put(("facts",), text, {"text": text})
    expert.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "the app's own"}})
    facts = sorted(item.value["text"] for item in store.search(("facts",)))
    return {"messages": [("ai", json.dumps([state["city"], config["configurable"]["city"], *facts]))]}


storing = StateGraph(Facts).add_node(remember).set_entry_point("remember").compile(AppSaver(), store=store)


@wrap_model_call
async def only_async(request, handler):
    return await handler(request)


@dataclass
class Account:
    number: int


structured = create_agent(model, middleware=[only_async], response_format=ToolStrategy(Receipt), context_schema=Account)
with_history = RunnableWithMessageHistory(model, lambda session_id: AppHistory())
no_messages = StateGraph(Account).add_node("only", lambda state: {}).set_entry_point("only")
