"""Tells the format of each record in a file, and gathers the records into conversations."""

from collections.abc import Callable

from studio.domain.values import Json, brief
from studio.features.import_logs.formats import adk, inspect_ai, platforms, report
from studio.features.import_logs.formats.accounting import account_for, repeated_call, without_snapshots
from studio.features.import_logs.formats.entries import Log, Unreadable, first
from studio.features.import_logs.formats.exchanges import holds_conversation, read_conversation
from studio.features.import_logs.formats.joining import Conversations
from studio.features.import_logs.formats.messages import is_message, read_message
from studio.features.import_logs.formats.records import Place, Record
from studio.features.import_logs.formats.spans import Span, spans_of
from studio.features.import_logs.formats.traces import read_traces
from studio.features.import_logs.formats.trees import is_tree, read_tree
from studio.features.import_logs.formats.unsupported import SUPPORTED, kind_of_record, known_kind

_THREADS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId")
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


def _misshapen(place: Place) -> Unreadable:
    return Unreadable(f"it is not laid out as its format should be: {brief(place.value)}", place)


def _attempt(read: Callable[[Place], Log], place: Place) -> Log | Unreadable:
    try:
        return read(place)
    except Unreadable as error:
        return Unreadable(str(error), error.place or place)
    except _MISSHAPEN:
        return _misshapen(place)


def _read_whole(place: Place) -> Log:
    log = inspect_ai.read_sample(place) if inspect_ai.is_sample(place.value) else read_conversation(place)
    account_for(log, [place])
    return log


def _wrapped_conversations(record: dict[str, Json]) -> list[Json]:
    """The list in a file such as `{"data": [conversation, …]}`."""
    for value in record.values():
        if isinstance(value, list) and value and holds_conversation(value[0]):
            return value
    return []


def _read_record(place: Place) -> list[Log | Unreadable] | None:
    """None for a record that holds no whole conversation."""
    record = place.value
    if known_kind(record) or is_message(record):
        return None
    if isinstance(record, dict) and "messages" not in record:
        if (cases := adk.cases_of(record)) is not None:
            return [_attempt(adk.read_case, place.at(case)) for case in cases]
        if (fixtures := report.fixtures_of(record)) is not None:
            return [_attempt(report.read_fixture, place.at(fixture)) for fixture in fixtures]
        if conversations := _wrapped_conversations(record):
            return [log for each in conversations for log in _read_record(place.at(each)) or [_refused(place.at(each))]]
    if holds_conversation(record):
        return [_attempt(_read_whole, place)]
    return None


def _refused(place: Place) -> Unreadable:
    if place.record.fault:
        return Unreadable(place.record.fault, place)
    return Unreadable(f"it looks like {kind_of_record(place.value)}. {SUPPORTED}", place)


def _is_loose_message(value: Json) -> bool:
    try:
        return is_message(value) or adk.is_old_turn(value)
    except _MISSHAPEN:
        return False


def _read_thread(places: list[Place], name: str) -> list[Log | Unreadable]:
    if is_tree(places):
        try:
            return [Log(entries[0].place, name, entries) for entries in read_tree(places)]
        except Unreadable as error:
            return [error]

    def read(first_place: Place) -> Log:
        log = Log(first_place, name)
        for place in places:
            if place.record.fault:
                raise Unreadable(f"one of its messages is not valid JSON: {place.record.fault}", place)
            if adk.is_old_turn(place.value):
                log.entries += adk.read_old_turn(place)
            else:
                log.entries += read_message(place)
        account_for(log, places)
        return log

    return [_attempt(read, places[0])]


def _read_loose(places: list[Place]) -> list[Log | Unreadable]:
    """Records that are one message each make one conversation, or one for each thread that they name."""
    if not any(_is_loose_message(place.value) for place in places):
        return [_refused(place) for place in places]
    named = [first(place.value, *_THREADS) if isinstance(place.value, dict) else None for place in places]
    name = next(filter(None, named), "")
    threads: dict[str, list[Place]] = {}
    for place, own_name in zip(places, named, strict=True):
        name = own_name or name
        threads.setdefault(str(name), []).append(place)
    if len(threads) == 1:
        return _read_thread(places, "")
    return [log for name, members in threads.items() for log in _read_thread(members, name)]


def read_logs(records: list[Record]) -> list[Log | Unreadable]:
    """Each conversation of a file, or why it cannot be read."""
    found: list[Log | Unreadable] = []
    spans: list[Span] = []
    loose = []
    for record in records:
        place = Place(record, record.value)
        try:
            if (own_spans := platforms.spans_of(place) or spans_of(place)) is not None:
                spans += own_spans
            elif (logs := _read_record(place)) is not None:
                found += logs
            else:
                loose.append(place)
        except _MISSHAPEN:
            found.append(_misshapen(place))
    found += _read_loose(loose)
    positions = {id(record): position for position, record in enumerate(records)}
    found.sort(key=lambda log: positions[id(log.place.record)] if log.place else 0)
    found += read_traces(spans)
    conversations = Conversations()
    found = [log for log in found if isinstance(log, Unreadable) or not conversations.join(log)]
    for log in found:
        if isinstance(log, Log) and log.trace:
            log.fault = log.fault or repeated_call(log)
    return without_snapshots(found)
