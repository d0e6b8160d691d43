"""Streamed replies, joined into one body and split again."""

from studio.domain.values import Json, without
from studio.wire.base import server_sent_event
from studio.wire.errors import STREAM_ENDED_EARLY, error_as_bad_reply
from studio.wire.google.partial_calls import add_to_call
from studio.wire.google.replies import is_blocked
from studio.wire.google.spelling import fields_of, parts_of
from studio.wire.values import BadReply

# Google's SDK puts each chunk into the history on its own, so an agent must get the chunks as they came.
_CHUNKS = "streamedContents"
_IN_EVERY_CHUNK = ("modelVersion", "responseId", "createTime")


def _is_plain_text(part: dict[str, Json]) -> bool:
    """A part with a signature is not, since it may never be joined to another."""
    return "text" in part and part.keys() <= {"text", "thought"}


class StreamReader:
    def __init__(self) -> None:
        self._fields: dict[str, Json] = {}
        self._usage: dict[str, Json] = {}
        self._candidate: dict[str, Json] = {}
        self._parts: list[dict[str, Json]] = []
        self._chunks: list[Json] = []
        self._call_continues = False

    def add(self, event: Json) -> str:
        fields = fields_of(event)
        if fields.get("error"):
            raise error_as_bad_reply(fields)
        candidates = fields.pop("candidates", None)
        usage = fields.pop("usageMetadata", {})
        if "promptTokenCount" in usage:
            self._usage = {}  # Each count of tokens is whole, and leaves out what is zero.
        self._usage |= usage
        self._fields |= fields
        if not candidates:
            return ""
        candidate = fields_of(candidates[0])
        content = candidate.pop("content", None)
        self._chunks.append(content)
        self._candidate |= {key: value for key, value in candidate.items() if value or key not in self._candidate}
        parts = parts_of(content)
        for part in parts:
            self._add_part(dict(part))
        return "".join([part.get("text", "") for part in parts if not part.get("thought")])

    def _add_part(self, part: dict[str, Json]) -> None:
        last = self._parts[-1] if self._parts else {}
        if "functionCall" in part:
            self._add_call(part)
        elif not _is_plain_text(part):
            self._parts.append(part)
        elif _is_plain_text(last) and bool(last.get("thought")) == bool(part.get("thought")):
            last["text"] += part["text"]
        elif part["text"]:
            self._parts.append(part)

    def _add_call(self, part: dict[str, Json]) -> None:
        """A piece with a name starts a call, and one without goes on with the last."""
        piece = part["functionCall"]
        calls = [each for each in self._parts if "functionCall" in each]
        is_the_open_call = (
            self._call_continues and piece.get("id") and piece["id"] == calls[-1]["functionCall"].get("id")
        )
        if not calls or (piece.get("name") and not is_the_open_call):
            calls.append({"functionCall": {}})
            self._parts.append(calls[-1])
        add_to_call(calls[-1], part)
        self._call_continues = bool(piece.get("willContinue"))

    def body(self) -> Json:
        if not self._candidate.get("finishReason") and not is_blocked(self._fields):
            raise BadReply(STREAM_ENDED_EARLY)
        body = dict(self._fields)
        if self._usage:
            body["usageMetadata"] = self._usage
        if self._chunks:
            content = {"role": "model", "parts": self._parts}
            body["candidates"] = [{"content": content, **self._candidate}]
            if self._chunks != [content]:
                body[_CHUNKS] = self._chunks
        return body


def write_stream(body: dict[str, Json]) -> bytes:
    """The last event has the finish reason, the usage and whatever else describes the whole reply."""
    if _CHUNKS not in body:
        return server_sent_event(body)
    *earlier, last = body[_CHUNKS]
    shared = {key: body[key] for key in _IN_EVERY_CHUNK if key in body}
    events = [{"candidates": [{"content": content, "index": 0}], **shared} for content in earlier if content]
    ending = without(body, _CHUNKS)
    ending["candidates"] = [fields_of(body["candidates"][0] | {"content": last})]
    return b"".join(map(server_sent_event, [*events, ending]))
