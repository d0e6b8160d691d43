"""The checks that hold an agent to a list of calls: `trajectory`, `madeCalls` and `changedNothing`."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr

from studio.checks.pairing import pair_in_any_order, pair_in_order
from studio.checks.tool_checks import explain_arguments, has_arguments, list_calls, why_unpaired
from studio.domain.checks import Check, Mention, Scope, Score, Services
from studio.domain.conditions import Condition, describe, missed
from studio.domain.events import ToolCall
from studio.domain.fields import Flag, Named, Spec, Words
from studio.domain.text import clip
from studio.domain.values import gist

# One call that a trajectory lists.
# One call that `madeCalls` lists.


class ExpectedCall(Spec):
    shorthand: ClassVar = "name"

    name: Words = Field(description="The tool's name.")
    args: Named[Condition] = Field(description="A condition for each argument, by name or dotted path.")
    exact_args: Flag = Field(False, description="The call may have no other arguments.")

    def fits(self, call: ToolCall) -> bool:
        return call.name == self.name and has_arguments(call, self.args, self.exact_args)

    def candidates_in(self, calls: dict[int, ToolCall]) -> list[int]:
        """The indexes of the calls that fit."""
        return [index for index, call in calls.items() if self.fits(call)]

    def describe(self) -> str:
        text = self.name
        if self.args:
            text += f" with {describe(self.args)}"
        if self.exact_args:
            text += " and no further argument"
        return text


class Trajectory(Check):
    """The share of these calls that the agent made; with `subset`, the share of its calls that are among these."""

    shorthand: ClassVar = "calls"

    calls: Annotated[list[ExpectedCall], Field(min_length=1)] = Field(description="The calls to expect.")
    mode: Literal["ordered", "strict", "unordered", "subset"] = Field(
        "ordered", description="Whether order matters, and whether extra or missing calls lower the score."
    )

    @property
    def label(self) -> str:
        return f"trajectory ({self.mode})"

    @property
    def is_binary(self) -> bool:
        return False

    @property
    def expected_tools(self) -> list[str]:
        return [] if self.mode == "subset" else [call.name for call in self.calls]

    def mentions(self) -> Iterator[Mention]:
        for index, call in enumerate(self.calls):
            yield Mention(("calls", index, "name"), call.name)
            for parameter in call.args:
                yield Mention(("calls", index, "args", parameter), call.name, parameter)

    async def score(self, scope: Scope, services: Services) -> Score:
        actual = scope.calls
        candidates = [expected.candidates_in(actual) for expected in self.calls]
        owners = pair_in_any_order(candidates)
        if self.mode == "subset":
            return self._score_subset(actual, owners)
        made = set(owners.values())
        paired = made
        if self.mode != "unordered":
            paired = pair_in_order(candidates, actual)
        reason = f"matched {len(paired)} of {len(self.calls)} expected calls"
        unpaired = [call for position, call in enumerate(self.calls) if position not in paired]
        if unpaired:
            reason += f", not {unpaired[0].describe()}"
        reason += f"; got {list_calls(actual.values())}"
        out_of = len(self.calls)
        if self.mode == "strict":
            out_of = max(out_of, len(actual))
        share = len(paired) / out_of
        for position, expected in enumerate(self.calls):
            if position not in made:
                miss, index = why_unpaired(expected.name, scope, set(owners))
                return Score(share, reason, index, miss, expected.name)
        if unpaired:
            return Score(share, reason, next(iter(actual)), "wrongOrder")
        if share < 1:
            return Score(share, reason, next(index for index in actual if index not in owners), "extraCall")
        return Score(share, reason, next(iter(actual)))

    @staticmethod
    def _score_subset(actual: dict[int, ToolCall], owners: dict[int, int]) -> Score:
        extra = [index for index in actual if index not in owners]
        if not extra:
            return Score(1, f"expected only listed calls; got {list_calls(actual.values())}", next(iter(actual), None))
        first = actual[extra[0]]
        reason = f"expected only listed calls; got {len(extra)} more, first {first.name} {gist(first.args)}"
        return Score(len(owners) / len(actual), reason, extra[0], "rejected" if first.rejected else "extraCall")


class ListedCall(Spec):
    shorthand: ClassVar = "name"

    name: Words = Field(description="The tool's name.")
    args: Named[Condition] = Field(description="A condition for each argument, by name or dotted path.")
    optional: Flag = Field(False, description="The call is allowed, and need not be made.")

    def describe(self) -> str:
        if not self.args:
            return self.name
        return f"{self.name} with {clip(describe(self.args), 200)}"


class ChangeCheck(Check):
    """The base of the checks that know which tools only read."""

    _read_only: frozenset[str] = PrivateAttr(frozenset())
    _listed_before: dict[int, list[ListedCall]] = PrivateAttr({})

    def knowing(self, read_only: frozenset[str], listed_before: dict[int, list[ListedCall]]) -> Self:
        """A copy that knows the agent's read-only tools, and the calls that earlier turns list."""
        check = self.model_copy()
        check._read_only = read_only
        check._listed_before = listed_before
        return check

    def changes_things(self, tool: str) -> bool:
        return tool not in self._read_only

    def fits(self, listed: ListedCall, call: ToolCall) -> bool:
        return call.name == listed.name and has_arguments(call, listed.args, exact=self.changes_things(call.name))


