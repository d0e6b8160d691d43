"""Compares two sides on all of a session's fixtures: screens each case, and confirms those that flipped."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.usage import Usage
from studio.features.compare.flips import Flip, FlipChange, SuiteChange, Suspect, Tally, confirm, suite_change
from studio.features.compare.old_versions import Finding, OldVersion
from studio.features.compare.other_agents import MissingSuite, SideRefused
from studio.features.compare.review import ChangedExports, changed_factory
from studio.features.compare.rewritten import Rewrites
from studio.features.compare.sides import Side, Sides, have_one_agent, is_deterministic
from studio.loading.discovery import nothing_selected
from studio.loading.fixtures import SkippedCase
from studio.session.tasks import together

CaseChange = FlipChange | Literal["same", "rewritten"]


@dataclass
class Compared:
    """How one case came out. Its tallies hold all of its graded trials."""

    listed: ListedCase
    change: CaseChange = "unclear"
    base: Tally = field(default_factory=Tally)
    head: Tally = field(default_factory=Tally)
    screened: list[FixtureResult] = field(default_factory=list)
    """The base's screening trials, and then the head's."""
    error: str | None = None
    is_new: bool = False
    """One side lacks its suite."""
    has_one_agent: bool = False
    """Both sides have the same agent for it."""
    flip: Flip | None = None
    old: OldVersion | None = None
    """Its version in the base, if that has decided its `change`. The tallies are then that version's."""


@dataclass
class Comparison:
    """What came of comparing two sides."""

    base: Side
    head: Side
    cases: list[Compared]
    skipped: list[str]
    conversations: int
    usage: Usage
    old_versions: list[OldVersion] = field(default_factory=list)
    """Of the cases that have been changed or removed since a base that is a revision."""
    factories: list[str] = field(default_factory=list)
    """Those that have changed."""
    replies: list[str] = field(default_factory=list)
    """The exported files in which a request has got another reply."""

    @property
    def screened(self) -> list[tuple[str, Tally, Tally]]:
        """Each case's fixture and its screening trials. What was rewritten says nothing of the agent."""
        rewritten = {old.successor for old in self.old_versions if old.finding == "rewritten"}
        counted = [each for each in self.cases if each.screened and each.listed.key not in rewritten]
        return [(each.listed.file.id, tally_of(each.screened[0]), tally_of(each.screened[1])) for each in counted]

    @cached_property
    def change(self) -> SuiteChange:
        return suite_change(self.screened)

    def found(self, finding: Finding) -> list[OldVersion]:
        return [each for each in self.old_versions if each.finding == finding and not each.error]

    def having(self, change: CaseChange) -> list[Compared]:
        return [each for each in self.cases if each.change == change]


def tally_of(result: FixtureResult) -> Tally:
    return Tally(result.passes, result.graded)


def _take_finding(compared: Compared, old: OldVersion) -> None:
    """A case that broke in its present version stays so, unless that version is content with what is left."""
    if old.finding == "harmless" or old.finding == "failing":
        return
    if old.finding in ("flaky", "unclear") and compared.change != "same":
        return
    if compared.change == "broke" and not old.successor_is_green:
        return
    compared.change = old.finding
    compared.old = old
    compared.base = old.base
    compared.head = old.head
    if old.successor_is_green:
        compared.error = None  # The present version need not suit the base's agent.


