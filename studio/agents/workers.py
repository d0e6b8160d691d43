"""Workers: library templates that do not fork. Each serves a conversation itself, and then goes back to how it was."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from studio.agents.child import Exited
from studio.agents.host_processes import HostProcess
from studio.agents.observing import Journal, Readings
from studio.agents.templates import Template

CORES = max(2, os.cpu_count() or 1)
_MOST = 4 * CORES
"""The cores can hardly keep up with more, and each costs an import."""
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_GO_BACK = 5


@dataclass(kw_only=True)
class Loan(HostProcess):
    """A worker, while it is a host."""

    is_used: bool
    """It has served before."""
    give_back: Callable[[], Awaitable[None]]
    worker: Template

    async def stop(self) -> None:
        await super().stop()
        await self.worker.stop()


class Workers:
    """Those of one agent that have no conversation. They all hold the same libraries."""

    def __init__(self, start: Callable[[], Awaitable[Template]], libraries: dict[str, str]) -> None:
        """`libraries` grows as conversations show what they import."""
        self.are_unfit = False
        """One could not import the libraries."""
        self.are_outdated = False
        """A file that the libraries read has changed."""
        self._start = start
        self._libraries = libraries
        self._ready: list[Template] = []
        self._preparing: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._is_closed = False
        self._lent: list[Template] = []

    def __len__(self) -> int:
        return len(self._ready) + len(self._preparing)

    def _prepare(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._preparing.add(task)
        task.add_done_callback(self._preparing.discard)
        task.add_done_callback(lambda _: self._changed.set())

    async def _import(self) -> None:
        try:
            worker = await self._start()
            async with worker.stopped_on_failure():
                while worker.load(self._libraries):
                    await worker.is_current()
                worker.take_checkpoint()
                await worker.is_current()
                self._ready.insert(0, worker)
        except Exception:
            self.are_unfit = True  # A new process will show why.

    async def _go_back(self, worker: Template) -> None:
        with suppress(Exited, TimeoutError):
            async with worker.stopped_on_failure(), asyncio.timeout(_SECONDS_TO_GO_BACK):
                await worker.go_back()
                self._ready.append(worker)

    def add(self) -> None:
        self._prepare(self._import())

    async def _take_back(self, worker: Template, journal: Journal) -> None:
        self._lent = [other for other in self._lent if other is not worker]
        journal.catch_up()
        journal.close()
        if self._is_closed or journal.has_spawned:
            await worker.stop()
        else:
            self._prepare(self._go_back(worker))
            await asyncio.sleep(0)  # A task that is cancelled before it has begun would not end the process.

    def _are_enough(self) -> bool:
        self._lent = [worker for worker in self._lent if worker.is_running]
        return len(self) + len(self._lent) >= _MOST

    async def _take(self, computing: Callable[[], int]) -> Template | None:
        """The first that is ready. `computing` counts the conversations that do not wait for their model.

        An import costs as much as dozens of conversations, so a worker is added only where a core is idle.
        """
        while not (self._ready or self.are_unfit or self._is_closed):
            if not self._preparing and not computing() and not self._are_enough():
                self.add()
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS):
                    await self._changed.wait()
            if (
                not self._ready
                and not self._is_closed
                and len(self._preparing) + computing() < CORES
                and not self._are_enough()
            ):
                self.add()
        return self._ready.pop() if self._ready else None

    async def lend(self, readings: Readings, computing: Callable[[], int]) -> Loan | None:
        while worker := await self._take(computing):
            with suppress(Exited):
                async with worker.stopped_on_failure():
                    worker.load(self._libraries)
                    self.are_outdated = not await worker.is_current()
                if self.are_outdated:
                    await worker.stop()
                    return None
                is_used = worker.has_been_lent
                host = worker.lend(readings)
                self._lent.append(worker)
                assert host.journal
                give_back = partial(self._take_back, worker, host.journal)
                return Loan(
                    host.child, host.environment, host.journal, is_used=is_used, give_back=give_back, worker=worker
                )
        return None

    async def keep_only(self, count: int) -> None:
        """Ends first those that are furthest from ready."""
        tasks = list(self._preparing)[max(0, count - len(self._ready)) :]
        for task in tasks:
            task.cancel()
        surplus = [self._ready.pop(0) for _ in range(len(self._ready) - count)]
        await asyncio.gather(*tasks, *(worker.stop() for worker in surplus), return_exceptions=True)

    async def close(self) -> None:
        self._is_closed = True
        await self.keep_only(0)
