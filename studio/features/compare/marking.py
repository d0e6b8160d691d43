"""Says of a result that differs from its baseline whether chance could explain that. It runs nothing."""

from collections.abc import Callable

from studio.domain.events import ModelCall
from studio.domain.results import VERDICTS, FixtureResult, Trial, check_keys
from studio.domain.triage import Confirmation, Triage
from studio.features.compare.baseline_sides import NOT_KEPT, changed_files, not_kept
from studio.features.compare.flips import Flip, has_passed
from studio.features.compare.rule import Suspect, Tally
from studio.store.agents import KeptAgents


def _checks(trial: Trial | None, *, passed: bool) -> set[str]:
    checks = trial.checks if trial else []
    return {key for key, check in zip(check_keys(checks), checks, strict=True) if check.passed == passed}


def _as_good_as(baseline: FixtureResult, result: FixtureResult) -> Callable[[Trial], bool]:
    """A case can break though it did not pass before, by failing a further check."""
    lost = _checks(baseline.telling_trial, passed=True) & _checks(result.telling_trial, passed=False)

    def holds(trial: Trial) -> bool:
        is_no_worse = VERDICTS.index(trial.verdict) >= VERDICTS.index(baseline.verdict)
        return is_no_worse and lost.isdisjoint(_checks(trial, passed=False))

    return holds


def count(result: FixtureResult, passes: Callable[[Trial], bool]) -> Tally:
    return Tally(sum(map(passes, result.trials)), len(result.trials))


def flip_of(result: FixtureResult, baseline: FixtureResult, triage: Triage) -> Flip | None:
    """None unless the case has broken or been fixed, with a real model on either side and no error."""
    if not triage.has_broken and triage.change != "fixed":
        return None
    if "error" in (result.verdict, baseline.verdict) or not (result.usage.has_calls or baseline.usage.has_calls):
        return None
    passes = _as_good_as(baseline, result) if triage.has_broken else has_passed
    suspect = Suspect(count(baseline, passes), count(result, passes))
    if suspect.base.rate == suspect.head.rate or (suspect.direction == "broke") != triage.has_broken:
        return None  # Only the fixture's `passRate` has changed.
    return Flip(result.key, suspect, max(len(baseline.trials), len(result.trials)), passes)


def replies_of(result: FixtureResult) -> dict[str, float | None]:
    """When each reply was recorded, by its request's key."""
    events = (event for trial in result.trials for event in trial.events)
    return {event.request.key: event.recorded_at for event in events if type(event) is ModelCall and event.request}


def _with_one_agent(result: FixtureResult, baseline: FixtureResult) -> Confirmation | None:
    longer = max(result, baseline, key=lambda each: len(each.trials))
    if len(result.trials) != len(baseline.trials) and longer.flaky:
        return Confirmation("flaky", f"{longer.passes}/{longer.graded} with the same agent")
    before = replies_of(baseline)
    if any(before.get(key, recorded_at) != recorded_at for key, recorded_at in replies_of(result).items()):
        return Confirmation("unconfirmable", "the agent is the same, and its model has given other replies")
    return None


def first_mark(result: FixtureResult, baseline: FixtureResult, agents: KeptAgents) -> Confirmation | None:
    """For a flip that has had no further trials. None if an edit to the fixture alone explains it."""
    before = agents.find(baseline.agent)
    now = agents.find(result.agent)
    if before is None or now is None:
        return Confirmation("unconfirmable", NOT_KEPT)
    changed = changed_files(before, now)
    if before.spec == now.spec and not changed:
        return _with_one_agent(result, baseline)
    for name in changed:
        digest = before.digests[name]
        if digest is not None and digest not in before.contents:
            return Confirmation("unconfirmable", not_kept(name))
    return Confirmation("unconfirmed")
