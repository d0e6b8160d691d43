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
    by_wording: dict[tuple[tuple[str, str], ...], list[AnsweredCall]] = field(default_factory=dict)
    """A wording holds each free text with its path."""

    @property
    def calls(self) -> list[AnsweredCall]:
        return [call for calls in self.by_wording.values() for call in calls]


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


def _outcome(calls: list[AnsweredCall], lists_every_call: bool) -> dict[str, Json]:
    """The part of a pattern that gives these calls their responses, in order."""
    responses = [call.response for call in calls]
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
    if len(alike.by_wording) == 1 or _are_the_same([call.response for call in alike.calls]):
        return [pattern(when, _outcome(alike.calls, lists_every_call))]
    patterns = []
    # A pattern that names fewer of the texts would take the calls of one that names more, so it comes later.
    for wording in sorted(alike.by_wording, key=len, reverse=True):
        outcome = _outcome(alike.by_wording[wording], lists_every_call)
        if wording:
            outcome = {"closestTo": dict(wording), **outcome}
        patterns.append(pattern(when | {path: {"isNotNull": True} for path, _ in wording}, outcome))
    return patterns


def _answers_change(calls: list[ToolCall]) -> bool:
    """Whether equal calls got different results."""
    responses: dict[Hashable, list[Json]] = {}
    for call in calls:
        responses.setdefault(call.signature, []).append(response_of(call))
    return not all(map(_are_the_same, responses.values()))


def _absent(paths: Iterable[str], calls: list[AnsweredCall]) -> dict[str, Json]:
    """Conditions that those of the paths are absent which none of these calls has."""
    absent = [path for path in paths if all(lookup(call.args, path) in (None, ABSENT) for call in calls)]
    return {path: {"isNull": True} for path in absent}


def _takes_any(when: dict[str, Json], arguments: list[Json]) -> bool:
    conditions = {path: Condition.model_validate(written) for path, written in when.items()}
    return any(not missed(conditions, args) for args in arguments)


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
        for call in calls:
            exact, free = self._split(call.args)
            alike = groups.setdefault(identity(composed(exact)), _Alike(exact))
            alike.by_wording.setdefault(tuple(free.items()), []).append(call)
        return sorted(groups.values(), key=lambda alike: -len(alike.when))

    def patterns(self, calls: Iterable[AnsweredCall], lists_every_call: bool) -> list[Json]:
        """Patterns that answer these calls as they were answered.

        The loop guard does not count the calls that `responses` lists, so `lists_every_call` keeps repeats in it.
        """
        return [each for alike in self._group(calls) for each in _patterns_of(alike, alike.when, lists_every_call)]

    def narrow_patterns(self, calls: list[ToolCall], others: Collection[ToolCall] = ()) -> list[Json]:
        """Patterns for these calls, none of which takes a call of another, or one of `others`."""
        pinned: dict[str, Json] = {}
        free: dict[str, Json] = {}
        for call in (*calls, *others):
            exact, texts = self._split(call.args)
            pinned |= exact
            free |= texts
        lists_every_call = _answers_change(calls)
        groups = self._group(map(AnsweredCall.of, calls))
        patterns = []
        for alike in groups:
            when = alike.when | _absent(pinned, alike.calls)
            rivals = [call.args for group in groups if group is not alike for call in group.calls]
            if not _takes_any(when, [*rivals, *(call.args for call in others)]):
                patterns += _patterns_of(alike, when, lists_every_call)
                continue
            # Nothing but their wording tells these calls from a rival.
            for wording, worded in alike.by_wording.items():
                conditions = alike.when | dict(wording) | _absent(pinned | free, worded)
                patterns.append(pattern(conditions, _outcome(worded, lists_every_call)))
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
