"""Replies, whole or as the events of a stream: what they say, why they stopped and what they used."""

from collections.abc import Iterator

from studio.domain.events import Finish
from studio.domain.messages import Message
from studio.domain.values import Json, as_text, brief, decode, without
from studio.wire.anthropic.blocks import blocks_of, read_assistant, text_block, write_call
from studio.wire.base import refusal_event, server_sent_event
from studio.wire.errors import STREAM_ENDED_EARLY, STREAMED_SO_FAR, error_as_bad_reply, with_detail
from studio.wire.values import BadReply, Reply, token_count

ANSWER_TOOL = "json_final_output"
"""The tool that carries the answer where `structuredOutputMode` is `jsonTool`."""

# Any other reason, known or not, leaves the reply unfinished. Some compatible servers use OpenAI's words.
_FINISHES: dict[str, Finish] = {
    "end_turn": "reply",
    "stop_sequence": "reply",
    "tool_use": "reply",
    "stop": "reply",
    "tool_calls": "reply",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "length": "truncated",
    "refusal": "filtered",
    "content_filter": "filtered",
}
_STOP_REASONS: dict[Finish, str] = {
    "reply": "end_turn",
    "truncated": "max_tokens",
    "filtered": "refusal",
    "unfinished": "max_tokens",
}
_STOPS_IN_MID_BLOCK = ("max_tokens", "model_context_window_exceeded")
_STOPS_THAT_VOID_CALLS = ("refusal", "schema_enforcement_failed")

_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")
_INCOMPLETE = "incomplete_"


def _with_answer_as_text(blocks: list[Json]) -> list[Json]:
    for block in blocks:
        if block.get("type") == "tool_use" and block.get("name") == ANSWER_TOOL:
            others = [each for each in blocks if each is not block and each.get("type") != "text"]
            return [*others, text_block(as_text(block.get("input")))]
    return blocks


def _fault_unfinished_calls(message: Message, reason: Json) -> None:
    """Such a call looks whole, though it may lack some of its arguments."""
    unfinished = []
    if reason in _STOPS_THAT_VOID_CALLS:
        unfinished = message.calls
    elif reason in _STOPS_IN_MID_BLOCK and message.calls and message.raw[-1].get("type") == "tool_use":
        unfinished = message.calls[-1:]
    for call in unfinished:
        call.mark_unfinished(reason)


def _count_tokens(reply: Reply, usage: dict[str, Json]) -> None:
    """The API's `input_tokens` leaves out the cache, and all its counts leave out compaction."""
    bills = [usage, *(each for each in usage.get("iterations") or () if each.get("type") == "compaction")]

    def total(key: str) -> int:
        return sum(token_count(bill.get(key)) or 0 for bill in bills)

    reply.cached_tokens = total("cache_read_input_tokens")
    reply.cache_write_tokens = total("cache_creation_input_tokens")
    for bill in bills:
        writes = bill.get("cache_creation") or {}
        reply.long_cache_write_tokens += token_count(writes.get("ephemeral_1h_input_tokens")) or 0
    if token_count(usage.get("input_tokens")) is not None:
        reply.input_tokens = total("input_tokens") + reply.cached_tokens + reply.cache_write_tokens
    if token_count(usage.get("output_tokens")) is not None:
        reply.output_tokens = total("output_tokens")
    reply.service_tier = usage.get("service_tier")


def _has_other_charges(usage: dict[str, Json]) -> bool:
    """A search has a fee, an advisor is another model, and fast mode and a fixed region raise the price."""
    if (usage.get("server_tool_use") or {}).get("web_search_requests"):
        return True
    if any(each.get("type") == "advisor_message" for each in usage.get("iterations") or ()):
        return True
    return usage.get("speed") == "fast" or usage.get("inference_geo") == "us"


def _describe_stop(body: dict[str, Json]) -> str:
    reason = str(body.get("stop_reason") or "no stop reason")
    return with_detail(reason, (body.get("stop_details") or {}).get("explanation"))


def read_reply(body: Json) -> Reply:
    if body.get("type") == "error":
        raise error_as_bad_reply(body)
    reason = body.get("stop_reason")
    if body.get("content") is None and not reason:
        raise BadReply(f"it has no content: {brief(body, 200)}")
    message = read_assistant(_with_answer_as_text(blocks_of(body.get("content"))))
    _fault_unfinished_calls(message, reason)
    reply = Reply(message, _FINISHES.get(reason, "unfinished"))
    if reply.finish != "reply":
        reply.finish_reason = _describe_stop(body)
    usage = body.get("usage") or {}
    _count_tokens(reply, usage)
    reply.has_other_charges = _has_other_charges(usage)
    return reply


def write_reply(reply: Reply, model: str, number: int) -> dict[str, Json]:
    message = reply.message
    content = [write_call(call) for call in message.calls]
    if message.text.strip() or not message.calls:
        content.insert(0, text_block(message.text))
    return {
        "id": f"msg_studio_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if message.calls else _STOP_REASONS[reply.finish],
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens or 0, "output_tokens": reply.output_tokens or 0},
    }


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


class MessagesStreamReader:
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
