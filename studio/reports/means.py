"""The mean score of each check."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import fsum
from typing import NamedTuple

from studio.domain.case_ids import case_key
from studio.domain.results import CheckResult, FixtureResult, Trial


class Mean(NamedTuple):
    """The mean score of the checks in a suite that share a label."""

    suite: str
    variant: str | None
    turn: int | None
    """None for the mean over every place where the check stands."""
    name: str
    label: str
    value: float
    scores: int

    @property
    def where(self) -> str:
        """The suite, with its variant."""
        return case_key(self.suite, self.variant)


def _labelled(trial: Trial) -> Iterator[tuple[str, CheckResult]]:
    """The checks that the user wrote. A label leaves details out, so those that share one are numbered."""
    seen: Counter[tuple[int | None, str]] = Counter()
    for check in trial.checks:
        if check.source:
            seen[check.turn, check.label] += 1
            number = seen[check.turn, check.label]
            label = check.label
            if number > 1:
                label += f" #{number}"
            yield label, check


def means(results: list[FixtureResult], by_turn: bool) -> list[Mean]:
    """Averages each check of each suite and variant. With `by_turn`, only per-turn checks count, each turn apart."""
    scores: defaultdict[tuple[str, str | None, int | None, str, str], list[float]] = defaultdict(list)
    for result in results:
        for trial in result.trials:
            for label, check in _labelled(trial):
                if not by_turn:
                    scores[result.suite, result.variant, None, check.name, label].append(check.score)
                elif check.turn is not None:
                    scores[result.suite, result.variant, check.turn, check.name, label].append(check.score)
    rows = [Mean(*key, round(fsum(each) / len(each), 12), len(each)) for key, each in scores.items()]
    return sorted(rows, key=lambda row: (row.suite, row.turn or 0))


def lowest_first(results: list[FixtureResult]) -> list[Mean]:
    """Means of both sorts, for a summary with room for few. One that only repeats a turn's mean is left out."""
    by_turn = means(results, by_turn=True)
    repeats = {row._replace(turn=None) for row in by_turn}
    overall = [row for row in means(results, by_turn=False) if row not in repeats]
    return sorted([*overall, *by_turn], key=lambda row: row.value)
