"""Messages, written as the API's contents."""

import mimetypes
from contextlib import suppress

from studio.domain.messages import Attachment, Message, Text
from studio.domain.values import Json, decode, without
from studio.wire.google.call_ids import id_field
from studio.wire.google.reading import ORIGIN

_EMPTY_TEXT = {"text": ""}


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
    return without(fields, "id") | id_field(call_id)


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
        parts.append({"functionCall": {"name": call.name, "args": decode(call.arguments), **id_field(call.id)}})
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
    if result.origin == ORIGIN:
        return result.raw | {"functionResponse": _with_id(result.raw["functionResponse"], result.call_id)}
    fields = {"name": result.tool_name, "response": _response(result), **id_field(result.call_id)}
    if result.attachments:
        fields["parts"] = [_write_file(file) for file in result.attachments]
    return {"functionResponse": fields}
