"""What the UI can ask of a session."""

import asyncio
import os

from studio.domain.events import RequestRef
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, PastResult
from studio.domain.values import Json
from studio.domain.variants import parts_of
from studio.loading.variants import declared_variants
from studio.reports.handoff import cause_markdown
from studio.reports.triage import group_by_cause
from studio.session.changes import Change, rerun, take_change
from studio.store.history import History
from studio.worker.blaming import Blaming
from studio.worker.relay import Relay

_AFTER_THE_VERDICT_SECONDS = 0.05


class Service:
    """Handles the requests about running and history. `requests.py` says what each one means."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._session = relay.session
        self.blaming = Blaming(relay.session, relay.send)
        self._is_paused = False
        self._held: dict[str, set[str]] = {}
        """Fixtures that went out of date while paused, each with the paths that may have caused it."""

    def on_paths(self, paths: set[str]) -> None:
        """Takes the watcher's news."""
        change = take_change(self._session, paths)
        if change is None:
            return
        self.blaming.stop()
        asyncio.get_running_loop().call_later(_AFTER_THE_VERDICT_SECONDS, self._relay.send_edits)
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

    def focus(self, key: str | None) -> None:
        self._session.focus = key
        if key in self._session.live_events:
            self._relay.progressed(key, self._session.live_events[key], again=True)

    def run(self, keys: list[str], cause: str, fresh: bool, trials: int | None = None) -> None:
        session = self._session
        if fresh and session.settings.offline:
            raise StudioError("A fresh run needs live calls, and the studio was started with --offline.")
        for key in keys:
            self._held.pop(key, None)
        batch = session.run(keys, cause, fresh=fresh)
        batch.trials = trials

    def saved(self, path: str) -> None:
        """The user saved from the studio, which reruns even while watching is paused."""
        self.on_paths({path})
        held_by_it = [key for key, paths in self._held.items() if path in paths]
        self._release_held(held_by_it, f"saved {os.path.basename(path)}")

    def cancel(self) -> None:
        self.blaming.stop()
        self._session.cancel()

    def confirm(self) -> None:
        self._relay.confirming.start()

    def pause(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        if not is_paused:
            self._release_held(list(self._held), "resumed")

    def stop_running(self) -> int:
        """Before quitting. Gives the number of paid calls whose replies have yet to come."""
        self._is_paused = True
        self.cancel()
        return self._session.consent.budget.paid_in_flight

    async def finish_paid_calls(self) -> None:
        await self._session.consent.budget.no_paid_call_in_flight.wait()

    async def abandon_calls(self) -> None:
        await self._session.workspaces.abandon_calls()

    def answer(self, approved: bool) -> None:
        if self._relay.answer and not self._relay.answer.done():
            self._relay.answer.set_result(approved)

    def models(self, key: str) -> list[str]:
        """Models that the project names, then its providers."""
        project = self._session.loader.project(self._session.cases[key].file.root)
        named = [*project.spec.tiers.values(), *filter(None, [project.spec.judge])]
        return list(dict.fromkeys([*named, *(f"{name}:" for name in (*project.spec.providers, *project.providers))]))

    def switch_model(self, model: str | None) -> None:
        session = self._session
        if session.fixtures:
            session.loader.project(next(iter(session.fixtures.values())).root).check_override(model)
        session.settings.model = model
        self.blaming.stop()
        session.consent.withdraw()
        session.loader.use_model(model)
        keys = [case.key for case in session.case_list]
        self.run(keys, f"switched to {model or 'the models of the suites'}", False)

    def variants(self) -> list[str]:
        return declared_variants(self._session.fixtures.values())

    def switch_variants(self, variants: list[str]) -> None:
        session = self._session
        for root in {file.root for file in session.fixtures.values()}:
            for variant in variants:
                session.loader.project(root).check_override(parts_of(variant).model)
        if variants != session.settings.variants:
            self.run(session.use_variants(variants), "switched variants", False)

    def _history(self, key: str) -> History:
        return self._session.workspaces[self._session.cases[key].file.root].history

    def baseline(self, key: str) -> tuple[FixtureResult, str] | None:
        baseline = self._session.baseline_of(key)
        if baseline and baseline.result.trials and baseline.result is not self._session.results.get(key):
            return baseline.result, f"baseline ({baseline.name})"
        now = self._session.results.get(key)
        for past in self.past_results(key)[1:]:
            if past.verdict != "error":
                result = self.past_result(key, past.id)
                if not (now and self._session.baselines.is_another_row(result.row_hash, now)):
                    return result, f"run {past.run}"
        return None

    def handoff(self, keys: list[str]) -> str:
        session = self._session
        current = [key for key in keys if key in session.results and key not in session.unsettled]
        sections = []
        for group in group_by_cause((key, self._relay.triages[key]) for key in current):
            example = session.results[session.focus if session.focus in group.members else next(iter(group.members))]
            lines = cause_markdown(group, example, session.cases[example.key].file.root, session.settings)
            sections.append("\n".join(lines) + "\n")
        if not sections:
            raise StudioError("There is nothing to hand off: no current result here fails or has changed.")
        return "\n".join(sections)

    def past_results(self, key: str) -> list[PastResult]:
        return self._history(key).of_fixture(key)

    def past_result(self, key: str, result_id: int) -> FixtureResult:
        result = self._history(key).result(result_id)
        if not result:
            raise StudioError("That run is no longer stored.")
        return result

    def pin(self, key: str, run: int | None) -> None:
        """Without a `run`, pins every fixture's latest result, since a run after a save holds only a few."""
        session = self._session
        history = self._history(key)
        if run is None:
            root = session.cases[key].file.root
            current = [result for result in session.ordered_results() if result.key not in session.unsettled]
            is_stored = history.pin_results([each for each in current if session.cases[each.key].file.root == root])
        else:
            is_stored = history.pin_run(run)
        if not is_stored:
            raise StudioError("Nothing was pinned: there is no current result, or the store cannot be written.")
        if run is None:
            session.files.take_originals_anew()
        self._relay.rebase()

    def exchange(self, key: str, reference: RequestRef) -> tuple[Json, Json]:
        replies = self._session.workspaces[self._session.cases[key].file.root].replies
        return replies.exchange(reference, key)
