"""Streams of the Responses API."""

from collections.abc import Iterator

from studio.domain.values import Json
from studio.wire.base import refusal_event, server_sent_event
from studio.wire.errors import (
    STREAM_ENDED_EARLY,
    STREAMED_SO_FAR,
)
from studio.wire.values import BadReply

_Event = tuple[str, dict[str, Json]]
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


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
