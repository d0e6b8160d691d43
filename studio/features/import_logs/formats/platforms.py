"""The exports of Langfuse and LangSmith, whose observations and runs are read as spans."""

from contextlib import suppress

from studio.domain.values import Json, as_text, decode
from studio.features.import_logs.formats.entries import first, unpacked
from studio.features.import_logs.formats.messages import is_message
from studio.features.import_logs.formats.parts import LIKE_A_CALL
from studio.features.import_logs.formats.records import Place
from studio.features.import_logs.formats.spans import Span, is_tool_span, read_time
from studio.wire.google.spelling import fields_of, list_of

_THREADS = ("thread_id", "session_id", "conversation_id")
_RUN_TYPES = ("llm", "chain", "tool", "retriever", "embedding", "prompt", "parser")
_OBSERVATION_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def _decoded(value: Json) -> Json:
    """Langfuse writes a value as JSON in a string, and some of its exports do so twice."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = decode(value)
    return unpacked(value)


def _mapping(value: Json) -> dict[str, Json]:
    value = _decoded(value)
    return value if isinstance(value, dict) else {}


def _is_definition(message: Json) -> bool:
    """Langfuse's handler for LangChain lists the tools among the messages."""
    if not isinstance(message, dict) or message.get("role") != "tool" or message.get("tool_call_id"):
        return False
    content = message.get("content")
    return isinstance(content, dict) and bool(content.keys() & {"function", "input_schema", "parameters"})


def _add_exchange(span: Span, asked: Json, answered: Json, tools: Json) -> None:
    request = dict(asked) if isinstance(asked, dict) and not is_message(asked) else {"input": asked}
    if isinstance(asked, list):
        request["input"] = [message for message in asked if not _is_definition(message)]
        tools = tools or [message["content"] for message in asked if _is_definition(message)]
    if isinstance(answered, dict) and answered.get("object") == "response":
        request = {"instructions": answered.get("instructions"), **request}
        tools = tools or answered.get("tools")
    if isinstance(answered, list) and answered and all("toolName" in _mapping(each) for each in answered):
        answered = {"role": "assistant", "tool_calls": answered}
    elif isinstance(answered, list) and answered and not any(map(is_message, answered)):
        answered = {"role": "assistant", "content": as_text(answered)}  # Content blocks, or a structured answer.
    elif isinstance(answered, dict) and answered and not LIKE_A_CALL.search(as_text(answered)):
        answered = as_text(answered)  # If it holds no message, it is a structured answer.
    if asked:
        span.request = request | {"tools": request.get("tools") or tools}
    span.response = answered


def _add_state(span: Span, state: Json) -> None:
    """A graph's output holds the whole conversation, which serves if the export lacks the model's own runs."""
    messages = _mapping(state).get("messages")
    if not span.parent and isinstance(messages, list) and len(messages) > 1:
        span.attributes.setdefault("gen_ai.input.messages", messages)


def _add_call(span: Span, name: Json, call_id: Json, arguments: Json, result: Json) -> None:
    found = {"name": name, "call.id": call_id, "call.arguments": arguments, "call.result": result}
    if is_tool_span(span):
        del found["name"]
    span.attributes = {f"gen_ai.tool.{key}": value for key, value in found.items()} | span.attributes


def _read_observation(place: Place, trace: dict[str, Json]) -> Span:
    fields = fields_of(place.value)
    metadata = _mapping(fields.get("metadata"))
    session = fields.get("sessionId") or trace.get("sessionId") or _decoded(first(metadata, *_THREADS))
    span = Span(
        place,
        trace=str(fields.get("traceId") or trace.get("id") or fields["id"]),
        id=str(fields.get("id", "")),
        parent=str(fields.get("parentObservationId", "")),
        start=read_time(first(fields, "startTime", "timestamp")),
        end=read_time(first(fields, "endTime", "startTime", "timestamp")),
        attributes={"session.id": session, **_mapping(metadata.get("attributes"))},
        error=str(fields.get("statusMessage", "")) if fields.get("level") == "ERROR" else None,
        platform="Langfuse",
    )
    asked = _decoded(fields.get("input"))
    answered = _decoded(fields.get("output"))
    kind = str(fields.get("type")).upper()
    if kind == "TOOL" or is_tool_span(span):
        _add_call(span, fields.get("name"), _decoded(metadata.get("tool_call_id")), asked, answered)
    elif kind != "GENERATION":
        _add_state(span, answered)
    elif "embed" not in str(fields.get("model")):
        _add_exchange(span, asked, answered, metadata.get("tools"))
    return span


