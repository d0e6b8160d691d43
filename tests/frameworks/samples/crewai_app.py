from crewai import Agent, Crew, Task
from crewai.tools import BaseTool, tool
from myapp import shop
from pydantic import BaseModel


@tool("Lookup")
def lookup(order: str) -> str:
    """Says where an order is."""
    return shop.lookup(order)


class RefundInput(BaseModel):
    order: str
    amount: int


class Refund(BaseTool):
    name: str = "Refund"
    description: str = "Pays an order back."
    args_schema: type[BaseModel] = RefundInput

    def _run(self, order: str, amount: int) -> str:
        return shop.refund(order, amount)


@tool("Cancel")
def cancel(order: str) -> str:
    """Stops an order."""
    return shop.cancel(order)


clerk = Agent(
    role="Clerk",
    goal="Answer the customer.",
    backstory="You help the customers of a shop.",
    tools=[lookup, Refund(), cancel],
    llm="gpt-4.1-mini",
)
task = Task(description="So far:\n{history}\nAnswer this: {question}", expected_output="One sentence.", agent=clerk)
crew = Crew(agents=[clerk], tasks=[task])
