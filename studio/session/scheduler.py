"""Which case runs when. Each case belongs to at most one batch, the newest that asked for it."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from studio.domain.case import BrokenFixture, Case
from studio.domain.results import FixtureResult, Verdict
from studio.session.consent import Bill
from studio.store.history import History, OpenRun

Loaded = dict[str, Case | BrokenFixture]
"""What a fixture file gives: by key, each case or its problems."""
_HEAD_START_SECONDS = 0.08
_HEAD_START_SLICES = 8


@dataclass(eq=False)
class Batch:
    cause: str
    bill: Bill
    remaining: set[str] = field(default_factory=set)
    """The keys of the cases that it has yet to finish. A newer batch can take some away."""
    queue: deque[str] = field(default_factory=deque)
    can_start_more: asyncio.Event = field(default_factory=asyncio.Event)
    loading: dict[str, asyncio.Task[Loaded]] = field(default_factory=dict)
    """By fixture, so that the cases of one file share one load."""
    results: dict[str, FixtureResult] = field(default_factory=dict)
    before: dict[str, Verdict] = field(default_factory=dict)
    """The verdicts that its results have replaced."""
    edited: set[str] = field(default_factory=set)
    """The cases among those whose fixture has been changed since."""
    removed: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    """Cases that have stopped at a paid call."""
    stored: dict[str, OpenRun] = field(default_factory=dict)
    """Its row in the history of each project."""
    trials: int | None = None
    """In place of what the fixtures and the command line say."""
    may_rescore: bool = False
    is_recorded: bool = True


class Ranking:
    """A case that passes now, but has failed before, is the likeliest to break."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._read: set[History] = set()

    def note(self, result: FixtureResult) -> None:
        if result.verdict in ("failed", "scored"):
            self._failures[result.key] += 1

    def likeliest_first(
        self, keys: list[str], results: Mapping[str, FixtureResult], histories: Iterable[History]
    ) -> list[str]:
        """By earlier failures for each model call that a case takes, and otherwise in the order given."""
        for history in set(histories) - self._read:
            self._read.add(history)
            self._failures |= history.count_failures()

        def failures_per_call(key: str) -> float:
            result = results.get(key)
            if result is None or result.verdict != "passed":
                return 0
            return self._failures[key] / max(1, result.usage.live + result.usage.replayed)

        return sorted(keys, key=failures_per_call, reverse=True)


class Scheduler:
    def __init__(self, on_settled: Callable[[Batch], None]) -> None:
        self.batches: dict[Batch, asyncio.Task[None]] = {}
        self.owners: dict[str, Batch] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._on_settled = on_settled

    def start(self, batch: Batch, keys: list[str], work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Gives `keys`, which no batch may own, to a batch, and runs `work` for as long as the batch has any left."""
        self.add(batch, keys)
        task = self.batches[batch] = asyncio.create_task(work())
        task.add_done_callback(lambda _: self._settle(batch))

    def add(self, batch: Batch, keys: list[str]) -> None:
        """Puts cases at the front of a batch's queue."""
        self.owners |= dict.fromkeys(keys, batch)
        batch.remaining.update(keys)
        batch.queue.extendleft(reversed(keys))
        batch.can_start_more.set()

    def finish(self, key: str) -> None:
        self.owners.pop(key).remaining.discard(key)
        self._running.pop(key, None)

    def release(self, keys: Iterable[str]) -> list[asyncio.Task[None]]:
        """Takes cases from their batches. Gives the tasks that it had to cancel."""
        cancelled = []
        for key in keys:
            if batch := self.owners.pop(key, None):
                batch.remaining.discard(key)
                if not batch.remaining:
                    self.batches[batch].cancel()
            if task := self._running.pop(key, None):
                task.cancel()
                cancelled.append(task)
        return cancelled

    async def wait(self) -> None:
        while self.batches:
            await asyncio.wait(self.batches.values())

    def _settle(self, batch: Batch) -> None:
        del self.batches[batch]
        self._on_settled(batch)

    async def drain(
        self, batch: Batch, run_case: Callable[[str], Coroutine[Any, Any, None]], concurrency: int, focus: str | None
    ) -> None:
        """Runs a batch's queue until it is empty. The case in `focus`, if it is first, gets a head start."""
        active: set[asyncio.Task[None]] = set()

        def on_done(task: asyncio.Task[None]) -> None:
            active.discard(task)
            batch.can_start_more.set()

        def start_cases(limit: int) -> None:
            while batch.queue and len(active) < limit:
                key = batch.queue.popleft()
                if key in batch.remaining:
                    task = self._running[key] = asyncio.create_task(run_case(key))
                    task.add_done_callback(on_done)
                    active.add(task)

        if len(batch.queue) > 1 and batch.queue[0] == focus:
            start_cases(1)
            await _head_start(active)
        start_cases(concurrency)
        while active:
            await batch.can_start_more.wait()
            batch.can_start_more.clear()
            start_cases(concurrency)


async def _head_start(active: set[asyncio.Task[None]]) -> None:
    # In slices, so that a blocking import cannot use it up.
    for _ in range(_HEAD_START_SLICES):
        if active:
            await asyncio.wait(active, timeout=_HEAD_START_SECONDS / _HEAD_START_SLICES)
