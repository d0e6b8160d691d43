from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI
from myapp import shop


def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


async def refund(ctx: Context, order: str, amount: int) -> str:
    """Pays an order back."""
    return shop.refund(order, amount)


def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = FunctionAgent(
    tools=[lookup, refund, FunctionTool.from_defaults(cancel)],
    llm=OpenAI(model="gpt-4.1-mini"),
    system_prompt="You help the customers of a shop.",
)
