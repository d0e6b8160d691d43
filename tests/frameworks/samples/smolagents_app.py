from myapp import shop
from smolagents import OpenAIModel, Tool, ToolCallingAgent, tool


@tool
def lookup(order: str) -> str:
    """Says where an order is.

    Args:
        order: The id of the order.
    """
    return shop.lookup(order)


class Refund(Tool):
    name = "refund"
    description = "Pays an order back."
    inputs = {  # noqa: RUF012
        "order": {"type": "string", "description": "The id of the order."},
        "amount": {"type": "integer", "description": "How much to pay."},
    }
    output_type = "string"

    def forward(self, order: str, amount: int) -> str:
        return shop.refund(order, amount)


@tool
def cancel(order: str) -> str:
    """Stops an order.

    Args:
        order: The id of the order.
    """
    return shop.cancel(order)


agent = ToolCallingAgent(tools=[lookup, Refund(), cancel], model=OpenAIModel(model_id="gpt-4.1-mini"))
