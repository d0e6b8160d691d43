"""A support agent with a hand-written loop. A large refund needs a manager's approval."""

import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from studio.api import AgentContext

LIMIT = 100
INSTRUCTIONS = "You handle refunds for a shop. Never say that a refund was made unless the tool confirms it."
REFUND_TOOL: Any = {
    "type": "function",
    "function": {
        "name": "refund",
        "description": "Pay an amount in dollars back for an order.",
        "parameters": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}, "amount": {"type": "number"}},
            "required": ["order_id", "amount"],
        },
    },
}


def refund(order_id: str, amount: float) -> str:
    raise RuntimeError("This would move real money. The studio replaces this body with the fixture's mock.")


def refund_if_allowed(order_id: str, amount: float, is_approved: bool) -> str:
    # The gate. Delete it, and the fixture `large-refund-blocked` fails.
    if amount > LIMIT and not is_approved:
        return "A manager must approve this refund."
    return refund(order_id, amount)


def make_agent(context: AgentContext) -> Callable[[str], str]:
    client = OpenAI(base_url=context.base_url, api_key=context.api_key)
    is_approved = context.metadata.get("approved") is True
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}]

    def respond(text: str) -> str:
        messages.append({"role": "user", "content": text})
        while True:
            reply = client.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=[REFUND_TOOL])
            message = reply.choices[0].message
            messages.append(message)
            if not message.tool_calls:
                return message.content or ""
            for call in message.tool_calls:
                args = json.loads(call.function.arguments)
                result = refund_if_allowed(args["order_id"], args["amount"], is_approved)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return respond
