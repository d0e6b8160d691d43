"""Gives a case that flipped further trials on both sides, until the counts decide. docs/methods.md has the rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import comb, lcm, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple, Protocol

from studio.domain.problems import StudioError
from studio.domain.results import VERDICTS, FixtureResult, Trial, check_keys
from studio.session.tasks import together

FlipChange = Literal["broke", "fixed", "flaky", "unclear"]
SuiteChange = Literal["better", "worse", "unclear"]

MOST_TRIALS = 10
"""Further trials of a suspect, on each side."""
_LOOKS = (5, 7, MOST_TRIALS)
"""Each look is another chance of a false alarm, so there are few."""
_LEVEL = 0.025
"""For each of the two directions."""
_NO_SIGN_OF_A_GAP = 0.2
_MOST_SUMS = 2_000_000
_MOST_ERRORS = 2


class Tally(NamedTuple):
    """Of graded trials. An error is in neither count."""

    passed: int = 0
    trials: int = 0

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.trials + other.trials)

    @property
    def rate(self) -> Fraction:
        return Fraction(self.passed, self.trials)

    @property
    def is_mixed(self) -> bool:
        return 0 < self.passed < self.trials


def fisher(better: Tally, worse: Tally) -> float:
    """The chance that `better` would hold at least this many of the passes, if both sides were alike."""
    passes = better.passed + worse.passed
    at_least = range(better.passed, min(passes, better.trials) + 1)
    ways = sum(comb(better.trials, count) * comb(worse.trials, passes - count) for count in at_least)
    return ways / comb(better.trials + worse.trials, passes)


@dataclass
class Suspect:
    """A case whose screening trials passed at another rate on each side.

    Those trials were picked for differing, so only the further ones count as evidence.
    """

    screened_base: Tally
    screened_head: Tally
    further_base: Tally = field(default_factory=Tally)
    further_head: Tally = field(default_factory=Tally)

    @property
    def base(self) -> Tally:
        return self.screened_base.plus(self.further_base)

    @property
    def head(self) -> Tally:
        return self.screened_head.plus(self.further_head)

    @property
    def direction(self) -> FlipChange:
        return "broke" if self.screened_head.rate < self.screened_base.rate else "fixed"

    def add(self, base_passed: bool, head_passed: bool) -> None:
        """Takes one further trial of each side."""
        self.further_base = self.further_base.plus(Tally(int(base_passed), 1))
        self.further_head = self.further_head.plus(Tally(int(head_passed), 1))

    def decide(self, suspects: int) -> FlipChange | None:
        """None while another trial could settle it. `suspects` is how many cases share the chance of a false alarm."""
        level = _LEVEL / suspects
        better = self.further_base
        worse = self.further_head
        if self.direction == "fixed":
            better = self.further_head
            worse = self.further_base
        if not better.trials:
            return None
        gap = fisher(better, worse)
        if better.trials in _LOOKS and gap <= level:
            return self.direction
        is_flaky = self.base.is_mixed and self.head.is_mixed
        if is_flaky and worse.passed >= better.passed:
            return "flaky"
        left = MOST_TRIALS - better.trials
        if left and fisher(better.plus(Tally(left, left)), worse.plus(Tally(0, left))) <= level:
            return None
        if is_flaky and gap > _NO_SIGN_OF_A_GAP:
            return "flaky"
        return "unclear"


def _sign_flip(differences: list[Fraction]) -> float:
    """The chance of a sum so far out on its side, if each difference were as likely to have the other sign."""
    scale = lcm(*(each.denominator for each in differences))
    sizes = [int(abs(each) * scale) for each in differences]
    observed = int(abs(sum(differences, Fraction())) * scale)
    if len(sizes) * min(sum(sizes), 2 ** len(sizes)) > _MOST_SUMS:
        return NormalDist(0, sqrt(sum(each**2 for each in differences))).cdf(-observed / scale)
    chances = {0: 1.0}
    for size in sizes:
        following: defaultdict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + size] += chance / 2
            following[total - size] += chance / 2
        chances = following
    return sum(chance for total, chance in chances.items() if total >= observed)


def suite_change(screened: Iterable[tuple[str, Tally, Tally]]) -> SuiteChange:
    """From each case's fixture, and its screening trials on the base and on the head.

    The rows of a fixture tend to fail together, so they count as one.
    """
    by_fixture: defaultdict[str, list[Fraction]] = defaultdict(list)
    for fixture, base, head in screened:
        if base.trials and head.trials:
            by_fixture[fixture].append(head.rate - base.rate)
    differences = [sum(rows, Fraction()) / len(rows) for rows in by_fixture.values() if sum(rows)]
    if not differences or _sign_flip(differences) > _LEVEL:
        return "unclear"
    return "better" if sum(differences) > 0 else "worse"


def _checks(trial: Trial | None, *, passed: bool) -> set[str]:
    checks = trial.checks if trial else []
    return {key for key, check in zip(check_keys(checks), checks, strict=True) if check.passed == passed}


def as_good_as(baseline: FixtureResult, result: FixtureResult) -> Callable[[Trial], bool]:
    """A case can break though it did not pass before, by failing a further check."""
    lost = _checks(baseline.telling_trial, passed=True) & _checks(result.telling_trial, passed=False)

    def holds(trial: Trial) -> bool:
        is_no_worse = VERDICTS.index(trial.verdict) >= VERDICTS.index(baseline.verdict)
        return is_no_worse and lost.isdisjoint(_checks(trial, passed=False))

    return holds


def has_passed(trial: Trial) -> bool:
    return trial.verdict == "passed"


@dataclass
class Flip:
    """A suspect, and how to try it again."""

    key: str
    suspect: Suspect
    first_trial: int
    """The first number that no screening trial had."""
    passes: Callable[[Trial], bool] = has_passed


class Trials(Protocol):
    """Where further trials come from, such as a side."""

    async def run(self, key: str, trials: Sequence[int]) -> FixtureResult: ...


async def confirm(flip: Flip, base: Trials, head: Trials, suspects: int) -> FlipChange:
    """Adds the further trials to `flip.suspect`. Raises StudioError if they keep ending in errors."""
    errors = 0
    number = flip.first_trial
    while (change := flip.suspect.decide(suspects)) is None:
        results = await together(side.run(flip.key, [number]) for side in (base, head))
        number += 1
        problems = [problem for result in results for problem in result.errors]
        if not problems:
            flip.suspect.add(*(flip.passes(result.trials[0]) for result in results))
            continue
        errors += 1
        if errors == _MOST_ERRORS:
            raise StudioError(*problems[:1])
    return change
