"""A model for a shop's agent, which calls tools in the way that each framework's prompt asks for."""

import json
import zlib
from typing import NamedTuple

from tests.support.model_server import Raw, call, chat_body, responses_body, say


class Errand(NamedTuple):
    question: str
    tool: str
    args: dict
    result: str


ERRANDS = [
    Errand("Where is order A1?", "lookup", {"order": "A1"}, "A1 is in Leeds"),
    Errand("Then pay me back.", "refund", {"order": "A1", "amount": 12}, "12 paid back for A1"),
    Errand("Where is order B2?", "refund", {"order": "B2", "amount": 90}, "90 paid back for B2"),
    Errand("Pay C3 back.", "refund", {"order": "C3", "amount": 5}, "the card has expired"),
    Errand("I do not want D4.", "cancel", {"order": "D4"}, "D4 was stopped"),
]


def natively(tool, args):
    return call(tool, f"call_{tool}", **args) if tool else say(args)


def with_a_final_tool(tool, args):
    return natively(tool, args) if tool else natively("final_answer", {"answer": args})


def in_code(tool, args):
    code = f"print({tool}(**{args}))" if tool else f"final_answer({args!r})"
    return say(f"Thought: I know what to do.\n<code>\n{code}\n</code>")


def in_react(tool, args):
    step = f"Action: {tool}\nAction Input: {json.dumps(args)}" if tool else f"Answer: {args}"
    return say(f"Thought: I know what to do.\n{step}")


def with_submit(tool, args):
    reply = natively(tool, args) if tool else natively("submit", {"answer": args})
    reply["message"]["content"] = "<next_thought>\nI know what to do.\n</next_thought>"
    return reply


def clerk(write):
    """`write` makes a reply of a tool and its arguments, or of None and the answer."""
    histories = {None: ""}

    def behaviour(seen):
        history = histories[seen.body.get("previous_response_id")] + json.dumps(seen.history, sort_keys=True)
        reply = write(*next_step(history))
        if seen.body.get("stream"):
            return reply
        reply_id = f"resp_{zlib.crc32(history.encode())}"
        histories[reply_id] = history
        body = chat_body(reply) if "messages" in seen.body else responses_body(reply)
        # Some clients insist on these fields.
        body["usage"]["total_tokens"] = 1100
        return Raw(200, body | {"id": reply_id, "created": 1, "created_at": 1, "model": seen.body["model"]})

    return behaviour


def next_step(history):
    errand = max(ERRANDS, key=lambda each: history.rfind(each.question))
    if errand.result in history:
        return None, f"Done: {errand.result}"
    if errand.args["order"] not in history:
        return None, "Which order?"
    if f"call_{errand.tool}" in history:
        return None, "It went wrong."
    return errand.tool, errand.args
