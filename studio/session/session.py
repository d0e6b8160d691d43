"""The cases of one command or one sitting, run in batches."""

import asyncio
import os
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakSet

from studio.agents.hosting import Hosting
from studio.domain.case import BrokenFixture, Case, outcomes_by_id
from studio.domain.case_ids import FixtureFile, ListedCase, export_name
from studio.domain.events import Event
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Verdict, worst
from studio.domain.settings import Settings
from studio.domain.suite import ProjectSpec
from studio.domain.triage import Triage
from studio.loading.discovery import discover, in_order, may_have_rows
from studio.loading.files import Dependent, FileTracker
from studio.loading.fixtures import SkippedCase
from studio.loading.loader import Loader
from studio.models.spending import PaymentNeeded, RunState
from studio.reports.summary import Skipped
from studio.reports.triage import triage
from studio.session.baselines import AgentKeeper, Baseline, Baselines
from studio.session.case_list import CaseList, ListChange, Results, TableRows
from studio.session.case_runner import CaseRunner, Job, failure
from studio.session.consent import Bill, Consent, LastRun
from studio.session.listener import Listener
from studio.session.scheduler import Batch, Loaded, Ranking, Scheduler
from studio.session.tasks import Background
from studio.session.workspace import Workspaces
from studio.store.exported import export_path
from studio.store.history import History, OpenRun

T = TypeVar("T")
_RESULTS_PER_WRITE = 200


def _our_own_bug(error: Exception) -> Problem:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Problem(f"a bug in the studio: {type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}")


