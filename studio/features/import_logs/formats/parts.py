"""Reads a message's content. Frameworks wrap each other's formats, so each part is told by its own shape."""

import re

from studio.domain.messages import ForeignPart, Text
from studio.domain.values import Json, as_text, brief
from studio.features.import_logs.formats import ai_sdk, anthropic, gemini, genai, responses
from studio.features.import_logs.formats.entries import Piece, Unreadable, first, unpacked
from studio.wire.google.spelling import list_of
from studio.wire.openai_shared import read_content

LIKE_A_CALL = re.compile(r"(tool|function)s?[-_]?(call|use|invocation|request)", re.IGNORECASE)
CONTENT_KEYS = ("content", "value", "text", "contents", "blocks", "message")
_READERS = (genai.read_part, responses.read_part, anthropic.read_part, ai_sdk.read_part, gemini.read_part)
_RESULT_TYPES = (
    *("tool-result", "tool-error", "tool-approval-response", "tool_result", "tool_call_response"),
    *("function_result", "function_call_output"),
)
_RESULT_KEYS = {"functionResponse", "function_response", "toolResult"}
_COMMON_TYPES = ("text", "input_text", "output_text", "tool_use", "tool-call", "tool_call", "step-start")


def _unknown(part: dict[str, Json]) -> list[Piece]:
    """Raises Unreadable for what may be a call, since a test without it would forbid it."""
    keys = [key for key in part if part[key] is not None]
    kind = str(first(part, "type", "kind") or ", ".join(keys[:4]))
    if LIKE_A_CALL.search(" ".join([kind, *keys])) or {"name", "arguments"} <= set(keys):
        raise Unreadable(f"it has a call in a form that is not understood: {brief(part)}")
    if not kind:
        return []
    return [ForeignPart(kind)]


def _read_part(part: Json) -> list[Piece]:
    if not isinstance(part, dict):
        return [Text(as_text(part))]
    kind = str(first(part, "type", "block_type") or "")
    if isinstance(part.get("text"), dict):
        raise Unreadable("it looks like a thread of the Assistants API, whose messages leave out its calls")
    for reader in _READERS:
        pieces = reader(part, kind)
        if pieces is not None:
            return pieces
    if kind:
        (piece,) = read_content([part | {"type": kind}])
        if not isinstance(piece, ForeignPart):
            return [piece]
    return _unknown(part)


def read_parts(content: Json) -> list[Piece]:
    """Text, one part or a list of parts. Raises Unreadable."""
    return [piece for part in list_of(content) for piece in _read_part(part)]


def is_result_part(part: Json) -> bool:
    return isinstance(part, dict) and (part.get("type") in _RESULT_TYPES or bool(part.keys() & _RESULT_KEYS))


def _is_common_part(part: Json) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in _COMMON_TYPES or list(part) in (["text"], ["toolUse"]) or is_result_part(part)


def unpacked_parts(content: Json) -> Json:
    """A database or a span holds parts as JSON in a string. Any other content is returned as it is."""
    if not isinstance(content, str):
        return content
    value = unpacked(content)
    if isinstance(value, list) and any(map(_is_common_part, value)):
        return value
    if isinstance(value, dict) and "parts" in value and "format" in value:
        return content_of(value)
    return content


def content_of(message: dict[str, Json]) -> Json:
    """A message's text or parts, under whichever key."""
    content = first(message, *CONTENT_KEYS)
    if isinstance(content, dict) and isinstance(content.get("parts"), list) and message.get("role") != "tool":
        return content_of(content)
    if ai_sdk.is_ui_message(message) and isinstance(content, str | None):
        return ai_sdk.parts_of(message)
    return unpacked_parts(message.get("parts")) or content
