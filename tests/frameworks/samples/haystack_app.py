from haystack import component
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.tools import ComponentTool, tool
from myapp import shop


@tool
def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


@component
class Refund:
    """Pays an order back."""

    @component.output_types(receipt=str)
    def run(self, order: str, amount: int):
        return {"receipt": shop.refund(order, amount)}


@tool
def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


agent = Agent(
    chat_generator=OpenAIChatGenerator(model="gpt-4.1-mini"),
    system_prompt="You help the customers of a shop.",
    tools=[lookup, ComponentTool(component=Refund(), name="refund"), cancel],
)