class Session:
    """Everything here knows a case by its key. A front end learns what happens through its `listener`."""

    def __init__(self, settings: Settings, listener: Listener, *, watching: bool = False) -> None:
        self.settings = settings
        self.listener = listener
        self.files = FileTracker()
        self.hosting = Hosting(self.files, settings.offline)
        self.loader = Loader(self.files, self.hosting, settings.model, settings.variants)
        self.consent = Consent(listener, settings.max_calls, lambda: self.limits, watching, self._last_run)
        self.workspaces = Workspaces(self.consent.budget, lambda: self.concurrency, listener.notice)
        self.case_list = CaseList(settings.variants)
        self.loader.keyword = settings.keyword
        self.rows = TableRows(self.loader, self.case_list)
        self.baselines = Baselines(settings.model, self.rows.hashes_beside)
        self.results = Results()
        self.untagged: set[str] = set()
        """Cases that --tag leaves out. They are watched still, since a save can add the tag."""
        self.skipped: dict[str, Skipped] = {}
        """Cases whose fixture has `skip`. They stay listed, and have no result."""
        self._keeper = AgentKeeper(self.files, self.hosting.journals, self.redacted)
        self.runner = CaseRunner(self.hosting, lambda: self.concurrency)
        self.stale: set[str] = set()
        """Cases whose results may no longer hold, and that nothing is running."""
        self.focus: str | None = None
        """The case on screen. It runs first, and its replies stream."""
        self.live_events: dict[str, list[Event]] = {}
        self.on_idle: Callable[[], None] = lambda: None
        self._is_watching = watching
        self._backgrounds: WeakSet[Background] = WeakSet()
        self._ranking = Ranking()
        self._scheduler = Scheduler(self._settle)

    @property
    def fixtures(self) -> dict[str, FixtureFile]:
        return self.case_list.discovery.fixtures

    @property
    def cases(self) -> dict[str, ListedCase]:
        return self.case_list.by_key

    @property
    def verdict(self) -> Verdict:
        return worst(+self.results.verdicts)

    @property
    def limits(self) -> ProjectSpec:
        """Session-wide limits come from the first fixture's project."""
        with suppress(StudioError, StopIteration):
            return self.loader.project(next(iter(self.fixtures.values())).root).spec
        return ProjectSpec.model_validate({})

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency or self.limits.concurrency

    def redacted(self, value: T) -> T:
        """Takes keys out. Results pass through here as they finish, and so must whatever else leaves the session."""
        for redactor in self.loader.redactors.values():
            value = redactor.value(value)
        return value

    def listed_cases(self) -> list[ListedCase]:
        return [case for case in self.case_list if case.key not in self.untagged]

    def ordered_results(self) -> list[FixtureResult]:
        return [self.results[case.key] for case in self.case_list if case.key in self.results]

    def ordered_skipped(self) -> list[Skipped]:
        return sorted(self.skipped.values(), key=lambda each: in_order(each.key))

    def history_of(self, key: str) -> History | None:
        """None if the case is gone, or its store cannot be opened."""
        with suppress(StudioError, KeyError):
            return self.workspaces[self.cases[key].file.root].history
        return None

    def _last_run(self, key: str) -> LastRun | None:
        result = self.results.get(key)
        with suppress(StudioError, KeyError):
            root = self.cases[key].file.root
            if result is None or result.verdict == "error":
                result = self.workspaces[root].history.last_graded(key)
            if result:
                return LastRun(result, self.loader.project(root))
        return None

    def baseline_of(self, key: str) -> Baseline | None:
        with suppress(StudioError, KeyError):  # The case is gone, or its store cannot be opened.
            return self.baselines.of(key, self.workspaces[self.cases[key].file.root], self.results.get(key))
        return None

    def follow_commits(self) -> bool:
        """Takes the baselines anew after a commit or a checkout, and says whether there was one."""
        moved = [workspace for workspace in self.workspaces if workspace.last_commit.refresh()]
        for key, result in self.results.items() if moved else ():
            with suppress(StudioError):
                self.baselines.note(result, self.workspaces[self.cases[key].file.root], has_new_commit=True)
        return bool(moved)

    def triage(self, result: FixtureResult) -> Triage:
        return triage(result, *self.baseline_of(result.key) or ())

    def is_selected(self, key: str, tags: list[str] | None) -> bool:
        is_selected = self.settings.selects_tags(tags)
        if is_selected == (key in self.untagged):
            self.untagged ^= {key}
            self.listener.list_changed()
        return is_selected

    @property
    def is_idle(self) -> bool:
        return not self._scheduler.batches

    @property
    def waiting(self) -> int:
        """How many cases are queued or running."""
        return len(self._scheduler.owners)

    @property
    def unsettled(self) -> set[str]:
        """Cases whose results are out of date, or about to be replaced."""
        return self.stale | self._scheduler.owners.keys()

    def is_settled(self, key: str) -> bool:
        return key not in self.stale and key not in self._scheduler.owners

    def background(self) -> Background:
        """For tasks that must have ended before the session closes."""
        tasks = Background()
        self._backgrounds.add(tasks)
        return tasks

    def discover(self) -> ListChange:
        """Looks for fixtures again."""
        before = self.fixtures
        change = self.case_list.use_discovery(discover(self.settings.paths, self.settings.keyword))
        for fixture in before.keys() - self.fixtures.keys():
            self.files.forget(Dependent.fixture(before[fixture]))
        self.apply(change)
        return change

    def use_variants(self, variants: list[str]) -> list[str]:
        """Lists the cases of these variants in place of the present ones. Gives those that are new, to be run."""
        self.settings.variants = variants
        self.loader.variants = variants
        interrupted = list(self._scheduler.owners)
        self.cancel()  # Their batches have loaded the former variants.
        change = self.case_list.use_variants(variants)
        self.apply(change)
        return change.added + interrupted

    async def list_rows(self, file: FixtureFile) -> None:
        """Lists a fixture's rows without running them."""
        if may_have_rows(file):
            outcomes = outcomes_by_id(file.id, await self.loader.load(file))
            self.apply(self.case_list.use_loaded(file, list(outcomes)))

    def apply(self, change: ListChange) -> None:
        self._release(change.removed)
        for key in change.removed:
            self.results.put(key, None)
            self.skipped.pop(key, None)
        if change.added or change.removed:
            self.listener.list_changed()

    def run(self, keys: Iterable[str], cause: str, *, fresh: bool = False, after: Batch | None = None) -> Batch:
        """Starts a batch. It takes its cases from any older one. `after`: it goes on with that batch's run."""
        wanted = [key for key in keys if key in self.cases]
        if self._is_watching and len(wanted) > 1 and self.results:
            wanted = self._ranking.likeliest_first(wanted, self.results, (each.history for each in self.workspaces))
        wanted.sort(key=lambda key: key != self.focus)
        self._release(wanted)
        self.rows.forget(wanted)
        self.stale.difference_update(wanted)
        batch = Batch(cause, Bill(RunState(fresh=fresh, offline=self.settings.offline)))
        if after:
            batch.bill.run = after.bill.run
            batch.stored = after.stored
        else:
            self.hosting.try_imports_again()
            for workspace in self.workspaces:
                workspace.refresh()
            if self._is_watching and self.follow_commits():
                self.listener.rebased()
        self._scheduler.start(batch, wanted, partial(self._run_batch, batch))
        self.listener.queued(wanted)
        self.listener.began(batch)
        return batch

    def run_all(self, cause: str, *, fresh: bool = False) -> Batch:
        return self.run([case.key for case in self.case_list], cause, fresh=fresh)

    async def wait(self) -> None:
        await self._scheduler.wait()

    def cancel(self) -> None:
        keys = list(self._scheduler.owners)
        self._leave_unrun(keys)
        self.listener.cancelled(keys)

    def mark_outdated(self, keys: list[str]) -> None:
        self._leave_unrun(keys)
        self.listener.outdated(keys)

    def _leave_unrun(self, keys: list[str]) -> None:
        self._release(keys)
        self.stale.update(keys)
        for key in keys:
            # A fixture that has never been loaded must be watched too, so that its next save runs it.
            file = self.cases[key].file
            if not self.files.read_by(Dependent.fixture(file)):
                self.files.depend_on(file.path, Dependent.fixture(file))
                self.files.expire(Dependent.fixture(file))

    def _release(self, keys: list[str]) -> list[asyncio.Task[None]]:
        for key in keys:
            self.live_events.pop(key, None)
        return self._scheduler.release(keys)

    async def _run_batch(self, batch: Batch) -> None:
        if self.consent.allowance(len(batch.remaining)):
            # It might pay without a question, and that depends on its trials.
            loads = {self._load(self.cases[key].file, batch) for key in batch.remaining}
            await asyncio.gather(*loads, return_exceptions=True)
        conversations = batch.bill.count(batch.remaining)
        batch.bill.run.payees = self.consent.allowance(conversations + self._paying_unasked(batch))
        while batch.queue:
            await self._scheduler.drain(batch, partial(self._run_case, batch), self.concurrency, self.focus)
            held = [key for key in batch.held if key in batch.remaining]
            batch.held = []
            if held:
                await self.consent.decide(batch.bill, held, self._paying_unasked(batch))
                batch.queue.extend(held)

    def _paying_unasked(self, beside: Batch) -> int:
        """Many files saved at once, as by a switch of branch, can arrive as several small batches."""
        others = [batch for batch in self._scheduler.batches if batch is not beside and not batch.bill.is_approved]
        return sum(batch.bill.count(batch.remaining) for batch in others if batch.bill.run.payees)

    def _load(self, file: FixtureFile, batch: Batch) -> asyncio.Task[Loaded]:
        if file.id not in batch.loading:
            batch.loading[file.id] = asyncio.create_task(self._load_and_list(file, batch))
        return batch.loading[file.id]

    async def _load_and_list(self, file: FixtureFile, batch: Batch) -> Loaded:
        """Cases that the file has gained join the batch, and those that it has lost leave the session."""
        outcomes = await self.rows.load_some(file, batch.remaining)
        if outcomes is None:
            outcomes = outcomes_by_id(file.id, await self.loader.load(file))
            if not batch.remaining.isdisjoint(self.case_list.keys_of([file.id])):
                change = self.case_list.use_loaded(file, list(outcomes))
                self._scheduler.add(batch, change.added)
                batch.removed += [key for key in change.removed if key in self.results]
                self.apply(change)
        self.rows.note_loaded(file, (each for each in outcomes if each.key in batch.remaining))
        cases = [each for each in outcomes.values() if isinstance(each, Case)]
        for case in cases:
            batch.bill.conversations[case.id.key] = batch.trials or self.settings.trials or case.trials
            if self._is_watching and (case.routes or case.suite.judges):
                exported = export_path(file.root, export_name(case.id.name, case.id.variant))
                self.files.depend_on(str(exported), Dependent.fixture(file))
        return {each.key: outcome for each, outcome in outcomes.items()}

    async def _run_case(self, batch: Batch, key: str) -> None:
        listed = self.cases[key]
        try:
            loaded = await asyncio.shield(self._load(listed.file, batch))
            result = await self._result_of(listed, loaded, batch)
        except PaymentNeeded as needed:
            case = loaded[key]
            assert isinstance(case, Case)
            batch.held.append(key)
            batch.bill.note_need(needed.payee, case)
            self.listener.queued([key])
            return
        except StudioError as error:
            result = failure(listed, error.problems)
        except Exception as error:  # A fault of ours should cost one case, not the sitting.
            result = failure(listed, [_our_own_bug(error)])
        if self._scheduler.owners.get(key) is batch:
            self._finish(listed, batch, self.redacted(result))

    async def _result_of(self, listed: ListedCase, loaded: Loaded, batch: Batch) -> FixtureResult | None:
        """None for a case that --tag leaves out, or that is skipped."""
        case = loaded[listed.key]
        self.skipped.pop(listed.key, None)
        if not self.is_selected(listed.key, case.tags):
            return None
        if isinstance(case, SkippedCase):
            suite = listed.file.id.partition("/")[0]
            skipped = Skipped(case.id.name, suite, case.source.file, case.reason, case.id.variant, case.tags)
            self.skipped[listed.key] = self.redacted(skipped)
            self.listener.list_changed()
            return None
        self.listener.started(listed.key)
        if isinstance(case, BrokenFixture):
            return failure(listed, case.problems, case.tags)
        job = self._job(case, batch)
        result = await self.runner.run(job)
        agent = self._keeper.agent_of(case.suite, self.settings.model)
        job.workspace.history.agents.note(agent)
        result.agent = agent.id
        result.files = self._keeper.other_files(case, agent)
        result.fixture_hash = self._keeper.fixture_hash(case, result.files)
        return result

    def _job(self, case: Case, batch: Batch) -> Job:
        key = case.id.key

        def on_events(events: list[Event]) -> None:
            if key in batch.remaining:
                self.live_events[key] = events
                if key == self.focus:
                    self.listener.progressed(key, events)

        def streamer() -> Callable[[str], None] | None:
            return partial(self.listener.streamed, key) if key == self.focus else None

        workspace = self.workspaces[case.file.root]
        trials = batch.trials or self.settings.trials or case.trials
        return Job(case, workspace, batch.bill.run, trials, batch.may_rescore, on_events, streamer)

    def _finish(self, listed: ListedCase, batch: Batch, result: FixtureResult | None) -> None:
        key = listed.key
        self._scheduler.finish(key)
        self.live_events.pop(key, None)
        if listed.id.row is None and batch.remaining.isdisjoint(self.case_list.keys_of([listed.file.id])):
            del batch.loading[listed.file.id]  # No other case needs it, and 10,000 loaded files would add up.
        if key in self.results:
            batch.before[key] = self.results[key].verdict
            if result is None:
                batch.removed.append(key)
            elif result.has_other_fixture(self.results[key]):
                batch.edited.add(key)
        self.results.put(key, result)
        if result is None:
            return
        result.row_hash = self.rows.hash_of(key)
        batch.results[key] = result
        if self._is_watching:
            self._ranking.note(result)
            before = None
            with suppress(StudioError):  # A store that does not open is already the case's error.
                before = self.baselines.note(result, self.workspaces[listed.file.root])
            if result.row_hash:  # Another row may have had its number.
                batch.before.pop(key, None)
                batch.before |= {key: before} if before else {}
        self.listener.finished(result)
        if batch.is_recorded:
            stored = batch.stored.setdefault(listed.file.root, OpenRun(batch.cause))
            stored.pending.append(result)
            if len(stored.pending) >= _RESULTS_PER_WRITE:
                self.workspaces.save(batch.stored)

    def _settle(self, batch: Batch) -> None:
        for loading in batch.loading.values():
            loading.cancel()
        try:
            for warning in self.rows.new_warnings():
                self.listener.notice(warning)
            self.listener.settled(batch)
        finally:
            self.workspaces.save(batch.stored)
        for workspace in self.workspaces:
            workspace.history.prune(self.limits.history_megabytes)
        if self.is_idle:
            self.on_idle()

    async def close(self) -> None:
        """Waits for the paid calls in flight, unless it is cancelled."""
        stopping = self._release(list(self._scheduler.owners))
        try:
            await asyncio.gather(*(tasks.close() for tasks in self._backgrounds))
            await asyncio.gather(*stopping, self.wait(), self.loader.close(), return_exceptions=True)
            await self.workspaces.wait_for_calls()
        finally:
            await asyncio.gather(self.workspaces.close(), self.hosting.close(), self.runner.close())
