"""A reply from the events of a stream, and the events of a stream from a reply."""

from collections.abc import Iterator

from studio.domain.values import Json, as_text, decode, without
from studio.wire.anthropic.blocks import blocks_of
from studio.wire.base import refusal_event, server_sent_event
from studio.wire.errors import (
    STREAM_ENDED_EARLY,
    STREAMED_SO_FAR,
    error_as_bad_reply,
)
from studio.wire.values import BadReply

_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")
_INCOMPLETE = "incomplete_"


def _stated(fields: Json) -> dict[str, Json]:
    return {key: value for key, value in (fields or {}).items() if value is not None and key != "type"}


class _Block:
    """A content block that is still growing."""

    def __init__(self, opening: dict[str, Json]) -> None:
        self.fields = dict(opening)
        self._input = ""

    def add(self, delta: dict[str, Json]) -> None:
        kind = delta.get("type")
        if kind == "input_json_delta":
            self._input += delta.get("partial_json") or ""
        elif kind == "citations_delta":
            self.fields["citations"] = [*(self.fields.get("citations") or ()), delta["citation"]]
        elif kind in ("text_delta", "thinking_delta"):
            key = kind.removesuffix("_delta")
            self.fields[key] = (self.fields.get(key) or "") + (delta.get(key) or "")
        else:
            self.fields |= _stated(delta)  # A signature or a compaction comes whole.

    def whole(self) -> dict[str, Json]:
        if not self._input.strip():
            return self.fields
        try:
            return self.fields | {"input": decode(self._input)}
        except ValueError:
            return self.fields | {"input": self._input}  # The call is then read as a faulty one.

    def incomplete(self) -> dict[str, Json]:
        """As a plain reply lists a block that it left out."""
        kind = self.fields["type"]
        fields = without(self.fields, "id", "input", "signature")
        if kind in _CALL_TYPES:
            fields |= {"tool_use_id": self.fields["id"], "partial_json": self._input}
        return fields | {"type": _INCOMPLETE + kind}


class StreamReader:
    def __init__(self) -> None:
        self._begin({})

    def _begin(self, message: dict[str, Json]) -> None:
        self._message = dict(message)
        self._blocks = [_Block(block) for block in blocks_of(message.get("content"))]
        self._by_index = dict(enumerate(self._blocks))
        self._has_ended = False

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "error":
            raise error_as_bad_reply(event)
        if kind == "message_start":
            # Some proxies repeat the opening, and some start over with another message.
            if not self._message or event["message"].get("id") != self._message.get("id"):
                self._begin(event["message"])
        elif kind == "content_block_start":
            return self._open_block(event.get("index", 0), event["content_block"])
        elif kind == "content_block_delta":
            return self._add_delta(event.get("index", 0), event["delta"])
        elif kind == "content_block_stop" and event.get("incomplete"):
            block = self._by_index.pop(event["index"])
            self._blocks.remove(block)
            self._message["incomplete_content"] = [block.incomplete()]
        elif kind == "message_delta":
            self._add_ending(event)
        elif kind == "message_stop":
            self._has_ended = True
        return ""

    def _open_block(self, index: int, opening: dict[str, Json]) -> str:
        block = _Block(opening)
        self._by_index[index] = block
        self._blocks.append(block)
        if self._message.get("incomplete_content"):
            self._message["incomplete_content"] = []
        if opening.get("type") == "fallback":
            self._message["model"] = opening["to"]["model"]
        return str(opening.get("text") or "")

    def _add_delta(self, index: int, delta: dict[str, Json]) -> str:
        is_text = delta.get("type") == "text_delta"
        if is_text and index not in self._by_index:
            self._open_block(index, {"type": "text"})  # Some compatible servers never open it.
        self._by_index[index].add(delta)
        return str(delta.get("text") or "") if is_text else ""

    def _add_ending(self, event: dict[str, Json]) -> None:
        """Its counts are totals, and a field that it leaves out keeps its value."""
        fields = _stated(event)
        delta = _stated(fields.pop("delta", None))
        fields["usage"] = (self._message.get("usage") or {}) | _stated(fields.get("usage"))
        self._message |= delta | fields
        if delta.get("stop_reason"):
            self._has_ended = True

    def body(self) -> Json:
        if not self._has_ended:
            raise BadReply(STREAM_ENDED_EARLY)
        return self._message | {"content": [block.whole() for block in self._blocks]}


def _in_pieces(block: dict[str, Json]) -> tuple[dict[str, Json], list[Json]]:
    """A block as it opens, and the deltas that fill it."""
    kind = block.get("type")
    if kind == "text":
        deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations") or ()]
        opening = block | {"text": ""}
        if deltas:
            opening["citations"] = []
        return opening, [*deltas, {"type": "text_delta", "text": block.get("text") or ""}]
    if kind == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": block.get("thinking") or ""}]
        if block.get("signature"):
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return block | {"thinking": "", "signature": ""}, deltas
    if kind in _CALL_TYPES:
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": as_text(block.get("input", {}))}]
    if kind == "compaction":
        filling = {key: block[key] for key in ("content", "encrypted_content") if key in block}
        return block | dict.fromkeys(filling), [{"type": "compaction_delta", **filling}]
    return block, []


def _as_it_began(incomplete: dict[str, Json]) -> dict[str, Json]:
    block = incomplete | {"type": incomplete["type"].removeprefix(_INCOMPLETE)}
    if block["type"] in _CALL_TYPES:
        block["id"] = block.pop("tool_use_id")
        block["input"] = block.pop("partial_json")
    return block


def _block_events(index: int, block: dict[str, Json], ending: dict[str, Json]) -> Iterator[dict[str, Json]]:
    opening, deltas = _in_pieces(block)
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index, **ending}


def _events(body: dict[str, Json]) -> Iterator[dict[str, Json]]:
    usage = body.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    stop = {key: body[key] for key in _STOP_FIELDS if key in body}
    opening: dict[str, Json] = body | dict.fromkeys(stop) | {"content": [], "usage": usage}
    if body.get("incomplete_content"):
        opening["incomplete_content"] = []
    yield {"type": "message_start", "message": opening}
    blocks = blocks_of(body.get("content"))
    for index, block in enumerate(blocks):
        yield from _block_events(index, block, {})
    for block in body.get("incomplete_content") or ():
        yield from _block_events(len(blocks), _as_it_began(block), {"incomplete": True})
    ending = {"type": "message_delta", "delta": stop, "usage": usage}
    if body.get("container"):
        ending["delta"] = stop | {"container": body["container"]}
    if body.get("context_management"):
        ending["context_management"] = body["context_management"]
    yield ending
    yield {"type": "message_stop"}


def write_stream(body: dict[str, Json]) -> bytes:
    if STREAMED_SO_FAR in body:
        return refusal_event(body)
    return b"".join(server_sent_event(event, event["type"]) for event in _events(body))
