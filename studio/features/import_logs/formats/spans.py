"""OpenTelemetry spans, as OTLP JSON or as an SDK prints them."""

from dataclasses import dataclass, field
from datetime import datetime

from studio.domain.values import Json
from studio.features.import_logs.formats.entries import first
from studio.features.import_logs.formats.records import Place
from studio.wire.google.spelling import fields_of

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
    return int(time or 0)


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
