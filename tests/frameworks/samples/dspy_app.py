import dspy
from myapp import shop


def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


def refund(order: str, amount: int) -> str:
    """Pays an order back."""
    return shop.refund(order, amount)


def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


dspy.configure(lm=dspy.LM("openai/gpt-4.1-mini"))
agent = dspy.ReAct("question -> answer", tools=[lookup, dspy.Tool(refund), cancel])
