"""The `raises` check: an exception that the agent's own code is meant to raise."""

from collections.abc import Iterable
from typing import ClassVar

from studio.domain.checks import Check, PlacedCheck, Scope, Score, Services
from studio.domain.fields import Words
from studio.domain.values import brief


class Raises(Check):
    """The agent's own code raised an exception whose type or message holds this text."""

    shorthand: ClassVar = "text"

    text: Words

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
