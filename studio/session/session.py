"""The fixtures of one command or one sitting: runs them in batches, and keeps their latest results."""

import asyncio
import os
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from studio.agents.hosting import Hosting
from studio.domain.events import Event
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Verdict, worst
from studio.domain.settings import Settings
from studio.loading.case import Broken, Case
from studio.loading.discovery import Discovery, Found, discover
from studio.loading.files import Files
from studio.loading.loader import Loader
from studio.loading.project import ProjectSpec
from studio.models.live import LiveCalls
from studio.models.spending import PaymentNeeded, Round
from studio.session.consent import Consent
from studio.session.listener import Batch, Listener
from studio.session.runner import Job, Runner, failure
from studio.session.workspace import Workspace
from studio.store.history import OpenRun

_RESULTS_PER_WRITE = 200
_HEAD_START_SECONDS = 0.08
_SECONDS_FOR_CALLS_IN_FLIGHT = 1.0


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
        if new or gone:
            self._announce()
        return new, gone

    def _announce(self) -> None:
        self.listener.listed([found for key, found in self.fixtures.items() if key not in self.untagged])

    def run(self, ids: Iterable[str], cause: str, *, fresh: bool = False, after: Batch | None = None) -> Batch:
        """Starts a batch. It takes its fixtures from any older one. `after`: it goes on with that batch's run."""
        wanted = sorted((key for key in ids if key in self.fixtures), key=lambda key: key != self.focus)
        self._release(wanted)
        batch = Batch(cause, Round(fresh=fresh, offline=self.settings.offline), set(wanted))
        if after:
            batch.run, batch.stored = after.run, after.stored
        else:
            for workspace in self._workspaces.values():
                workspace.database.refresh()
                workspace.replies.exported.reload()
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
        self._release(ids)
        self.listener.cancelled(ids)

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
        batch.run.may_pay = self.consent.covers(len(ids) + self._paying_unasked(batch))
        while ids:
            queue = iter(ids)
            lead = _HEAD_START_SECONDS if ids[0] == self.focus else 0
            workers = range(min(len(ids), self.concurrency))
            await asyncio.gather(*(self._work(batch, queue, lead if number else 0) for number in workers))
            held, batch.needs_payment = batch.needs_payment, {}
            if ids := [key for key in held if key in batch.remaining]:
                if not self.consent.covers(len(ids) + self._paying_unasked(batch)):
                    batch.is_approved = await self.consent.ask(len(ids), held.values())
                    batch.run.declined = not batch.is_approved
                batch.run.may_pay = not batch.run.declined
        if untagged is not None and untagged != self.untagged:
            self._announce()

    def _paying_unasked(self, beside: Batch) -> int:
        """Many files saved at once, as by a switch of branch, can arrive as several small batches."""
        others = (batch for batch in self._batches if batch is not beside)
        return sum(len(batch.remaining) for batch in others if batch.run.may_pay and not batch.is_approved)

    async def _work(self, batch: Batch, queue: Iterator[str], delay: float) -> None:
        # In slices, so that a blocking import cannot use up the selected fixture's head start.
        for _ in range(8 if delay else 0):
            await asyncio.sleep(delay / 8)
        for key in queue:
            if key in batch.remaining:
                task = self._running[key] = asyncio.create_task(self._run_fixture(self.fixtures[key], batch))
                await asyncio.wait([task])

    async def _run_fixture(self, found: Found, batch: Batch) -> None:
        key = found.id
        result = None
        try:
            loaded = await self.loader.load(found)
            if self.is_selected(key, loaded.tags):
                self.listener.started(key)
                if isinstance(loaded, Broken):
                    result = failure(found, loaded.problems, loaded.tags)
                else:
                    result = await self.runner.run(self.job(loaded, batch))
        except PaymentNeeded as needed:
            batch.needs_payment[key] = needed.model
            self.listener.queued([key])
            return
        except StudioError as error:
            result = failure(found, error.problems)
        except Exception as error:  # A fault of ours should cost one fixture, not the sitting.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            result = failure(found, [Problem(f"a bug in the studio: {type(error).__name__} at {place}")])
        if self._owner.get(key) is batch:
            self._finish(found, batch, result)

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
                self.workspace(root).history.save(stored)

    def _settle(self, batch: Batch) -> None:
        del self._batches[batch]
        try:
            self.listener.settled(batch)
        finally:
            self._store(batch)
        for workspace in self._workspaces.values():
            workspace.history.prune(self.limits.history_megabytes)

    async def close(self) -> None:
        stopping = list(self._running.values())
        self._release(list(self._owner))
        await asyncio.gather(*stopping, self.wait(), self.loader.close(), return_exceptions=True)
        if flights := [task for workspace in self._workspaces.values() for task in workspace.caller.in_flight]:
            for task in (await asyncio.wait(flights, timeout=_SECONDS_FOR_CALLS_IN_FLIGHT))[1]:
                task.cancel()
            await asyncio.gather(*flights, return_exceptions=True)
        await asyncio.gather(self.hosting.close(), self.runner.close(), self._live.close())
        for workspace in self._workspaces.values():
            workspace.close()
