"""Reads one message, whose format is told by its own shape."""

from studio.domain.messages import Call, ForeignPart, Role, Text, Thinking
from studio.domain.values import Json, as_text, brief
from studio.features.import_logs.formats import sharegpt
from studio.features.import_logs.formats.entries import (
    MISSHAPEN,
    Entry,
    Piece,
    Remark,
    Result,
    Unreadable,
    first,
    provider_call,
    read_call,
    read_file,
    read_result,
    unpacked,
)
from studio.features.import_logs.formats.parts import (
    CONTENT_KEYS,
    LIKE_A_CALL,
    content_of,
    is_result_part,
    read_parts,
    unpacked_parts,
)
from studio.features.import_logs.formats.records import Place
from studio.wire.google.spelling import list_of

_LANGCHAIN_ROLES = {
    **dict.fromkeys(("human", "user", "chat"), "user"),
    **dict.fromkeys(("ai", "assistant"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "system": "system",
}
_CALLERS = ("function_call", "tool_call")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "gpt", "ai", "bot", "chatgpt", "chatbot", "agent", *_CALLERS), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function_response", "tool_response", "tool_result", "toolresult"), "tool"),
}
_SPEAKERS = ("role", "from", "speaker", "sender")
_ENVELOPES = ("message", "rawItem", "raw_item", "payload")
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking")


def _langchain_role(class_name: Json) -> str | None:
    return _LANGCHAIN_ROLES.get(str(class_name).lower().removesuffix("chunk").removesuffix("message"))


def from_langchain(item: dict[str, Json]) -> dict[str, Json] | None:
    """With Chat Completions' keys. None unless `dumpd`, `messages_to_dict` or `model_dump` of LangChain wrote it."""
    if "lc" in item and isinstance(item.get("id"), list):
        role = _langchain_role(item["id"][-1])
        fields = item.get("kwargs") or item.get("lc_kwargs")
    else:
        role = _langchain_role(item.get("type"))
        if "additional_kwargs" in item:
            role = role or item.get("role")
        fields = item.get("data", item)
    if role is None or not isinstance(fields, dict) or not fields.keys() & {"content", "blocks", "tool_calls"}:
        return None
    extra = fields.get("additional_kwargs") or {}
    message = {"role": role, **extra, **fields}
    calls = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    message["tool_calls"] = calls or extra.get("tool_calls")
    return message


def _is_pydantic_ai_message(item: dict[str, Json]) -> bool:
    """As `all_messages_json` writes it."""
    return item.get("kind") in ("request", "response") and "parts" in item


def _read_pydantic_ai_content(content: Json) -> list[Piece]:
    pieces: list[Piece] = []
    for each in list_of(content):
        if isinstance(each, str):
            pieces.append(Text(each))
        elif each.get("kind") == "text-content":
            pieces.append(Text(as_text(each["content"])))
        elif each.get("kind") != "cache-point":
            pieces.append(read_file(each))
    return pieces


def _read_pydantic_ai_part(part: dict[str, Json]) -> list[Piece]:
    kind = part["part_kind"]
    if kind in ("system-prompt", "user-prompt", "text"):
        return _read_pydantic_ai_content(part["content"])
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


def _read_pydantic_ai_message(place: Place) -> list[Entry]:
    message = place.value
    if message["kind"] == "response":
        return [
            Entry("assistant", [piece for part in message["parts"] for piece in _read_pydantic_ai_part(part)], place)
        ]
    entries = []
    for part in message["parts"]:
        role: Role = "system" if part["part_kind"] == "system-prompt" else "user"
        entries.append(Entry(role, _read_pydantic_ai_part(part), place.at(part)))
    if message.get("instructions"):
        position = sum(entry.role == "system" for entry in entries)
        entries.insert(position, Entry("system", [Text(as_text(message["instructions"]))], place))
    return entries


def _read_tool_message(message: dict[str, Json], content: Json) -> list[Piece]:
    parts = unpacked_parts(content)
    if any(map(is_result_part, list_of(parts))):
        return read_parts(parts)
    if isinstance(content, str) and (results := sharegpt.read_results(content)):
        return results
    if message.get("parts") or message.get("blocks"):
        content = "".join([piece.text for piece in read_parts(content) if isinstance(piece, Text)])
    error = first(message, "error", "tool_call_error")
    if isinstance(error, dict):
        error = error.get("message") or error
    if content is None:
        content = first(message, "output", "result")
    if not content and error and error is not True:
        content = error
    return read_result(message, content, bool(error))


def _is_same_call(piece: Piece, call: Call) -> bool:
    if not isinstance(piece, Call):
        return False
    if piece.id and call.id:
        return piece.id == call.id
    return piece.name == call.name and piece.args == call.args


def _add_listed_calls(pieces: list[Piece], message: dict[str, Json]) -> None:
    """LangChain lists the calls among the content's blocks again, and only there are they sure to be whole."""
    listed = unpacked(first(message, "tool_calls", "toolCalls") or message.get("function_call") or None)
    in_content = [index for index, piece in enumerate(pieces) if isinstance(piece, Call)]
    for call in map(read_call, list_of(listed)):
        twin = next((index for index in in_content if _is_same_call(pieces[index], call)), None)
        if twin is None:
            pieces.append(call)
        else:
            pieces[twin] = call
            in_content.remove(twin)
    if not any(isinstance(piece, Result) for piece in pieces):
        for result in first(message, "toolResults", "tool_results", "tool_responses") or ():
            pieces += read_result(result, first(result, "result", "output", "response", "content"))


