"""The `state` check: how the environment ended up."""

from typing import ClassVar

from studio.domain.checks import Scope, Score, Services
from studio.domain.conditions import describe, explain_misses, missed
from studio.scoring.output_checks import ConditionsCheck


def _last_change(scope: Scope, paths: list[str]) -> int | None:
    """The event of the last call that changed something at, above or below one of the paths."""
    for index, call in reversed(scope.calls.items()):
        for change in call.changes or ():
            changed = f"{change.path}."
            if any(changed.startswith(f"{path}.") or path.startswith(changed) for path in paths):
                return index
    return None


class State(ConditionsCheck):
    """The environment's state meets these conditions when the turn, or the conversation, has ended."""

    key: ClassVar = "state"

    async def score(self, scope: Scope, services: Services) -> Score:
        end = scope.turns[-1].end
        assert end
        misses = missed(self.conditions, end.state)
        evidence = _last_change(scope, misses or list(self.conditions)) or scope.output_event
        if misses:
            return Score(0, explain_misses(self.conditions, end.state), evidence)
        return Score(1, f"the state has {describe(self.conditions)}", evidence)