def _read_run(place: Place, parent: Span | None = None) -> list[Span]:
    run = fields_of(place.value)
    extra = _mapping(run.get("extra"))
    metadata = _mapping(extra.get("metadata") or first(run, "metadata", "customMetadata"))
    own_id = str(first(run, "id", "runId") or "")
    parent_id = parent.id if parent else str(run.get("parentRunId", ""))
    span = Span(
        place,
        trace=parent.trace if parent else str(run.get("traceId") or parent_id or own_id or id(place.value)),
        id=own_id,
        parent=parent_id,
        start=read_time(run.get("startTime")),
        end=read_time(first(run, "endTime", "startTime")),
        attributes={"session.id": first(metadata, *_THREADS)},  # The run's own `session_id` names its project.
        error=as_text(run["error"]) if run.get("error") else None,
        platform="LangSmith",
    )
    inputs = unpacked(run.get("inputs"))
    outputs = unpacked(run.get("outputs"))
    if run["runType"] == "tool":
        if isinstance(inputs, dict) and list(inputs) == ["input"] and str(inputs["input"]).startswith("{"):
            inputs = inputs["input"]
        if isinstance(outputs, dict) and list(outputs) == ["output"]:
            outputs = outputs["output"]
        _add_call(span, run.get("name"), extra.get("tool_call_id"), inputs, outputs)
    elif run["runType"] != "llm":
        _add_state(span, outputs)
    else:
        _add_exchange(span, inputs, outputs, _mapping(extra.get("invocation_params")).get("tools"))
    return [span, *(each for child in run.get("childRuns", ()) for each in _read_run(place.at(child), span))]


def _is_observation(value: Json) -> bool:
    if not isinstance(value, dict) or str(value.get("type")).upper() not in _OBSERVATION_TYPES:
        return False
    return "attributes" not in value and {"traceId", "startTime"} <= fields_of(value).keys()


def _is_run(value: Json) -> bool:
    return isinstance(value, dict) and first(value, "run_type", "runType") in _RUN_TYPES


def _is_trace(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("observations"), list) and value.keys() & {"trace", "timestamp", "sessionId"}:
        return True
    return {"id", "timestamp"} <= value.keys() and bool(value.keys() & {"htmlPath", "html_path", "bookmarked"})


def _read_trace(place: Place) -> list[Span]:
    trace = fields_of(place.value.get("trace") or place.value)
    observations = [each for each in place.value.get("observations") or () if isinstance(each, dict)]
    if not observations:
        return [_read_observation(place.at(trace), trace)]
    return [_read_observation(place.at(each), trace) for each in observations]


def spans_of(place: Place) -> list[Span] | None:
    """The spans of a record, or None if it is from neither."""
    record = place.value
    if isinstance(record, dict) and "messages" in record:
        return None
    if _is_run(record):
        return _read_run(place)
    if _is_observation(record):
        return [_read_observation(place, {})]
    if _is_trace(record):
        return _read_trace(place)
    listed = first(record, "data", "runs", "traces", "observations") if isinstance(record, dict) else record
    if not any(_is_run(each) or _is_observation(each) or _is_trace(each) for each in list_of(listed)[:1]):
        return None
    return [span for each in list_of(listed) for span in spans_of(place.at(each)) or ()]
