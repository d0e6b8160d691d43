import base64
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from shop import PICTURE, Customer, greeting, really


@tool
def refund(amount: int) -> str:
    """Refunds."""
    return really("paid")


@tool
def lookup() -> str:
    """Looks up."""
    return really("found")


@dynamic_prompt
def instructions(request):
    return greeting(request.runtime.context)


agent = create_agent(
    ChatOpenAI(model="m"),
    [refund, lookup],
    middleware=[instructions, HumanInTheLoopMiddleware({"refund": True})],
    context_schema=Customer,
    checkpointer=InMemorySaver(),
)


def converse(turns, metadata):
    options = {"config": {"configurable": {"thread_id": str(uuid4())}}, "context": Customer(**metadata)}
    state = {}
    for turn in turns:
        if content := turn.get("input"):
            if "files" in turn:
                url = f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"
                content = [{"type": "text", "text": content}, {"type": "image_url", "image_url": {"url": url}}]
            state = agent.invoke({"messages": [{"role": "user", "content": content}]}, **options)
        while "__interrupt__" in state and "approve" in turn:
            decision = {"type": "approve" if turn["approve"] else "reject"}
            state = agent.invoke(Command(resume={"decisions": [decision]}), **options)
        yield None if "__interrupt__" in state else state["messages"][-1].text
