from myapp import shop
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel


@tool
def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


@tool(context=True)
def refund(order: str, amount: int, tool_context: ToolContext) -> str:
    """Pays an order back."""
    return shop.refund(order, amount)


@tool
def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = Agent(
    model=OpenAIModel(model_id="gpt-4.1-mini"),
    system_prompt="You help the customers of a shop.",
    tools=[lookup, refund, cancel],
)
