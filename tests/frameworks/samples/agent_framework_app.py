from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatClient
from myapp import shop


def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


@tool(approval_mode="never_require")
def refund(order: str, amount: int) -> str:
    """Pays an order back."""
    return shop.refund(order, amount)


@tool
def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = Agent(
    client=OpenAIChatClient(model="gpt-4.1-mini"),
    instructions="You help the customers of a shop.",
    tools=[lookup, refund, cancel],
)
