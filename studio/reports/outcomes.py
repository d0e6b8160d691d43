"""A result cut down to what a comparison needs. A stored result and an entry of a JSON report both give one."""

from dataclasses import dataclass
from typing import NamedTuple

from studio.domain.events import SCRIPTED, ModelCall, ToolCall
from studio.domain.results import FixtureResult, Trial, check_keys
from studio.domain.triage import Cause, Measures
from studio.domain.values import Json
from studio.reports.diagnosis import diagnose


class MadeCall(NamedTuple):
    turn: int
    name: str
    args: Json
    event: int | None = None


class Graded(NamedTuple):
    score: float
    passed: bool


@dataclass(slots=True)
class CaseOutcome:
    """A result cut down to what a comparison needs. A stored result and an entry of a JSON report both give one."""

    measures: Measures
    checks: dict[str, Graded]
    """By `check_keys`, in the order of the trial's checks."""
    calls: list[MadeCall]
    cause: Cause | None
    """None if it passed."""


def _latency_ms(result: FixtureResult) -> int | None:
    """How long the agent's model took in one conversation, when its replies were recorded."""
    if result.model == SCRIPTED or result.verdict == "error":
        return None
    milliseconds = 0
    for trial in result.trials:
        for event in trial.events:
            if type(event) is ModelCall and event.is_the_agents:
                if event.latency_ms is None:
                    return None
                milliseconds += event.latency_ms
    return milliseconds // len(result.trials)


def _measures(result: FixtureResult) -> Measures:
    cost = result.usage.cost
    if cost and result.trials:
        cost /= len(result.trials)
    return Measures(result.verdict, result.score, cost, _latency_ms(result), result.model)


def _turn_of(trial: Trial, event: int | None, check: int | None) -> int | None:
    if event is not None:
        return trial.events[event].turn
    if check is not None:
        return trial.checks[check].turn
    return None


def cause_of(result: FixtureResult, among: list[int] | None = None, before: Trial | None = None) -> Cause | None:
    """Why a result did not pass. `among` names the failed checks to explain, which passed in `before`."""
    trial = result.telling_trial
    diagnosis = diagnose(result, trial, among, before)
    if diagnosis is None:
        return None
    cause = Cause(diagnosis.summary, diagnosis.cause, diagnosis.next_step, event=diagnosis.event, check=diagnosis.check)
    if trial:
        cause.trial = trial.index
        cause.turn = _turn_of(trial, diagnosis.event, diagnosis.check)
    return cause


def outcome_of(result: FixtureResult) -> CaseOutcome:
    trial = result.telling_trial
    if trial is None:
        return CaseOutcome(_measures(result), {}, [], cause_of(result))
    keys = check_keys(trial.checks)
    checks = {key: Graded(check.score, check.passed) for key, check in zip(keys, trial.checks, strict=True)}
    calls = [
        MadeCall(event.turn, event.name, event.args, index)
        for index, event in enumerate(trial.events)
        if type(event) is ToolCall
    ]
    return CaseOutcome(_measures(result), checks, calls, cause_of(result))
