"""The `trajectory` check: expected calls paired with actual ones."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from studio.domain.conditions import Condition, describe, missed
from studio.domain.events import ToolCall
from studio.domain.fields import Named, Spec, Words
from studio.scoring.base import Check, Mention, Scope, Score, Services
from studio.scoring.tool_checks import list_calls


class ExpectedCall(Spec):
    shorthand: ClassVar = "name"

    name: Words
    args: Named[Condition]

    def fits(self, call: ToolCall) -> bool:
        return call.name == self.name and not call.rejected and not missed(self.args, call.args)


def _pair_in_order(candidates: list[list[int]], call_count: int) -> set[int]:
    """The expected calls in a longest common subsequence."""
    best: list[tuple[int, ...]] = [()] * (call_count + 1)
    for expected, fitting in enumerate(map(set, candidates)):
        row: list[tuple[int, ...]] = [()]
        for call in range(call_count):
            paired = (*best[call], expected) if call in fitting else ()
            row.append(max(best[call + 1], row[call], paired, key=len))
        best = row
    return set(best[-1])


def _pair_in_any_order(candidates: list[list[int]]) -> set[int]:
    """The expected calls in a maximum bipartite matching."""
    owners: dict[int, int] = {}

    def claim(expected: int, tried: set[int]) -> bool:
        for call in sorted(candidates[expected], key=owners.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in owners or claim(owners[call], tried):
                    owners[call] = expected
                    return True
        return False

    return {expected for expected in range(len(candidates)) if claim(expected, set())}


class Trajectory(Check):
    """The share of these calls that the agent made."""

    key: ClassVar = "trajectory"
    shorthand: ClassVar = "calls"
    binary: ClassVar = False

    calls: Annotated[list[ExpectedCall], Field(min_length=1)]
    mode: Literal["ordered", "strict", "unordered"] = "ordered"

    @property
    def label(self) -> str:
        return f"trajectory ({self.mode})"

    def mentions(self) -> Iterator[Mention]:
        for index, call in enumerate(self.calls):
            yield Mention(("calls", index, "name"), call.name)
            for parameter in call.args:
                yield Mention(("calls", index, "args", parameter), call.name, parameter)

    async def score(self, scope: Scope, services: Services) -> Score:
        actual = list(scope.calls.values())
        candidates = [[index for index, call in enumerate(actual) if expected.fits(call)] for expected in self.calls]
        paired = _pair_in_any_order(candidates) if self.mode == "unordered" else _pair_in_order(candidates, len(actual))
        reason = f"matched {len(paired)} of {len(self.calls)} expected calls"
        if unpaired := next((call for index, call in enumerate(self.calls) if index not in paired), None):
            reason += f", not {unpaired.name}" + (f" with {describe(unpaired.args)}" if unpaired.args else "")
        out_of = max(len(self.calls), len(actual)) if self.mode == "strict" else len(self.calls)
        return Score(len(paired) / out_of, f"{reason}; got {list_calls(actual)}", next(iter(scope.calls), None))
