"""Checks what was read against the log itself, so that no call or user message goes missing or counts twice."""

import re
from collections import Counter
from collections.abc import Iterator

from studio.domain.values import Json
from studio.features.import_logs.formats.entries import (
    Entry,
    LoggedChat,
    Result,
    Unreadable,
    call_id_of,
    first,
    tool_name_of,
)
from studio.features.import_logs.formats.joining import fingerprints
from studio.features.import_logs.formats.parts import unpacked_parts
from studio.features.import_logs.formats.records import Place, containers

_CALL_LISTS = re.compile(r"tools?_?(calls|called|uses|invocations)|function_?calls|intermediate_?steps", re.IGNORECASE)
_CALL_TYPES = ("tool_use", "tool-call", "tool_call", "function_call")


def _objects(value: Json) -> Iterator[dict[str, Json]]:
    return (each for each in containers(value) if isinstance(each, dict))


def _call_lists(holder: dict[str, Json]) -> list[str]:
    return [key for key, value in holder.items() if isinstance(value, list) and value and _CALL_LISTS.fullmatch(key)]


def _written_calls(holder: dict[str, Json]) -> Iterator[tuple[str, str]]:
    """The id and tool of whatever looks like a call, judged apart from the readers of the formats."""
    calls = [each for key in _call_lists(holder) for each in holder[key] if isinstance(each, dict)]
    if holder.get("type") in _CALL_TYPES:
        calls.append(holder)
    for call in calls:
        function = call.get("function")
        name = tool_name_of(function if isinstance(function, dict) else call) or function
        if isinstance(name, str):
            yield call_id_of(call), name


def _is_users(holder: dict[str, Json]) -> bool:
    return first(holder, "role", "type") in ("user", "human") and isinstance(unpacked_parts(holder.get("content")), str)


def account_for(log: LoggedChat, places: list[Place]) -> None:
    """Names what these records hold beside the log. Raises Unreadable if its test would forbid a recorded call."""
    calls = log.calls
    known = {(call.id, call.name) for call in calls} | {("", call.name) for call in calls}
    known_ids = {call.id for call in calls} - {""}
    results = [piece.text for entry in log.entries for piece in entry.pieces if isinstance(piece, Result)]
    data = "\n".join([*results, *(call.arguments for call in calls)])
    said = {entry.text for entry in log.entries if entry.role == "user"}
    replies = [entry.place.value for entry in log.entries if entry.role == "assistant"]
    for place in places:
        for holder in _objects(place.value):
            if not calls and (keys := _call_lists(holder)):
                raise Unreadable(f"it has calls under `{keys[0]}`, where they cannot be read", place.at(holder))
            for call_id, name in _written_calls(holder):
                if (call_id, name) in known or call_id in known_ids or (call_id or name) in data:
                    continue
                if any(each is holder for reply in replies for each in _objects(reply)):
                    raise Unreadable(f"a reply has a call of `{name}` where it cannot be read", place.at(holder))
                log.remark(f"left out a call of `{name}` that is not among the messages", place.at(holder))
            if _is_users(holder) and holder["content"] not in said and not _was_read(holder, log.entries, data):
                log.remark("left out a user message that is not among the messages", place.at(holder))


def _was_read(message: dict[str, Json], entries: list[Entry], data: str) -> bool:
    """As something other than a user's words, such as a result."""
    if message["content"] in data:
        return True
    return any(each is message for entry in entries if entry.has_results for each in _objects(entry.place.value))


def repeated_call(log: LoggedChat) -> Unreadable | None:
    """Spans may give a call twice in a turn, id and all, and not show that it ran twice."""
    runs = Counter(result.call_id for result in log.spare_results)
    made: Counter[tuple[str, str, str]] = Counter()
    for entry in log.entries:
        if entry.is_question:
            made.clear()
        for call in entry.calls:
            key = (call.id, call.name, call.arguments)
            made[key] += 1
            if call.id and not entry.is_inferred and made[key] > max(1, runs[call.id]):
                return Unreadable(f"its spans repeat a call of `{call.name}` that may have run only once", entry.place)
    return None


def states_of(log: LoggedChat) -> list[int]:
    """The conversation after each of its messages. Records with different ids are the same only by a call's id."""
    state = 0
    name = log.id
    states = []
    for entry in log.entries:
        call_ids = [call.id for call in entry.calls]
        if any(call_ids):
            name = ""
        if marks := [entry.text] if entry.role == "system" else fingerprints([entry]):
            state = hash((state, *marks, *call_ids))
            states.append(hash((name, state)))
    return states
