"""The messages of Pydantic AI, as `all_messages_json` writes them."""

from studio.domain.messages import ForeignPart, Role, Text, Thinking
from studio.domain.values import Json, as_text
from studio.features.import_logs.formats.entries import Entry, Piece, provider_call, read_call, read_file, read_result
from studio.features.import_logs.formats.records import Place
from studio.wire.google.spelling import list_of


def is_message(item: dict[str, Json]) -> bool:
    return item.get("kind") in ("request", "response") and "parts" in item


def _read_content(content: Json) -> list[Piece]:
    pieces: list[Piece] = []
    for each in list_of(content):
        if isinstance(each, str):
            pieces.append(Text(each))
        elif each.get("kind") == "text-content":
            pieces.append(Text(as_text(each["content"])))
        elif each.get("kind") != "cache-point":
            pieces.append(read_file(each))
    return pieces


def _read_part(part: dict[str, Json]) -> list[Piece]:
    kind = part["part_kind"]
    if kind in ("system-prompt", "user-prompt", "text"):
        return _read_content(part["content"])
    if kind == "thinking":
        return [Thinking("")]
    if kind == "tool-call":
        return [read_call(part)]
    if kind.endswith("tool-call"):
        return provider_call(read_call(part))
    if kind.endswith("tool-return"):
        return read_result(part, part.get("content"), part.get("outcome") not in (None, "success"))
    if kind == "retry-prompt" and part.get("tool_name"):
        return read_result(part, part["content"], is_error=True)
    if kind == "retry-prompt":
        return [Text(as_text(part["content"]))]
    return [ForeignPart(kind)]


def read_message(place: Place) -> list[Entry]:
    message = place.value
    if message["kind"] == "response":
        return [Entry("assistant", [piece for part in message["parts"] for piece in _read_part(part)], place)]
    entries = []
    for part in message["parts"]:
        role: Role = "system" if part["part_kind"] == "system-prompt" else "user"
        entries.append(Entry(role, _read_part(part), place.at(part)))
    if message.get("instructions"):
        position = sum(entry.role == "system" for entry in entries)
        entries.insert(position, Entry("system", [Text(as_text(message["instructions"]))], place))
    return entries
