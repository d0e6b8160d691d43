"""Compares a case with its baseline, and groups cases by what happened to them and why. No model is needed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from studio.domain.events import SCRIPTED, ModelCall, ToolCall, TurnStarted
from studio.domain.results import VERDICTS, FixtureResult, Trial, check_keys
from studio.domain.text import clip
from studio.domain.triage import CHANGES, CONFIRMATION_WORDS, Cause, Change, ConfirmationState, Measures, Triage
from studio.domain.values import Json, first_difference, gist, identity
from studio.reports.diagnosis import diagnose

_SMALLEST_CHANGE = 1e-9
_IMPLICIT_GATES = ("completed", "structuredOutput")
"""They are listed only while they fail."""
_LABELS: dict[Change, str] = {
    "broke": "broke",
    "worse": "fail a further check",
    "rewritten": "rewritten to pass",
    "fixed": "fixed",
    "flaky": "flipped",
    "failing": "still failing",
    "changed": "pass with other calls",
    "same": "pass as before",
}


class MadeCall(NamedTuple):
    turn: int
    name: str
    args: Json
    event: int | None = None


class Graded(NamedTuple):
    score: float
    passed: bool
    name: str


@dataclass(slots=True)
class CaseOutcome:
    """A result cut down to what a comparison needs. A stored result and an entry of a JSON report both give one."""

    measures: Measures
    checks: dict[str, Graded]
    """By `check_keys`, in the order of the trial's checks."""
    calls: list[MadeCall]
    cause: Cause | None
    """None if it passed."""
    fixture_hash: str | None = None
    first_input: str | None = None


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
    checks = {key: Graded(check.score, check.passed, check.name) for key, check in zip(keys, trial.checks, strict=True)}
    calls = [
        MadeCall(event.turn, event.name, event.args, index)
        for index, event in enumerate(trial.events)
        if type(event) is ToolCall
    ]
    start = next((event for event in trial.events if type(event) is TurnStarted), None)
    first_input = start.input if start and not start.simulated else None
    return CaseOutcome(_measures(result), checks, calls, cause_of(result), result.fixture_hash, first_input)


def _list_calls(counts: Counter[str]) -> str:
    names = [name if count == 1 else f"{name} ×{count}" for name, count in counts.items()]
    return clip(", ".join(names), 200)


def _other_tools(added: Counter[str], dropped: Counter[str]) -> str:
    if added and dropped:
        return f"called {_list_calls(added)} in place of {_list_calls(dropped)}"
    if added:
        return f"also called {_list_calls(added)}"
    return f"left out {_list_calls(dropped)}"


def _is_same_call(old: MadeCall | None, new: MadeCall | None) -> bool:
    if old is None or new is None:
        return False
    return old.turn == new.turn and old.name == new.name and identity(old.args) == identity(new.args)


def _other_arguments(old: MadeCall, new: MadeCall) -> str:
    path, before, after = first_difference(old.args, new.args)
    return f"{'.'.join(path) or 'arguments'}: {gist(before, 40)} → {gist(after, 40)}"


def first_other_call(before: list[MadeCall], after: list[MadeCall]) -> Cause | None:
    """How the calls differ, in the first turn where they do."""
    differing = next((pair for pair in zip_longest(before, after) if not _is_same_call(*pair)), None)
    if differing is None:
        return None
    turn = min(call.turn for call in differing if call)
    old_calls = [call for call in before if call.turn == turn]
    new_calls = [call for call in after if call.turn == turn]
    old_names = Counter(call.name for call in old_calls)
    new_names = Counter(call.name for call in new_calls)
    detail = _other_tools(new_names - old_names, old_names - new_names)
    old, new = differing
    event = new.event if new and new.turn == turn else None
    if added := next(iter(new_names - old_names), None):
        summary = f"{added} is called more often" if added in old_names else f"{added} is now called"
    elif dropped := next(iter(old_names - new_names), None):
        summary = f"{dropped} is called less often" if dropped in new_names else f"{dropped} is no longer called"
    elif any(_is_same_call(call, new) for call in old_calls) or old.name != new.name:
        summary = "the calls come in another order"
        detail = f"called {new.name} {gist(new.args, 40)} where it had called {old.name} {gist(old.args, 40)}"
    else:
        summary = f"{new.name} gets other arguments"
        detail = _other_arguments(old, new)
    return Cause(summary, detail, turn=turn, event=event)


def newly_failing(baseline: CaseOutcome, now: CaseOutcome) -> list[int]:
    """The positions of the checks that passed in the baseline."""
    return [
        position
        for position, (key, check) in enumerate(now.checks.items())
        if not check.passed and key in baseline.checks and baseline.checks[key].passed
    ]


