"""What repeated trials say about a fixture. Trials that ended in an error are left out."""

from collections import Counter
from collections.abc import Callable
from math import comb, fsum, sqrt
from typing import NamedTuple

from studio.domain.case_ids import case_key
from studio.domain.results import FixtureResult
from studio.domain.text import plural

_Z_95 = 1.959964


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
