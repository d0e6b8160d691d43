"""The fixtures of one command or one sitting: runs them in batches, and keeps their latest results."""

import asyncio
import os
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from studio.agents.hosting import Hosting
from studio.domain.events import Event
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Verdict, worst
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.loading.case import Broken, Case
from studio.loading.discovery import Discovery, Found, discover
from studio.loading.files import Files, Reader
from studio.loading.loader import Loader
from studio.loading.project import ProjectSpec
from studio.models.live import LiveCalls
from studio.models.spending import PaymentNeeded, Round
from studio.session.consent import Consent, payees_of
from studio.session.listener import Batch, Listener
from studio.session.runner import Job, Runner, failure
from studio.session.workspace import Workspace
from studio.store.exported import export_path
from studio.store.history import OpenRun

T = TypeVar("T")
_RESULTS_PER_WRITE = 200
_HEAD_START_SECONDS = 0.08
_SECONDS_FOR_FREE_CALLS = 1.0


class Session:
    def __init__(self, settings: Settings, listener: Listener, *, watching: bool = False) -> None:
        self.settings, self.listener = settings, listener
        self.files = Files()
        self.hosting = Hosting(self.files)
        self.loader = Loader(self.files, self.hosting, settings.model)
        self.runner = Runner(self.hosting, lambda: self.concurrency)
        self.consent = Consent(listener, settings.max_calls, lambda: self.limits, watching)
        self.discovery = Discovery()
        self.results: dict[str, FixtureResult] = {}
        self.verdicts: Counter[Verdict] = Counter()
        self.untagged: set[str] = set()
        """Fixtures that --tag leaves out. They are watched still, since a save can add the tag."""
        self.stale: set[str] = set()
        """Fixtures whose results may no longer hold, and that nothing is running."""
        self.on_idle: Callable[[], None] = lambda: None
        self.focus: str | None = None
        self.live_events: dict[str, list[Event]] = {}
        self._live = LiveCalls(self.consent.budget, lambda: self.concurrency)
        self._workspaces: dict[str, Workspace] = {}
        self._batches: dict[Batch, asyncio.Task[None]] = {}
        self._owner: dict[str, Batch] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    @property
    def fixtures(self) -> dict[str, Found]:
        return self.discovery.fixtures

    @property
    def verdict(self) -> Verdict:
        return worst(+self.verdicts)

    @property
    def limits(self) -> ProjectSpec:
        """Session-wide limits come from the first fixture's project."""
        with suppress(StudioError, StopIteration):
            return self.loader.project(next(iter(self.fixtures.values())).root).spec
        return ProjectSpec.model_validate({})

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency or self.limits.concurrency

    def workspace(self, root: str) -> Workspace:
        if root not in self._workspaces:
            self._workspaces[root] = Workspace(root, self._live, self.consent.budget, self.listener.notice)
        return self._workspaces[root]

    @property
    def is_idle(self) -> bool:
        return not self._batches

    @property
    def workspaces(self) -> list[Workspace]:
        return list(self._workspaces.values())

    @property
    def unsettled(self) -> set[str]:
        """Fixtures whose results are out of date, or about to be replaced."""
        return self.stale | self._owner.keys()

    def redacted(self, value: T) -> T:
        """Takes keys out. Results pass through here as they finish, and so must whatever else leaves the session."""
        for redactor in self.loader.redactors.values():
            value = redactor.value(value)
        return value

    def ordered_results(self) -> list[FixtureResult]:
        return [self.results[key] for key in self.fixtures if key in self.results]

    def discover(self) -> tuple[list[str], list[str]]:
        """Looks for fixtures again. Gives those that are new, and those that are gone."""
        before, self.discovery = self.fixtures, discover(self.settings.paths, self.settings.keyword)
        new = [key for key, found in self.fixtures.items() if before.get(key) != found]
        gone = [key for key in before if key not in self.fixtures]
        self._release(gone)
        for key in gone:
            self._set_result(key, None)
            self.files.forget(Reader("fixture", key, before[key].root))
        if new or gone:
            self._announce()
        return new, gone

    def _announce(self) -> None:
        self.listener.listed([found for key, found in self.fixtures.items() if key not in self.untagged])

    def run(self, ids: Iterable[str], cause: str, *, fresh: bool = False, after: Batch | None = None) -> Batch:
        """Starts a batch. It takes its fixtures from any older one. `after`: it goes on with that batch's run."""
        wanted = sorted((key for key in ids if key in self.fixtures), key=lambda key: key != self.focus)
        self._release(wanted)
        self.stale.difference_update(wanted)
        batch = Batch(cause, Round(fresh=fresh, offline=self.settings.offline), set(wanted))
        if after:
            batch.run, batch.stored = after.run, after.stored
        else:
            for workspace in self._workspaces.values():
                workspace.refresh()
        self._owner |= dict.fromkeys(wanted, batch)
        self.listener.queued(wanted)
        self._batches[batch] = task = asyncio.create_task(self._run_batch(batch, wanted))
        task.add_done_callback(lambda _: self._settle(batch))
        return batch

    async def wait(self) -> None:
        while self._batches:
            await asyncio.wait(self._batches.values())

    def cancel(self) -> None:
        ids = list(self._owner)
        self._leave_unrun(ids)
        self.listener.cancelled(ids)

    def mark_outdated(self, ids: list[str]) -> None:
        self._leave_unrun(ids)
        self.listener.outdated(ids)

    def _leave_unrun(self, ids: list[str]) -> None:
        self._release(ids)
        self.stale.update(ids)
        for found in map(self.fixtures.__getitem__, ids):
            # One that has never been loaded must be watched too, so that its next save runs it.
            reader = Reader("fixture", found.id, found.root)
            if not self.files.read_by(reader):
                self.files.depend_on(found.path, reader)
                self.files.expire(reader)

    def _release(self, ids: list[str]) -> None:
        for key in ids:
            if batch := self._owner.pop(key, None):
                batch.remaining.discard(key)
                if not batch.remaining:
                    self._batches[batch].cancel()
            if task := self._running.pop(key, None):
                task.cancel()
            self.live_events.pop(key, None)

    async def _run_batch(self, batch: Batch, ids: list[str]) -> None:
        untagged = set(self.untagged) if self.settings.tags else None
        loaded = await self._count_conversations(batch, ids)
        batch.run.payees = self.consent.allowance(batch.count_conversations(ids) + self._paying_unasked(batch))
        while ids:
            queue = iter(ids)
            lead = _HEAD_START_SECONDS if ids[0] == self.focus else 0
            workers = range(min(len(ids), self.concurrency))
            await asyncio.gather(*(self._work(batch, queue, loaded, lead if number else 0) for number in workers))
            ids = [key for key in batch.held if key in batch.remaining]
            batch.held = []
            if ids:
                await self.consent.decide(batch, ids, self._paying_unasked(batch))
        if untagged is not None and untagged != self.untagged:
            self._announce()

    async def _count_conversations(self, batch: Batch, ids: list[str]) -> dict[str, Case | Broken]:
        """Loads a batch ahead if it might pay without a question, since that depends on its trials."""
        if not self.consent.allowance(len(ids)):
            return {}
        wanted = [key for key in ids if key in batch.remaining]
        outcomes = await asyncio.gather(
            *(self._load(self.fixtures[key], batch) for key in wanted), return_exceptions=True
        )
        return {key: each for key, each in zip(wanted, outcomes, strict=True) if not isinstance(each, BaseException)}

    async def _load(self, found: Found, batch: Batch) -> Case | Broken:
        loaded = await self.loader.load(found)
        if isinstance(loaded, Case):
            batch.conversations[found.id] = self.settings.trials or loaded.trials
            if loaded.routes or loaded.suite.judges:
                self.files.depend_on(str(export_path(found.root, found.id)), Reader("fixture", found.id, found.root))
        return loaded

    def _paying_unasked(self, beside: Batch) -> int:
        """Many files saved at once, as by a switch of branch, can arrive as several small batches."""
        others = [batch for batch in self._batches if batch is not beside and not batch.is_approved]
        return sum(batch.count_conversations(batch.remaining) for batch in others if batch.run.payees)

    async def _work(self, batch: Batch, queue: Iterator[str], loaded: dict[str, Case | Broken], delay: float) -> None:
        # In slices, so that a blocking import cannot use up the selected fixture's head start.
        for _ in range(8 if delay else 0):
            await asyncio.sleep(delay / 8)
        for key in queue:
            if key in batch.remaining:
                task = self._running[key] = asyncio.create_task(
                    self._run_fixture(self.fixtures[key], batch, loaded.get(key))
                )
                await asyncio.wait([task])

    async def _run_fixture(self, found: Found, batch: Batch, loaded: Case | Broken | None) -> None:
        key = found.id
        result = None
        try:
            loaded = loaded or await self._load(found, batch)
            if self.is_selected(key, loaded.tags):
                self.listener.started(key)
                if isinstance(loaded, Broken):
                    result = failure(found, loaded.problems, loaded.tags)
                else:
                    result = await self.runner.run(self.job(loaded, batch))
        except PaymentNeeded as needed:
            assert isinstance(loaded, Case)
            batch.held.append(key)
            batch.needed_payees.add(needed.payee)
            batch.likely_payees |= payees_of(loaded)
            self.listener.queued([key])
            return
        except StudioError as error:
            result = failure(found, error.problems)
        except Exception as error:  # A fault of ours should cost one fixture, not the sitting.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            result = failure(found, [Problem(f"a bug in the studio: {type(error).__name__} at {place}")])
        if self._owner.get(key) is batch:
            self._finish(found, batch, self.redacted(result))

    def is_selected(self, key: str, tags: list[str] | None) -> bool:
        # A fixture whose tags cannot be read may be one of those asked for, so its error shows.
        if not self.settings.tags or tags is None or not set(tags).isdisjoint(self.settings.tags):
            self.untagged.discard(key)
            return True
        self.untagged.add(key)
        return False

    def job(self, case: Case, batch: Batch) -> Job:
        key = case.found.id

        def on_events(events: list[Event]) -> None:
            if key in batch.remaining:
                self.live_events[key] = events
                if key == self.focus:
                    self.listener.progressed(key, events)

        def streamer() -> Callable[[str], None] | None:
            return partial(self.listener.streamed, key) if key == self.focus else None

        caller = self.workspace(case.found.root).caller
        return Job(case, caller, batch.run, self.settings.trials or case.trials, batch.may_rescore, on_events, streamer)

    def _set_result(self, key: str, result: FixtureResult | None) -> None:
        if old := self.results.pop(key, None):
            self.verdicts[old.verdict] -= 1
        if result:
            self.results[key] = result
            self.verdicts[result.verdict] += 1

    def _finish(self, found: Found, batch: Batch, result: FixtureResult | None) -> None:
        key = found.id
        del self._owner[key], self._running[key]
        self.live_events.pop(key, None)
        batch.remaining.discard(key)
        if key in self.results:
            batch.before[key] = self.results[key].verdict
            batch.removed += [] if result else [key]
        self._set_result(key, result)
        if result:
            batch.results[key] = result
            self.listener.finished(result)
        if result and batch.is_recorded:
            stored = batch.stored.get(found.root) or batch.stored.setdefault(found.root, OpenRun(batch.cause))
            stored.pending.append(result)
            if len(stored.pending) >= _RESULTS_PER_WRITE:
                self._store(batch)

    def _store(self, batch: Batch) -> None:
        for root, stored in batch.stored.items():
            with suppress(StudioError):  # A store that does not open is already each fixture's error.
                self.workspace(root).uses.save(stored.pending)
                self.workspace(root).history.save(stored)

    def _settle(self, batch: Batch) -> None:
        del self._batches[batch]
        try:
            self.listener.settled(batch)
        finally:
            self._store(batch)
        for workspace in self._workspaces.values():
            workspace.history.prune(self.limits.history_megabytes)
        if self.is_idle:
            self.on_idle()

    async def close(self) -> None:
        """Waits for the paid calls in flight, unless it is cancelled."""
        stopping = list(self._running.values())
        self._release(list(self._owner))
        try:
            await asyncio.gather(*stopping, self.wait(), self.loader.close(), return_exceptions=True)
            await self._wait_for_calls()
        finally:
            await self.abandon_calls()
            await asyncio.gather(self.hosting.close(), self.runner.close(), self._live.close())
            for workspace in self._workspaces.values():
                workspace.close()

    def _flights(self) -> list[asyncio.Task[Any]]:
        return [task for workspace in self._workspaces.values() for task in workspace.caller.in_flight]

    async def _wait_for_calls(self) -> None:
        budget = self.consent.budget
        if budget.paid_in_flight:
            calls = plural(budget.paid_in_flight, "paid call")
            self.listener.notice(f"Waiting for {calls} to finish, to keep the replies. Ctrl+C leaves at once.")
            await budget.no_paid_call_in_flight.wait()
        if flights := self._flights():
            await asyncio.wait(flights, timeout=_SECONDS_FOR_FREE_CALLS)

    async def abandon_calls(self) -> None:
        flights = self._flights()
        for task in flights:
            task.cancel()
        await asyncio.gather(*flights, return_exceptions=True)
