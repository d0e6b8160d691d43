"""The content blocks of Anthropic's Messages API, and those of Bedrock's Converse API."""

from studio.domain.messages import Thinking
from studio.domain.values import Json, as_text
from studio.features.import_logs.formats.entries import Piece, first, provider_call, read_call, read_result
from studio.wire.anthropic.blocks import THINKING_TYPES, read_assistant


def _read_converse_result(result: dict[str, Json]) -> list[Piece]:
    texts = [as_text(first(block, "text", "json")) for block in result.get("content") or ()]
    return read_result(result, "".join(texts))


def read_part(block: dict[str, Json], kind: str) -> list[Piece] | None:
    if kind == "tool_use":
        return [read_call(block)]
    if kind.endswith("_tool_use"):
        return provider_call(read_call(block))
    if kind.endswith("tool_result"):
        return read_result(block, first(block, "content", "output", "result"))
    if kind in THINKING_TYPES or "reasoningContent" in block:
        return [Thinking("")]
    if kind in ("image", "document") and "source" in block:
        return [*read_assistant([block]).content]
    if "toolUse" in block:
        return [read_call(block["toolUse"])]
    if "toolResult" in block:
        return _read_converse_result(block["toolResult"])
    return None
