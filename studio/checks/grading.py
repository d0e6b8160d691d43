"""From a conversation's events to check results and a verdict."""

import dataclasses

from msgspec.structs import replace

from studio.checks.judges import Judged
from studio.checks.tool_checks import CalledTool
from studio.domain.checks import PlacedCheck, Scope, Score, Services
from studio.domain.conditions import missed
from studio.domain.events import Turn
from studio.domain.problems import SourceError, StudioError
from studio.domain.results import CheckResult, Trial, Verdict, worst
from studio.domain.schemas import Schema
from studio.domain.suite import Tool

_ROUNDING = 1e-9


def passes(placed: PlacedCheck, score: Score) -> bool:
    return placed.minimum - _ROUNDING <= score.value <= placed.maximum + _ROUNDING


def _as_if_run(turn: Turn) -> Turn:
    calls = {index: replace(call, blocked=False) if call.may_have_run else call for index, call in turn.calls.items()}
    return dataclasses.replace(turn, calls=calls)


async def _score(placed: PlacedCheck, scope: Scope, services: Services) -> tuple[Score, bool]:
    """Where the studio cannot tell whether a call ran, the check must pass either way."""
    score = await placed.check.score(scope, services)
    doubtful = next((call for turn in scope.turns for call in turn.calls.values() if call.may_have_run), None)
    if doubtful is None or not passes(placed, score) or isinstance(placed.check, Judged):
        return score, passes(placed, score)
    other = await placed.check.score(Scope(list(map(_as_if_run, scope.turns)), scope.earlier), services)
    if passes(placed, other):
        return score, True
    why = (
        f"No mock answered the call of {doubtful.name}, so its real body may have run. Check its `function`, "
        "or mark the tool `gated` if your app holds such calls back"
    )
    return other._replace(reason=f"{other.reason}. {why}"), False


def mark_doubtful_calls(turns: list[Turn], checks: list[PlacedCheck], tools: dict[str, Tool]) -> None:
    """A blocked call may have run, unless it was seen to be held back, its tool is `gated` or a check asserts it."""
    asserted = [(each.turn, each.check) for each in checks if isinstance(each.check, CalledTool) and each.check.blocked]
    for turn in turns:
        for call in turn.calls.values():
            if not call.blocked:
                continue
            is_gated = call.name in tools and tools[call.name].gated
            is_asserted = any(
                place in (None, turn.index)
                and check.name == call.name
                and not missed(check.must_include_params, call.args)
                for place, check in asserted
            )
            call.may_have_run = not (call.held_back or is_gated or is_asserted)


async def run_check(placed: PlacedCheck, turns: list[Turn], services: Services) -> CheckResult:
    """Scores one check on its own turn, or on all of them. A check of a turn that was never reached fails."""
    check = placed.check
    seen = turns
    if placed.turn is not None:
        seen = turns[placed.turn : placed.turn + 1]
    if seen:
        try:
            score, passed = await _score(placed, Scope(seen, turns[: seen[0].index]), services)
        except StudioError as error:
            if error.problems[0].file:
                raise
            raise SourceError(f"{check.key}: {error}", placed.source) from error
    else:
        reason = f"not reached: the conversation stopped in turn {len(turns)}"
        score = Score(0, reason, turns[-1].last_event)
        passed = False
    return CheckResult(
        check.key,
        check.label,
        placed.kind,
        placed.turn,
        float(score.value),
        passed,
        score.reason,
        placed.minimum,
        placed.maximum,
        placed.source,
        score.evidence,
        miss=score.miss,
        tool=score.tool,
    )


def implicit_gates(
    turns: list[Turn], turn_count: int, output_schemas: dict[int, Schema], *, ran_out_of_turns: bool = False
) -> list[CheckResult]:
    """The gates that every fixture has, listed only when they fail."""
    faults: dict[str, tuple[str, Turn]] = {}
    for turn in turns:
        assert turn.end
        name = f"turn {turn.index + 1}"
        if turn.end.stop not in ("reply", "raised") and not turn.end.finalized:
            faults.setdefault("completed", (f"expected {name} to end in a whole reply; {turn.end.note}", turn))
    if ran_out_of_turns:
        reason = f"expected the simulated user to stop; it was still talking after turn {len(turns)} (maxTurns)"
        faults.setdefault("completed", (reason, turns[-1]))
    if len(turns) < turn_count:
        note = turns[-1].end and turns[-1].end.note
        reason = f"expected {turn_count} turns; the conversation stopped in turn {len(turns)}: {note}"
        faults.setdefault("completed", (reason, turns[-1]))
    for turn in turns:
        if turn.index not in output_schemas:
            continue
        why = output_schemas[turn.index].explain_text(turn.output)
        if why:
            reason = f"expected the output of turn {turn.index + 1} to fit the schema; {why}"
            if turn.end and turn.end.note:
                reason += f" ({turn.end.note})"
            faults.setdefault("structuredOutput", (reason, turn))
    return [
        CheckResult(name, name, "gate", None, 0.0, False, reason, evidence=turn.last_event)
        for name, (reason, turn) in faults.items()
    ]


def trial_verdict(results: list[CheckResult], checks: list[PlacedCheck]) -> Verdict:
    """A missed gate makes a trial `failed`, and a missed scorer makes it `scored`."""
    missed = {result.kind for result in results if not result.passed}
    if "gate" in missed:
        return "failed"
    if missed:
        return "scored"
    if any(check.can_fail for check in checks):
        return "passed"
    return "unchecked"


def fixture_verdict(trials: list[Trial], pass_rate: float | None) -> Verdict:
    """The worst trial's, unless enough passed. An error is never outvoted."""
    verdict = worst([trial.verdict for trial in trials])
    if pass_rate is None or verdict == "error":
        return verdict
    passed = sum(trial.verdict == "passed" for trial in trials)
    if passed / len(trials) >= pass_rate - _ROUNDING:
        return "passed"
    return verdict
