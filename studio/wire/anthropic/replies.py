"""Whole replies: what they say, why they stopped and what they used."""

from studio.domain.events import Finish
from studio.domain.messages import Message
from studio.domain.values import Json, as_text, brief
from studio.wire.anthropic.blocks import blocks_of, read_assistant, text_block, write_call
from studio.wire.errors import error_as_bad_reply, with_detail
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
