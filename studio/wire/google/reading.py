"""The API's contents, read as messages."""

from studio.domain.messages import Attachment, Call, ForeignPart, Message, Part, Role, Text, Thinking
from studio.domain.values import Json, as_text
from studio.wire.errors import unknown_role
from studio.wire.google.spelling import fields_of, list_of, parts_of

ORIGIN = "gemini"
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
    return Message("assistant", content, calls, raw=parts, origin=ORIGIN)


def _read_result(part: dict[str, Json]) -> Message:
    result = fields_of(part["functionResponse"])
    response = result.get("response", {})
    return Message(
        "tool",
        [Text(as_text(response)), *_read_parts(parts_of(result))],
        call_id=result.get("id", ""),
        raw=part,
        origin=ORIGIN,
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
            messages.append(Message(role, _read_parts(others), raw=others, origin=ORIGIN))
    return messages


def read_instructions(instruction: Json) -> str:
    if isinstance(instruction, str):
        return instruction
    parts = [part for content in list_of(instruction) for part in parts_of(content)]
    return "\n\n".join([part["text"] for part in parts if part.get("text")])
