"""The API's rules for a history as a whole, which no single message can keep by itself."""

import re

from studio.domain.values import Json
from studio.wire.anthropic.blocks import THINKING_TYPES, blocks_of
from studio.wire.values import NO_PARAMETERS


def _lift_instructions(body: dict[str, Json]) -> None:
    """Other APIs list instructions among the messages."""
    rest = []
    for item in body["messages"]:
        is_text = all(block.get("type") == "text" for block in item["content"])
        if item["role"] == "system" and is_text and set(item) == {"role", "content"}:
            body["system"] = [*blocks_of(body.get("system")), *item["content"]]
        else:
            rest.append(item)
    body["messages"] = rest


def _alternating(items: list[Json]) -> list[Json]:
    merged: list[Json] = []
    for item in items:
        if merged and merged[-1]["role"] == item["role"] and item["role"] != "system":
            merged[-1]["content"] += item["content"]
        else:
            merged.append(item)
    return merged


def _mend_call_ids(blocks: list[Json]) -> None:
    """Another provider's ids may repeat, or hold characters that this API refuses."""
    taken: set[str] = set()
    awaited: dict[str, list[str]] = {}
    for block in blocks:
        if block.get("type") == "tool_use":
            mended = re.sub(r"[^a-zA-Z0-9_-]", "_", block["id"]) or "call"
            while mended in taken:
                mended += f"_{len(taken)}"
            taken.add(mended)
            awaited.setdefault(block["id"], []).append(mended)
            block["id"] = mended
        elif block.get("type") == "tool_result" and awaited.get(block["tool_use_id"]):
            block["tool_use_id"] = awaited[block["tool_use_id"]].pop(0)


def _turn_began_without_thinking(items: list[Json]) -> bool:
    """As it did if another provider made the turn's first calls."""
    opening = None
    for item in reversed(items):
        kinds = [block.get("type") for block in item["content"]]
        if item["role"] == "assistant":
            opening = kinds
        elif item["role"] == "user" and "tool_result" not in kinds:
            break
    return opening is not None and not any(kind in THINKING_TYPES for kind in opening)


def _name_past_tools(body: dict[str, Json], blocks: list[Json]) -> None:
    """A history with calls needs `tools`, even in a request that allows no more of them."""
    names = dict.fromkeys(block["name"] for block in blocks if block.get("type") == "tool_use")
    if names and not body.get("tools"):
        body["tools"] = [{"name": name, "input_schema": NO_PARAMETERS} for name in names]
        body["tool_choice"] = {"type": "none"}


def mend_history(body: dict[str, Json]) -> None:
    """Changes `body` in place."""
    _lift_instructions(body)
    items = _alternating(body["messages"])
    body["messages"] = items
    if not body.pop("send_reasoning", True):
        for item in items:
            item["content"] = [block for block in item["content"] if block.get("type") not in THINKING_TYPES]
    blocks = [block for item in items for block in item["content"]]
    _mend_call_ids(blocks)
    _name_past_tools(body, blocks)
    # Thinking with a budget cannot start in the middle of a turn.
    if (body.get("thinking") or {}).get("type") == "enabled" and _turn_began_without_thinking(items):
        del body["thinking"]
