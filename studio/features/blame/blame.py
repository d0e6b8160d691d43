"""Finds the changes that broke a case, by running mixtures of a base's files and the working tree's."""

from collections.abc import Callable

from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.text import plural
from studio.features.blame.changes import MODEL_SWITCH, Changes, Hunk, Versions
from studio.features.blame.report import Blamed, BlameReport, GuiltyHunk, Passes
from studio.features.blame.search import BASE, MOST_CONVERSATIONS, Bisection, Finding, Mixture, Outcome
from studio.features.compare.flips import as_good_as
from studio.features.compare.other_agents import SideRefused
from studio.features.compare.sides import BaselineSides, Side, Sides
from studio.session.session import Session
from studio.session.tasks import together

_MOST_OPEN_MIXTURES = 4
"""Each may hold a copy of the project, and processes."""


class Blame:
    """One search for one case. `on_progress` gets a line of text after each conversation."""

    def __init__(
        self,
        sides: Sides,
        base: Side,
        key: str,
        on_progress: Callable[[str], None],
        passes: Callable[[Trial], bool] | None = None,
    ) -> None:
        """`passes` is for a case that did not pass before either, and has got worse."""
        self._sides = sides
        self._base = base
        self._key = key
        self._on_progress = on_progress
        self._changes = Changes({})
        self._search: Bisection | None = None
        self._mixtures: dict[Mixture, Side] = {}
        self._trials: dict[tuple[Side, int], Trial] = {}
        self._passes: Callable[[Trial], bool] = passes or (lambda trial: trial.verdict not in ("failed", "scored"))
        self._last_error: tuple[Side, Problem] | None = None

    async def run(self) -> Blamed:
        """Raises StudioError if either side ends in errors, or a spending limit stops the search."""
        sides = self._sides
        sides.experiment.expect({self._key: MOST_CONVERSATIONS})
        for side in (sides.working_tree, self._base):
            await side.case(self._key)
        # Which files an agent's own code reads is known only once it has run.
        await self._run_together([(self._base, 0), (sides.working_tree, 0)])
        self._changes = await self._find_changes()
        search = self._search = Bisection(len(self._changes), self._ask)
        finding = Finding("noChanges")
        if self._changes:
            finding = await search.run()
        if finding.ending == "error":
            assert self._last_error
            side, problem = self._last_error
            raise StudioError(f"{self._key} ends in an error on {side.name}, so nothing can be blamed: {problem}")
        return Blamed(sides.session.redacted(self._report(search, finding)), self._changes.reverts(finding.reverted))

    async def _find_changes(self) -> Changes:
        files = await self._base.changed_files(self._key)
        versions = {file.path: Versions(file.name, file.content, file.working_content) for file in files}
        head = self._sides.working_tree
        if self._base.model == head.model:
            return Changes(versions)
        before = await self._base.case(self._key)
        after = await head.case(self._key)
        return Changes(versions, Hunk(MODEL_SWITCH, 0, 0, before.model or "its own", after.model or "its own"))

    async def _ask(self, trials: list[tuple[Mixture, int]]) -> list[Outcome | None]:
        wanted = {mixture for mixture, _ in trials}
        for mixture in [each for each in self._mixtures if each not in wanted][:-_MOST_OPEN_MIXTURES]:
            await self._mixtures.pop(mixture).close()
        return await self._run_together([(self._side_of(mixture), number) for mixture, number in trials])

    def _side_of(self, mixture: Mixture) -> Side:
        if mixture == BASE:
            return self._base
        if len(mixture) == len(self._changes):
            return self._sides.working_tree
        if mixture not in self._mixtures:
            model = self._base.model
            if self._changes.switches_model(mixture):
                model = self._sides.working_tree.model
            self._mixtures[mixture] = self._sides.with_files(self._changes.contents(mixture), model)
        return self._mixtures[mixture]

    async def _run_together(self, trials: list[tuple[Side, int]]) -> list[Outcome | None]:
        return await together(self._outcome(side, number) for side, number in trials)

    async def _outcome(self, side: Side, number: int) -> Outcome | None:
        try:
            await side.case(self._key)
        except SideRefused:
            raise
        except StudioError:
            return None
        if (side, number) not in self._trials:
            result = await side.run(self._key, [number])
            self._trials[side, number] = result.trials[0]
            self._tell_progress()
        trial = self._trials[side, number]
        if trial.verdict == "error":
            self._last_error = (side, trial.errors[0])
            if self._is_out_of_calls:
                raise StudioError(f"Stopped after {plural(len(self._trials), 'conversation')}: {trial.errors[0]}")
            return "error"
        return "passed" if self._passes(trial) else "failed"

    @property
    def _is_out_of_calls(self) -> bool:
        """An error then says nothing about its mixture."""
        session = self._sides.session
        limit = session.settings.max_calls
        if limit is not None and session.consent.budget.requests >= limit:
            return True
        return session.settings.offline or self._sides.experiment.bill.run.declined

    def _tell_progress(self) -> None:
        done = f"{len(self._trials)} of at most {MOST_CONVERSATIONS} conversations"
        if self._search:
            self._on_progress(f"{plural(len(self._changes), 'change')}, {self._search.stage}, {done}")

    def _reported(self, changes: Mixture) -> list[GuiltyHunk]:
        hunks = []
        for hunk in self._changes.hunks(changes):
            removed = [] if hunk.removed is None else [hunk.removed]
            added = [] if hunk.added is None else [hunk.added]
            hunks.append(GuiltyHunk(self._changes.name_of(hunk.file), hunk.line, removed, added))
        return hunks

    def _report(self, search: Bisection, finding: Finding) -> BlameReport:
        usage = self._sides.experiment.usage
        return BlameReport(
            id=self._key,
            outcome=finding.ending,
            model_calls={"live": usage.live, "replayed": usage.replayed},
            conversations=len(self._trials),
            changes=len(self._changes),
            guilty_changes=len(finding.guilty),
            hunks=self._reported(finding.guilty),
            dependent_hunks=self._reported(finding.reverted - finding.guilty),
            base=Passes.of(search.tallies[BASE]),
            head=Passes.of(search.tallies[search.head]),
            alone=Passes.of(finding.alone),
            revert_is_enough=finding.is_revert_enough,
            last_error=str(self._last_error[1]) if self._last_error else None,
        )