class Comparer:
    """Runs one comparison. `on_progress` gets the name of a stage, and how many of its cases are done, of how many."""

    def __init__(self, sides: Sides, base: Side, head: Side, on_progress: Callable[[str, int, int], None]) -> None:
        self._sides = sides
        self._session = sides.session
        self._base = base
        self._head = head
        self._on_progress = on_progress
        self._skipped: list[str] = []
        self._done = 0

    async def run(self) -> Comparison:
        """Raises StudioError if nothing is selected, or if a side may not be running its own code."""
        cases = await self._select()
        if not cases and not self._skipped:
            raise nothing_selected(self._session.settings)
        if not self._base.is_revision:
            return await self.compare(cases)
        exports = []
        for root in sorted(self._sides.roots):
            exports.append(ChangedExports(self._base.agents_of(root).version, root))
            exports[-1].lend_to(self._session.workspaces[root].replies.exported)
        comparison = await self.compare(cases)
        comparison.replies = [name for each in exports for name in each.with_other_replies()]
        comparison.factories = await self._changed_factories(cases)
        await self._try_old_versions(comparison)
        return comparison

    async def _changed_factories(self, cases: list[Compared]) -> list[str]:
        found = []
        for listed in {each.listed.file.suite: each.listed for each in cases if each.screened}.values():
            before, now = [await side.case(listed.key) for side in (self._base, self._head)]
            root = listed.file.root
            found.append(changed_factory(before.suite, now.suite, self._base.agents_of(root).version, root))
        return list(dict.fromkeys(filter(None, found)))

    async def _try_old_versions(self, comparison: Comparison) -> None:
        by_key = {each.listed.key: each for each in comparison.cases}
        broken = {each.listed.key for each in comparison.having("broke")}
        comparison.old_versions = await Rewrites(self._sides, self._base, self._head, broken).find(self._on_progress)
        comparison.conversations = self._sides.experiment.conversations
        for old in comparison.old_versions:
            if old.successor and (old.successor == old.key or old.finding == "broke"):
                _take_finding(by_key[old.successor], old)

    async def compare(self, cases: list[Compared]) -> Comparison:
        await together(self._screen(each, len(cases)) for each in cases)
        suspects = [each for each in cases if each.flip]
        self._done = 0
        await together(self._confirm(each, len(suspects)) for each in suspects)
        spent = self._sides.experiment
        return Comparison(self._base, self._head, cases, self._skipped, spent.conversations, spent.usage)

    async def _select(self) -> list[Compared]:
        session = self._session
        selected = []
        for file in session.fixtures.values():
            loaded = await self._head.working_cases(file)
            session.case_list.use_loaded(file, [each._replace(variant=None) for each in loaded])
            for case_id, case in loaded.items():
                if not session.is_selected(case_id.name, case.tags):
                    continue
                if isinstance(case, SkippedCase) or await self._base_skips(case_id.name):
                    self._skipped.append(case_id.name)
                else:
                    selected.append(Compared(session.cases[case_id.name]))
        return selected

    async def _base_skips(self, key: str) -> bool:
        """As when the base is a variant that the case's suite lacks."""
        listed = self._session.cases[key]
        loaded = await self._base.working_cases(listed.file)
        variant = next((case_id.variant for case_id in loaded), None)  # A side has only one.
        return isinstance(loaded.get(listed.id._replace(variant=variant)), SkippedCase)

    async def _screen(self, compared: Compared, total: int) -> None:
        try:
            await self._run_screening_trials(compared)
        except SideRefused:
            raise
        except MissingSuite:
            compared.is_new = True
        except StudioError as error:
            compared.error = str(error)
        self._done += 1
        self._on_progress("screening", self._done, total)

    async def _run_screening_trials(self, compared: Compared) -> None:
        key = compared.listed.key
        sides = (self._base, self._head)
        cases = [await side.case(key) for side in sides]
        is_certain = all(map(is_deterministic, cases))
        trials = range(1 if is_certain else self._session.settings.trials or 1)
        if have_one_agent(cases[0], cases[1], sides):
            compared.has_one_agent = True
            compared.change = "same"
            compared.base = tally_of(await self._head.run(key, trials, replay_only=True))
            compared.head = compared.base
            return
        compared.screened = await together(side.run(key, trials) for side in sides)
        compared.base = tally_of(compared.screened[0])
        compared.head = tally_of(compared.screened[1])
        for side, result in zip(sides, compared.screened, strict=True):
            if not result.graded:
                raise StudioError(f"on {side.name}: {result.errors[0]}")
        suspect = Suspect(compared.base, compared.head)
        if compared.base.rate == compared.head.rate:
            compared.change = "flaky" if compared.base.is_mixed else "same"
        elif is_certain:
            compared.change = suspect.direction
        else:
            compared.flip = Flip(key, suspect, len(trials))

    async def _confirm(self, compared: Compared, suspects: int) -> None:
        assert compared.flip
        try:
            compared.change = await confirm(compared.flip, self._base, self._head, suspects)
        except SideRefused:
            raise
        except StudioError as error:
            compared.error = f"its flip could not be confirmed: {error}"
        compared.base = compared.flip.suspect.base
        compared.head = compared.flip.suspect.head
        self._done += 1
        self._on_progress("confirming flips", self._done, suspects)
