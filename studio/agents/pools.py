"""Pools of processes that run users' Python, one call at a time each, so that any can be killed alone."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from studio.agents.child import drop
from studio.agents.host_processes import HostProcess, start_shared_process
from studio.agents.hosts import Host, ImportRecord
from studio.agents.observing import Readings
from studio.agents.shared_journal import SharedJournal
from studio.domain.suite import Suite
from studio.domain.values import Json
from studio.loading.files import Dependent

_GROW_AFTER_SECONDS = 0.25
_LEAST_ROOM_FOR_SHARED = 8
"""Each module has hosts of its own, and they should not push each other out at a low `concurrency`."""
HostT = TypeVar("HostT", bound=Host)
T = TypeVar("T")


class Pool(ABC, Generic[HostT]):
    """Hosts of one suite."""

    def __init__(self, suite: Suite, imports: ImportRecord, of_its_kind: "Iterable[Pool[Any]]") -> None:
        """`of_its_kind` is a live view of the pools of all suites that share `concurrency`, itself included."""
        self._suite = suite
        self._concurrency = suite.project.spec.concurrency
        self._room = self._concurrency
        self._imports = imports
        self._of_its_kind = of_its_kind
        self._hosts: set[HostT] = set()
        self._idle: list[HostT] = []
        self._starting = False
        self._changed = asyncio.Event()

    @abstractmethod
    def _wants_another(self, now: str | None, has_waited: bool) -> bool:
        """Whether to start a host, where there is room for one and none is idle."""

    @abstractmethod
    async def _new_host(self, now: str | None) -> HostT: ...

    def _may_start(self, now: str | None, has_waited: bool) -> bool:
        is_full = len(self._hosts) >= self._concurrency and not self._idle
        return not self._starting and not is_full and self._wants_another(now, has_waited)

    async def _take(self, now: str | None) -> HostT:
        has_waited = False
        while True:
            for host in reversed(self._idle):
                if host.now == now:
                    self._idle.remove(host)
                    return host
            if self._may_start(now, has_waited):
                return await self._start(now)
            self._changed.clear()
            try:
                async with asyncio.timeout(_GROW_AFTER_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                has_waited = True

    async def _make_room(self) -> None:
        """Ends the longest idle hosts of any suite, down to the room that there is.

        It never waits for a busy one, whose conversation may need the new host before it can end.
        """
        while sum(len(pool._hosts) + pool._starting for pool in self._of_its_kind) > self._room:
            with_idle = [pool for pool in self._of_its_kind if pool._idle]
            if not with_idle:
                return
            oldest = min(with_idle, key=lambda pool: pool._idle[0].last_used)
            await oldest._discard(oldest._idle[0])

    async def _start(self, now: str | None) -> HostT:
        self._starting = True
        try:
            await self._make_room()
            host = await self._new_host(now)
        finally:
            self._starting = False
            self._changed.set()
        self._hosts.add(host)
        return host

    async def _discard(self, host: HostT) -> None:
        self._hosts.discard(host)
        if host in self._idle:
            self._idle.remove(host)
        await host.end()

    @asynccontextmanager
    async def lease(self, log: Callable[[str], None], now: str | None = None) -> AsyncIterator[HostT]:
        host = await self._take(now)
        host.child.log = log
        try:
            yield host
        finally:
            host.child.log = drop
            self._changed.set()
            if host.is_busy or host.is_spoiled or self._imports.is_outdated or not host.child.is_running:
                await self._discard(host)
            else:
                host.last_used = time.monotonic()
                self._idle.append(host)

    def try_imports_again(self) -> None:
        self._imports.hung.clear()

    async def retire(self) -> None:
        self._imports.is_outdated = True
        idle = self._idle
        self._idle = []
        await asyncio.gather(*map(self._discard, idle))


class _WornOut(Exception):
    """A host cannot import its module once more."""


class SharedHost(Host):
    def __init__(self, process: HostProcess, imports: ImportRecord, journal: SharedJournal) -> None:
        super().__init__(process, imports)
        self.journal = journal
        self.starts_afresh = True

    async def _answer(self, request: Json) -> dict[str, Json]:
        request["afresh"] = self.starts_afresh
        self.starts_afresh = False
        message = await super()._answer(request)
        if "contradicted" in message:
            raise _WornOut
        self.journal.catch_up()
        return message


class SharedPool(Pool[SharedHost]):
    """For one module with scorers, patchers or environments, or for all of a suite's schemas."""

    def __init__(
        self,
        suite: Suite,
        imports: ImportRecord,
        of_its_kind: "Iterable[SharedPool]",
        new_journal: Callable[[Readings], SharedJournal],
    ) -> None:
        super().__init__(suite, imports, of_its_kind)
        self._room = max(self._concurrency, _LEAST_ROOM_FOR_SHARED)
        self._readings = Readings(imports.owner)
        self._new_journal = new_journal

    @asynccontextmanager
    async def use(
        self, reader: Dependent, log: Callable[[str], None], start: Callable[[Host], Awaitable[T]]
    ) -> AsyncIterator[T]:
        """Gives what `start` makes of a host in which nothing is left of earlier uses."""
        while True:
            async with self.lease(log) as host:
                host.starts_afresh = True
                with host.journal.serving(reader):
                    try:
                        started = await start(host)
                    except _WornOut:
                        continue
                    yield started
                    return

    async def retire(self) -> None:
        self._readings.is_outdated = True
        await super().retire()

    def _wants_another(self, now: str | None, has_waited: bool) -> bool:
        """Quick calls share one process. More start one at a time, since imports can be heavy."""
        if not self._hosts:
            return True
        return has_waited and all(host.has_imported for host in self._hosts)

    async def _new_host(self, now: str | None) -> SharedHost:
        journal = self._new_journal(self._readings)
        return SharedHost(await start_shared_process(self._suite.project, journal), self._imports, journal)
