"""How strongly passes and failures say that one agent is worse than another."""

from collections.abc import Iterable
from math import exp, lgamma
from typing import NamedTuple

_LEAN = 3
"""A sound agent is expected to pass this many times for each failure, and a broken one the reverse."""


class Outcomes(NamedTuple):
    passed: int = 0
    failed: int = 0

    @property
    def trials(self) -> int:
        return self.passed + self.failed


def pooled(tallies: Iterable[Outcomes]) -> Outcomes:
    passed = 0
    failed = 0
    for tally in tallies:
        passed += tally.passed
        failed += tally.failed
    return Outcomes(passed, failed)


def _log_beta(first: float, second: float) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)


def _log_chance(tally: Outcomes, passes: float, failures: float) -> float:
    """Of these outcomes, if they share a pass rate that is drawn from Beta(passes, failures)."""
    return _log_beta(passes + tally.passed, failures + tally.failed) - _log_beta(passes, failures)


def log_chance_of_split(sound: Outcomes, broken: Outcomes) -> float:
    """Of these outcomes, if the first came from sound agents and the second from broken ones."""
    return _log_chance(sound, _LEAN, 1) + _log_chance(broken, 1, _LEAN)


def odds_of_break(before: Outcomes, after: Outcomes) -> float:
    """That `before` is sound and `after` is broken, against both having one pass rate."""
    return exp(log_chance_of_split(before, after) - _log_chance(pooled([before, after]), 1, 1))


def odds_of_being_broken(tally: Outcomes, sound: Outcomes, broken: Outcomes) -> float:
    """That an agent is like those known to be broken, against like those known to be sound."""
    as_broken = log_chance_of_split(sound, pooled([broken, tally]))
    as_sound = log_chance_of_split(pooled([sound, tally]), broken)
    return exp(as_broken - as_sound)
