"""Marks where the provider should cache a prompt. A write costs more than plain input, and a read far less."""

from studio.domain.values import Json
from studio.wire.anthropic.blocks import blocks_of

MARK = "cache_control"
_FIVE_MINUTES = {"type": "ephemeral"}


def _has_marks(body: dict[str, Json]) -> bool:
    blocks = [*body.get("tools", ()), *body.get("system", ())]
    for item in body["messages"]:
        blocks += item["content"]
    return any(block.get(MARK) for block in blocks)


def _will_grow(body: dict[str, Json]) -> bool:
    """Nothing follows a judge's request or a finalization, so to cache their messages would only cost."""
    if body.get("tools"):
        return (body.get("tool_choice") or {}).get("type") != "none"
    return len(body["messages"]) > 1


def mark_for_caching(body: dict[str, Json]) -> None:
    """Sets at most three of the four marks that a request may have, in place. Marks of the user's own come first."""
    own = body.get(MARK)
    if own is False:
        del body[MARK]
        return
    if body.get("system"):
        body["system"] = blocks_of(body["system"])
    else:
        body.pop("system", None)
    if _has_marks(body):
        return
    # Tools come before instructions in the prompt, so one mark covers both.
    if shared := body.get("system") or body.get("tools"):
        shared[-1][MARK] = own or _FIVE_MINUTES
    if own or not _will_grow(body):
        return
    # The provider looks back only 20 blocks from a mark, so the end of the previous request keeps its own.
    from_the_user = [item for item in body["messages"] if item["role"] == "user" and item["content"]]
    for item in from_the_user[-2:]:
        item["content"][-1][MARK] = _FIVE_MINUTES
