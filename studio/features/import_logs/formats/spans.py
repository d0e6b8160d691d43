"""OpenTelemetry spans, as OTLP JSON or as an SDK prints them, and the request, response or tool call in each.

Attributes are read by the conventions for generative AI, and by those that came before them.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from studio.domain.messages import Call
from studio.domain.values import Json, brief
from studio.features.import_logs.formats.entries import (
    Entry,
    LoggedChat,
    Result,
    Unreadable,
    first,
    read_result,
    unpacked,
)
from studio.features.import_logs.formats.exchanges import read_request, read_response
from studio.features.import_logs.formats.messages import from_langchain, read_instructions
from studio.features.import_logs.formats.parts import unpacked_parts
from studio.features.import_logs.formats.records import Place
from studio.features.import_logs.formats.sharegpt import literal
from studio.wire.google.spelling import fields_of, list_of

_INPUTS = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt", "pydantic_ai.all_messages")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response")
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id")
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments"),
    *("gen_ai.tool.args", "gen_ai.tool.arguments", "gen_ai.tool.input", "tool.arguments", "tool.args"),
    *("traceloop.entity.input", "gcp.vertex.agent.tool_call_args", "input.value", "gen_ai.input.messages"),
)
_TOOL_RESULTS = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response"),
    *("gen_ai.tool.result", "gen_ai.tool.output", "gen_ai.output", "tool.result", "tool.output"),
    *("traceloop.entity.output", "gcp.vertex.agent.tool_response", "output.value", "gen_ai.output.messages"),
)
# OpenInference names each level again, as in `message.tool_calls.0.tool_call.function.name`.
_REPEATED_LEVELS = ("message", "message_content", "tool_call", "tool")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ATTRIBUTE_LIMIT = 128  # The default of every SDK. Python's console exporter does not say when it was reached.
_MESSAGE_NUMBER = re.compile(r"(?:gen_ai\.prompt|llm\.input_messages)\.(\d+)\.")
_SMOLAGENTS_TASK = "New task:\n"
_SMOLAGENTS_STEP = re.compile(r"Calling tools:\n\[|(Call id: \S+\n)?(Observation|Error):\n")
_TRACE_KEYS = ("traceId", "trace_id", "context")
_DROPPED = ("droppedAttributesCount", "droppedEventsCount")


@dataclass
class Span:
    place: Place
    trace: str
    id: str
    parent: str
    start: float
    end: float
    attributes: dict[str, Json]
    events: list[tuple[str, dict[str, Json]]] = field(default_factory=list)
    error: str | None = None
    """The message of a span that failed."""
    dropped: int = 0
    """How many attributes and events the tracer threw away."""
    platform: str = ""
    """The service that exported it, if that has a format of its own."""
    request: dict[str, Json] | None = None
    """What such a service holds in place of attributes, with the `response`."""
    response: Json = None


def _value(wrapped: Json) -> Json:
    """OTLP wraps each value with its type."""
    for kind, value in fields_of(wrapped).items():
        if kind == "arrayValue":
            return [_value(each) for each in value.get("values", ())]
        if kind == "kvlistValue":
            return _attributes(value.get("values"))
        if kind == "intValue":
            return int(value)
        return value
    return None


def _attributes(attributes: Json) -> dict[str, Json]:
    if isinstance(attributes, dict):
        return attributes
    return {each["key"]: _value(each.get("value")) for each in attributes or ()}


def read_time(time: Json) -> float:
    """Only the order matters, so the unit is whichever the file has."""
    if isinstance(time, list):
        return float(time[0] + time[1] / 1e9)
    if isinstance(time, str) and not time.isdigit():
        return datetime.fromisoformat(time).timestamp()
    return time if isinstance(time, float) else int(time or 0)


def _read_span(place: Place) -> Span:
    span = fields_of(place.value)
    ids = span | fields_of(span.get("context"))
    status = span.get("status")
    error = None
    if isinstance(status, dict) and first(status, "code", "status_code") in (2, "STATUS_CODE_ERROR", "ERROR"):
        error = str(first(status, "message", "description") or "")
    return Span(
        place,
        trace=str(ids.get("traceId", "")),
        id=str(first(ids, "spanId", "id") or ""),
        parent=str(first(span, "parentSpanId", "parentId") or span.get("parentSpanContext", {}).get("spanId", "")),
        start=read_time(first(span, "startTimeUnixNano", "startTime", "timestamp")),
        end=read_time(first(span, "endTimeUnixNano", "endTime")),
        attributes=_attributes(span.get("attributes")),
        events=[(event.get("name", ""), _attributes(event.get("attributes"))) for event in span.get("events", ())],
        error=error,
        dropped=sum(int(span.get(key, 0)) for key in _DROPPED),
    )


def _is_span(value: Json) -> bool:
    return isinstance(value, dict) and "attributes" in value and any(key in value for key in _TRACE_KEYS)


def spans_of(place: Place) -> list[Span] | None:
    """The spans of a record, or None if it is no trace."""
    record = place.value
    if isinstance(record, dict) and "messages" in record:
        return None
    if _is_span(record):
        return [_read_span(place)]
    listed = record.get("spans") if isinstance(record, dict) else record
    if isinstance(listed, list) and any(map(_is_span, listed)):
        return [_read_span(place.at(span)) for span in listed]
    resources = first(record, "resourceSpans", "resource_spans", "batches") if isinstance(record, dict) else None
    if resources is None:
        return None
    spans = []
    for resource in map(fields_of, resources):
        for scope in first(resource, "scopeSpans", "instrumentationLibrarySpans") or ():
            spans += [_read_span(place.at(span)) for span in scope.get("spans", ())]
    return spans


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdigit() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(child) for key, child in node.items()}


def _numbered(attributes: dict[str, Json], *prefixes: str) -> list[Json]:
    """The list that attributes such as `gen_ai.prompt.0.role` spell out."""
    root: dict[str, Json] = {}
    for key, value in attributes.items():
        for prefix in prefixes:
            if key.startswith(prefix) and key[len(prefix) :][:1].isdigit():
                *levels, last = key.removeprefix(prefix).split(".")
                node = root
                for level in levels:
                    if level not in _REPEATED_LEVELS:
                        node = node.setdefault(level, {})
                node[last] = value
    return list(_with_lists(root))


def _with_parts(message: dict[str, Json], role: str) -> dict[str, Json]:
    """An attribute holds only text, so even a tool's content may be parts as JSON."""
    return {"role": role, **message, "content": unpacked_parts(message.get("content"))}


