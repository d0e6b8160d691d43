"""Streams of the Chat Completions API."""

from studio.domain.messages import Call, Message
from studio.domain.values import Json, as_text, without
from studio.wire.base import server_sent_event
from studio.wire.errors import STREAM_ENDED_EARLY, STREAMED_SO_FAR, refusal_body
from studio.wire.openai.shared import read_content, read_finish
from studio.wire.values import BadReply

END_OF_STREAM = {"object": "end of stream"}
_REPEATED_IN_EACH_CHUNK = ("role", "id", "type", "format")
_ABOUT_ONE_CHUNK = ("choices", "object", "obfuscation", "delta", "finish_reason", "index", "text", "token_id", "usage")


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    """Adds a chunk's piece of a message to what has come so far."""
    for key, value in delta.items():
        known = whole.get(key)
        if isinstance(value, list):
            _merge_entries(whole.setdefault(key, []), value)
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, str) and known:
            is_repeated = key in _REPEATED_IN_EACH_CHUNK or (key in ("name", "thought_signature") and value == known)
            if not is_repeated:
                whole[key] = known + value
        elif value is not None and not known:
            whole[key] = value


def _merge_entries(entries: list[Json], deltas: list[Json]) -> None:
    for delta in deltas:
        last = next((each for each in reversed(entries) if _continues(each, delta)), None)
        if last is None:
            entries.append(delta)
        else:
            _merge(last, delta)


def _continues(entry: Json, delta: Json) -> bool:
    """Pieces share an index."""
    if not isinstance(entry, dict) or not isinstance(delta, dict):
        return False
    if "function" in entry:
        return _continues_call(entry, delta)
    if any(delta.get(key) and entry.get(key) and delta[key] != entry[key] for key in ("id", "type")):
        return False
    return "index" in delta and entry.get("index") == delta["index"]


def _continues_call(call: dict[str, Json], delta: dict[str, Json]) -> bool:
    """Some servers number every call 0, or none, and some give calls no id, or each piece a new one."""
    if delta.get("index") is not None and delta["index"] != call.get("index"):
        return False
    if delta.get("id") and delta["id"] == call.get("id"):
        return True
    if not (delta.get("function") or {}).get("name"):
        return delta.get("index") is not None or not delta.get("id")
    if delta.get("index") is None or (delta.get("id") and call.get("id")):
        return False
    arguments = (call["function"] or {}).get("arguments")
    is_whole = bool(arguments) and Call.read("", "", arguments).fault is None
    return not (is_whole and delta["function"].get("arguments"))


def _as_parts(content: Json) -> list[Json]:
    if isinstance(content, list):
        return content
    if not content:
        return []
    return [{"type": "text", "text": content}]


def _joined_parts(parts: list[Json], more: list[Json]) -> list[Json]:
    """Mistral streams content as parts. Neighbours of one type are pieces of one part."""
    for part in more:
        kind = part.get("type")
        if kind in ("text", "thinking") and parts and parts[-1].get("type") == kind:
            parts[-1] = {**parts[-1], **part, kind: _joined_content(parts[-1].get(kind), part.get(kind))}
        else:
            parts.append(part)
    return parts


def _joined_content(known: Json, more: Json) -> Json:
    if more is None:
        return known
    if isinstance(known, list) or isinstance(more, list):
        return _joined_parts(_as_parts(known), _as_parts(more))
    return (known or "") + as_text(more)


def _is_untagged_thought(delta: dict[str, Json]) -> bool:
    """Gemini marks each chunk of its thoughts, and does not always put them between tags too."""
    is_marked = ((delta.get("extra_content") or {}).get("google") or {}).get("thought")
    content = delta.get("content")
    return bool(is_marked) and isinstance(content, str) and not content.startswith(("<thought>", "<think"))


def _lasting(fields: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value and key not in _ABOUT_ONE_CHUNK}


class ChatStreamReader:
    """Joins chunks into a completion."""

    def __init__(self) -> None:
        self._fields: dict[str, Json] = {}
        self._choice: dict[str, Json] = {}
        self._message: dict[str, Json] = {"role": "assistant", "content": None}
        self._finish: str | None = None
        self._has_begun = False
        self._has_ended = False

    def add(self, event: Json) -> str:
        if event is END_OF_STREAM:
            self._has_ended = self._has_begun
            return ""
        choice = (event.get("choices") or [{}])[0]
        delta = dict(choice.get("delta") or {})
        self._fields |= _lasting(event)
        self._add_choice(choice)
        says_something = any(value for key, value in delta.items() if key != "role")
        if usage := event.get("usage") or choice.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._fields["usage"] = usage
            # Usage by itself closes a reply. Beside a piece of it, it may be a running count.
            self._has_ended = self._has_begun and not says_something
        self._has_begun |= says_something
        if not self._message["content"] and _is_untagged_thought(delta):
            delta["reasoning_content"] = delta.pop("content")
        content = delta.pop("content", None)
        text = Message("assistant", read_content(content)).text
        self._message["content"] = _joined_content(self._message["content"], content)
        _merge(self._message, _without_marks(delta))
        return text

    def _add_choice(self, choice: dict[str, Json]) -> None:
        fields = _lasting(choice)
        logprobs = fields.pop("logprobs", None)
        if isinstance(logprobs, dict):
            _merge(self._choice.setdefault("logprobs", {}), logprobs)
        self._choice |= fields
        # A later "stop" does not undo an earlier "length".
        if choice.get("finish_reason") and read_finish(self._finish) == "reply":
            self._finish = choice["finish_reason"]

    def body(self) -> Json:
        if not self._finish and not self._has_ended:
            raise BadReply(STREAM_ENDED_EARLY)
        calls = self._message.get("tool_calls") or ()
        for call in calls:
            call.pop("index", None)
        choice = {**self._choice, "index": 0, "message": self._message, "finish_reason": self._finish}
        return {**self._fields, "object": "chat.completion", "choices": [choice]}


def _without_marks(delta: dict[str, Json]) -> dict[str, Json]:
    """Less what describes the chunk and not the message."""
    return without(delta, "token_id", "index", "channel")


def _content_chunk(body: dict[str, Json]) -> bytes:
    choice = body["choices"][0]
    delta = dict(choice.get("message") or {})
    if delta.get("tool_calls"):
        delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta["tool_calls"])]
    piece = {"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
    return server_sent_event({**body, "object": "chat.completion.chunk", "usage": None, "choices": [piece]})


def write_chat_stream(body: dict[str, Json]) -> bytes:
    if STREAMED_SO_FAR in body:
        error = server_sent_event(refusal_body(body), "error")
        if body[STREAMED_SO_FAR]:
            return _content_chunk(body[STREAMED_SO_FAR]) + error
        return error
    about = {key: value for key, value in body["choices"][0].items() if key not in ("message", "logprobs")}
    ending = {**body, "object": "chat.completion.chunk", "choices": [{**about, "index": 0, "delta": {}}]}
    return _content_chunk(body) + server_sent_event(ending) + b"data: [DONE]\n\n"
