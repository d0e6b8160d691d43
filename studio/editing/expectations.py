"""From calls that happened to YAML: the checks that expect them, the patterns that answer them, and their script.

Each pins the arguments that must be just so, and none pins free text, which a model words anew each time.
For `ship(address="221 Baker Street", message="Thanks for waiting!")`:

    called_tool    {calledTool: {name: ship, mustIncludeParams: {address: 221 Baker Street}}}
    listed         {name: ship, args: {address: 221 Baker Street, message: {isNotNull: true}}}
    patterns       [{when: {address: 221 Baker Street}, response: …}]
"""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from studio.domain.case import Case
from studio.domain.conditions import Condition, missed
from studio.domain.events import ToolCall, Turn
from studio.domain.mocks import response_of
from studio.domain.suite import Tool
from studio.domain.values import ABSENT, Json, composed, encode, identity, lookup
from studio.editing.free_text import FreeText
from studio.editing.yaml_edits import unshared

NOT_RECORDED_FOR_ARGUMENTS = "Error: no result was recorded for these arguments, only for: ${patterns}"
"""The `default` of a mock whose patterns were recorded."""


class AnsweredCall(NamedTuple):
    """A call's arguments, and what a mock must hold to answer it as it was answered."""

    args: Json
    response: Json

    @classmethod
    def of(cls, call: ToolCall) -> "AnsweredCall":
        return cls(call.args, unshared(response_of(call)))


@dataclass
class _Alike:
    """Calls whose arguments are equal, apart from free text."""

    when: dict[str, Json]
    args: Json
    """Those of the first."""
    responses: dict[tuple[tuple[str, str], ...], list[Json]] = field(default_factory=dict)
    """In their order, for each wording of the free text."""


def called_tool(name: str, **options: Json) -> Json:
    """A `calledTool` check, in the short form unless an option is set."""
    if given := {key: value for key, value in options.items() if value}:
        return {"calledTool": {"name": name, **given}}
    return {"calledTool": name}


def pattern(when: dict[str, Json], outcome: dict[str, Json]) -> dict[str, Json]:
    return {"when": when, **outcome} if when else outcome


def _are_the_same(responses: list[Json]) -> bool:
    """As text, since the model would see keys in another order."""
    return len(responses) == 1 or len(set(map(encode, responses))) == 1


def _outcome(responses: list[Json], lists_every_call: bool) -> dict[str, Json]:
    """The part of a pattern that gives these responses in order."""
    while not lists_every_call and len(responses) > 1 and _are_the_same(responses[-2:]):
        responses = responses[:-1]
    if len(responses) > 1:
        return {"responses": responses, "repeatLast": True}
    (response,) = responses
    if isinstance(response, dict) and isinstance(response.get("$error"), str):
        return {"error": response["$error"]}
    return {"response": response}


def _patterns_of(alike: _Alike, when: dict[str, Json], lists_every_call: bool) -> list[Json]:
    """One pattern answers any wording, unless the wordings got different results."""
    responses = [response for each in alike.responses.values() for response in each]
    if len(alike.responses) == 1 or _are_the_same(responses):
        return [pattern(when, _outcome(responses, lists_every_call))]
    patterns = []
    # A pattern without `closestTo` would take every call, so it comes last.
    for wording in sorted(alike.responses, key=lambda wording: not wording):
        outcome = _outcome(alike.responses[wording], lists_every_call)
        if wording:
            outcome = {"closestTo": dict(wording), **outcome}
        patterns.append(pattern(when | {path: {"isNotNull": True} for path, _ in wording}, outcome))
    return patterns


def _patterns_by_wording(
    alike: _Alike, when: dict[str, Json], free: Iterable[str], lists_every_call: bool
) -> list[Json]:
    """For calls that nothing but their wording tells from one which must not be taken."""
    absent = {path: {"isNull": True} for path in free if path not in when}
    return [
        pattern(when | absent | dict(wording), _outcome(responses, lists_every_call))
        for wording, responses in alike.responses.items()
    ]


def _answers_change(calls: list[ToolCall]) -> bool:
    """Whether equal calls got different results."""
    responses: dict[Hashable, list[Json]] = {}
    for call in calls:
        responses.setdefault(call.signature, []).append(response_of(call))
    return not all(map(_are_the_same, responses.values()))


def _absent(alike: _Alike, paths: Iterable[str]) -> dict[str, Json]:
    """Conditions that those of the paths are absent which none of these calls has."""
    worded = {path for wording in alike.responses for path, _ in wording}
    absent = [path for path in paths if path not in worded and lookup(alike.args, path) in (None, ABSENT)]
    return {path: {"isNull": True} for path in absent}


def _meets(args: Json, when: dict[str, Json]) -> bool:
    return not missed({path: Condition.model_validate(written) for path, written in when.items()}, args)


