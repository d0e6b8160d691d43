"""What some models demand of a Chat Completions history that another model, or the studio, has added to."""

import re
from hashlib import blake2b

from studio.domain.providers import Route
from studio.domain.values import Json
from studio.wire.accepted import NO_SIGNATURE, is_before_gemini_3

_MISTRAL = re.compile(r"(?i)(mi[sx]|codes|devs|minis|magis|pix)tral")
_MISTRAL_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")


def _signed(messages: list[Json]) -> list[Json]:
    """From version 3 on, Gemini refuses a step whose first call has no thought signature."""
    for message in messages:
        if calls := message.get("tool_calls"):
            calls[0].setdefault("extra_content", {"google": {"thought_signature": NO_SIGNATURE}})
    return messages


def _nine_characters(call_id: str) -> str:
    if _MISTRAL_CALL_ID.fullmatch(call_id):
        return call_id
    return blake2b(call_id.encode()).hexdigest()[:9]


def _alternating(messages: list[Json]) -> list[Json]:
    """Mistral refuses the user straight after a tool, an empty reply, and call ids of another form."""
    fitted: list[Json] = []
    for message in messages:
        role = message["role"]
        if role == "user" and fitted and fitted[-1]["role"] == "tool":
            fitted.append({"role": "assistant", "content": "I have the results."})
        elif role == "tool":
            message["tool_call_id"] = _nine_characters(message["tool_call_id"])
        elif role == "assistant" and not message.get("content") and not message.get("tool_calls"):
            message["content"] = "(no reply)"
        for call in message.get("tool_calls") or ():
            call["id"] = _nine_characters(call["id"])
        fitted.append(message)
    return fitted


def fit_history(messages: list[Json], route: Route) -> list[Json]:
    if _MISTRAL.search(f"{route.label} {route.provider.endpoint}"):
        return _alternating(messages)
    model = route.name.lower()
    signs_calls = "gemini-" in model and not is_before_gemini_3(model)
    return _signed(messages) if signs_calls and route.provider.name != "openrouter" else messages
