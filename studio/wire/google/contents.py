"""The API's contents, read as messages and written from them.

Many Gemini models give their calls no ids, and then pair calls and results by name and order.
"""

import mimetypes
from collections.abc import Container
from contextlib import suppress
from itertools import count

from studio.domain.messages import (
    Attachment,
    Call,
    ForeignPart,
    Message,
    Part,
    Role,
    Text,
    Thinking,
    is_made_up,
    made_up_call_id,
)
from studio.domain.values import Json, as_text, decode, without
from studio.wire.errors import unknown_role
from studio.wire.google.spelling import fields_of, list_of, parts_of

_ORIGIN = "gemini"
_ROLES: dict[str, Role] = {
    "user": "user",
    "function": "user",
    "tool": "user",
    "model": "assistant",
    "assistant": "assistant",
    "system": "system",
}
_ABOUT_A_PART = ("thought", "thoughtSignature", "partMetadata", "mediaResolution")
_ONLY_GOOGLE_CAN_FETCH = ("gs://", "https://generativelanguage.googleapis.com/")
_FROM_URL_SAFE = str.maketrans("-_", "+/")

_EMPTY_TEXT = {"text": ""}


def _read_file(file: dict[str, Json]) -> Part:
    """Only images and PDFs can go to another API."""
    media_type = file.get("mimeType", "")
    name = file.get("displayName", "")
    is_image = media_type.startswith("image/")
    if not is_image and media_type != "application/pdf":
        return ForeignPart(media_type or "fileData")
    if "fileUri" not in file:
        return Attachment.of(media_type, file.get("data", "").translate(_FROM_URL_SAFE), name)
    if file["fileUri"].startswith(_ONLY_GOOGLE_CAN_FETCH):
        return ForeignPart("fileData")
    return Attachment("image" if is_image else "file", file["fileUri"], name, media_type)


def _read_parts(parts: list[dict[str, Json]]) -> list[Part]:
    content: list[Part] = []
    for part in parts:
        kinds = [key for key in part if key not in _ABOUT_A_PART]
        if file := part.get("inlineData") or part.get("fileData"):
            content.append(_read_file(fields_of(file)))
        elif "text" in part and part.get("thought"):
            content.append(Thinking(str(part["text"])))
        elif "text" in part:
            content.append(Text(str(part["text"])))
        elif kinds and "functionCall" not in part:
            content.append(ForeignPart(kinds[0]))
    return content


def read_model_parts(parts: list[dict[str, Json]]) -> Message:
    content = _read_parts(parts)
    for index, part in enumerate(content):
        if isinstance(part, Attachment):
            content[index] = ForeignPart(part.kind)  # No other API takes a file in the model's own message.
    functions = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [Call.read(each.get("id"), each.get("name"), each.get("args")) for each in functions]
    return Message("assistant", content, calls, raw=parts, origin=_ORIGIN)


def _read_result(part: dict[str, Json]) -> Message:
    result = fields_of(part["functionResponse"])
    response = result.get("response", {})
    return Message(
        "tool",
        [Text(as_text(response)), *_read_parts(parts_of(result))],
        call_id=result.get("id", ""),
        raw=part,
        origin=_ORIGIN,
        tool_name=result.get("name", ""),
        is_error=isinstance(response, dict) and bool(response.get("error")),
    )


def _turns(contents: list[Json]) -> list[tuple[Role, list[dict[str, Json]]]]:
    """Google's SDK keeps each chunk of a streamed reply as a content, so those are joined."""
    turns: list[tuple[Role, list[dict[str, Json]]]] = []
    for content in contents:
        role = _ROLES.get((content.get("role") or "user").lower())
        if role is None:
            raise unknown_role(content["role"])
        parts = parts_of(content)
        if any("functionResponse" in part for part in parts):
            role = "user"
        if role == "assistant" and turns and turns[-1][0] == role:
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    return turns


def read_contents(contents: list[Json]) -> list[Message]:
    """Raises ValueError for an unknown role."""
    messages = []
    for role, parts in _turns(contents):
        if role == "assistant":
            messages.append(read_model_parts(parts))
            continue
        messages += [_read_result(part) for part in parts if "functionResponse" in part]
        if others := [part for part in parts if "functionResponse" not in part]:
            messages.append(Message(role, _read_parts(others), raw=others, origin=_ORIGIN))
    return messages


def read_instructions(instruction: Json) -> str:
    if isinstance(instruction, str):
        return instruction
    parts = [part for content in list_of(instruction) for part in parts_of(content)]
    return "\n\n".join([part["text"] for part in parts if part.get("text")])


