"""Runs the old versions of changed fixtures on the head's agent, to find those whose change hides a failure."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import ceil

from msgspec.structs import replace

from studio.domain.case import BrokenFixture, Case
from studio.domain.events import CallFailed
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.features.compare.flips import Flip, Suspect, Tally, confirm
from studio.features.compare.old_versions import Finding, OldVersion, OldVersions
from studio.features.compare.other_agents import SideRefused
from studio.features.compare.sides import Side, Sides, have_one_agent, is_deterministic
from studio.loading.discovery import SUITE_FILE
from studio.reports.triage import cause_of
from studio.session.tasks import together


def _is_covered(key: str, patterns: Sequence[str]) -> bool:
    """A fixture's id covers its rows. Brackets are a row's, and no set of letters."""
    names = (key, key.partition("[")[0])
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns for name in names)


def _lacks_a_reply(result: FixtureResult) -> bool:
    return any(type(event) is CallFailed for trial in result.trials if trial.errors for event in trial.events)


def _trials_in_a_run(case: Case) -> int:
    return 1 if is_deterministic(case) else case.trials


@dataclass
class _Runs:
    """An old version on one side. What counts as one trial is a whole run of it, with its `trials` and `passRate`."""

    side: Side
    case: Case
    old: OldVersion
    is_head: bool = False
    """There, a crash or a call without a mock is a failure that the old version catches."""
    caught: str = ""

    async def run(self, key: str, trials: Sequence[int], *, replay_only: bool = False) -> FixtureResult:
        (number,) = trials
        assert isinstance(self.old.case, Case)
        size = _trials_in_a_run(self.case)
        numbers = range(number * size, (number + 1) * size)
        result = await self.side.run_case(self.case, self.old.case.suite, self.old.root, numbers, replay_only)
        if result.errors and (not self.is_head or _lacks_a_reply(result)):
            return result
        if not self.caught and result.verdict != "passed" and (cause := cause_of(result)):
            self.caught = cause.where_and_what
        assert result.telling_trial
        return replace(result, trials=[result.telling_trial], errors=[])

    async def screen(self, count: int) -> Tally:
        """Raises StudioError if any run could not be graded."""
        results = await together(self.run(self.old.key, [number]) for number in range(count))
        if errors := [error for result in results for error in result.errors]:
            raise StudioError(f"on {self.side.name}: {errors[0]}")
        return Tally(sum(result.verdict == "passed" for result in results), count)


class Rewrites:
    """Gives each old version its finding. `broken` holds the keys of the cases that are known to have broken."""

    def __init__(self, sides: Sides, base: Side, head: Side, broken: Collection[str]) -> None:
        self._sides = sides
        self._session = sides.session
        self._base = base
        self._head = head
        self._broken = broken
        self._with_suite: dict[str, Side] = {}
        self._flips: list[tuple[Flip, _Runs, _Runs]] = []

    async def find(self, on_progress: Callable[[str, int, int], None]) -> list[OldVersion]:
        found = []
        for root in sorted(self._sides.roots):
            found += await OldVersions(self._sides, self._base, self._head, root).find()
        done = 0

        async def screen(old: OldVersion) -> None:
            nonlocal done
            old.is_allowed = _is_covered(old.key, self._session.settings.allow_rewritten)
            try:
                old.finding = await self._screen(old)
            except StudioError as error:
                old.error = self._session.redacted(str(error))
            done += 1
            on_progress("old versions", done, len(found))

        await together(map(screen, found))
        await together(self._confirm(*each) for each in self._flips)
        return found

    def _head_for(self, old: OldVersion) -> Side:
        """The agent of a suite that was deleted is what the base's suite.yaml makes of today's files."""
        path = os.path.join(old.folder, SUITE_FILE)
        if os.path.exists(path) or self._head.has_other_files:
            return self._head
        if path not in self._with_suite:
            written = self._base.agents_of(old.root).version.replacements.get(path)
            self._with_suite[path] = self._sides.with_files({path: written}, self._head.model, self._head.name)
        return self._with_suite[path]

    async def _screen(self, old: OldVersion) -> Finding:
        """Raises StudioError where it cannot tell."""
        if isinstance(old.case, BrokenFixture):
            return await self._cannot_run(old, f"its old version no longer loads: {old.case.problems[0]}")
        side = self._head_for(old)
        try:
            case = await side.under(old.case, old.folder, old.root)
        except SideRefused:
            raise
        except StudioError as error:
            return await self._cannot_run(old, f"its old version no longer loads: {error.problems[0]}")
        if old.case.routes and not case.routes:
            return await self._cannot_run(old, f"a script now stands in for {old.case.model}, so no model is tested")
        base = _Runs(self._base, old.case, old)
        head = _Runs(side, case, old, is_head=True)
        if have_one_agent(old.case, case, (self._base, side)):
            stored = await head.run(old.key, [0], replay_only=True)
            old.caught = head.caught
            return "failing" if stored.verdict in ("failed", "scored") else "harmless"
        return await self._screen_both(old, base, head)

    async def _screen_both(self, old: OldVersion, base: _Runs, head: _Runs) -> Finding:
        is_certain = is_deterministic(base.case) and is_deterministic(head.case)
        count = 1 if is_certain else ceil((self._session.settings.trials or 1) / base.case.trials)
        old.head = await head.screen(count)
        if old.head.rate == 1:
            return "harmless"
        old.caught = head.caught
        old.base = await base.screen(count)
        if old.base.rate <= old.head.rate:
            return "flaky" if old.base.passed else "failing"
        await self._run_successor(old)
        if is_certain or (old.successor in self._broken and not old.successor_is_green):
            return self._when_confirmed(old)
        self._flips.append((Flip(old.key, Suspect(old.base, old.head), count), base, head))
        return "unclear"

    async def _cannot_run(self, old: OldVersion, why: str) -> Finding:
        old.caught = self._session.redacted(why)
        await self._run_successor(old)
        return "rewritten"

    async def _run_successor(self, old: OldVersion) -> None:
        """As `studio run` does. Raises StudioError if it cannot be graded."""
        if old.successor is None:
            return
        case = await self._head.case(old.successor)
        result = await self._head.run(old.successor, range(_trials_in_a_run(case)))
        if result.errors:
            raise StudioError(f"its present version has an error: {result.errors[0]}")
        old.successor_is_green = result.verdict in ("passed", "unchecked")

    @staticmethod
    def _when_confirmed(old: OldVersion) -> Finding:
        return "broke" if old.successor and not old.successor_is_green else "rewritten"

    async def _confirm(self, flip: Flip, base: _Runs, head: _Runs) -> None:
        old = base.old
        try:
            change = await confirm(flip, base, head, len(self._flips))
            if change == "broke":
                old.finding = self._when_confirmed(old)
            elif change == "flaky":
                old.finding = "flaky"
        except StudioError as error:
            old.error = f"its failure could not be confirmed: {error}"
        old.base = flip.suspect.base
        old.head = flip.suspect.head
