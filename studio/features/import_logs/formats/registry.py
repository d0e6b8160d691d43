"""The formats that can be imported. It tells that of each record, and gathers the records into conversations.

To add one, write a module with a reader, as `report.py` has, and list that here. A reader takes the `Place` of a
record, and gives None unless the record is of its format.
"""

from collections.abc import Callable

from studio.domain.values import Json
from studio.features.import_logs.formats import adk, inspect_ai, platforms, report, spans
from studio.features.import_logs.formats.accounting import repeated_call, without_snapshots
from studio.features.import_logs.formats.entries import MISSHAPEN, LoggedChat, Unreadable, attempt, misshapen
from studio.features.import_logs.formats.exchanges import holds_conversation, read_conversation
from studio.features.import_logs.formats.joining import Conversations
from studio.features.import_logs.formats.messages import is_message
from studio.features.import_logs.formats.records import Place, Record
from studio.features.import_logs.formats.threads import read_threads
from studio.features.import_logs.formats.traces import read_traces
from studio.features.import_logs.formats.unsupported import kind_of_record, known_kind

_MESSAGE_FORMATS = [
    *("Chat Completions", "Responses", "Agents SDK", "Anthropic", "Gemini", "AI SDK", "Mastra"),
    *("LangChain", "Pydantic AI", "ShareGPT"),
]
"""These can stand inside any other format, so `messages.py` and `parts.py` tell them by their shape."""
_TRACE_FORMATS: dict[str, Callable[[Place], list[spans.Span] | None]] = {
    "OpenTelemetry traces": spans.spans_of,
    "exports of Langfuse and LangSmith": platforms.spans_of,
}
"""A record holds spans, and a conversation is pieced together from those of the whole file."""
_CONVERSATION_FORMATS: dict[str, Callable[[Place], list[LoggedChat | Unreadable] | None]] = {
    "Inspect logs": inspect_ai.read,
    "ADK eval sets": adk.read,
    "the studio's JSON report": report.read,
}
"""A record holds whole conversations."""


def _name_all() -> str:
    messages = f"{', '.join(_MESSAGE_FORMATS[:-1])} or {_MESSAGE_FORMATS[-1]} messages"
    *names, last = messages, *_TRACE_FORMATS, *_CONVERSATION_FORMATS
    return f"{', '.join(names)}, and {last}"


SUPPORTED = f"Import reads JSON or JSON Lines of {_name_all()}"


def _refused(place: Place) -> Unreadable:
    if place.record.fault:
        return Unreadable(place.record.fault, place)
    return Unreadable(f"it looks like {kind_of_record(place.value)}. {SUPPORTED}", place)


def _wrapped_conversations(record: dict[str, Json]) -> list[Json]:
    """The list in a file such as `{"data": [conversation, …]}`."""
    for value in record.values():
        if isinstance(value, list) and value and holds_conversation(value[0]):
            return value
    return []


def _spans_in(place: Place) -> list[spans.Span] | None:
    for read in _TRACE_FORMATS.values():
        if (found := read(place)) is not None:
            return found
    return None


def _conversations_in(place: Place) -> list[LoggedChat | Unreadable] | None:
    """None for a record that holds no whole conversation."""
    record = place.value
    if known_kind(record) or is_message(record):
        return None
    for read in _CONVERSATION_FORMATS.values():
        if (logs := read(place)) is not None:
            return logs
    if isinstance(record, dict) and "messages" not in record and (wrapped := _wrapped_conversations(record)):
        return [log for each in map(place.at, wrapped) for log in _conversations_in(each) or [_refused(each)]]
    if holds_conversation(record):
        return [attempt(read_conversation, place)]
    return None


def read_logs(records: list[Record]) -> list[LoggedChat | Unreadable]:
    """Each conversation of a file, or why it cannot be read."""
    found: list[LoggedChat | Unreadable] = []
    all_spans: list[spans.Span] = []
    loose = []
    for record in records:
        place = Place(record, record.value)
        try:
            if (own_spans := _spans_in(place)) is not None:
                all_spans += own_spans
            elif (logs := _conversations_in(place)) is not None:
                found += logs
            else:
                loose.append(place)
        except MISSHAPEN:
            found.append(misshapen(place))
    threads = read_threads(loose)
    found += map(_refused, loose) if threads is None else threads
    positions = {id(record): position for position, record in enumerate(records)}
    found.sort(key=lambda log: positions[id(log.place.record)] if log.place else 0)
    found += read_traces(all_spans)
    conversations = Conversations()
    found = [log for log in found if isinstance(log, Unreadable) or not conversations.join(log)]
    for log in found:
        if isinstance(log, LoggedChat) and log.trace:
            log.fault = log.fault or repeated_call(log)
    return without_snapshots(found)
