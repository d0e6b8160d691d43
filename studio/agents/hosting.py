"""Pools of processes that run users' Python, one call at a time each, so that any can be killed alone."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from studio.agents.child import AgentRaised, Child, Exited, drop
from studio.agents.observing import Journal, Observer
from studio.domain.problems import Problem, StudioError
from studio.domain.suite import PythonName, Suite
from studio.domain.values import Json
from studio.loading.discovery import relative
from studio.loading.files import Dependent, FileTracker
from studio.loading.imports import depend_on_module
from studio.loading.references import Operation

_GROW_AFTER_SECONDS = 0.25


class Host:
    """One process that runs users' Python."""

    def __init__(self, child: Child, pool: "Pool", environment: dict[str, str], journal: Journal | None) -> None:
        self.environment = environment
        """What it started with."""
        self.child = child
        self.journal = journal
        """Only a host that runs an agent has one."""
        self.is_busy = False
        self.is_spoiled = False
        self.has_imported = False
        self._pool = pool
        self._place: Json = None

    @property
    def now(self) -> str | None:
        """The time that its clock is pinned to, from its start, since an import may read the clock."""
        if self.journal is None:
            return None
        return self.environment["STUDIO_NOW"] or None

    async def stop(self) -> None:
        if self.journal:
            self.journal.close()
        await self.child.stop()

    def problem(self, message: str) -> StudioError:
        """At the last known place in users' code."""
        if not self._place:
            return StudioError(Problem(message))
        path, line = self._place
        return StudioError(Problem(message, relative(path, self._pool.suite.project.root), line))

    async def _answer(self) -> dict[str, Json]:
        """The message that ends a call."""
        while True:
            message = await self.child.receive(lambda keys: keys & {"files", "log", "imported"})
            if "files" in message:
                return message
            if "log" in message:
                self.child.log(message["log"])
            else:
                self.has_imported = True
                self._place = message["imported"]

    async def call(self, reader: Dependent, operation: str, target: PythonName, *args: Json) -> Json:
        self._pool.record_imports(target.module, reader)
        self.is_busy = True
        self._place = None
        self.child.send({"operation": operation, "module": target.module, "name": target.name, "args": args})
        try:
            message = await self._answer()
        except Exited as exited:
            raise self.problem(f"while running {target.name}, Python {exited}") from None
        self.is_busy = False
        self.has_imported = True
        self._pool.record_imports(target.module, reader, message["files"])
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
            answer = await asyncio.wait_for(self.child.receive(lambda keys: "stuck" in keys), 0.5)
            self._place = answer["stuck"] or self._place
        return self.problem(message)