def _has_other_fixture(baseline: CaseOutcome, now: CaseOutcome) -> bool:
    """For a case that now passes. The result of an earlier release has no hash, but shows some edits all the same."""
    if baseline.fixture_hash and now.fixture_hash:
        return baseline.fixture_hash != now.fixture_hash
    if baseline.first_input and now.first_input and baseline.first_input != now.first_input:
        return True
    failed = {key: old for key, old in baseline.checks.items() if not old.passed and old.name not in _IMPLICIT_GATES}
    return any(key not in now.checks or now.checks[key].score == old.score for key, old in failed.items())


def _change_and_cause(baseline: CaseOutcome, now: CaseOutcome) -> tuple[Change, Cause | None]:
    was = baseline.measures.verdict
    verdict = now.measures.verdict
    other_calls = first_other_call(baseline.calls, now.calls)
    if now.cause and other_calls and other_calls.turn == now.cause.turn and verdict != "error":
        now.cause.instead = other_calls.detail
    if VERDICTS.index(verdict) < VERDICTS.index(was):
        return "broke", now.cause
    if verdict != "passed":
        return "worse" if newly_failing(baseline, now) else "failing", now.cause
    if baseline.cause and was != "passed":
        cause = other_calls or Cause("", f"it was: {baseline.cause.detail}", turn=baseline.cause.turn)
        change: Change = "rewritten" if _has_other_fixture(baseline, now) else "fixed"
        return change, replace(cause, summary=f"was: {baseline.cause.summary}")
    return "changed" if other_calls else "same", other_calls


def compare_outcomes(baseline: CaseOutcome | None, now: CaseOutcome, baseline_name: str = "") -> Triage:
    if baseline is None or baseline is now:
        change: Change = "same" if now.measures.verdict == "passed" else "failing"
        return Triage(change, now.cause, now.measures, baseline.measures if baseline else None, baseline_name)
    differing = {
        key: old.score
        for key, old in baseline.checks.items()
        if key in now.checks and abs(old.score - now.checks[key].score) > _SMALLEST_CHANGE
    }
    return Triage(*_change_and_cause(baseline, now), now.measures, baseline.measures, baseline_name, differing)


def triage(result: FixtureResult, baseline: FixtureResult | None = None, baseline_name: str = "") -> Triage:
    """What broke is explained by the checks that passed in the baseline, not by those that failed there too."""
    now = outcome_of(result)
    if baseline is None or baseline is result:
        return compare_outcomes(now if baseline else None, now, baseline_name)
    before = outcome_of(baseline)
    if now.cause and (broken := newly_failing(before, now)):
        now.cause = cause_of(result, broken, baseline.telling_trial)
    return compare_outcomes(before, now, baseline_name)


@dataclass(eq=False)
class Group:
    """The cases to which one thing happened for one reason."""

    change: Change
    summary: str
    members: dict[str, Triage] = field(default_factory=dict)
    """By key."""

    @property
    def first(self) -> Triage:
        return next(iter(self.members.values()))

    @property
    def causes(self) -> dict[str, Cause]:
        return {key: each.cause for key, each in self.members.items() if each.cause}

    @cached_property
    def next_step(self) -> str:
        """The sentences of advice that hold for every member, or else the first member's."""
        steps = list(dict.fromkeys(cause.next_step for cause in self.causes.values()))
        shared = [sentence for sentence in steps[0].split(". ") if all(sentence in step for step in steps)]
        return ". ".join(shared) or steps[0]

    @property
    def heading(self) -> str:
        """Names the baseline, where the group is a change against it."""
        if self.change == "failing":
            return f"{self.label}: {self.summary}"
        return f"{self.label} against the baseline ({self.first.baseline_name}): {self.summary}"

    @cached_property
    def confirmation(self) -> str:
        """Such as `confirmed, 0/5 against 5/5`. The counts are there if all members have the same."""
        first = self.first.confirmation
        if first is None:
            return ""
        words = CONFIRMATION_WORDS[first.state]
        if first.note and all(each.confirmation == first for each in self.members.values()):
            return f"{words}, {first.note}"
        return words

    @property
    def label(self) -> str:
        """Such as `26 broke`."""
        words = _LABELS[self.change]
        if self.change == "failing" and self.first.baseline is None:
            words = "did not pass"
        if self.first.confirmation and self.first.confirmation.state == "unclear":
            words = _LABELS["flaky"]
        if len(self.members) == 1:
            words = words.replace("fail a", "fails a").replace("pass with", "passes with")
        return f"{len(self.members):,} {words}"


def group_by_cause(triaged: Iterable[tuple[str, Triage]]) -> list[Group]:
    """The most urgent first, and then the largest. Cases that pass as before are left out."""
    groups: dict[tuple[Change, str, ConfirmationState | None], Group] = {}
    for key, each in triaged:
        if each.cause is None:
            continue
        name = (each.change, each.cause.summary, each.confirmation.state if each.confirmation else None)
        if name not in groups:
            groups[name] = Group(each.change, each.cause.summary)
        groups[name].members[key] = each
    return sorted(groups.values(), key=lambda group: (CHANGES.index(group.change), -len(group.members)))
