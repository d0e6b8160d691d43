"""The mean score of each check, and what repeated trials say. Trials that ended in an error are left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import comb, fsum, sqrt
from typing import NamedTuple

from studio.domain.case_ids import case_key
from studio.domain.results import CheckResult, FixtureResult, Trial
from studio.domain.text import plural

_Z_95 = 1.959964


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


def wilson_interval(passes: int, trials: int) -> tuple[float, float]:
    """Returns the range that holds the true pass rate with 95% confidence."""
    rate = passes / trials
    weight = _Z_95**2 / trials
    centre = (rate + weight / 2) / (1 + weight)
    spread = sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - spread), min(1.0, centre + spread)


def pass_at(k: int, passes: int, trials: int) -> float:
    """The chance that at least one of k trials passes."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_all(k: int, passes: int, trials: int) -> float:
    """pass^k: the chance that all of k trials pass."""
    return comb(passes, k) / comb(trials, k)


def describe_trials(result: FixtureResult) -> str:
    """Sums up the trials in one line, which is empty unless there were several."""
    passes = result.passes
    trials = result.graded
    if len(result.trials) < 2 or not trials:
        return ""
    line = f"{passes}/{trials} trials passed"
    if result.flaky:
        line = f"flaky: {line}"
    if result.required_pass_rate:
        line += f", needs {result.required_pass_rate:.0%}"
    low, high = wilson_interval(passes, trials)
    line += f" (95% interval {low:.0%} to {high:.0%})"
    k = min(3, trials)
    return f"{line} · pass@{k} {pass_at(k, passes, trials):.2f} · pass^{k} {pass_all(k, passes, trials):.2f}"


class SuiteTrials(NamedTuple):
    """Means over the fixtures of one variant of a suite, in which each fixture weighs the same."""

    pass_rate: float
    pass_at: dict[int, float]
    pass_all: dict[int, float]
    """Both go up to the k that every fixture has the trials for."""
    fixtures: int
    ungraded: int
    """The fixtures that are left out, since they have nothing but errors."""

    def describe(self) -> str:
        line = f"pass rate {self.pass_rate:.0%} over {plural(self.fixtures, 'fixture')}"
        if self.ungraded:
            line += f", without {self.ungraded:,} with only errors"
        k = max(self.pass_at)
        return f"{line} · pass@{k} {self.pass_at[k]:.2f} · pass^{k} {self.pass_all[k]:.2f}"


def _suite_trials(counts: list[tuple[int, int]], ungraded: int) -> SuiteTrials:
    """`counts` holds the passes and the graded trials of each fixture."""
    weights = Counter(counts)

    def mean(chance: Callable[[int, int, int], float], k: int) -> float:
        return fsum(chance(k, *each) * weight for each, weight in weights.items()) / len(counts)

    ks = range(1, min(graded for _, graded in weights) + 1)
    any_passes = {k: mean(pass_at, k) for k in ks}
    all_pass = {k: mean(pass_all, k) for k in ks}
    return SuiteTrials(all_pass[1], any_passes, all_pass, len(counts), ungraded)


def trials_by_suite(results: list[FixtureResult]) -> dict[str, SuiteTrials]:
    """Of the suites that ran several trials. Variants are never pooled: each is named as `suite@variant`."""
    if all(len(result.trials) < 2 for result in results):
        return {}
    suites: dict[str, list[FixtureResult]] = {}
    for result in results:
        suites.setdefault(case_key(result.suite, result.variant), []).append(result)
    figures = {}
    for name, members in suites.items():
        counts = [(each.passes, each.graded) for each in members if each.graded]
        if counts and any(len(each.trials) > 1 for each in members):
            figures[name] = _suite_trials(counts, len(members) - len(counts))
    return figures


def describe_suites(results: list[FixtureResult]) -> list[str]:
    return [f"Trials in {name}: {figures.describe()}" for name, figures in trials_by_suite(results).items()]
