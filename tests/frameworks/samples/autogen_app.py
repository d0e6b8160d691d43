from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from autogen_core.tools import BaseTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from myapp import shop
from pydantic import BaseModel


async def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


class RefundInput(BaseModel):
    order: str
    amount: int


class Refund(BaseTool[RefundInput, str]):
    def __init__(self):
        super().__init__(RefundInput, str, "refund", "Pays an order back.")

    async def run(self, args: RefundInput, cancellation_token: CancellationToken) -> str:
        return shop.refund(args.order, args.amount)


def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = AssistantAgent(
    name="clerk",
    model_client=OpenAIChatCompletionClient(model="gpt-4.1-mini"),
    system_message="You help the customers of a shop.",
    tools=[lookup, Refund(), cancel],
    reflect_on_tool_use=True,
)
