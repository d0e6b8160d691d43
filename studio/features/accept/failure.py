"""One failing check, with all that is needed to write it anew."""

from dataclasses import dataclass

from studio.domain.case import Case
from studio.domain.checks import Check, PlacedCheck, Scope
from studio.domain.events import ToolCall
from studio.domain.results import CheckResult
from studio.domain.values import Json


@dataclass(slots=True)
class Failure:
    """A check that failed, the turns that it saw, and its entry in the fixture."""

    case: Case
    placed: PlacedCheck
    result: CheckResult
    scope: Scope
    entry: Json
    """Its item of `gates` or `scorers`, as written."""
    taken: set[int]
    """The calls that other failing checks have been rewritten to expect. All failures of a fixture share it."""
    is_cause_only: bool = False
    """Where the check can fail for several tools at once, only the one that its result blames is accepted."""

    def concerns(self, tool: str) -> bool:
        if not self.is_cause_only:
            return True
        if self.result.tool:
            return tool == self.result.tool
        return any(index == self.result.evidence and call.name == tool for index, call in self.calls.items())

    @property
    def written(self) -> Json:
        """What stands after the check's name."""
        if isinstance(self.entry, dict):
            return self.entry[self.placed.check.key]
        return None

    @property
    def options(self) -> dict[str, Json]:
        """A copy of what is written, in the long form."""
        return dict(self.placed.check.expand(self.written))

    @property
    def calls(self) -> dict[int, ToolCall]:
        """The calls that a check can expect."""
        return {index: call for index, call in self.scope.calls.items() if not call.rejected}

    @property
    def neighbours(self) -> list[Check]:
        """The other checks that see any of the same turns."""
        turn = self.placed.turn
        others = [placed for placed in self.case.checks if placed is not self.placed]
        return [placed.check for placed in others if turn is None or placed.turn in (None, turn)]

    def with_options(self, options: dict[str, Json]) -> Json:
        """The same check with these options, in the short form if it had that and still can."""
        check = self.placed.check
        if not isinstance(self.written, dict) and list(options) == [check.shorthand]:
            return {check.key: options[str(check.shorthand)]}
        return {check.key: options}