def _worded_paths(case: Case, name: str) -> set[str]:
    """The arguments of which the patterns of a tool's mock ask more than that they are there."""
    patterns = case.mocks[name].mock.patterns if name in case.mocks else []
    return {
        path
        for each in patterns
        for path, condition in each.when.items()
        if condition.model_fields_set - {"is_null", "is_not_null"}
    }


class Expectations:
    """Writes the calls of one tool. It judges what is free text by the arguments that it is made with."""

    def __init__(self, tool: Tool, arguments: Iterable[Json]) -> None:
        self._name = tool.name
        self._schema = tool.input_schema
        self.free_text = FreeText(arguments, tool.input_schema)

    @classmethod
    def of(cls, case: Case, *calls: ToolCall) -> "Expectations":
        """The calls are of one tool."""
        name = calls[0].name
        return cls(case.suite.tools.get(name) or Tool(name), [call.args for call in calls])

    @classmethod
    def beside_mock(cls, case: Case, *calls: ToolCall) -> "Expectations":
        """For patterns that join a mock's own. Where those tell calls apart by their wording, so do the new ones."""
        expectations = cls.of(case, *calls)
        expectations.free_text.exclude(_worded_paths(case, calls[0].name))
        return expectations

    def _known(self, conditions: dict[str, Json]) -> dict[str, Json]:
        """A fixture cannot name a parameter that the schema lacks."""
        schema = self._schema
        return {path: each for path, each in conditions.items() if not (schema and schema.unknown_property(path))}

    def _split(self, args: Json) -> tuple[dict[str, Json], dict[str, Json]]:
        exact, free = self.free_text.split(args)
        return self._known(exact), self._known(free)

    def pinned(self, args: Json) -> dict[str, Json]:
        """Conditions on the arguments that must be just so."""
        exact, _ = self._split(args)
        return exact

    def called_tool(self, args: Json, times: int = 1) -> Json:
        return called_tool(self._name, times=times if times > 1 else None, mustIncludeParams=self.pinned(args))

    def listed(self, args: Json) -> dict[str, Json]:
        """An entry of `madeCalls`, which must name every argument of a change."""
        if conditions := self.free_text.conditions(args):
            return {"name": self._name, "args": conditions}
        return {"name": self._name}

    def _group(self, calls: Iterable[AnsweredCall]) -> list[_Alike]:
        """The most specific comes first, since the first pattern that holds takes the call."""
        groups: dict[Hashable, _Alike] = {}
        for args, response in calls:
            exact, free = self._split(args)
            alike = groups.setdefault(identity(composed(exact)), _Alike(exact, args))
            alike.responses.setdefault(tuple(free.items()), []).append(response)
        return sorted(groups.values(), key=lambda alike: -len(alike.when))

    def patterns(self, calls: Iterable[AnsweredCall], lists_every_call: bool) -> list[Json]:
        """Patterns that answer these calls as they were answered.

        The loop guard does not count the calls that `responses` lists, so `lists_every_call` keeps repeats in it.
        """
        return [each for alike in self._group(calls) for each in _patterns_of(alike, alike.when, lists_every_call)]

    def narrow_patterns(self, calls: list[ToolCall], others: Collection[ToolCall] = ()) -> list[Json]:
        """Patterns for these calls, each of which takes no call that has further arguments, and none of `others`."""
        pinned: dict[str, Json] = {}
        free: dict[str, Json] = {}
        for call in (*calls, *others):
            exact, wording = self._split(call.args)
            pinned |= exact
            free |= wording
        lists_every_call = _answers_change(calls)
        patterns = []
        for alike in self._group(map(AnsweredCall.of, calls)):
            when = alike.when | _absent(alike, pinned)
            if any(_meets(call.args, when) for call in others):
                patterns += _patterns_by_wording(alike, when, free, lists_every_call)
            else:
                patterns += _patterns_of(alike, when, lists_every_call)
        return patterns


def script_entry(text: str | None, calls: list[Json]) -> dict[str, Json]:
    """Writes one reply of a script. Empty text is left out where the reply has tool calls."""
    entry: dict[str, Json] = {}
    if text or not calls:
        entry["text"] = text
    if calls:
        entry["toolCalls"] = calls
    return entry


def script_of(turn: Turn) -> list[Json]:
    """Writes a turn's replies as a script that ends in a closing reply."""
    script: list[Json] = []
    for step in turn.steps.values():
        made = [call for call in turn.calls.values() if call.step == step.step and step.purpose == "step"]
        calls = [{"name": call.name, "args": call.args} for call in made]
        if step.purpose == "format":
            script.pop()  # It replaces the reply that did not fit the schema.
        script.append(script_entry(step.text, calls))
    if "toolCalls" in script[-1]:
        script.append({"text": ""})
    return script
