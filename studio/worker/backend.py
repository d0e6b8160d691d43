"""What the UI can ask of the worker: any `async` method of the `Backend`, or of a feature that it holds."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from studio.domain.case_ids import parts_of
from studio.domain.events import RequestRef
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, PastResult, PastRun
from studio.domain.values import Json
from studio.editing.drafts import Draft, Saved
from studio.editing.saving import TextFile
from studio.features.blame.blame import Blaming
from studio.features.compare.comparing import Comparing
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE
from studio.loading.files import Dependent
from studio.loading.variants import declared_variants
from studio.reports.blocks import as_markdown
from studio.reports.handoff import Leads, cause_heading, describe_cause
from studio.reports.triage import group_by_cause
from studio.session.changes import Change, rerun, take_change
from studio.session.current import problems_in
from studio.session.edits import edits_behind, source_files
from studio.store.history import History
from studio.worker.reporter import Reporter
from studio.worker.updates import Pins

if TYPE_CHECKING:
    from studio.features.accept.accepting import Accepting
    from studio.features.completion import Completing
    from studio.features.fixes.fixing import Fixing
    from studio.features.scaffold.creating import Creating
    from studio.features.what_if.forking import Forking
    from studio.features.what_if.talking import Talking

_MOST_RUNS = 100


class Backend:
    """A `key` is a case's. Features that start-up can do without are imported at their first use."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._session = reporter.session
        self.audits = reporter.audits
        self.line_audits = reporter.line_audits
        self.confirming = reporter.confirming
        self.judges = reporter.judges
        self.blaming = Blaming(self._session)
        self.comparing = Comparing(self._session)
        self._is_paused = False
        self._held: dict[str, set[str]] = {}
        """Fixtures that went out of date while paused, each with the paths that may have caused it."""

    @cached_property
    def accepting(self) -> "Accepting":
        from studio.features.accept.accepting import Accepting

        return Accepting(self._session)

    @cached_property
    def completing(self) -> "Completing":
        from studio.features.completion import Completing

        return Completing(self._session)

    @cached_property
    def creating(self) -> "Creating":
        from studio.features.scaffold.creating import Creating

        return Creating(self._session)

    @cached_property
    def fixing(self) -> "Fixing":
        from studio.features.fixes.fixing import Fixing

        return Fixing(self._session)

    @cached_property
    def forking(self) -> "Forking":
        from studio.features.what_if.forking import Forking

        return Forking(self._session)

    @cached_property
    def talking(self) -> "Talking":
        from studio.features.what_if.talking import Talking

        return Talking(self._session)

    def _stop_experiments(self) -> None:
        self.blaming.tasks.stop()
        self.comparing.tasks.stop()
        self.line_audits.tasks.stop()

    def on_paths(self, paths: set[str]) -> None:
        """Takes the watcher's news."""
        change = take_change(self._session, paths)
        if change is None:
            return
        self._stop_experiments()
        if not self._is_paused:
            rerun(self._session, change)
            return
        self._session.mark_outdated(change.outdated)
        for key in change.outdated:
            self._held.setdefault(key, set()).update(paths)

    def _release_held(self, keys: list[str], cause: str) -> None:
        for key in keys:
            del self._held[key]
        if keys:
            rerun(self._session, Change(cause, keys, []))

    async def focus(self, key: str | None) -> None:
        """The case on screen, which runs first and reports its progress."""
        self._session.focus = key
        if key in self._session.live_events:
            self._reporter.progressed(key, self._session.live_events[key], again=True)

    async def run(self, keys: list[str], cause: str, fresh: bool = False, trials: int | None = None) -> None:
        """A fresh run ignores stored replies."""
        session = self._session
        if fresh and session.settings.offline:
            raise StudioError("A fresh run needs live calls, and the studio was started with --offline.")
        for key in keys:
            self._held.pop(key, None)
        batch = session.run(keys, cause, fresh=fresh)
        batch.trials = trials

    async def cancel(self) -> bool:
        """Says whether anything was running."""
        was_running = not self._session.is_idle or self.blaming.tasks.is_busy or self.comparing.tasks.is_busy
        was_running = was_running or self.confirming.tasks.is_busy or self.judges.is_busy
        was_running = was_running or self.line_audits.tasks.is_busy
        self._stop_experiments()
        self.judges.stop()
        self._session.cancel()
        return was_running

    async def pause(self, is_paused: bool) -> None:
        """Pauses or resumes watching."""
        self._is_paused = is_paused
        if not is_paused:
            self._release_held(list(self._held), "resumed")

    async def stop_running(self) -> int:
        """Before quitting. Gives the number of paid calls whose replies have yet to come."""
        self._is_paused = True
        await self.cancel()
        return self._session.consent.budget.paid_in_flight

    async def finish_paid_calls(self) -> None:
        await self._session.consent.budget.no_paid_call_in_flight.wait()

    async def abandon_calls(self) -> None:
        await self._session.workspaces.abandon_calls()

    async def answer(self, is_approved: bool) -> None:
        """Answers the open question about paying."""
        if self._reporter.answer and not self._reporter.answer.done():
            self._reporter.answer.set_result(is_approved)

    async def models(self, key: str) -> list[str]:
        """Models that the project names, then its providers."""
        project = self._session.loader.project(self._session.cases[key].file.root)
        named = [*project.spec.tiers.values(), *filter(None, [project.spec.judge])]
        return list(dict.fromkeys([*named, *(f"{name}:" for name in (*project.spec.providers, *project.providers))]))

    async def switch_model(self, model: str | None) -> None:
        session = self._session
        if session.fixtures:
            session.loader.project(next(iter(session.fixtures.values())).root).check_override(model)
        session.settings.model = model
        self._stop_experiments()
        session.consent.withdraw()
        session.loader.use_model(model)
        keys = [case.key for case in session.case_list]
        await self.run(keys, f"switched to {model or 'the models of the suites'}")

    async def variants(self) -> list[str]:
        return declared_variants(self._session.fixtures.values())

    async def switch_variants(self, variants: list[str]) -> None:
        session = self._session
        for root in {file.root for file in session.fixtures.values()}:
            for variant in variants:
                session.loader.project(root).check_override(parts_of(variant).model)
        if variants != session.settings.variants:
            await self.run(session.use_variants(variants), "switched variants")

    def _history(self, key: str) -> History:
        return self._session.workspaces[self._session.cases[key].file.root].history

    async def baseline(self, key: str) -> tuple[FixtureResult, str] | None:
        baseline = self._session.baseline_of(key)
        if baseline and baseline.result.trials and baseline.result is not self._session.results.get(key):
            return baseline.result, f"baseline ({baseline.name})"
        now = self._session.results.get(key)
        for past in (await self.past_results(key))[1:]:
            if past.verdict != "error":
                result = await self.past_result(key, past.id)
                if not (now and self._session.baselines.is_another_row(result.row_hash, now)):
                    return result, f"run {past.run}"
        return None

    async def handoff(self, keys: list[str]) -> str:
        session = self._session
        current = [key for key in keys if key in session.results and key not in session.unsettled]
        sections = []
        for group in group_by_cause((key, self._reporter.triages[key]) for key in current):
            example = session.results[session.focus if session.focus in group.members else next(iter(group.members))]
            blamed = self.blaming.guilty_lines(example)
            leads = Leads(edits_behind(session, example), blamed, source_files(session, example))
            blocks = describe_cause(group, example, session.cases[example.key].file.root, session.settings, leads)
            sections.append(as_markdown([cause_heading(group), *blocks]))
        if not sections:
            raise StudioError("There is nothing to hand off: no current result here fails or has changed.")
        return "\n".join(sections)

    async def past_results(self, key: str) -> list[PastResult]:
        return self._history(key).of_fixture(key)

    async def past_result(self, key: str, result_id: int) -> FixtureResult:
        result = self._history(key).result(result_id)
        if not result:
            raise StudioError("That run is no longer stored.")
        return result

    async def pin(self, key: str, run: int | None = None) -> Pins:
        """Without a `run`, pins every fixture's latest result, since a run after a save holds only a few."""
        session = self._session
        history = self._history(key)
        root = session.cases[key].file.root
        before = Pins(root, history.baseline())
        if run is None:
            current = [result for result in session.ordered_results() if result.key not in session.unsettled]
            is_stored = history.pin_results([each for each in current if session.cases[each.key].file.root == root])
        else:
            is_stored = history.pin_run(run)
        if not is_stored:
            raise StudioError("Nothing was pinned: there is no current result, or the store cannot be written.")
        self._reporter.rebased()
        return before

    async def runs(self, keys: list[str]) -> list[PastRun]:
        """The newest that held any of these cases, counting only those."""
        return self._history(keys[0]).runs_of(keys, _MOST_RUNS) if keys else []

    async def exchange(self, key: str, reference: RequestRef) -> tuple[Json, Json]:
        replies = self._session.workspaces[self._session.cases[key].file.root].replies
        return replies.exchange(reference, key)

    async def saved(self, *paths: str) -> None:
        """The user saved these from the studio, which reruns even while watching is paused.

        They are taken as one change, before the watcher can report them a few at a time.
        """
        self.on_paths(set(paths))
        held_by_them = [key for key, causes in self._held.items() if paths[0] in causes]
        self._release_held(held_by_them, f"saved {os.path.basename(paths[0])}")

    async def save(self, draft: Draft) -> Saved:
        saved = draft.save()
        await self.saved(*saved.after)
        return saved

    async def undo(self, change: Saved | Pins) -> Saved | Pins:
        """Gives what redoes it."""
        if isinstance(change, Pins):
            history = self._session.workspaces[change.root].history
            now = Pins(change.root, history.baseline())
            if not history.pin_stored(change.results.values(), unpin_others=True):
                raise StudioError("The store cannot be written, so the pins stay as they are.")
            self._reporter.rebased()
            return now
        undone = change.undo()
        await self.saved(*undone.after)
        return undone

    async def text_of(self, path: str) -> str:
        """For showing. It comes through here so that API keys are taken out."""
        return TextFile.open(Path(path)).text

    async def files_of(self, key: str) -> list[str]:
        """The fixture, its suite, then whatever else they read."""
        found = self._session.cases[key].file
        files = self._session.files
        variant = self._session.cases[key].id.variant
        readers = [
            Dependent("suite", found.suite, found.root, variant),
            Dependent.fixture(found),
            Dependent.table(found),
        ]
        read = sorted(
            {path for reader in readers for path in files.read_by(reader)},
            key=lambda path: (not path.endswith(".md"), path),
        )
        paths = [found.path, os.path.join(found.suite, SUITE_FILE), *read, os.path.join(found.root, PROJECT_FILE)]
        return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]

    async def problems(self, key: str, path: str, text: str) -> list[Problem]:
        return await problems_in(self._session, key, path, text)
