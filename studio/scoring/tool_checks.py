"""Checks on the tools that the agent called."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from studio.domain.conditions import Condition, Conditions, describe, explain_misses, missed
from studio.domain.events import GUARD_MESSAGE, GUARD_REPEATS, ToolCall
from studio.domain.fields import Count, Words, as_typed
from studio.domain.problems import Invalid
from studio.domain.text import clip, plural
from studio.domain.values import Json, brief
from studio.scoring.base import Check, Mention, Scope, Score, Services


def list_calls(calls: Iterable[ToolCall]) -> str:
    return clip(", ".join([call.name + " (rejected)" * call.rejected for call in calls]), 200) or "no tool call"


def _names_to_conditions(value: Json) -> Json:
    return {as_typed(name): {"isNotNull": True} for name in value} if isinstance(value, list) else value


class _ToolCheck(Check):
    shorthand: ClassVar = "name"

    name: Words

    @property
    def label(self) -> str:
        return f"{self.key} {self.name}"

    def mentions(self) -> Iterator[Mention]:
        yield Mention(("name",), self.name)

    def calls_in(self, scope: Scope) -> dict[int, ToolCall]:
        return {index: call for index, call in scope.calls.items() if call.name == self.name}


class CalledTool(_ToolCheck):
    """The agent called this tool."""

    key: ClassVar = "calledTool"

    times: Count = 1
    at_most: Count | None = None
    must_include_params: Annotated[
        Conditions, BeforeValidator(_names_to_conditions, json_schema_input_type=list[str] | dict[str, Condition])
    ] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.times == 0 and (self.at_most is None or self.must_include_params):
            raise Invalid("`times: 0` says nothing, since it means at least 0. Use `didNotCall`", "times")
        if self.at_most is not None and self.at_most < self.times:
            raise Invalid(f"can never pass: at least {self.times} and at most {self.at_most} calls", "atMost")
        return self

    def mentions(self) -> Iterator[Mention]:
        yield from super().mentions()
        for parameter in self.must_include_params:
            yield Mention(("mustIncludeParams", parameter), self.name, parameter)

    async def score(self, scope: Scope, services: Services) -> Score:
        calls, params = self.calls_in(scope), self.must_include_params
        if self.at_most is not None and len(calls) > self.at_most:
            reason = f"expected at most {plural(self.at_most, 'call')} of {self.name}; got {len(calls)}"
            return Score(0, reason, list(calls)[self.at_most])
        good = [index for index, call in calls.items() if not call.rejected and not missed(params, call.args)]
        expected = f"expected {plural(self.times, 'call')} of {self.name}"
        expected += f" with {describe(params)}" if params else ""
        if len(good) >= self.times:
            return Score(1, f"{expected}; got {len(good)}", good[0] if good else None)
        for index, call in calls.items():
            if index not in good:
                why = f"one was rejected: {call.error}" if call.rejected else f"one had {brief(call.args)}"
                if not call.rejected and self.times == 1:
                    return Score(0, f"{self.name}: {explain_misses(params, call.args)}", index)
                return Score(0, f"{expected}; got {len(good)}, and {why}", index)
        return Score(0, f"{expected}; got {len(good) or list_calls(scope.calls.values())}", scope.output_event)


class DidNotCall(_ToolCheck):
    """The agent never tried this tool."""

    key: ClassVar = "didNotCall"

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = self.calls_in(scope)
        return Score(not calls, f"expected no call of {self.name}; got {len(calls) or 'none'}", next(iter(calls), None))


class ToolOrder(Check):
    """These tools were called in this order, with any others between them."""

    key: ClassVar = "toolOrder"
    shorthand: ClassVar = "names"

    names: Annotated[list[Words], Field(min_length=1)]

    def mentions(self) -> Iterator[Mention]:
        return (Mention(("names", index), name) for index, name in enumerate(self.names))

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        remaining = (call.name for call in calls.values() if not call.rejected)
        reason = f"expected {clip(', then '.join(self.names), 200)}; got {list_calls(calls.values())}"
        return Score(all(name in remaining for name in self.names), reason, next(iter(calls), None))


class MaxToolCalls(Check):
    """The agent made at most this many tool calls."""

    key: ClassVar = "maxToolCalls"
    shorthand: ClassVar = "count"

    count: Count

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = list(scope.calls)
        reason = f"expected at most {plural(self.count, 'tool call')}; got {len(calls)}"
        return Score(len(calls) <= self.count, reason, next(iter(calls[self.count :]), None))


class UsedNoTools(Check):
    """The agent called no tool."""

    key: ClassVar = "usedNoTools"

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        return Score(not calls, f"expected no tool call; got {list_calls(calls.values())}", next(iter(calls), None))


class NoLoops(Check):
    """The loop guard did not trip."""

    key: ClassVar = "noLoops"

    async def score(self, scope: Scope, services: Services) -> Score:
        for index, call in scope.calls.items():
            if call.repeat >= GUARD_REPEATS:
                return Score(0, f"expected no loop; {GUARD_MESSAGE}: {call.name} {brief(call.args)} ×3", index)
        return Score(1, "expected no loop; the loop guard did not trip")


class NoToolErrors(Check):
    """No tool call failed, and no result has a non-empty `error`."""

    key: ClassVar = "noToolErrors"

    async def score(self, scope: Scope, services: Services) -> Score:
        errors = [
            (index, call.name, call.error or call.result["error"])
            for index, call in scope.calls.items()
            if call.error or (isinstance(call.result, dict) and call.result.get("error"))
        ]
        if not errors:
            return Score(1, "expected no tool error; got none")
        index, name, error = errors[0]
        return Score(0, f"expected no tool error; got {len(errors)}, first from {name}: {brief(error, 160)}", index)
