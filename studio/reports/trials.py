"""What repeated trials say about a fixture. Trials that ended in an error are left out."""

from math import comb, sqrt

from studio.domain.results import FixtureResult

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
