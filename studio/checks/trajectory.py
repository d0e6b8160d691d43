"""The `trajectory` check: expected calls paired with actual ones."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from studio.checks.pairing import pair_in_any_order, pair_in_order
from studio.checks.tool_checks import has_arguments, list_calls, why_unpaired
from studio.domain.checks import Check, Mention, Scope, Score, Services
from studio.domain.clipping import gist
from studio.domain.conditions import Condition, describe
from studio.domain.events import ToolCall
from studio.domain.fields import Flag, Named, Spec, Words


# One call that a trajectory lists.
class ExpectedCall(Spec):
    shorthand: ClassVar = "name"

    name: Words
    args: Named[Condition]
    exact_args: Flag = False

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

    calls: Annotated[list[ExpectedCall], Field(min_length=1)]
    mode: Literal["ordered", "strict", "unordered", "subset"] = "ordered"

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
