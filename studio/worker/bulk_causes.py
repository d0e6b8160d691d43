"""Which of a fixture's failing checks belong to the cause under which the overview lists it."""

from studio.domain.results import FixtureResult, check_keys
from studio.domain.triage import Triage
from studio.reports.outcomes import cause_of


def checks_of_cause(result: FixtureResult, triage: Triage) -> set[int]:
    """Their positions. A check that failed in the baseline too has no part in what broke since."""
    trial = result.telling_trial
    cause = triage.cause
    if trial is None or cause is None or cause.check is None:
        return set()
    has_moved = [key in triage.baseline_checks for key in check_keys(trial.checks)]
    positions = set()
    for position, check in enumerate(trial.checks):
        if check.passed or (triage.has_broken and has_moved[position] != has_moved[cause.check]):
            continue
        own_cause = cause_of(result, [position])
        if own_cause and own_cause.summary == cause.summary:
            positions.add(position)
    return positions
