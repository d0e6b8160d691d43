"""The formats that can be imported. It tells that of each record, and gathers the records into conversations.

To add one, write a module with a reader, as `report.py` has, and list that here. A reader takes the `Place` of a
record, and gives None unless the record is of its format.
"""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from studio.domain.values import Json
from studio.features.import_logs.formats import adk, inspect_ai, platforms, report, spans
from studio.features.import_logs.formats.accounting import repeated_call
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


Rank = tuple[float, int]
"""Sorts conversations: by their record's position in the file, and then by theirs in it. Traces come last."""


def read_logs(records: Iterable[Record]) -> Iterator[tuple[Rank, LoggedChat | Unreadable]]:
    """Each conversation of a file, or why it cannot be read. Those that later records may add to wait for the end."""
    conversations = Conversations()
    unfinished: list[tuple[Rank, LoggedChat | Unreadable]] = []
    all_spans: list[spans.Span] = []
    loose = []
    positions = {}
    for position, record in enumerate(records):
        place = Place(record, record.value)
        logs: list[LoggedChat | Unreadable] = []
        try:
            if (own_spans := _spans_in(place)) is not None:
                all_spans += own_spans
            elif (whole := _conversations_in(place)) is not None:
                logs = whole
            else:
                loose.append(place)
                positions[id(record)] = position
        except MISSHAPEN:
            logs = [misshapen(place)]
        for index, log in enumerate(logs):
            if isinstance(log, Unreadable) or log.request_length is None:
                yield (position, index), log
            elif not conversations.join(log):
                unfinished.append(((position, index), log))
    threads = read_threads(loose)
    for index, log in enumerate(map(_refused, loose) if threads is None else threads):
        yield (positions[id(log.place.record)] if log.place else 0, index), log
    for index, log in enumerate(read_traces(all_spans)):
        if isinstance(log, Unreadable) or not conversations.join(log):
            unfinished.append(((inf, index), log))
    for rank, log in unfinished:
        if isinstance(log, LoggedChat) and log.trace:
            log.fault = log.fault or repeated_call(log)
        yield rank, log
