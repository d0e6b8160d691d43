"""One recorded conversation as a fixture."""

import re
from collections.abc import Callable

from studio.domain.messages import Attachment, Call
from studio.domain.values import Json
from studio.editing.expectations import script_entry
from studio.editing.yaml_writing import to_yaml
from studio.features.import_logs.mocks import MockWriter
from studio.features.import_logs.target import Target
from studio.features.import_logs.tools import RecordedTool, most_repeats
from studio.features.import_logs.transcripts import RecordedCall, RecordedTurn, Transcript

ONLY_FILES = "See the attached file."
_SECTION = re.compile(r"\n(?=(?:turns|mockTools|script):)")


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


def _mocks(transcript: Transcript, target: Target, writer: MockWriter) -> dict[str, Json]:
    accepted: dict[str, list[RecordedCall]] = {}
    for recorded in transcript.calls:
        name = recorded.call.name
        if name not in target.passthrough and not target.tools[name].rejects(recorded.call):
            accepted.setdefault(name, []).append(recorded)
    repeats = most_repeats(transcript)
    return {name: writer.mock(target.tools[name], calls, repeats[name]) for name, calls in accepted.items()}


def _script(transcript: Transcript, writer: MockWriter) -> list[Json]:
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
    writer = MockWriter()
    if mocks := _mocks(transcript, target, writer):
        fixture["mockTools"] = mocks
    fixture["script"] = _script(transcript, writer)
    return _SECTION.sub("\n\n", to_yaml(fixture))
