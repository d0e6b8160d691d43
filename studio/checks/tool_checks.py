"""Checks on the tools that the agent called."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from studio.checks.pairing import pair_in_any_order, pair_in_order
from studio.domain.checks import Check, Mention, Scope, Score, Services
from studio.domain.conditions import Condition, Conditions, describe, explain_misses, missed, unlisted, unproven
from studio.domain.events import GUARD_MESSAGE, ToolCall
from studio.domain.fields import Count, Flag, Words, as_typed
from studio.domain.problems import Invalid
from studio.domain.results import Miss
from studio.domain.text import clip, plural
from studio.domain.values import Json, brief, decode, gist

_CALLS_LISTED_SINGLY = 3


def list_calls(calls: Iterable[ToolCall]) -> str:
    """The names of the calls on one line, for a reason."""
    names = []
    for call in calls:
        if call.rejected:
            names.append(f"{call.name} (rejected)")
        elif call.blocked:
            names.append(f"{call.name} (blocked)")
        else:
            names.append(call.name)
    if len(names) > _CALLS_LISTED_SINGLY:
        runs = [(name, len(list(repeats))) for name, repeats in groupby(names)]
        names = [f"{name} ×{count}" if count > 1 else name for name, count in runs]
    return clip(", ".join(names), 200) or "no tool call"


def has_arguments(call: ToolCall, conditions: Conditions, exact: bool) -> bool:
    """Whether the call was accepted and meets the conditions; if `exact`, with no further argument."""
    if call.rejected or missed(conditions, call.args) or unproven(conditions, call.args):
        return False
    return not (exact and unlisted(conditions, call.args))


def explain_arguments(call: ToolCall, conditions: Conditions) -> str:
    """Why `has_arguments` does not hold for an accepted call."""
    if misses := explain_misses(conditions, call.args) or unproven(conditions, call.args):
        return misses
    return f"expected no further argument, got {clip(', '.join(unlisted(conditions, call.args)))}"


def why_unpaired(name: str, scope: Scope, paired: set[int]) -> tuple[Miss, int]:
    """How an expected call of this tool went missing, and the event that shows it. `paired` are the events in use."""
    for index, call in scope.attempts.items():
        if call.blocked and call.name == name:
            return "rejected" if call.rejected else "blocked", index
    calls = scope.calls
    spare = [index for index in calls if index not in paired]
    for index in spare:
        if calls[index].name != name:
            continue
        if calls[index].rejected:
            return "rejected", index
        return "wrongArguments", index
    if not calls:
        return "noCall", scope.output_event
    if spare and all(call.name != name for call in calls.values()):
        return "wrongTool", spare[0]
    return "tooFew", scope.output_event


def _names_to_conditions(value: Json) -> Json:
    """Reads a list of parameter names as the condition that each is present."""
    if isinstance(value, list):
        return {as_typed(name): {"isNotNull": True} for name in value}
    return value


class _ToolCheck(Check):
    """The base of the checks on the calls of one tool."""

    shorthand: ClassVar = "name"

    name: Words = Field(description="The tool's name.")

    @property
    def label(self) -> str:
        return f"{self.key} {self.name}"

    def mentions(self) -> Iterator[Mention]:
        yield Mention(("name",), self.name)

    def depends_on(self, tool: str) -> bool:
        return tool == self.name

    def calls_in(self, scope: Scope) -> dict[int, ToolCall]:
        return {index: call for index, call in scope.calls.items() if call.name == self.name}


class CalledTool(_ToolCheck):
    """The agent called this tool."""

    times: Count = Field(1, description="The fewest calls that must have the wanted parameters.")
    at_most: Count | None = Field(None, description="The most calls of the tool, whatever their arguments.")
    must_include_params: Annotated[
        Conditions, BeforeValidator(_names_to_conditions, json_schema_input_type=list[str] | dict[str, Condition])
    ] = Field(default_factory=dict, description="Parameters that must not be null, or a condition for each.")
    exact_params: Flag = Field(False, description="A call may have no other arguments than those named.")
    blocked: Flag = Field(False, description="Count the calls that the agent's own code did not run.")

    @property
    def label(self) -> str:
        return f"{super().label} (blocked)" if self.blocked else super().label

    def calls_in(self, scope: Scope) -> dict[int, ToolCall]:
        attempts = scope.attempts.items()
        return {index: call for index, call in attempts if call.name == self.name and call.blocked == self.blocked}

    @property
    def expected_tools(self) -> list[str]:
        return [self.name] if self.times and not self.blocked else []

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.times == 0 and (self.at_most is None or self.must_include_params or self.exact_params):
            raise Invalid("`times: 0` says nothing, since it means at least 0. Use `didNotCall`", "times")
        if self.at_most is not None and self.at_most < self.times:
            raise Invalid(f"can never pass: at least {self.times} and at most {self.at_most} calls", "atMost")
        return self

    def mentions(self) -> Iterator[Mention]:
        yield from super().mentions()
        for parameter in self.must_include_params:
            yield Mention(("mustIncludeParams", parameter), self.name, parameter)

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = self.calls_in(scope)
        params = self.must_include_params
        if self.at_most is not None and len(calls) > self.at_most:
            reason = f"expected at most {plural(self.at_most, 'call')} of {self.name}; got {len(calls)}"
            return Score(0, reason, list(calls)[self.at_most], "tooMany")
        good = [index for index, call in calls.items() if has_arguments(call, params, self.exact_params)]
        expected = f"expected {plural(self.times, 'blocked call' if self.blocked else 'call')} of {self.name}"
        if params:
            expected += f" with {describe(params)}"
        if len(good) >= self.times:
            return Score(1, f"{expected}; got {len(good)}", good[0] if good else None)
        if self.blocked:
            return self._explain_not_blocked(expected, scope)
        miss, index = why_unpaired(self.name, scope, set(good))
        calls = scope.attempts
        if miss == "blocked":
            reason = f"{expected}; got {len(good)}, and the agent did not run one that the model made"
        elif miss == "rejected":
            reason = f"{expected}; got {len(good)}, and one was rejected: {calls[index].error}"
        elif miss == "wrongArguments" and self.times == 1:
            reason = f"{self.name}: {explain_arguments(calls[index], params)}"
        elif miss == "wrongArguments":
            reason = f"{expected}; got {len(good)}, and one had {gist(calls[index].args)}"
        else:
            reason = f"{expected}; got {len(good) or list_calls(scope.calls.values())}"
        return Score(0, reason, index, miss, self.name)

    def _explain_not_blocked(self, expected: str, scope: Scope) -> Score:
        for index, call in scope.calls.items():
            if call.name == self.name:
                return Score(0, f"{expected}; the agent ran it, with {gist(call.args)}", index, "notBlocked")
        for index, call in self.calls_in(scope).items():
            if not has_arguments(call, self.must_include_params, self.exact_params):
                return Score(0, f"{expected}; one had {gist(call.args)}", index, "wrongArguments")
        miss: Miss = "tooFew" if scope.attempts else "noCall"
        return Score(0, f"{expected}; got {list_calls(scope.attempts.values())}", scope.output_event, miss)


class DidNotCall(_ToolCheck):
    """The agent never tried this tool."""

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = self.calls_in(scope)
        return Score(not calls, f"expected no call of {self.name}; got {len(calls) or 'none'}", next(iter(calls), None))


def _accepted_calls_of(name: str, calls: dict[int, ToolCall]) -> list[int]:
    return [index for index, call in calls.items() if call.name == name and not call.rejected]


class ToolOrder(Check):
    """These tools were called in this order, with any others between them."""

    shorthand: ClassVar = "names"

    names: Annotated[list[Words], Field(min_length=1)] = Field(
        description="The tools in order. Other calls may come between them."
    )

    @property
    def expected_tools(self) -> list[str]:
        return self.names

    def mentions(self) -> Iterator[Mention]:
        return (Mention(("names", index), name) for index, name in enumerate(self.names))

    def depends_on(self, tool: str) -> bool:
        return tool in self.names

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        candidates = [_accepted_calls_of(name, calls) for name in self.names]
        reason = f"expected {clip(', then '.join(self.names), 200)}; got {list_calls(calls.values())}"
        first_call = next(iter(calls), None)
        if len(pair_in_order(candidates, calls)) == len(self.names):
            return Score(1, reason, first_call)
        owners = pair_in_any_order(candidates)
        for position, name in enumerate(self.names):
            if position not in owners.values():
                miss, index = why_unpaired(name, scope, set(owners))
                return Score(0, reason, index, miss, name)
        return Score(0, reason, first_call, "wrongOrder")


class MaxToolCalls(Check):
    """The agent made at most this many tool calls."""

    shorthand: ClassVar = "count"

    count: Count = Field(description="The most calls, of all tools together.")

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = list(scope.calls)
        reason = f"expected at most {plural(self.count, 'tool call')}; got {len(calls)}"
        return Score(len(calls) <= self.count, reason, next(iter(calls[self.count :]), None))


class UsedNoTools(Check):
    """The agent called no tool."""

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        return Score(not calls, f"expected no tool call; got {list_calls(calls.values())}", next(iter(calls), None))


class NoLoops(Check):
    """The loop guard did not trip."""

    async def score(self, scope: Scope, services: Services) -> Score:
        for index, call in scope.calls.items():
            if call.trips_guard:
                loop = f"{call.name} {gist(call.args)} ×{call.repeat}"
                return Score(0, f"expected no loop; {GUARD_MESSAGE}: {loop}", index)
        return Score(1, "expected no loop; the loop guard did not trip")


def reported_error(result: Json) -> Json:
    """What a result says went wrong, if anything. It may be an object, or the JSON text of one."""
    if isinstance(result, str) and result.lstrip().startswith("{"):
        try:
            result = decode(result)
        except ValueError:
            return None
    if not isinstance(result, dict):
        return None
    if result.get("isError") is True or result.get("is_error") is True:
        return result.get("error") or result.get("content") or result
    return result.get("error")


class NoToolErrors(Check):
    """No tool call failed, and no result has a non-empty `error` or `isError: true`."""

    async def score(self, scope: Scope, services: Services) -> Score:
        errors = []
        for index, call in scope.attempts.items():
            error = call.error or reported_error(call.result)
            if error:
                errors.append((index, call.name, error))
        if not errors:
            return Score(1, "expected no tool error; got none")
        index, name, error = errors[0]
        return Score(0, f"expected no tool error; got {len(errors)}, first from {name}: {brief(error, 160)}", index)
