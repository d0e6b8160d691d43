"""A preloader is a process that has done an agent's imports ahead of its conversations.

It forks a host for each. Where it cannot, it is *lent*: it serves a conversation itself, and goes back to how it was.
"""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from studio.agents.processes.child import Exited, drop
from studio.agents.processes.host_process import HostProcess, fork_process
from studio.agents.processes.journals import JournalReader, Journals, Readings

CORES = max(2, os.cpu_count() or 1)
_MOST = 4 * CORES
"""The cores can hardly keep up with more, and each costs an import."""
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_GO_BACK = 5


class Preloader:
    def __init__(self, process: HostProcess, journals: Journals) -> None:
        self.can_fork = False
        """As of the last `is_current`."""
        self.has_been_lent = False
        self._process = process
        self._journals = journals
        self._imported: set[str] = set()
        self._questions = itertools.count()
        self._spare: asyncio.Task[HostProcess] | None = None

    @property
    def is_running(self) -> bool:
        return self._process.child.is_running

    def load(self, libraries: dict[str, str]) -> bool:
        """Has it import those that it lacks, in the background. False if it lacks none."""
        if new := {name: reason for name, reason in libraries.items() if name not in self._imported}:
            self._imported.update(new)
            self._process.child.send({"operation": "load", "libraries": new})
        return bool(new)

    async def is_current(self) -> bool:
        """Whether all that it has read is unchanged. It waits for imports, and raises Exited if they failed."""
        key = f"state{next(self._questions)}"  # The answer to a cancelled question may still be on its way.
        self._process.child.send({"operation": "state", "key": key})
        self.can_fork = (await self._process.child.receive(lambda keys: key in keys))[key]
        return self._process.journal.is_current()

    async def _new_fork(self, readings: Readings) -> HostProcess:
        journal = self._journals.new_journal(readings, self._process.journal.command)
        try:
            return await fork_process(self._process, journal)
        except BaseException:
            journal.close()
            raise

    async def _new_spare(self) -> HostProcess:
        spare = await self._new_fork(self._process.journal.readings)
        spare.child.send({"operation": "ownPages"})
        return spare

    def fork_ahead(self) -> None:
        """Has the next `fork` made now, so that a save need not wait for it."""
        self._spare = self._spare or asyncio.create_task(self._new_spare())

    async def _take_spare(self) -> HostProcess | None:
        spare = self._spare
        self._spare = None
        if spare:
            with suppress(Exited, OSError):  # The preloader has ended.
                return await spare
        return None

    async def fork(self, readings: Readings) -> HostProcess:
        if spare := await self._take_spare():
            if spare.child.is_running:
                spare.journal.readings = readings
                return spare
            await spare.stop()
        return await self._new_fork(readings)

    def take_checkpoint(self) -> None:
        """Has it note ahead of its first conversation what it will go back to."""
        self._process.child.send({"operation": "checkpoint"})

    def lend(self, readings: Readings) -> HostProcess:
        """It is a host until it is told to `go_back`."""
        journal = self._journals.new_journal(readings, self._process.journal.command)
        self.has_been_lent = True
        self._process.child.send({"operation": "host", "journal": journal.path})
        return replace(self._process, journal=journal)

    async def go_back(self) -> None:
        """Raises Exited if the conversation has left something behind."""
        self._process.child.send({"operation": "goBack"})
        await self.is_current()

    @asynccontextmanager
    async def stopped_on_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._process.stop()
        if spare := await self._take_spare():
            await spare.stop()


async def split_off_preloader(host: HostProcess, journals: Journals) -> Preloader | None:
    """Makes a preloader of a host that has imported the agent's code and run none of it. A fork takes the host's place.

    None if its import has left something that forks cannot share.
    """
    journal = host.journal
    journal.catch_up()
    if journal.written or journal.has_unseen_inputs:
        return None
    with ExitStack() as unless_kept:
        own_journal = unless_kept.enter_context(closing(journals.new_journal(journal.readings, journal.command)))
        host.child.send({"operation": "preload", "journal": own_journal.path})
        if not (await host.child.receive(lambda keys: "isFit" in keys))["isFit"]:
            return None
        preloader = replace(host, journal=own_journal)
        fork = await fork_process(preloader, journal)
        unless_kept.pop_all()
    fork.child.log = preloader.child.log
    preloader.child.log = drop
    host.child = fork.child
    host.channel = fork.channel
    return Preloader(preloader, journals)