def _read_assistant(message: dict[str, Json], content: Json) -> list[Piece]:
    if isinstance(content, dict) and "type" not in content and not LIKE_A_CALL.search(" ".join(content)):
        content = as_text(content.get("text") or content)  # A structured answer.
    pieces: list[Piece] = []
    for piece in read_parts(content or message.get("refusal") or (message.get("audio") or {}).get("transcript")):
        if isinstance(piece, Text):
            pieces += sharegpt.read_reply(piece.text)
        else:
            pieces.append(piece)
    if any(map(message.get, _REASONING)) and not any(isinstance(piece, Thinking) for piece in pieces):
        pieces.insert(0, Thinking(""))
    _add_listed_calls(pieces, message)
    if not any(isinstance(piece, Call) for piece in pieces):
        for key, value in message.items():
            if value and isinstance(value, list | dict) and LIKE_A_CALL.search(key):
                raise Unreadable(f"it has calls under `{key}`, which is not understood")
    if not pieces and not message.keys() & {*CONTENT_KEYS, "parts"}:
        return [Remark(f"found no content in the reply {brief(message)}"), Text("")]
    return pieces


def _read_spoken(message: dict[str, Json], place: Place) -> Entry:
    speaker = str(first(message, *_SPEAKERS) or "user").strip().lower().replace("-", "_")
    role = _ROLES.get(speaker)
    if role is None:
        raise Unreadable(f"it has the unknown role {brief(speaker)}")
    content = content_of(message)
    if speaker in _CALLERS:
        return Entry(role, sharegpt.read_call_turn(content or message), place)
    if role == "tool":
        return Entry(role, _read_tool_message(message, content), place)
    content = unpacked_parts(content)
    if role == "assistant":
        is_chunk = speaker == "model" and message is place.value
        return Entry(role, _read_assistant(message, content), place, is_chunk=is_chunk)
    if isinstance(content, str) and (results := sharegpt.read_results(content)):
        return Entry(role, results, place)
    if isinstance(content, dict) and "type" not in content:
        content = content.get("text") or as_text(content)
    pieces = read_parts(content)
    if message.get("images"):
        pieces.append(ForeignPart("images"))
    if any(isinstance(piece, Call) for piece in pieces):
        role = "assistant"  # Gemini's contents may leave the role out.
    return Entry(role, pieces, place)


def _unwrapped(item: dict[str, Json]) -> dict[str, Json]:
    """The message inside an event, a choice or a framework's own class."""
    if message := from_langchain(item):
        return message
    if "role" in item or item.get("type") == "tool_approval_item":
        return item
    for key in _ENVELOPES:
        if is_message(item.get(key)):
            return _unwrapped(item[key])
    content = item.get("content")
    if isinstance(content, dict) and "parts" in content:
        is_users = item.get("author") == "user"
        return {**content, "role": content.get("role") or ("user" if is_users else "model")}
    return item


def _has_speaker(message: dict[str, Json]) -> bool:
    if "role" in message or "parts" in message:
        return True
    return bool(message.keys() & _SPEAKERS and message.keys() & CONTENT_KEYS)


def _is_item(message: dict[str, Json]) -> bool:
    """Whether it is one of the Responses API's items that are no message. A logged `llm_call` is not."""
    if "request" in message or isinstance(message.get("input"), list):
        return False
    kind = str(message.get("type"))
    return kind == "reasoning" or kind.endswith(("_call", "_call_output", "_call_result"))


def is_message(value: Json) -> bool:
    if not isinstance(value, dict) or "messages" in value:
        return False
    message = _unwrapped(value)
    return _has_speaker(message) or _is_item(message)


def _read_item(place: Place) -> list[Entry]:
    item = place.value
    if isinstance(item, str):
        return [Entry("user", [Text(item)], place)]
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES:
        item = {"role": item[0], "content": item[1]}
    if item.get("partial") and "author" in item:
        return []  # ADK follows its chunks with the whole reply.
    if _is_pydantic_ai_message(item):
        return _read_pydantic_ai_message(place)
    message = _unwrapped(item)
    if _has_speaker(message) and not (_is_item(message) and message.keys() & {"call_id", "callId"}):
        return [_read_spoken(message, place)]
    pieces = read_parts(message)
    if any(isinstance(piece, Call | Thinking | Text) for piece in pieces):
        return [Entry("assistant", pieces, place)]
    return [Entry("tool", pieces, place)]


def read_message(place: Place) -> list[Entry]:
    """Raises Unreadable."""
    try:
        return _read_item(place)
    except ValueError as error:
        raise Unreadable(str(error), place) from None
    except MISSHAPEN:
        raise Unreadable(f"this is not a message of a known format: {brief(place.value)}", place) from None


def read_messages(place: Place, items: Json) -> list[Entry]:
    """Raises Unreadable."""
    return [entry for item in list_of(items) for entry in read_message(place.at(item))]


def read_instructions(place: Place, instructions: Json) -> list[Entry]:
    """A system prompt that is given beside the messages: text, blocks or a message."""
    entries = []
    for block in list_of(instructions or None):
        content = content_of(block) if is_message(block) else block
        entries += [Entry("system", read_parts(part), place) for part in list_of(content)]
    return entries
