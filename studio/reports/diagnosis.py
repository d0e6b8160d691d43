"""One line on why a fixture did not pass, and one on what to do next."""

from dataclasses import dataclass

from studio.domain.events import GUARD_REPEATS, ToolCall, Turn, turns_of
from studio.domain.results import CheckResult, FixtureResult, Trial
from studio.domain.text import clip, plural
from studio.domain.values import brief


@dataclass(slots=True)
class Diagnosis:
    cause: str
    next_step: str
    event: int | None = None
    check: int | None = None
    has_fix: bool = False
    """The studio can write the next step as an edit."""


def _of_error(result: FixtureResult, trial: Trial | None) -> Diagnosis:
    problem = (trial.errors if trial and trial.errors else result.errors)[0]
    last_event = len(trial.events) - 1 if trial and trial.events else None
    if problem.missing:
        names = ", ".join(str(path[-1]) for path, _ in problem.missing)
        return Diagnosis(str(problem), f"Add the missing fields: {clip(names)}.", has_fix=True)
    if problem.line:
        return Diagnosis(str(problem), "Mend that line.", last_event)
    return Diagnosis(
        problem.message, "This is not the agent's failure. Run it again once the cause is gone.", last_event
    )


def _of_call(call: ToolCall, result: FixtureResult) -> tuple[str, str, bool] | None:
    if call.rejected:
        return (
            f"{call.name} was rejected: {call.error}",
            "Make the tool's schema, description or the instructions name what it takes.",
            False,
        )
    if call.mock == "capped":
        cap = result.mocks[call.name].cap
        return (
            f"{call.name} was called more than its maxExecutions of {cap}",
            "Raise the cap, or have the agent make fewer calls.",
            True,
        )
    if call.mock is None and call.error:
        return f"{call.name} has no mock, so the agent got an error", "Add a mock for this call.", True
    return None


def _of_cut_turn(turn: Turn, result: FixtureResult) -> Diagnosis | None:
    name = f"turn {turn.index + 1}"
    for index, call in turn.calls.items():
        if call.repeat >= GUARD_REPEATS:
            first = next(each for each in turn.calls.values() if (each.name, each.args) == (call.name, call.args))
            cause = f"A loop in {name}: {call.name} {brief(call.args, 50)} was called three times"
            if about := _of_call(first, result):
                return Diagnosis(f"{cause}, after {about[0]}", about[1], index, has_fix=about[2])
            return Diagnosis(
                cause, "Mark its pattern `once`, so that a repeat gets another answer.", index, has_fix=True
            )
    if turn.end and turn.end.stop == "maxSteps":
        cause = f"{name.capitalize()} used all {plural(result.max_steps, 'step')} on tool calls"
        cause += "" if turn.output else ", so its output is empty"
        return Diagnosis(
            cause, "Raise `maxSteps`, or let a mock give the answer sooner.", turn.last_event, has_fix=True
        )
    return None


def _of_check(check: CheckResult, turns: list[Turn], result: FixtureResult) -> Diagnosis:
    seen = turns if check.turn is None else turns[: check.turn + 1][-1:]
    for turn in seen:
        if cut := _of_cut_turn(turn, result):
            return cut
    calls = [(index, call) for turn in seen for index, call in turn.calls.items()]
    # Trouble with a call explains a failed ban or limit no better than the check's own reason does.
    if check.name not in ("didNotCall", "usedNoTools", "maxToolCalls"):
        for index, call in calls:
            is_related = check.name != "calledTool" or check.label.endswith(f" {call.name}")
            if is_related and (about := _of_call(call, result)):
                return Diagnosis(*about[:2], index, has_fix=about[2])
    standing = "" if check.kind == "gate" else f" scored {check.standing}"
    turn_name = "" if check.turn is None else f"turn {check.turn + 1} "
    cause = f"{turn_name}{check.name}{standing}: {check.reason}"
    if result.forgets and check.turn != 0:
        return Diagnosis(
            cause, "Each turn ran alone: set `memory: true` in the suite.", seen[-1].first_event, has_fix=True
        )
    for index, call in calls:
        if call.mock == "default" and call.misses and check.name not in ("calledTool", "didNotCall", "toolOrder"):
            return Diagnosis(cause, f"{call.name} fell to `default`: add a pattern for the call.", index, has_fix=True)
    return Diagnosis(cause, "Change the agent, or the check if the agent is right.", check.evidence)


def diagnose(result: FixtureResult, trial: Trial | None) -> Diagnosis | None:
    """None for a trial that passed."""
    if trial is None or trial.verdict == "error":
        return _of_error(result, trial)
    if trial.verdict == "unchecked":
        return Diagnosis("No check here can fail, so this proves nothing", "Add a gate or a scorer.")
    failing = [index for index, check in enumerate(trial.checks) if not check.passed]
    if not failing:
        return None
    first = min(failing, key=lambda index: trial.checks[index].kind)
    diagnosis = _of_check(trial.checks[first], turns_of(trial.events), result)
    diagnosis.check = first
    return diagnosis