def _id_field(call_id: str) -> dict[str, str]:
    """An id that the studio made up is not sent, since some servers refuse ids."""
    if not call_id or is_made_up(call_id):
        return {}
    return {"id": call_id}


class _Numbering:
    """Walks one history from its start."""

    def __init__(self, given: Container[str]) -> None:
        self._given = given
        self._new_ids = (name for name in map(made_up_call_id, count()) if name not in given)
        self._unanswered: list[tuple[dict[str, Json], str]] = []
        """Each call as the agent wrote it, with the id that it now has."""

    def of_call(self, call: dict[str, Json]) -> str:
        call_id: str = call["id"] if call.get("id") in self._given else next(self._new_ids)
        self._unanswered.append((call, call_id))
        return call_id

    def of_result(self, result: dict[str, Json]) -> str:
        for key in ("id", "name"):
            for index, (call, call_id) in enumerate(self._unanswered):
                if result.get(key) and call.get(key) == result[key]:
                    del self._unanswered[index]
                    return call_id
        return next(self._new_ids)


def with_steady_ids(contents: list[Json], given: Container[str]) -> list[Json]:
    """A history in which each call and its result share an id, and which is the same on every run.

    Frameworks make up random ids where the model gave none, so only those that replies have `given` are kept.
    """
    numbering = _Numbering(given)
    steady = []
    for content in contents:
        parts = parts_of(content)
        for part in parts:
            if "functionCall" in part:
                call = fields_of(part["functionCall"])
                part["functionCall"] = call | {"id": numbering.of_call(call)}
            elif "functionResponse" in part:
                result = fields_of(part["functionResponse"])
                part["functionResponse"] = result | {"id": numbering.of_result(result)}
        steady.append({**content, "parts": parts})
    return steady


def _write_file(file: Attachment) -> Json:
    if file.base64 is not None:
        return {"inlineData": {"mimeType": file.media_type, "data": file.base64}}
    address = {"fileUri": file.url}
    if media_type := file.media_type or mimetypes.guess_type(file.url.partition("?")[0])[0]:
        address["mimeType"] = media_type
    return {"fileData": address}


def _write_parts(message: Message) -> list[Json]:
    """Without thinking, which means nothing to another model."""
    parts: list[Json] = []
    for part in message.content:
        if isinstance(part, Text) and part.text:
            parts.append({"text": part.text})
        elif isinstance(part, Attachment):
            parts.append(_write_file(part))
    return parts


def _with_id(fields: dict[str, Json], call_id: str) -> dict[str, Json]:
    return without(fields, "id") | _id_field(call_id)


def _own_parts(message: Message) -> list[Json]:
    """The model's parts as it gave them, each with its signature."""
    calls = iter(message.calls)
    parts = []
    for part in message.raw:
        if "functionCall" in part:
            parts.append(part | {"functionCall": _with_id(part["functionCall"], next(calls).id)})
        elif part and part != _EMPTY_TEXT:
            parts.append(part)
    return parts


def _model_parts(message: Message) -> list[Json]:
    parts = _write_parts(message)
    for call in message.calls:
        parts.append({"functionCall": {"name": call.name, "args": decode(call.arguments), **_id_field(call.id)}})
    return parts


def write_content(message: Message, verbatim: bool) -> list[Json]:
    """Nothing for a model that said nothing, since the API refuses a content without parts."""
    if message.role != "assistant":
        parts = message.raw if verbatim else _write_parts(message)
        return [{"role": message.role, "parts": parts or [_EMPTY_TEXT]}]
    parts = _own_parts(message) if verbatim else _model_parts(message)
    return [{"role": "model", "parts": parts}] if parts else []


def _response(result: Message) -> dict[str, Json]:
    """It must be an object. Anything else goes under one of the two keys that Google documents."""
    value: Json = result.text
    # In an object, `$ref` would name an attached file.
    if result.text.startswith(("{", "[")) and '"$ref"' not in result.text:
        with suppress(ValueError):
            value = decode(result.text)
    if isinstance(value, dict) and (not result.is_error or "error" in value):
        return value
    return {"error" if result.is_error else "output": value}


def write_result(result: Message) -> Json:
    if result.origin == _ORIGIN:
        return result.raw | {"functionResponse": _with_id(result.raw["functionResponse"], result.call_id)}
    fields = {"name": result.tool_name, "response": _response(result), **_id_field(result.call_id)}
    if result.attachments:
        fields["parts"] = [_write_file(file) for file in result.attachments]
    return {"functionResponse": fields}