@dataclass(kw_only=True)
class LentProcess(HostProcess):
    """A preloader, while it is a host."""

    is_used: bool
    """It has served before."""
    give_back: Callable[[], Awaitable[None]]
    preloader: Preloader

    async def stop(self) -> None:
        await super().stop()
        await self.preloader.stop()


class ReusedPreloaders:
    """Those of one agent that serve its conversations in turn. They all hold the same libraries."""

    def __init__(self, start: Callable[[], Awaitable[Preloader]], libraries: dict[str, str]) -> None:
        """`libraries` grows as conversations show what they import."""
        self.are_unfit = False
        """One could not import the libraries."""
        self.are_outdated = False
        """A file that the libraries read has changed."""
        self._start = start
        self._libraries = libraries
        self._ready: list[Preloader] = []
        self._preparing: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._is_closed = False
        self._lent: list[Preloader] = []

    def __len__(self) -> int:
        return len(self._ready) + len(self._preparing)

    def _prepare(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._preparing.add(task)
        task.add_done_callback(self._preparing.discard)
        task.add_done_callback(lambda _: self._changed.set())

    async def _import(self) -> None:
        try:
            preloader = await self._start()
            async with preloader.stopped_on_failure():
                while preloader.load(self._libraries):
                    await preloader.is_current()
                preloader.take_checkpoint()
                await preloader.is_current()
                self._ready.insert(0, preloader)
        except Exception:
            self.are_unfit = True  # A new process will show why.

    async def _go_back(self, preloader: Preloader) -> None:
        with suppress(Exited, TimeoutError):
            async with preloader.stopped_on_failure(), asyncio.timeout(_SECONDS_TO_GO_BACK):
                await preloader.go_back()
                self._ready.append(preloader)

    def add(self) -> None:
        self._prepare(self._import())

    async def _take_back(self, preloader: Preloader, journal: JournalReader) -> None:
        self._lent = [other for other in self._lent if other is not preloader]
        journal.catch_up()
        journal.close()
        if self._is_closed or journal.has_spawned:
            await preloader.stop()
        else:
            self._prepare(self._go_back(preloader))
            await asyncio.sleep(0)  # A task that is cancelled before it has begun would not end the process.

    def _has_room(self) -> bool:
        self._lent = [preloader for preloader in self._lent if preloader.is_running]
        return not self._is_closed and len(self) + len(self._lent) < _MOST

    async def _take(self, computing: Callable[[], int]) -> Preloader | None:
        """The first that is ready. `computing` counts the conversations that do not wait for their model.

        An import costs as much as dozens of conversations, so one is added only where a core is idle.
        """
        while not (self._ready or self.are_unfit or self._is_closed):
            if not self._preparing and not computing() and self._has_room():
                self.add()
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS):
                    await self._changed.wait()
            if not self._ready and len(self._preparing) + computing() < CORES and self._has_room():
                self.add()
        return self._ready.pop() if self._ready else None

    async def lend(self, readings: Readings, computing: Callable[[], int]) -> LentProcess | None:
        while preloader := await self._take(computing):
            with suppress(Exited):
                async with preloader.stopped_on_failure():
                    preloader.load(self._libraries)
                    self.are_outdated = not await preloader.is_current()
                if self.are_outdated:
                    await preloader.stop()
                    return None
                is_used = preloader.has_been_lent
                host = preloader.lend(readings)
                self._lent.append(preloader)
                give_back = partial(self._take_back, preloader, host.journal)
                return LentProcess(
                    host.child,
                    host.environment,
                    host.journal,
                    is_used=is_used,
                    give_back=give_back,
                    preloader=preloader,
                )
        return None

    async def keep_only(self, count: int) -> None:
        """Ends first those that are furthest from ready."""
        tasks = list(self._preparing)[max(0, count - len(self._ready)) :]
        for task in tasks:
            task.cancel()
        surplus = [self._ready.pop(0) for _ in range(len(self._ready) - count)]
        await asyncio.gather(*tasks, *(preloader.stop() for preloader in surplus), return_exceptions=True)

    async def close(self) -> None:
        self._is_closed = True
        await self.keep_only(0)
