"""The `state` check: how the environment ended up."""

from studio.checks.output_checks import ConditionsCheck
from studio.domain.checks import Scope, Score, Services
from studio.domain.conditions import describe, explain_misses, met_by_absence, missed, mistyped, never_there, unproven
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.inside.values import LIKELY_MEANT


def sees_joined_state(scope: Scope) -> bool:
    """Whether it spans turns that each had an environment of their own."""
    end = scope.turns[-1].end
    return len(scope.turns) > 1 and end is not None and end.joined_state is not None


def state_at_end(scope: Scope) -> Json:
    """By path, the values that checks read."""
    end = scope.turns[-1].end
    assert end
    return end.joined_state if sees_joined_state(scope) else end.state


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