def _numbered_requests(attributes: dict[str, Json]) -> list[Json]:
    messages = []
    for message in _numbered(attributes, "gen_ai.prompt.", "llm.input_messages."):
        if message.get("role") == "function" and isinstance(message.get("function"), list):  # AutoGen's results.
            messages += [{"role": "tool", **unpacked(result)} for result in message["function"]]
        else:
            messages.append(_with_parts(message, "user"))
    return messages


def _first_text(message: Json) -> str:
    content = first(message, "content", "contents", "parts") if isinstance(message, dict) else None
    for part in list_of(content)[:1]:
        return str(first(part, "text", "content") if isinstance(part, dict) else part)
    return ""


def _without_printed_steps(messages: Json) -> Json:
    """smolagents tells the model of its earlier steps in prose. The replies and the tools' spans have them as data."""
    listed = unpacked(messages)
    if not isinstance(listed, list) or not any(_first_text(each).startswith(_SMOLAGENTS_TASK) for each in listed):
        return messages
    kept = []
    for message in listed:
        text = _first_text(message)
        if text.startswith(_SMOLAGENTS_TASK):
            files = list_of(first(message, "content", "contents", "parts"))[1:]
            kept.append({"role": "user", "content": [text.removeprefix(_SMOLAGENTS_TASK), *files]})
        elif not _SMOLAGENTS_STEP.match(text):
            kept.append(message)
    return kept


def _event_messages(span: Span) -> tuple[list[Json], list[Json]]:
    """The older conventions give each message an event."""
    listed = [(event.get("event.name"), event) for event in list_of(unpacked(span.attributes.get("events")))]
    asked = []
    replies = []
    for name, fields in (*span.events, *listed):
        body = unpacked(fields.get("gen_ai.event.content")) or fields
        if name in _EVENT_ROLES:
            asked.append(_with_parts(body, _EVENT_ROLES[name]))
        elif name == "gen_ai.choice":
            message = unpacked(body.get("message", body))
            if not isinstance(message, dict):
                message = {"content": body["message"]}
            replies.append(_with_parts(message, "assistant"))
    return asked, replies


def _response(attributes: dict[str, Json]) -> Json:
    if response := first(attributes, *_OUTPUTS):
        return response
    if numbered := _numbered(attributes, "gen_ai.completion.", "llm.output_messages."):
        return [_with_parts(message, "assistant") for message in numbered]
    text = first(attributes, "ai.response.text", "ai.response.object", "gen_ai.response.text")
    calls = first(attributes, "ai.response.toolCalls", "gen_ai.response.tool_calls")
    if not text and attributes.get("gen_ai.output.type") == "text":
        text = attributes.get("gen_ai.output")
    if text or calls:
        return {"role": "assistant", "content": text, "tool_calls": calls}
    return None


def instructions_of(span: Span) -> list[Entry]:
    """Those that it has beside its messages."""
    instructions = first(span.attributes, "gen_ai.system_instructions", "gen_ai.system.instructions")
    parts = unpacked(instructions)
    return read_instructions(span.place, parts if isinstance(parts, list) else instructions)


def _refuse_cut_short(span: Span) -> None:
    numbers = {match[1] for key in span.attributes if (match := _MESSAGE_NUMBER.match(key))}
    if span.dropped or (numbers and ("0" not in numbers or len(span.attributes) == _ATTRIBUTE_LIMIT)):
        advice = "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT where it is recorded"
        raise Unreadable(f"its messages are cut short, since the tracer dropped part of a span. {advice}", span.place)


