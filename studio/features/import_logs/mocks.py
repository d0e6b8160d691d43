"""Mocks that give back the recorded results."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from studio.domain.values import Json, as_text, composed, decode, identity
from studio.editing.yaml_writing import Anchored, one_line_for_each_item
from studio.features.import_logs.tools import RecordedTool
from studio.features.import_logs.transcripts import RecordedCall

NOT_RECORDED = "Error: no result was recorded for this call."
_MISS = "Error: no result was recorded for these arguments, only for: ${patterns}"
_NO_RESULT = "(The log holds no result for this call.)"
_LONG_ARGUMENTS = 80


class Outcome(NamedTuple):
    """What came of a recorded call."""

    text: str
    is_error: bool


@dataclass
class _Alike:
    """Calls whose arguments are equal, apart from free text."""

    when: dict[str, Json]
    outcomes: dict[tuple[tuple[str, str], ...], list[Outcome]] = field(default_factory=dict)
    """In their order, for each wording of the free text."""


def _as_data(result: str) -> Json:
    """A result as data if the model would get the very same text from that, and else as text."""
    if not result.startswith(("{", "[")) or '"$file"' in result or '"$error"' in result:
        return result
    with suppress(ValueError):
        value = decode(result)
        if as_text(value) == result:
            return value
    return result


def _error_text(result: str) -> str:
    """Without the `{"error": …}` around it, which the model gets anyway."""
    with suppress(ValueError):
        value = decode(result)
        if isinstance(value, dict) and value.keys() == {"error"}:
            result = as_text(value["error"])
    return result or "the tool failed"


def _response(outcome: Outcome) -> Json:
    if outcome.is_error:
        return {"$error": _error_text(outcome.text)}
    return one_line_for_each_item(_as_data(outcome.text))


def _answers(outcomes: list[Outcome], lists_every_call: bool) -> dict[str, Json]:
    while not lists_every_call and len(outcomes) > 1 and outcomes[-1] == outcomes[-2]:
        outcomes = outcomes[:-1]
    if len(outcomes) > 1:
        return {"responses": [_response(outcome) for outcome in outcomes], "repeatLast": True}
    if outcomes[0].is_error:
        return {"error": _error_text(outcomes[0].text)}
    return {"response": _response(outcomes[0])}


def _patterns(alike: _Alike, lists_every_call: bool) -> list[Json]:
    """One pattern answers any wording, unless the wordings got different results."""
    when = {"when": alike.when} if alike.when else {}
    outcomes = [outcome for each in alike.outcomes.values() for outcome in each]
    if len(alike.outcomes) == 1 or len(set(outcomes)) == 1:
        return [when | _answers(outcomes, lists_every_call)]
    patterns = []
    # A pattern without `closestTo` would take every call, so it comes last.
    for wording in sorted(alike.outcomes, key=lambda wording: not wording):
        conditions = dict(alike.when) | {path: {"isNotNull": True} for path, _ in wording}
        pattern: dict[str, Json] = {"when": conditions} if conditions else {}
        if wording:
            pattern["closestTo"] = dict(wording)
        patterns.append(pattern | _answers(alike.outcomes[wording], lists_every_call))
    return patterns


class MockWriter:
    """Writes the mocks of one fixture."""

    def __init__(self) -> None:
        self._anchored: dict[object, Anchored] = {}

    def arguments(self, args: Json) -> Json:
        """For the script: an alias, if a pattern has spelled these arguments out."""
        return self._anchored.get(identity(args), args)

    def _anchor(self, when: dict[str, Json], args: dict[str, Json]) -> dict[str, Json]:
        if when != args or len(as_text(args)) <= _LONG_ARGUMENTS:
            return when
        return self._anchored.setdefault(identity(args), Anchored(f"args{len(self._anchored) + 1}", args))

    def mock(self, tool: RecordedTool, calls: list[RecordedCall], most_repeats: int) -> Json:
        """`calls` are those that the tool accepts."""
        # The loop guard does not count the calls that a `responses` list answers.
        lists_every_call = most_repeats > tool.tool.max_repeats
        if tool.constant is not None and not lists_every_call:
            return tool.constant
        schema = tool.tool.input_schema
        groups: dict[object, _Alike] = {}
        for recorded in calls:
            args = recorded.call.args
            exact, free = tool.free_text.split(args)
            # A pattern cannot name a parameter that the schema lacks.
            when = {path: exact[path] for path in exact if not (schema and schema.unknown_property(path))}
            wording = [(path, free[path]) for path in free if not (schema and schema.unknown_property(path))]
            key = identity(composed(when))
            if key not in groups:
                groups[key] = _Alike(self._anchor(when, args))
            outcome = Outcome(_NO_RESULT if recorded.result is None else recorded.result, recorded.is_error)
            groups[key].outcomes.setdefault(tuple(wording), []).append(outcome)
        patterns = []
        # The most specific comes first, since the first that holds takes the call.
        for alike in sorted(groups.values(), key=lambda alike: -len(alike.when)):
            patterns += _patterns(alike, lists_every_call)
        return {"patterns": patterns, "default": _MISS}
