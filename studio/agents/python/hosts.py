"""Hosts of users' Python, and pools of them. Each runs one call at a time, so that any can be killed alone."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, TypeVar

from studio.agents.processes.child import AgentRaised, Child, Exited, drop
from studio.agents.processes.host_process import HostProcess
from studio.domain.problems import Problem, StudioError
from studio.domain.suite import PythonName, Suite
from studio.domain.values import Json
from studio.loading.discovery import relative
from studio.loading.files import Dependent, FileTracker
from studio.loading.references import depend_on_module

_KEYS = {"files", "log", "imported", "libraries", "contradicted"}


class ImportRecord:
    """The files of the project that a pool's processes have imported."""

    def __init__(self, files: FileTracker, owner: Dependent) -> None:
        self.is_outdated = False
        self.owner = owner
        self.imported: set[str] = set()
        """The modules whose import some host has finished."""
        self.hung: dict[str, Problem] = {}
        """Those whose import none has finished, and one ran out of time in. It is not waited for again."""
        self._files = files
        self._digests: dict[str, dict[str, int | None]] = {}

    def _files_of(self, module: str) -> dict[str, int | None]:
        if module not in self._digests:
            self._digests[module] = depend_on_module(module, self._files, self.owner)
        return self._digests[module]

    def add(self, module: str, reader: Dependent, seen_at_run_time: list[str] | None = None) -> None:
        """Has `reader` depend on them too."""
        if self.is_outdated:
            return
        digests = self._files_of(module)
        for path in seen_at_run_time or ():
            if path not in digests:
                digests[path] = self._files.depend_on(path, self.owner)
        for path, digest in digests.items():
            self._files.record(path, reader, digest)


class PythonHost:
    def __init__(self, process: HostProcess, imports: ImportRecord, now: str | None = None) -> None:
        self.process = process
        self.now = now
        """The time that its clock is pinned to, from its start, since an import may read the clock."""
        self.last_used = time.monotonic()
        self.is_busy = False
        self.is_spoiled = False
        self.has_imported = False
        self._imports = imports
        self._place: Json = None
        self._module = ""
        """Of its latest call."""

    @property
    def child(self) -> Child:
        return self.process.child

    async def end(self) -> None:
        await self.process.stop()

    def problem(self, message: str) -> StudioError:
        """At the last known place in users' code."""
        if not self._place:
            return StudioError(Problem(message))
        path, line = self._place
        return StudioError(Problem(message, relative(path, self._imports.owner.root), line))

    async def _take_note(self, operation: str, message: dict[str, Json]) -> None:
        if "log" in message:
            self.child.log(message["log"])
        elif "imported" in message:
            self.has_imported = True
            self._imports.imported.add(self._module)
            self._place = message["imported"]

    async def _answer(self, request: Json) -> dict[str, Json]:
        """The message that ends a call."""
        self.child.send(request)
        while True:
            message = await self.child.receive(lambda keys: keys & _KEYS)
            await self._take_note(request["operation"], message)
            if "files" in message or "contradicted" in message:
                return message

    async def call(self, reader: Dependent, operation: str, target: PythonName, *args: Json) -> Json:
        self._imports.add(target.module, reader)
        if problem := self._imports.hung.get(target.module):
            raise StudioError(problem)
        self.is_busy = True
        self._module = target.module
        self._place = None
        request = {"operation": operation, "module": target.module, "name": target.name, "args": args}
        try:
            message = await self._answer(request)
        except Exited as exited:
            message_of_python = "" if self.has_imported else f": {''.join(list(self.child.last_words)[-1:])}"
            why = f"while running {target.name}, Python {exited}{message_of_python}"
            raise self.problem(why.removesuffix(": ")) from None
        self.is_busy = False
        self.has_imported = True
        self._imports.add(target.module, reader, message["files"])
        if "error" in message:
            self._place = message["place"] or self._place
            error = self.problem(message["error"])
            if operation == "turn" and message["raised"]:
                raise AgentRaised(error.problems[0], message["raised"])
            raise error
        return message["value"]

    async def call_within(
        self, seconds: float, reader: Dependent, operation: str, target: PythonName, *args: Json
    ) -> Json:
        try:
            async with asyncio.timeout(seconds):
                return await self.call(reader, operation, target, *args)
        except TimeoutError:
            raise await self.overdue(f"{target.name} did not finish within {seconds:g} s (pythonTimeout)") from None

    async def overdue(self, message: str) -> StudioError:
        """Asks the process where it is stuck."""
        self.child.send({"operation": "where"})
        with suppress(TimeoutError, Exited):
            async with asyncio.timeout(0.5):
                answer = await self.child.receive(lambda keys: "stuck" in keys)
            self._place = answer["stuck"] or self._place
        error = self.problem(message)
        if self._module not in self._imports.imported:
            self._imports.hung[self._module] = error.problems[0]
        return error


_GROW_AFTER_SECONDS = 0.25
HostT = TypeVar("HostT", bound=PythonHost)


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
