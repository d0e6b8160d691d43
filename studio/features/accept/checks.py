"""What replaces each kind of failing check, or why nothing honestly can."""

import math

from studio.checks.code_checks import CodeCheck, State, last_change, state_at_end
from studio.checks.judges import Judged
from studio.checks.listed_calls import ChangedNothing, MadeCalls, Trajectory
from studio.checks.output_checks import Equals, Excludes, Includes, Matches, Output, Similarity, read_json
from studio.checks.tool_checks import CalledTool, DidNotCall, MaxToolCalls, NoToolErrors, ToolOrder, UsedNoTools
from studio.domain.conditions import missed
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.features.accept import calls
from studio.features.accept.failure import Failure
from studio.features.accept.values import conditions_met_by, nearest_text

_NEAR_MISS = 0.1
"""Further below its threshold than this, `similarity` gets a new text, since a low threshold passes anything."""


def _refusal(failure: Failure, why: str) -> StudioError:
    return StudioError(f"{failure.result.title}: {why}")


def _with_text(failure: Failure, text: str) -> list[Json]:
    if not text.strip():
        raise _refusal(failure, "the agent said nothing that could be expected instead.")
    return [failure.with_options(failure.options | {"text": text})]


def _with_threshold(failure: Failure) -> Json:
    """The same check, with its range widened to the next hundredth that takes the score in."""
    placed = failure.placed
    hundredths = round(failure.result.score * 100, 6)
    minimum = min(placed.minimum, math.floor(hundredths) / 100)
    maximum = max(placed.maximum, math.ceil(hundredths) / 100)
    if placed.kind == "gate":
        raise _refusal(failure, "a gate has no threshold to move. Edit it by hand.")
    if minimum == 0 and maximum == 1:
        raise _refusal(failure, f"a threshold that lets {failure.result.score:g} pass could never fail.")
    threshold: Json = minimum
    if maximum < 1:
        threshold = {"min": minimum, "max": maximum}
        if minimum == 0:
            del threshold["min"]
    return {placed.check.key: failure.written, "threshold": threshold}


def _output(failure: Failure, check: Output) -> list[Json]:
    if failure.result.miss == "notJson":
        raise _refusal(failure, "the output is not JSON.")
    output = read_json(failure.scope.turns[-1].output)
    return [{check.key: conditions_met_by(output, check.conditions, failure.written)}]


def _state(failure: Failure, check: State) -> list[Json]:
    state = state_at_end(failure.scope)
    for path in missed(check.conditions, state):
        # A mistyped path is absent whatever the agent does.
        if path not in state and last_change(failure.scope, [path]) is None:
            raise _refusal(failure, f"the state has no {path}, and no call removed it. Edit it by hand.")
    return [{check.key: conditions_met_by(state, check.conditions, failure.written)}]


def _rewritten(failure: Failure) -> list[Json]:
    check = failure.placed.check
    scope = failure.scope
    match check:
        case CalledTool(blocked=True):
            raise _refusal(failure, "it guards a call that the agent must block. Edit it by hand.")
        case CalledTool() | ToolOrder() | Trajectory() if not scope.calls:
            return ["usedNoTools"]
        case CalledTool():
            return calls.called(failure, check)
        case DidNotCall():
            return calls.did_not_call(failure, check)
        case ToolOrder():
            return calls.tool_order(failure, check)
        case Trajectory():
            return calls.trajectory(failure, check)
        case MadeCalls():
            return calls.made_calls(failure, check)
        case ChangedNothing():
            return calls.changed_nothing(failure, check)
        case UsedNoTools():
            return calls.used_no_tools(failure)
        case MaxToolCalls():
            return calls.max_tool_calls(failure)
        case Equals() | Similarity():
            return _with_text(failure, "\n".join(turn.output.strip("\r\n") for turn in scope.turns))
        case Includes():
            return _with_text(failure, nearest_text(check.text, scope.output))
        case Excludes() if check.find_in(scope.output) is not None:
            return [{Includes.key: failure.written}]
        case Output():
            return _output(failure, check)
        case State():
            return _state(failure, check)
        case Matches():
            raise _refusal(failure, "one answer does not say what the regular expression should be. Edit it by hand.")
        case NoToolErrors():
            raise _refusal(failure, "a tool failed. Mend its mock, or take the check out by hand.")
    raise _refusal(failure, "this check cannot be turned into one that expects what happened. Edit it by hand.")


def replacement(failure: Failure) -> list[Json]:
    """The entries that take the place of a failing check: at least one. Raises StudioError with the reason."""
    placed = failure.placed
    result = failure.result
    if isinstance(placed.check, Judged):
        raise _refusal(failure, "a judge gave this score. Edit its rubric or its threshold by hand.")
    if result.miss == "rejected" or (result.miss == "blocked" and not failure.scope.calls):
        raise _refusal(failure, f"the call was {result.miss}, so no check can expect it.")
    is_near_miss = isinstance(placed.check, Similarity) and placed.minimum - result.score <= _NEAR_MISS
    if (
        result.score > placed.maximum
        or isinstance(placed.check, CodeCheck)
        or (is_near_miss and placed.kind == "scorer")
    ):
        return [_with_threshold(failure)]
    entries = _rewritten(failure)
    if isinstance(failure.entry, dict) and "threshold" in failure.entry:
        named = [entry if isinstance(entry, dict) else {entry: None} for entry in entries]
        return [entry | {"threshold": failure.entry["threshold"]} for entry in named]
    return entries
