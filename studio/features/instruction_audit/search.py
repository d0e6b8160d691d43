"""Finds the lines that each fixture needs, from runs that may pass or fail by chance.

Each fixture runs with only the lines that are known to matter. If it fails, the others are bisected for one that it
needs. Lines are numbers here. What is asked depends only on the outcomes so far, and never on their timing, so a
second search finds every reply stored.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil, inf, log2
from typing import Literal, NamedTuple

from studio.session.tasks import together

Lines = frozenset[int]
Ask = Callable[[str, Lines, int], Awaitable[bool | None]]
"""Whether this trial of this fixture passes without these lines. None if the model did not answer."""
Standing = Literal["steady", "failing", "unsteady", "unanswered"]

_NOISE = 0.05
_SURE = 0.97
_SURE_OF_A_KNOWN_LINE = 0.9
_SURE_OF_NO_PATTERN = 0.998
_LEAST_FAILURES = 3
_NEEDS_NO_MORE = 0.6
_UNSTEADY = 0.03
_BACKED_UP = 0.1
_CLEAR_LEAD = 1.3
_SPARE_RUNS = 20
_RUNS_A_FIXTURE = 6
_RUNS_A_LINE = 10


@dataclass(eq=False)
class Probed:
    """A fixture, and what its runs have shown."""

    key: str
    likeness: dict[int, float]
    """Each line of its instructions, with how much that has in common with its conversation."""
    has_passed: bool
    """In its first trial with all of them."""
    standing: Standing = "steady"
    needs: dict[int, bool] = field(default_factory=dict)
    """Each with whether another line backs it up."""
    has_all_needs: bool = False
    passes: list[Lines] = field(default_factory=list)
    """What was left out of each run that passed."""
    trials: Counter[Lines] = field(default_factory=lambda: Counter([Lines()]))
    allowance: float = inf

    @property
    def has_passed_with_its_needs_alone(self) -> bool:
        others = self.likeness.keys() - self.needs.keys()
        return any(left_out >= others for left_out in self.passes)

    def passes_without(self, line: int) -> int:
        return sum(line in left_out for left_out in self.passes)


class _Stopped(Exception):
    """The search of one fixture cannot go on."""


class _Suspect(NamedTuple):
    line: int
    is_backed_up: bool


class _Probe(NamedTuple):
    left_out: Lines
    is_alone: bool = False
    """It tries one line by itself, so any that backs it up is still there."""


class _Suspects:
    """The chance of each explanation, for a fixture that runs with some lines kept and a choice of the others.

    It needs no more, or it passes at random, or the last that it needs is this one of `order`.
    """

    def __init__(self, weights: dict[int, float], earlier_passes: int) -> None:
        self.order = sorted(weights, key=lambda line: (-weights[line], line))
        self._tried: set[Lines] = set()
        self._none = _NEEDS_NO_MORE
        self._unsteady = _UNSTEADY * 0.5 ** min(earlier_passes, 2)
        self._chances: dict[_Suspect, float] = {}
        for position, line in enumerate(self.order, 1):
            # Of two lines that back each other up, the earlier is the one that is found.
            backed_up = _BACKED_UP * (1 - position / len(self.order))
            self._chances[_Suspect(line, False)] = (1 - _NEEDS_NO_MORE) * weights[line] * (1 - backed_up)
            self._chances[_Suspect(line, True)] = (1 - _NEEDS_NO_MORE) * weights[line] * backed_up

    @property
    def _total(self) -> float:
        return self._none + self._unsteady + sum(self._chances.values())

    @property
    def none(self) -> float:
        return self._none / self._total

    @property
    def unsteady(self) -> float:
        return self._unsteady / self._total

    @property
    def likeliest(self) -> tuple[_Suspect, float]:
        suspect = max(self._chances, key=self._chances.__getitem__)
        return suspect, self._chances[suspect] / self._total

    def take(self, probe: _Probe, has_passed: bool) -> None:
        self._tried.add(probe.left_out)
        if_needed, if_not = (_NOISE, 1 - _NOISE) if has_passed else (1 - _NOISE, _NOISE)
        self._none *= if_not
        self._unsteady *= 0.5
        for suspect in self._chances:
            is_missed = suspect.line in probe.left_out and not (probe.is_alone and suspect.is_backed_up)
            self._chances[suspect] *= if_needed if is_missed else if_not

    def most_telling(self) -> _Probe:
        """What to leave out next: the likeliest line alone, or an end of `order`, whichever is hardest to foresee."""
        half = (self._total - self._unsteady) / 2
        line = self.likeliest[0].line
        by_line = [self._chances[_Suspect(each, False)] + self._chances[_Suspect(each, True)] for each in self.order]
        distances = [abs(chance - half) for chance in accumulate(reversed(by_line))]
        if abs(self._chances[_Suspect(line, False)] - half) < min(distances):
            return _Probe(self._varied(Lines([line]), line, among=self.order), is_alone=True)
        end = self.order[-1 - distances.index(min(distances)) :]
        return _Probe(self._varied(Lines(end), line, among=end[1:]))

    def _varied(self, left_out: Lines, suspect: int, among: list[int]) -> Lines:
        """At temperature 0 a repeat would only repeat its luck, so it gets an unlikely line more or less."""
        choices = (left_out, *(left_out ^ {other} for other in reversed(among) if other != suspect))
        return next((each for each in choices if each not in self._tried), left_out)


def usual_runs(line_counts: Collection[int]) -> int:
    """For fixtures with this many lines each, their first runs included. What can be done without stays within it."""
    a_fifth = sum(max(_RUNS_A_FIXTURE, count // 5) for count in line_counts)
    return max(a_fifth, min(120, 3 * sum(line_counts)))


class Search:
    def __init__(self, fixtures: list[Probed], ask: Ask) -> None:
        self.fixtures = fixtures
        self.runs = len(fixtures)
        self.usual = usual_runs([len(each.likeness) for each in fixtures])
        self.most = self.usual + _RUNS_A_LINE * len({line for each in fixtures for line in each.likeness})
        self.stage = ""
        self._ask = ask
        self._known = Lines()
        """The lines that some fixture needs, as of the last wave."""

    async def run(self) -> None:
        self.stage = "finding the tested lines"
        for wave in self._waves(self.fixtures):
            await self._side_by_side(self._discover, wave)
        # Bad luck looks the same as no pattern, and by now another fixture may have found the line.
        unsteady = [each for each in self.fixtures if each.standing == "unsteady"]
        for fixture in unsteady:
            fixture.standing = "steady"
        await self._side_by_side(self._discover, unsteady)
        self.stage = "confirming the untested"
        # One pass may be luck.
        once = [each for each in self._steady if self._has_passed_only_once(each)]
        for wave in (
            *self._waves([each for each in once if not each.needs]),
            *self._waves([each for each in once if each.needs]),
        ):
            await self._side_by_side(self._confirm, wave[: max(0, self.usual - self.runs - _RUNS_A_LINE)])
        self.stage = "finding the fixtures of each line"
        for wave in self._waves([each for each in self._steady if not each.has_all_needs]):
            for fixture in wave:
                fixture.allowance = (self.usual - self.runs) // len(wave)
            await self._side_by_side(self._attribute, [each for each in wave if each.allowance >= _LEAST_FAILURES])

    @property
    def _steady(self) -> list[Probed]:
        return [each for each in self.fixtures if each.standing == "steady"]

    def _has_passed_only_once(self, fixture: Probed) -> bool:
        untested = fixture.likeness.keys() - self._known
        return any(fixture.passes_without(line) < 2 for line in untested)

    def _waves(self, fixtures: list[Probed]) -> Iterator[list[Probed]]:
        """Each learns from those before it. Neighbours often test one line, so they go into different waves."""
        count = ceil(len(fixtures) / max(3, len(self.fixtures) // 12))
        return (fixtures[start::count] for start in range(count))

    async def _side_by_side(self, work: Callable[[Probed], Awaitable[None]], wave: list[Probed]) -> None:
        async def one(fixture: Probed) -> None:
            with suppress(_Stopped):
                await work(fixture)

        await together(map(one, wave))
        self._known = self._known.union(*(fixture.needs for fixture in wave))

    async def _passes(self, fixture: Probed, left_out: Lines) -> bool:
        if fixture.allowance < 1:
            raise _Stopped
        fixture.allowance -= 1
        has_passed = None
        if self.runs < self.most:
            self.runs += 1
            fixture.trials[left_out] += 1
            has_passed = await self._ask(fixture.key, left_out, fixture.trials[left_out] - 1)
        if has_passed is None:
            fixture.standing = "unanswered"
            raise _Stopped
        if has_passed:
            fixture.passes.append(left_out)
        return has_passed

    async def _discover(self, fixture: Probed) -> None:
        if not fixture.has_passed:  # It may have failed by chance.
            fixture.has_passed = await self._passes(fixture, Lines()) and await self._passes(fixture, Lines())
        if not fixture.has_passed:
            fixture.standing = "failing"
            return
        await self._find_needs(fixture, self._known)

    async def _confirm(self, fixture: Probed) -> None:
        """With a good guess at the one line that it needs, the same run also narrows its needs down to that."""
        likeness = fixture.likeness
        guesses = sorted(likeness.keys() & self._known, key=lambda line: (-likeness[line], line))
        has_a_guess = len(guesses) > 1 and likeness[guesses[0]] > _CLEAR_LEAD * likeness[guesses[1]]
        if not (has_a_guess and await self._passes(fixture, Lines(likeness.keys() - {guesses[0], *fixture.needs}))):
            await self._find_needs(fixture, self._known)

    async def _attribute(self, fixture: Probed) -> None:
        while not fixture.has_passed_with_its_needs_alone:
            suspect = await self._next_need(fixture, Lines(fixture.needs))
            if not suspect:
                break
            fixture.needs[suspect.line] = suspect.is_backed_up
        fixture.has_all_needs = True

    async def _find_needs(self, fixture: Probed, kept: Lines) -> None:
        while suspect := await self._next_need(fixture, kept.union(fixture.needs)):
            fixture.needs[suspect.line] = suspect.is_backed_up
        fixture.has_all_needs |= kept.isdisjoint(fixture.likeness.keys() - fixture.needs.keys())

    def _weights(self, fixture: Probed, kept: Lines) -> dict[int, float]:
        """Half is spread evenly, so that a likeness which misleads costs about one run."""
        likeness = {line: value**2 for line, value in fixture.likeness.items() if line not in kept}
        total = sum(likeness.values())
        weights = {line: (value / total if total else 0) + 1 / len(likeness) for line, value in likeness.items()}
        total = sum(weights.values())
        return {line: weight / total * _NOISE ** fixture.passes_without(line) for line, weight in weights.items()}

    async def _next_need(self, fixture: Probed, kept: Lines) -> _Suspect | None:
        """A line that it needs beside those that are kept."""
        weights = self._weights(fixture, kept)
        if not weights:
            return None
        suspects = _Suspects(weights, len(fixture.passes))
        failures: defaultdict[int, int] = defaultdict(int)
        probe = _Probe(Lines(weights))
        for _ in range(2 * ceil(log2(len(weights))) + _SPARE_RUNS):
            has_passed = await self._passes(fixture, probe.left_out)
            suspects.take(probe, has_passed)
            for line in () if has_passed else probe.left_out:
                failures[line] += 1
            suspect, chance = suspects.likeliest
            if suspects.none >= _SURE_OF_A_KNOWN_LINE:
                return None
            if suspect.line in self._known and chance >= _SURE_OF_A_KNOWN_LINE:
                return suspect
            if chance >= _SURE and failures[suspect.line] >= _LEAST_FAILURES:
                return suspect
            if suspects.unsteady >= _SURE_OF_NO_PATTERN:
                break
            probe = suspects.most_telling()
        fixture.standing = "unsteady"
        raise _Stopped
