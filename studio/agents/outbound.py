"""Writes the gateway's replies, plain or as a stream, in the format that the agent spoke."""

from collections.abc import Iterator

from studio.domain.providers import Api
from studio.domain.values import Json, encode
from studio.models.messages import Reply
from studio.models.wire import WIRES

_CHAT_FINISHES = {"reply": "stop", "truncated": "length", "filtered": "content_filter"}
_INCOMPLETE_REASONS = {"truncated": "max_output_tokens", "filtered": "content_filter"}


def reply_body(api: Api, reply: Reply, model: str, number: int) -> dict[str, Json]:
    """Ids count up and nothing holds the time, since an agent may put any of it into its next request."""
    message = reply.message
    inputs, outputs = reply.input_tokens or 0, reply.output_tokens or 0
    items = WIRES[api].items(message, verbatim=False)
    if api == "chat":
        finish = "tool_calls" if message.calls else _CHAT_FINISHES[reply.finish]
        return {
            "id": f"chatcmpl-studio-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [{"index": 0, "message": items[0], "finish_reason": finish}],
            "usage": {"prompt_tokens": inputs, "completion_tokens": outputs, "total_tokens": inputs + outputs},
        }
    said = {"type": "message", "role": "assistant"}
    said_text = {"content": [{"type": "output_text", "text": message.text, "annotations": []}]}
    items = [said | said_text if item["type"] == "message" else item for item in items or [said]]
    reason = _INCOMPLETE_REASONS.get(reply.finish)
    return {
        "id": f"resp_studio_{number}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": [
            {
                **item,
                "id": f"{'msg' if item['type'] == 'message' else 'fc'}_studio_{number}_{index}",
                "status": "completed",
            }
            for index, item in enumerate(items)
        ],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": inputs,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": outputs,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": inputs + outputs,
        },
    }


def _chat_chunks(body: dict[str, Json]) -> Iterator[Json]:
    choice = body["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    chunk = {**body, "object": "chat.completion.chunk"}
    yield {**chunk, "usage": None, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _responses_events(body: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    yield "created", {"response": {**body, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        if item["type"] == "message":
            part, at = item["content"][0], {**at, "content_index": 0}
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            yield "output_text.delta", {**at, "delta": part["text"], "logprobs": []}
            yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**at, "part": part}
        else:
            yield "function_call_arguments.delta", {**at, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield body["status"], {"response": body}


def as_stream(api: Api, body: dict[str, Json]) -> bytes:
    if api == "chat":
        return b"".join(b"data: %s\n\n" % encode(chunk) for chunk in _chat_chunks(body)) + b"data: [DONE]\n\n"
    return b"".join(
        b"event: response.%s\ndata: %s\n\n"
        % (name.encode(), encode({"type": f"response.{name}", "sequence_number": number, **fields}))
        for number, (name, fields) in enumerate(_responses_events(body))
    )
