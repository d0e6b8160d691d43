"""From a conversation's events to check results and a verdict."""

from studio.domain.checks import PlacedCheck, Scope, Score, Services
from studio.domain.events import Turn
from studio.domain.problems import SourceError, StudioError
from studio.domain.results import CheckResult, Trial, Verdict, worst
from studio.domain.schemas import Schema

_ROUNDING = 1e-9


async def run_check(placed: PlacedCheck, turns: list[Turn], services: Services) -> CheckResult:
    """Scores one check on its own turn, or on all of them. A check of a turn that was never reached fails."""
    check = placed.check
    seen = turns
    if placed.turn is not None:
        seen = turns[placed.turn : placed.turn + 1]
    if seen:
        try:
            score = await check.score(Scope(seen, turns[: seen[0].index]), services)
        except StudioError as error:
            if error.problems[0].file:
                raise
            raise SourceError(f"{check.key}: {error}", placed.source) from error
        passed = placed.minimum - _ROUNDING <= score.value <= placed.maximum + _ROUNDING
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
    passes = sum(trial.verdict == "passed" for trial in trials)
    if passes / len(trials) >= pass_rate - _ROUNDING:
        return "passed"
    return verdict
