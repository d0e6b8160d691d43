"""Content blocks, and the messages that they make up."""

from base64 import b64decode

from studio.domain.messages import Attachment, Call, ForeignPart, Message, Part, Text, Thinking
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.wire.errors import unknown_role

API = "messages"
THINKING_TYPES = ("thinking", "redacted_thinking")
IN_PLACE_OF_NO_TEXT = "(empty)"


def text_block(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def blocks_of(content: Json) -> list[Json]:
    """Content as a list, since a string may stand for one block of text."""
    if isinstance(content, str):
        return [text_block(content)]
    if isinstance(content, dict):
        return [content]
    return list(content or ())


def is_blank(block: Json) -> bool:
    """The API refuses a text block with nothing to read."""
    return block.get("type") == "text" and not (block.get("text") or "").strip()


def _read_file(block: dict[str, Json]) -> Part:
    source = block.get("source") or {}
    name = block.get("title") or ""
    if source.get("type") == "base64":
        return Attachment.of(source["media_type"], source["data"], name)
    if source.get("type") == "url" and block["type"] == "image":
        return Attachment("image", source["url"])
    if source.get("type") == "url":
        return Attachment("file", source["url"], name, "application/pdf")
    if source.get("type") == "text":
        return Text(source["data"])
    return ForeignPart(block["type"])


def _read_part(block: dict[str, Json]) -> Part:
    kind = block.get("type") or "text"
    if kind == "text":
        return Text(str(block.get("text") or ""))
    if kind in THINKING_TYPES:
        return Thinking(str(block.get("thinking") or ""))
    if kind in ("image", "document"):
        return _read_file(block)
    return ForeignPart(kind)


def read_assistant(blocks: list[Json]) -> Message:
    message = Message("assistant", [], raw=blocks)
    for block in blocks:
        if block.get("type") == "tool_use":
            message.calls.append(Call.read(block.get("id"), block.get("name"), block.get("input")))
        else:
            message.content.append(_read_part(block))
    return message


def _read_result(block: dict[str, Json]) -> Message:
    parts = [_read_part(each) for each in blocks_of(block.get("content"))]
    is_error = bool(block.get("is_error"))
    return Message("tool", parts, call_id=block["tool_use_id"], raw=block, origin=API, is_error=is_error)


def read_item(item: dict[str, Json]) -> list[Message]:
    """An item of a history. Each result in it is a message of its own. Raises ValueError for an unknown role."""
    role = item["role"]
    blocks = blocks_of(item.get("content"))
    if role == "assistant":
        message = read_assistant(blocks)
        message.origin = API
        return [message]
    if role not in ("user", "system"):
        raise unknown_role(role)
    messages = [_read_result(block) for block in blocks if block.get("type") == "tool_result"]
    rest = [block for block in blocks if block.get("type") != "tool_result"]
    if rest or not messages:
        messages.append(Message(role, [_read_part(block) for block in rest], raw=item | {"content": rest}, origin=API))
    return messages


def _write_file(file: Attachment) -> Json:
    data = file.base64
    if data is None:
        source = {"type": "url", "url": file.url}
    elif file.kind == "image" or file.media_type == "application/pdf":
        source = {"type": "base64", "media_type": file.media_type, "data": data}
    elif file.media_type.startswith("text/"):
        source = {"type": "text", "media_type": "text/plain", "data": b64decode(data).decode(errors="replace")}
    else:
        raise StudioError(f"the Messages API takes images, PDFs and text, but not `{file.media_type}`")
    if file.kind == "image":
        return {"type": "image", "source": source}
    if file.name:
        return {"type": "document", "source": source, "title": file.name}
    return {"type": "document", "source": source}


def write_content(message: Message) -> list[Json]:
    """The text and files of a message, in their order. There is always a block."""
    blocks = []
    for part in message.content:
        if isinstance(part, Attachment):
            blocks.append(_write_file(part))
        elif isinstance(part, Text) and part.text.strip():
            blocks.append(text_block(part.text))
    return blocks or [text_block(IN_PLACE_OF_NO_TEXT)]


def write_call(call: Call) -> dict[str, Json]:
    arguments = call.args if isinstance(call.args, dict) else {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def write_assistant(message: Message, verbatim: bool) -> list[Json]:
    """Thinking goes back only in the form that it came in, since only its maker can check its signature."""
    calls = map(write_call, message.calls)
    if verbatim:
        blocks = [block | next(calls) if block.get("type") == "tool_use" else block for block in message.raw]
    else:
        blocks = [text_block(message.text), *calls]
    blocks = [block for block in blocks if not is_blank(block)]
    # A reply that was cut off may end in thinking, which the API refuses.
    while blocks and blocks[-1].get("type") in THINKING_TYPES:
        blocks.pop()
    return blocks


def write_result(result: Message) -> Json:
    if result.origin == API:
        return result.raw
    block: dict[str, Json] = {"type": "tool_result", "tool_use_id": result.call_id}
    if result.attachments:
        block["content"] = write_content(result)
    elif result.text.strip():
        block["content"] = result.text
    if result.is_error:
        block.setdefault("content", IN_PLACE_OF_NO_TEXT)
        block["is_error"] = True
    return block
