"""Checks that need the user's own code: an exception of the agent, the state of an environment, and scorers."""

from collections.abc import Iterable
from typing import ClassVar

from pydantic import Field

from studio.checks.output_checks import ConditionsCheck
from studio.domain.case import JOINED
from studio.domain.checks import Check, PlacedCheck, Scope, Score, Services
from studio.domain.conditions import describe, explain_misses, met_by_absence, missed, mistyped, never_there, unproven
from studio.domain.events import ToolCall, Turn
from studio.domain.fields import Data, Named, Words
from studio.domain.problems import StudioError
from studio.domain.values import Json, brief
from studio.inside.values import LIKELY_MEANT


class Raises(Check):
    """The agent's own code raised an exception whose type or message holds this text."""

    shorthand: ClassVar = "text"

    text: Words = Field(description="Text that the exception's type or message holds.")

    def is_met_by(self, raised: str) -> bool:
        return self.text.lower() in raised.lower()

    async def score(self, scope: Scope, services: Services) -> Score:
        expected = f"expected an exception with {brief(self.text)}"
        for turn in scope.turns:
            if turn.end and self.is_met_by(turn.end.raised):
                return Score(1, f"{expected}; got {brief(turn.end.raised, 160)}", turn.last_event)
        return Score(0, f"{expected}; the agent answered {brief(scope.output, 160)}", scope.output_event)


def expects_exception(checks: Iterable[PlacedCheck], turn: int, raised: str) -> bool:
    """Whether a check asks for this exception in this turn. Any other makes the fixture an error."""
    return any(
        isinstance(placed.check, Raises) and placed.turn in (None, turn) and placed.check.is_met_by(raised)
        for placed in checks
    )


def _sees_joined_state(scope: Scope) -> bool:
    """Whether it spans turns that each had an environment of their own."""
    end = scope.turns[-1].end
    return len(scope.turns) > 1 and end is not None and end.joined_state is not None


def state_at_end(scope: Scope) -> Json:
    """By path, the values that checks read."""
    end = scope.turns[-1].end
    assert end
    return end.joined_state if _sees_joined_state(scope) else end.state


def last_change(scope: Scope, paths: list[str]) -> int | None:
    """The event of the last call that changed something at, above or below one of the paths."""
    for index, call in reversed(scope.calls.items()):
        for change in call.changes or ():
            changed = f"{change.path}."
            if any(changed.startswith(f"{path}.") or path.startswith(changed) for path in paths):
                return index
    return None


def _was_removed(path: str, scope: Scope) -> bool:
    """Whether a call took away what stood at the path or above it."""
    calls = [call for turn in (*scope.earlier, *scope.turns) for call in turn.calls.values()]
    changes = [change for call in calls for change in call.changes or ()]
    return any(each.before is not None and f"{path}.".startswith(f"{each.path}.") for each in changes)


class State(ConditionsCheck):
    """The environment's state meets these conditions when the turn, or the conversation, has ended."""

    async def score(self, scope: Scope, services: Services) -> Score:
        state = state_at_end(scope)
        misses = missed(self.conditions, state)
        evidence = last_change(scope, misses or list(self.conditions)) or scope.output_event
        if misses:
            return Score(0, explain_misses(self.conditions, state), evidence)
        for path, meant in state.get(LIKELY_MEANT, {}).items():
            if path in self.conditions and not _was_removed(path, scope):
                raise StudioError(mistyped(path, meant))
        for path in met_by_absence(self.conditions, state):
            if not _was_removed(path, scope):
                raise StudioError(never_there(path))
        present = {path: condition for path, condition in self.conditions.items() if path in state}
        if why := unproven(present, state):
            return Score(0, why, evidence)
        for index, call in scope.calls.items():
            if call.may_have_run:
                return Score(0, "the state lacks a call that never reached the environment", index)
        return Score(1, f"the state has {describe(self.conditions)}", evidence)


def _call_as_json(call: ToolCall) -> Json:
    return {"name": call.name, "args": call.args, "result": call.result, "error": call.error, "rejected": call.rejected}


def _turn_as_json(turn: Turn) -> Json:
    calls = [_call_as_json(call) for call in turn.calls.values() if not call.blocked]
    blocked = [_call_as_json(call) for call in turn.calls.values() if call.blocked]
    return {"input": turn.input, "output": turn.output, "tool_calls": calls, "blocked_calls": blocked}


class CodeCheck(Check):
    """The base of the checks that run the user's own code."""

    shorthand: ClassVar = "function"

    function: Words = Field(description="Your scorer: module:name, FILE#EXPORT, or its name in scorers/.")
    args: Named[Data] = Field(description="Further arguments for the function.")

    @property
    def label(self) -> str:
        return f"{self.key} {self.function}"

    @property
    def is_binary(self) -> bool:
        return False

    async def score(self, scope: Scope, services: Services) -> Score:
        value, reason = await services.run_scorer(self.label, self._run(scope, services), self.args)
        return Score(value, reason or f"{self.function} returned {value:g}", scope.output_event)

    def _run(self, scope: Scope, services: Services) -> dict[str, Json]:
        return {
            "input": scope.turns[0].input,
            "output": scope.output,
            "turns": [_turn_as_json(turn) for turn in scope.turns],
            "last_turn": JOINED if _sees_joined_state(scope) else scope.turns[-1].index,
        }


class Python(CodeCheck):
    """A function of your own: `module:name`, or its name in the suite's scorers/ folder."""


class TypeScript(CodeCheck):
    """A function or a Mastra scorer of your own: `FILE#EXPORT`, or its name in the suite's scorers/ folder."""

    key: ClassVar = "typescript"

    def _run(self, scope: Scope, services: Services) -> dict[str, Json]:
        earlier = [_turn_as_json(turn) for turn in scope.earlier]
        return super()._run(scope, services) | {"earlier": earlier, "instructions": services.instructions}
