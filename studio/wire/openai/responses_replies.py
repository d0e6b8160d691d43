"""The replies of the Responses API, as their items or as the events of a stream."""

from collections.abc import Iterator

from studio.domain.messages import Call, Message, Part, Text, Thinking
from studio.domain.values import Json
from studio.wire.base import refusal_event, server_sent_event
from studio.wire.errors import STREAM_ENDED_EARLY, STREAMED_SO_FAR
from studio.wire.openai.shared import end_early, read_content, text_of
from studio.wire.values import BadReply, Reply

_BILLED_BY_THE_CALL = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")

_Event = tuple[str, dict[str, Json]]
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def read_call(item: dict[str, Json]) -> Call:
    return Call.read(item.get("call_id"), item.get("name"), item.get("arguments"))


def _read_reasoning(item: dict[str, Json]) -> list[Part]:
    pieces = item.get("content") or item.get("summary")
    if not isinstance(pieces, list):
        return [Thinking(text_of(pieces))]
    return [Thinking(text_of([piece])) for piece in pieces]


def _read_message(output: list[Json]) -> Message:
    """Commentary is no answer. It counts as text only where it leads up to a call."""
    calls = [read_call(item) for item in output if item.get("type") == "function_call"]
    has_final_answer = any(item.get("phase") == "final_answer" for item in output)
    thoughts: list[Part] = []
    texts = []
    for item in output:
        if item.get("type") == "reasoning":
            thoughts += _read_reasoning(item)
        elif item.get("type") == "message":
            parts = read_content(item.get("content"))
            thoughts += [part for part in parts if isinstance(part, Thinking)]
            text = Message("assistant", parts).text
            if item.get("phase") == "commentary" and (has_final_answer or not calls):
                thoughts.append(Thinking(text))
            else:
                texts.append(text)
    return Message("assistant", [*thoughts, Text("\n".join(filter(None, texts)))], calls, raw=output)


def _is_refusal(item: dict[str, Json]) -> bool:
    parts = item.get("content") if item.get("type") == "message" else None
    return any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts or ())


def read_output(body: dict[str, Json]) -> Reply:
    """A response's items as one reply, without its usage."""
    output = body["output"]
    reply = Reply(_read_message(output))
    reply.has_other_charges = any(item.get("type") in _BILLED_BY_THE_CALL for item in output)
    if any(map(_is_refusal, output)):
        reply.finish = "filtered"
    elif body.get("status") == "incomplete":
        end_early(reply, (body.get("incomplete_details") or {}).get("reason") or "incomplete")
    return reply


class ResponsesStreamReader:
    """Takes the response from the closing event. Some servers leave its items out there."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return str(event.get("delta") or "")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self._response = event["response"]
        return ""

    def body(self) -> Json:
        if self._response is None:
            raise BadReply(STREAM_ENDED_EARLY)
        return {**self._response, "output": self._response.get("output") or self._items}


def _part_events(place: dict[str, Json], part: dict[str, Json]) -> Iterator[_Event]:
    kind = part.get("type")
    if kind == "output_text":
        yield "content_part.added", {**place, "part": {**part, "text": "", "annotations": []}}
        yield "output_text.delta", {**place, "delta": part["text"], "logprobs": part.get("logprobs") or []}
        for number, annotation in enumerate(part.get("annotations") or ()):
            yield "output_text.annotation.added", {**place, "annotation_index": number, "annotation": annotation}
        yield "output_text.done", {**place, "text": part["text"], "logprobs": part.get("logprobs") or []}
    elif kind == "refusal":
        yield "content_part.added", {**place, "part": {**part, "refusal": ""}}
        yield "refusal.delta", {**place, "delta": part["refusal"]}
        yield "refusal.done", {**place, "refusal": part["refusal"]}
    else:
        yield "content_part.added", {**place, "part": part}
    yield "content_part.done", {**place, "part": part}


def _reasoning_events(place: dict[str, Json], item: dict[str, Json]) -> Iterator[_Event]:
    for number, part in enumerate(item.get("summary") or ()):
        part_place = {**place, "summary_index": number}
        yield "reasoning_summary_part.added", {**part_place, "part": {**part, "text": ""}}
        yield "reasoning_summary_text.delta", {**part_place, "delta": part["text"]}
        yield "reasoning_summary_text.done", {**part_place, "text": part["text"]}
        yield "reasoning_summary_part.done", {**part_place, "part": part}
    for number, part in enumerate(item.get("content") or ()):
        yield "reasoning_text.delta", {**place, "content_index": number, "delta": part["text"]}
        yield "reasoning_text.done", {**place, "content_index": number, "text": part["text"]}


def _has_text_parts(item: dict[str, Json]) -> bool:
    parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
    return all(isinstance(part, dict) and "text" in part for part in parts)


def _item_events(index: int, item: dict[str, Json]) -> Iterator[_Event]:
    """The events that stream one item of a reply."""
    place = {"output_index": index, "item_id": item.get("id")}
    opening = {**item, "status": "in_progress"}
    kind = item.get("type")
    if kind == "message":
        yield "output_item.added", {"output_index": index, "item": {**opening, "content": []}}
        for number, part in enumerate(item.get("content") or ()):
            yield from _part_events({**place, "content_index": number}, part)
    elif kind == "function_call":
        arguments = item.get("arguments") or ""
        yield "output_item.added", {"output_index": index, "item": {**opening, "arguments": ""}}
        yield "function_call_arguments.delta", {**place, "delta": arguments}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": arguments}
    elif kind == "reasoning" and _has_text_parts(item):
        empty: dict[str, Json] = {key: [] for key in ("summary", "content") if item.get(key)}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        yield from _reasoning_events(place, item)
    else:
        yield "output_item.added", {"output_index": index, "item": item}
    yield "output_item.done", {"output_index": index, "item": item}


def write_responses_stream(body: dict[str, Json]) -> bytes:
    if STREAMED_SO_FAR in body:
        return refusal_event(body)
    events: list[_Event] = [("created", {"response": {**body, "status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(body["output"]):
        events += _item_events(index, item)
    events.append((body.get("status") or "completed", {"response": body}))
    return b"".join(
        server_sent_event({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
        for number, (name, fields) in enumerate(events)
    )