def _unlisted_change(index: int, call: ToolCall) -> Score:
    reason = f"{call.name} {gist(call.args)} was not expected here, and the tool is not `readOnly`"
    return Score(0, reason, index, "extraCall")


class ChangedNothing(ChangeCheck):
    """The agent called no tool but those that are `readOnly`."""

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        for index, call in calls.items():
            if self.changes_things(call.name):
                return _unlisted_change(index, call)
        return Score(1, f"expected no change; got {list_calls(calls.values())}", next(iter(calls), None))


class MadeCalls(ChangeCheck):
    """The agent made these calls, in any order, and no other but of tools that are `readOnly`."""

    shorthand: ClassVar = "calls"

    calls: list[ListedCall] = Field(
        min_length=1, description="The calls to expect. Any other must be of a `readOnly` tool."
    )
    ends_turn: Flag = Field(False, description="The turn ends as soon as the calls have been made.")

    @property
    def label(self) -> str:
        return self.key

    @property
    def expected_tools(self) -> list[str]:
        return [call.name for call in self.calls if not call.optional]

    def mentions(self) -> Iterator[Mention]:
        # Not the parameters: a change must list all that it gets, even one that its schema lacks.
        for index, call in enumerate(self.calls):
            yield Mention(("calls", index, "name"), call.name)

    def pair(self, calls: dict[int, ToolCall]) -> dict[int, int]:
        """Each event that is paired with a listed call, and that call's position. Required ones choose first."""
        positions = sorted(range(len(self.calls)), key=lambda position: self.calls[position].optional)
        candidates = []
        for position in positions:
            candidates.append([index for index, call in calls.items() if self.fits(self.calls[position], call)])
        return {index: positions[rank] for index, rank in pair_in_any_order(candidates).items()}

    def missing(self, scope: Scope, owners: dict[int, int]) -> list[int]:
        """The positions of the required calls that were not made."""
        positions = []
        for position, listed in enumerate(self.calls):
            if listed.optional or position in owners.values():
                continue
            if self.changes_things(listed.name) or not self._was_looked_up(listed, scope):
                positions.append(position)
        return positions

    def _was_looked_up(self, listed: ListedCall, scope: Scope) -> bool:
        """One look-up may stand for several, and may come ahead of its turn."""
        calls = list(scope.calls.values())
        for turn in scope.earlier:
            its_own = self._listed_before.get(turn.index, [])
            for call in turn.calls.values():
                if not call.blocked and not any(self.fits(each, call) for each in its_own):
                    calls.append(call)
        return any(self.fits(listed, call) for call in calls)

    def further_changes(self, calls: dict[int, ToolCall], owners: dict[int, int]) -> list[int]:
        """The events of changes that are not listed. A rejected try at a listed call is none."""
        optional = {listed.name for listed in self.calls if listed.optional}
        last_paired = {calls[index].name: index for index in sorted(owners)}
        events = []
        for index, call in calls.items():
            is_a_try = call.rejected and (call.name in optional or index < last_paired.get(call.name, -1))
            if index not in owners and self.changes_things(call.name) and not is_a_try:
                events.append(index)
        return events

    def is_reached(self, scope: Scope) -> bool:
        return not self.missing(scope, self.pair(scope.calls))

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = scope.calls
        owners = self.pair(calls)
        missing = [self.calls[position] for position in self.missing(scope, owners)]
        # A wrong change matters more than anything that was left out.
        for index in self.further_changes(calls, owners):
            return self._explain_change(index, calls, owners, missing)
        if missing:
            return _explain_missing(missing[0], scope, owners)
        reason = f"expected the listed calls and no other change; got {list_calls(calls.values())}"
        return Score(1, reason, next(iter(calls), None))

    def _explain_change(
        self, index: int, calls: dict[int, ToolCall], owners: dict[int, int], missing: list[ListedCall]
    ) -> Score:
        call = calls[index]
        meant = [listed for listed in missing if listed.name == call.name]
        if meant and call.rejected:
            return Score(0, f"expected {meant[0].describe()}; it was rejected: {call.error}", index, "rejected")
        if meant:
            nearest = min(meant, key=lambda listed: len(missed(listed.args, call.args)))
            return _wrong_arguments(nearest, index, call)
        if any(calls[paired].signature == call.signature for paired in owners):
            return Score(0, f"{call.name} {gist(call.args)} was called more often than listed", index, "extraCall")
        return _unlisted_change(index, call)


def _wrong_arguments(listed: ListedCall, index: int, call: ToolCall) -> Score:
    return Score(0, f"{call.name}: {explain_arguments(call, listed.args)}", index, "wrongArguments", call.name)


def _explain_missing(listed: ListedCall, scope: Scope, owners: dict[int, int]) -> Score:
    miss, index = why_unpaired(listed.name, scope, set(owners))
    if miss == "wrongArguments":
        return _wrong_arguments(listed, index, scope.calls[index])
    reason = f"expected {listed.describe()}; got {list_calls(scope.attempts.values())}"
    return Score(0, reason, index, miss, listed.name)
