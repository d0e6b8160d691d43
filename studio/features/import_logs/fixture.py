"""One recorded conversation as a fixture: its gates, mocks that give back its results, and its script."""

import re
from collections.abc import Callable
from contextlib import suppress

from studio.domain.messages import Attachment, Call
from studio.domain.values import Json, as_text, decode, identity
from studio.editing.expectations import NOT_RECORDED_FOR_ARGUMENTS, AnsweredCall, script_entry
from studio.editing.yaml_writing import Anchored, one_line_for_each_item, to_yaml
from studio.features.import_logs.target import Target
from studio.features.import_logs.tools import RecordedTool, most_repeats
from studio.features.import_logs.transcripts import RecordedCall, RecordedTurn, Transcript

_NO_RESULT = "(The log holds no result for this call.)"
_LONG_ARGUMENTS = 80
ONLY_FILES = "See the attached file."
_SECTION = re.compile(r"\n(?=(?:turns|mockTools|script):)")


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


def _response(recorded: RecordedCall) -> Json:
    result = _NO_RESULT if recorded.result is None else recorded.result
    if recorded.is_error:
        return {"$error": _error_text(result)}
    return one_line_for_each_item(_as_data(result))


class _MockWriter:
    """Writes the mocks of one fixture."""

    def __init__(self) -> None:
        self._anchored: dict[object, Anchored] = {}

    def arguments(self, args: Json) -> Json:
        """For the script: an alias, if a pattern has spelled these arguments out."""
        return self._anchored.get(identity(args), args)

    def _anchor(self, patterns: list[Json], calls: list[RecordedCall]) -> None:
        """Names each `when` that spells out long arguments in full, so that the script need not repeat them."""
        by_when = {identity(each["when"]): each for each in patterns if "when" in each}
        for recorded in calls:
            args = recorded.call.args
            key = identity(args)
            if key in by_when and len(as_text(args)) > _LONG_ARGUMENTS:
                if key not in self._anchored:
                    self._anchored[key] = Anchored(f"args{len(self._anchored) + 1}", args)
                by_when[key]["when"] = self._anchored[key]

    def mock(self, tool: RecordedTool, calls: list[RecordedCall], most_repeats: int) -> Json:
        """`calls` are those that the tool accepts."""
        lists_every_call = most_repeats > tool.tool.max_repeats
        if tool.constant is not None and not lists_every_call:
            return tool.constant
        answered = [AnsweredCall(recorded.call.args, _response(recorded)) for recorded in calls]
        patterns = tool.expectations.patterns(answered, lists_every_call)
        self._anchor(patterns, calls)
        return {"patterns": patterns, "default": NOT_RECORDED_FOR_ARGUMENTS}


def _listed_call(call: Call, tool: RecordedTool) -> Json:
    if tool.rejects(call):
        return {"name": call.name, "optional": True}
    entry = tool.expectations.listed(call.args)
    if tool.is_scratchpad:
        entry["optional"] = True
    return entry


def _gate(turn: RecordedTurn, tools: dict[str, RecordedTool]) -> Json:
    """It lists look-ups and changes alike, so that a tool's `readOnly` can be corrected afterwards."""
    calls = [_listed_call(each.call, tools[each.call.name]) for step in turn.steps for each in step.calls]
    if not calls:
        return "changedNothing"
    if turn.ends_on_call:
        return {"madeCalls": {"calls": calls, "endsTurn": True}}
    return {"madeCalls": calls}


def _turn(turn: RecordedTurn, target: Target, save: Callable[[Attachment], str]) -> Json:
    entry: dict[str, Json] = {}
    if turn.system and not target.is_own_agent:
        entry["system"] = turn.system
    entry["input"] = turn.input or ONLY_FILES
    if turn.files:
        entry["files"] = [save(file) for file in turn.files]
    entry["gates"] = [_gate(turn, target.tools)]
    return entry


def _mocks(transcript: Transcript, target: Target, writer: _MockWriter) -> dict[str, Json]:
    accepted: dict[str, list[RecordedCall]] = {}
    for recorded in transcript.calls:
        name = recorded.call.name
        if name not in target.passthrough and not target.tools[name].rejects(recorded.call):
            accepted.setdefault(name, []).append(recorded)
    repeats = most_repeats(transcript)
    return {name: writer.mock(target.tools[name], calls, repeats[name]) for name, calls in accepted.items()}


def _script(transcript: Transcript, writer: _MockWriter) -> list[Json]:
    script = []
    for turn in transcript.turns:
        for step in turn.steps:
            calls = [{"name": each.call.name, "args": writer.arguments(each.call.args)} for each in step.calls]
            script.append(script_entry(step.text, calls))
    return script


def fixture_text(
    transcript: Transcript, target: Target, variables: dict[str, str], save: Callable[[Attachment], str]
) -> str:
    """`save` writes an attached file, and gives its path."""
    fixture: dict[str, Json] = {"history": "script"}
    # Room for a further look-up beside each recorded step.
    steps = 2 * max(len(turn.steps) for turn in transcript.turns)
    if steps > target.max_steps:
        fixture["metadata"] = {"maxSteps": steps}
    if variables:
        fixture["variables"] = variables
    fixture["turns"] = [_turn(turn, target, save) for turn in transcript.turns]
    writer = _MockWriter()
    if mocks := _mocks(transcript, target, writer):
        fixture["mockTools"] = mocks
    fixture["script"] = _script(transcript, writer)
    return _SECTION.sub("\n\n", to_yaml(fixture))
