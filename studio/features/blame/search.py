"""Finds a smallest set of changes that breaks a fixture, from trials that may pass or fail by chance.

Changes are numbers here, and a mixture is the base with a set of them applied. docs/methods.md gives the method.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, combinations
from math import exp, lgamma
from typing import Literal, NamedTuple

_LEAN = 3
"""A sound agent is expected to pass this many times for each failure, and a broken one the reverse."""
Mixture = frozenset[int]
Outcome = Literal["passed", "failed", "error"]
Ask = Callable[[list[tuple[Mixture, int]]], Awaitable[list[Outcome | None]]]
"""Runs these numbered trials of these mixtures, all at once. None stands for a mixture that does not load."""
Ending = Literal["found", "noChanges", "notReproduced", "undecided", "error"]

MOST_CONVERSATIONS = 120
BASE: Mixture = frozenset()
_MOST_UNUSABLE = 200
_MOST_TRIALS = 16
"""Of one mixture, for one question."""
_STEP = 2
_REPRODUCED = 10
_CONFIRMED = 30
_REFUTED = 0.1
_CLASSIFIED = 20
_LOCATED = 0.9
_ATTEMPTS = 3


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


@dataclass
class Finding:
    ending: Ending
    guilty: Mixture = BASE
    alone: Outcomes = field(default_factory=Outcomes)
    """The fresh trials of the base with only the guilty changes."""
    reverted: Mixture = BASE
    """The guilty changes, and any others that do not run without them."""
    is_revert_enough: bool | None = None
    """Whether the head is sound without those. None if that is not known."""


class _OutOfTrials(Exception):
    pass


class Bisection:
    """One search. What it asks depends only on the outcomes so far, so a second one finds every reply stored."""

    def __init__(self, changes: int, ask: Ask) -> None:
        self.head: Mixture = frozenset(range(changes))
        self.tallies: defaultdict[Mixture, Outcomes] = defaultdict(Outcomes)
        self.conversations = 0
        self.stage = "reproducing"
        self._ask = ask
        self._errors: Counter[Mixture] = Counter()
        self._unusable: set[Mixture] = set()
        self._next_trial = 0

    async def run(self) -> Finding:
        is_reproduced = await self._reproduce()
        if not self._unusable.isdisjoint([BASE, self.head]):
            return Finding("error")
        if not is_reproduced:
            return Finding("notReproduced")
        finding = Finding("undecided")
        try:
            for _ in range(_ATTEMPTS):
                suspects = await self._without_passengers(await self._narrow())
                if alone := await self._confirm(suspects):
                    finding = Finding("found", suspects, alone, reverted=suspects)
                    await self._try_revert(finding)
                    break
        except _OutOfTrials:
            pass
        return finding

    async def _run_trials(self, trials: list[tuple[Mixture, int]]) -> None:
        if self.conversations + len(trials) > MOST_CONVERSATIONS or len(self._unusable) > _MOST_UNUSABLE:
            raise _OutOfTrials
        for (mixture, _), outcome in zip(trials, await self._ask(trials), strict=True):
            if outcome is None:
                self._unusable.add(mixture)
                continue
            self.conversations += 1
            passed, failed = self.tallies[mixture]
            if outcome == "passed":
                self.tallies[mixture] = Outcomes(passed + 1, failed)
            elif outcome == "failed":
                self.tallies[mixture] = Outcomes(passed, failed + 1)
            else:
                self._errors[mixture] += 1
        for mixture, _ in trials:
            # One error may be the provider's.
            if self._errors[mixture] > max(1, self.tallies[mixture].trials):
                self._unusable.add(mixture)

    async def _sample(self, mixtures: list[Mixture], count: int = _STEP) -> None:
        """No two trials get one number: mixtures that send the same requests would share one stored reply."""
        trials = list(enumerate(mixtures * count, self._next_trial))
        self._next_trial += len(trials)
        await self._run_trials([(mixture, number) for number, mixture in trials])

    async def _reproduce(self) -> bool:
        """It uses the first trials of both sides, since those are often stored."""
        while self._next_trial < _MOST_TRIALS and not self._unusable:
            numbers = range(self._next_trial, self._next_trial + _STEP)
            self._next_trial += _STEP
            await self._run_trials([(side, number) for number in numbers for side in (BASE, self.head)])
            odds = odds_of_break(self.tallies[BASE], self.tallies[self.head])
            if odds >= _REPRODUCED or odds <= _REFUTED:
                return odds >= _REPRODUCED
        return False

    async def _narrow(self) -> Mixture:
        """Finds the last change that the break needs, keeps it, and looks among the earlier ones for the next."""
        self.stage = "narrowing"
        kept = BASE
        candidates = sorted(self.head)
        while candidates:
            chain = [kept.union(candidates[:length]) for length in range(len(candidates) + 1)]
            length = await self._first_broken(chain)
            if length == 0:
                break
            kept |= {candidates[length - 1]}
            candidates = candidates[: length - 1]
        return kept

    async def _first_broken(self, chain: list[Mixture]) -> int:
        """Bisects a chain of growing mixtures that ends in a broken one. No single trial rules a place out."""
        while True:
            usable = [mixture for mixture in chain if mixture not in self._unusable and mixture != BASE]
            if len(usable) <= 1:
                return chain.index(usable[0]) if usable else len(chain) - 1
            chances = self._chances_of_being_first(usable, favours_first=usable[0] == chain[0])
            best = max(chances)
            first = usable[chances.index(best)]
            if best < _LOCATED:
                distances = [abs(so_far - 0.5) for so_far in accumulate(chances[:-1])]
                await self._sample([usable[distances.index(min(distances))]])
            elif not self.tallies[first].trials:
                await self._sample([first])
            else:
                return chain.index(first)

    def _chances_of_being_first(self, chain: list[Mixture], favours_first: bool) -> list[float]:
        """`favours_first`: it holds just the changes found so far, and most breaks need no more."""
        sound = self.tallies[BASE]
        broken = pooled(self.tallies[mixture] for mixture in {*chain, self.head})
        weights = []
        for mixture in chain:
            weights.append(exp(log_chance_of_split(sound, broken)))
            tally = self.tallies[mixture]
            sound = pooled([sound, tally])
            broken = Outcomes(broken.passed - tally.passed, broken.failed - tally.failed)
        if favours_first:
            weights[0] *= 2 * (len(chain) - 1)
        total = sum(weights)
        return [weight / total for weight in weights]

    async def _is_broken(self, mixture: Mixture, broken: Mixture) -> bool | None:
        """Whether it is more like `broken` than like the base. None if it does not run, or lies between them."""
        known_broken = pooled(self.tallies[each] for each in {broken, self.head} - {mixture})
        while mixture not in self._unusable:
            odds = odds_of_being_broken(self.tallies[mixture], self.tallies[BASE], known_broken)
            if odds >= _CLASSIFIED or odds <= 1 / _CLASSIFIED:
                return odds >= _CLASSIFIED
            if self.tallies[mixture].trials >= _MOST_TRIALS:
                break
            await self._sample([mixture])
        return None

    async def _largest_that_runs(self, changes: Mixture) -> Mixture:
        """All of them, unless some work only with a change that is not among them."""
        for smaller in _subsets(changes):
            if smaller not in self._unusable and not self.tallies[smaller].trials:
                await self._sample([smaller])
            if smaller not in self._unusable:
                return smaller
        return BASE

    async def _without_passengers(self, suspects: Mixture) -> Mixture:
        """Drops what was kept by chance, or only because the mixtures without it did not run."""
        for change in sorted(suspects):
            if change in suspects:
                smaller = await self._largest_that_runs(suspects - {change})
                if smaller != BASE and await self._is_broken(smaller, suspects):
                    suspects = smaller
        return suspects

    async def _confirm(self, suspects: Mixture) -> Outcomes | None:
        """Gives their tally, if fresh trials show that they break it and that each one is needed for that.

        The trials that picked them are left out, since bad luck there is just what would pick an innocent change.
        """
        self.stage = "confirming"
        lesser = [await self._largest_that_runs(suspects - {change}) for change in sorted(suspects)]
        doubted = list(dict.fromkeys(lesser))
        earlier = self.tallies.copy()

        def fresh(mixture: Mixture) -> Outcomes:
            now = self.tallies[mixture]
            return Outcomes(now.passed - earlier[mixture].passed, now.failed - earlier[mixture].failed)

        count = 3
        while doubted:
            await self._sample([suspects, *doubted], count)
            count = 1
            odds = {smaller: odds_of_break(fresh(smaller), fresh(suspects)) for smaller in doubted}
            doubted = [smaller for smaller in doubted if odds[smaller] < _CONFIRMED]
            is_hopeless = min(odds.values()) <= _REFUTED or fresh(suspects).trials >= _MOST_TRIALS
            if doubted and (is_hopeless or not self._unusable.isdisjoint([suspects, *doubted])):
                return None
        return fresh(suspects)

    async def _try_revert(self, finding: Finding) -> None:
        self.stage = "trying the revert"
        rest = await self._largest_that_runs(self.head - finding.guilty)
        finding.reverted = self.head - rest
        is_broken = rest != BASE and await self._is_broken(rest, finding.guilty)
        if is_broken is not None:
            finding.is_revert_enough = not is_broken


def _subsets(changes: Mixture) -> Iterator[Mixture]:
    """The largest first. The empty one is not among them."""
    for size in range(len(changes), 0, -1):
        for subset in combinations(sorted(changes), size):
            yield frozenset(subset)