class Pool:
    """The hosts of one suite, for its agent or for its other code."""

    def __init__(
        self,
        suite: Suite,
        reader: Dependent,
        files: FileTracker,
        observer: Observer,
        environment: Callable[[], dict[str, str]],
    ) -> None:
        self.suite = suite
        self._reader = reader
        self._files = files
        self._observer = observer
        self._readings = observer.readings(suite)
        self._environment = environment
        self._hosts: set[Host] = set()
        self._idle: list[Host] = []
        self._starting = False
        self._retired = False
        self._freed = asyncio.Event()
        self._imports: dict[str, dict[str, int | None]] = {}

    def record_imports(self, module: str, reader: Dependent, seen_at_run_time: list[str] | None = None) -> None:
        if self._retired:
            return
        if module not in self._imports:
            self._imports[module] = depend_on_module(module, self._files, self._reader)
        digests = self._imports[module]
        for path in seen_at_run_time or ():
            if path not in digests:
                digests[path] = self._files.depend_on(path, self._reader)
        for path, digest in digests.items():
            self._files.record(path, reader, digest)

    def _may_start(self, now: str | None, has_waited: bool) -> bool:
        """Quick calls share one process. More start one at a time, since imports can be heavy."""
        if self._starting or not all(host.has_imported for host in self._hosts):
            return False
        if len(self._hosts) >= self.suite.project.spec.concurrency and not self._idle:
            return False
        return has_waited or not any(host.now == now for host in self._hosts)

    async def _take(self, now: str | None) -> Host:
        has_waited = False
        while True:
            for host in reversed(self._idle):
                if host.now == now:
                    self._idle.remove(host)
                    return host
            if self._may_start(now, has_waited):
                return await self._start(now)
            self._freed.clear()
            try:
                await asyncio.wait_for(self._freed.wait(), _GROW_AFTER_SECONDS)
            except TimeoutError:
                has_waited = True

    async def _start(self, now: str | None) -> Host:
        root = self._reader.root
        command = [sys.executable, "-P", "-m", "studio.agents.host", root, self._reader.kind]
        environment = self._environment()
        journal = None
        if self._reader.kind == "agentCode":
            journal = self._observer.new_journal(self._readings, command)
            environment = journal.hooked(environment | {"STUDIO_NOW": now or ""}, self._observer.offline)
        self._starting = True
        try:
            if len(self._hosts) >= self.suite.project.spec.concurrency:
                await self._discard(self._idle.pop(0))  # Its clock is at another time.
            child = await Child.start(command, root, environment)
        except BaseException:
            if journal:
                journal.close()
            raise
        finally:
            self._starting = False
        host = Host(child, self, environment, journal)
        self._hosts.add(host)
        return host

    async def _discard(self, host: Host) -> None:
        self._hosts.discard(host)
        await host.stop()

    @asynccontextmanager
    async def lease(self, log: Callable[[str], None], now: str | None = None) -> AsyncIterator[Host]:
        host = await self._take(now)
        host.child.log = log
        try:
            yield host
        finally:
            host.child.log = drop
            self._freed.set()
            if host.is_busy or host.is_spoiled or self._retired or not host.child.is_running:
                await self._discard(host)
            else:
                self._idle.append(host)

    async def retire(self) -> None:
        self._retired = True
        idle = self._idle
        self._idle = []
        await asyncio.gather(*map(self._discard, idle))


class Hosting:
    """A suite's processes last until a file that they read changes: restarting is the only honest reload."""

    def __init__(self, files: FileTracker, offline: bool = False) -> None:
        self.observer = Observer(files, offline)
        self._files = files
        self._pools: dict[Dependent, Pool] = {}
        self._environment_pools: dict[Dependent, Pool] = {}
        self._retiring: set[asyncio.Task[None]] = set()

    def _pool(self, suite: Suite, dependent: Dependent, environment: Callable[[], dict[str, str]]) -> Pool:
        if dependent not in self._pools:
            self._pools[dependent] = Pool(suite, dependent, self._files, self.observer, environment)
        return self._pools[dependent]

    def agent_pool(self, suite: Suite, environment: Callable[[], dict[str, str]]) -> Pool:
        """An agent's processes are apart from the others, since they must not hold providers' keys."""
        return self._pool(suite, Dependent.of_suite("agentCode", suite), environment)

    def environment_pool(self, suite: Suite) -> Pool:
        """A conversation holds one of these throughout, so they are apart from those that scorers wait for."""
        shared = Dependent("sharedCode", suite.folder, suite.project.root)
        if shared not in self._environment_pools:
            pool = Pool(suite, shared, self._files, self.observer, lambda: suite.project.environment)
            self._environment_pools[shared] = pool
        return self._environment_pools[shared]

    async def call(
        self,
        suite: Suite,
        reader: Dependent,
        operation: Operation,
        target: PythonName,
        *args: Json,
        log: Callable[[str], None] | None = None,
    ) -> Json:
        seconds = suite.project.spec.python_timeout
        shared = Dependent("sharedCode", suite.folder, suite.project.root)
        async with self._pool(suite, shared, lambda: suite.project.environment).lease(log or drop) as host:
            return await host.call_within(seconds, reader, operation, target, *args)

    def forget(self, reader: Dependent) -> None:
        self.observer.forget(reader)
        for pools in (self._pools, self._environment_pools):
            for key in [key for key in pools if key.goes_with(reader)]:
                self._files.forget(key)
                task = asyncio.create_task(pools.pop(key).retire())
                self._retiring.add(task)
                task.add_done_callback(self._retiring.discard)

    async def close(self) -> None:
        for reader in [*self._pools, *self._environment_pools]:
            self.forget(reader)
        await asyncio.gather(*self._retiring)