class Blaming:
    """Blames against a case's baseline, one search at a time. Replies stay stored, so a new start costs little."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.tasks = session.background()
        self._guilty: dict[tuple[str, str | None], list[GuiltyHunk]] = {}
        """By a case's key and the version of its agent."""

    def guilty_lines(self, result: FixtureResult) -> list[str]:
        """What an earlier search has found, if the agent is still the same."""
        hunks = self._guilty.get((result.key, result.agent), [])
        return self._session.redacted([line for hunk in hunks for line in hunk.describe()])

    async def run(self, key: str) -> Blamed:
        """Raises StudioError."""
        result = self._session.results.get(key)
        if not result or not self._session.is_settled(key):
            raise StudioError("Blame starts from a finished run. Wait for it, or run the fixture.")
        if result.verdict not in ("failed", "scored"):
            raise StudioError(f"Blame is for a fixture that fails, and the verdict of {key} is `{result.verdict}`.")
        if self.tasks.is_busy:
            raise StudioError("Blame is running already. Wait for it, or cancel it.")
        blamed = await self.tasks.result_of(self._search(key), "Blame was cancelled. Its replies are stored.")
        self._guilty[key, result.agent] = blamed.report.hunks
        return blamed

    async def _search(self, key: str) -> Blamed:
        listener = self._session.listener
        async with Sides(self._session, "blame") as sides:
            sides.experiment.bill.always_asks = True
            base = BaselineSides(sides).of(key)
            baseline = self._session.baseline_of(key)
            result = self._session.results[key]
            passes = None
            if baseline and baseline.result.verdict != "passed" and self._session.triage(result).has_broken:
                passes = as_good_as(baseline.result, result)
            return await Blame(sides, base, key, lambda text: listener.working(f"Blaming {key}: {text}"), passes).run()
