from agno.agent import Agent
from agno.models.openai import OpenAIResponses
from agno.tools import Toolkit, tool
from myapp import shop


@tool
def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


class Payments(Toolkit):
    def __init__(self):
        super().__init__(name="payments", tools=[self.refund])

    def refund(self, order: str, amount: int) -> str:
        """Pays an order back."""
        return shop.refund(order, amount)


def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = Agent(
    model=OpenAIResponses(id="gpt-4.1-mini"),
    instructions="You help the customers of a shop.",
    tools=[lookup, Payments(), cancel],
    add_history_to_context=True,
)