def _request_and_response(span: Span) -> tuple[Json, Json]:
    attributes: dict[str, Json] = {}
    for _, fields in span.events:
        attributes |= fields
    attributes |= span.attributes
    asked, replies = _event_messages(span)
    messages = first(attributes, *_INPUTS) or _numbered_requests(attributes) or asked
    tools = first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools", "gen_ai.request.available_tools")
    listed_tools = _numbered(attributes, "llm.request.functions.", "llm.tools.")
    request = {
        "input": messages,
        "tools": tools or [tool.get("json_schema", tool) for tool in listed_tools],
    }
    response = _response(attributes) or replies
    if messages:
        return request, response or span.response
    if span.request:
        return span.request | {"tools": span.request["tools"] or request["tools"]}, response or span.response
    return unpacked(attributes.get("gcp.vertex.agent.llm_request")), response or span.response


def _drop_doubled_calls(entries: list[Entry]) -> None:
    """Some instrumentors list a call both among a reply's parts and beside them."""
    waiting: set[tuple[str, str]] = set()
    for entry in entries:
        if entry.role != "assistant" or entry.has_results:
            waiting.clear()
            continue
        pieces = []
        for piece in entry.pieces:
            if isinstance(piece, Call) and piece.id:
                if (piece.id, piece.name + piece.arguments) in waiting:
                    continue
                waiting.add((piece.id, piece.name + piece.arguments))
            pieces.append(piece)
        entry.pieces = pieces


def read_exchange(span: Span) -> LoggedChat | None:
    """None for a span without messages. Raises Unreadable."""
    request, response = _request_and_response(span)
    has_messages = bool(request) and isinstance(request, dict)
    if has_messages or any(key.startswith(("gen_ai.", "llm.")) for key in span.attributes):
        _refuse_cut_short(span)
    if not has_messages:
        return None
    log = read_request(span.place, request | {"input": _without_printed_steps(request.get("input"))})
    if span.request and not log.entries:
        raise Unreadable(f"a request to the model is in no known form: {brief(span.request)}", span.place)
    log.entries[:0] = instructions_of(span)
    replies = read_response(span.place, response)
    _drop_doubled_calls(log.entries)
    _drop_doubled_calls(replies)
    log.request_length = len(log.entries)
    log.entries += replies
    if isinstance(response := unpacked(response), dict):
        log.response_id = str(response.get("id") or "")
    return log


def read_lone_reply(span: Span) -> LoggedChat:
    """For a span whose request was not captured. Raises Unreadable."""
    return LoggedChat(span.place, entries=read_response(span.place, _request_and_response(span)[1]))


def is_tool_span(span: Span) -> bool:
    is_named = first(span.attributes, *_TOOL_NAMES) is not None
    return is_named and span.attributes.get("gen_ai.operation.name") in (None, "execute_tool", "ai.toolCall")


def _named_arguments(written: Json) -> dict[str, Json] | None:
    """A decorator records `args` and `kwargs`, and positional arguments have lost their names."""
    arguments = literal(written) if isinstance(written, str) else written
    if not isinstance(arguments, dict):
        return None
    if isinstance(arguments.get("args"), list) and isinstance(arguments.get("kwargs"), dict):
        return None if arguments["args"] else arguments["kwargs"]
    return arguments


class ToolRun(NamedTuple):
    """What a tool's span shows."""

    span: Span
    call: Call
    has_arguments: bool
    result: Result | None


def read_tool_span(span: Span) -> ToolRun:
    attributes = span.attributes
    name = first(attributes, *_TOOL_NAMES)
    arguments = first(attributes, *_TOOL_ARGUMENTS)
    output = first(attributes, *_TOOL_RESULTS)
    events = dict(span.events)
    if {"gen_ai.tool.message", "gen_ai.choice"} <= events.keys():  # As Strands records a call.
        arguments = events["gen_ai.tool.message"].get("content")
        output = unpacked_parts(events["gen_ai.choice"].get("message"))
    if isinstance(output, list) and all(isinstance(part, dict) and list(part) == ["text"] for part in output):
        output = [{"type": "text", **part} for part in output]
    holder = {"id": first(attributes, *_TOOL_IDS), "name": name}
    message = unpacked(output)
    if isinstance(message, dict) and (message := from_langchain(message)) and message["role"] == "tool":
        output = message.get("content")
        holder |= {"id": holder["id"] or message.get("tool_call_id"), "status": message.get("status")}
    named = _named_arguments(arguments)
    call = Call.read(holder["id"], name, named)
    if output is None:
        output = span.error
    if output is None:
        return ToolRun(span, call, named is not None, None)
    result = read_result(holder, output, span.error is not None)[0]
    assert isinstance(result, Result)
    return ToolRun(span, call, named is not None, result)
