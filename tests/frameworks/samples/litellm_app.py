import json

import litellm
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


def described(function, **types):
    parameters = {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}
    about = {"name": function.__name__, "description": function.__doc__, "parameters": parameters}
    return {"type": "function", "function": about}


FUNCTIONS = {"lookup": lookup, "refund": refund, "cancel": cancel}
TOOLS = [
    described(lookup, order="string"),
    described(refund, order="string", amount="integer"),
    described(cancel, order="string"),
]


def chat(messages):
    while True:
        reply = litellm.completion(model="gpt-4.1-mini", messages=messages, tools=TOOLS).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            try:
                result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            except shop.Declined as error:
                result = f"Declined: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
