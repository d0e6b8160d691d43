"""Pools of processes that run users' Python, one call at a time each, so that any can be killed alone."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from studio.agents.child import AgentRaised, Child, Exited, drop
from studio.domain.problems import Problem, StudioError
from studio.domain.suite import PythonName, Suite
from studio.domain.values import Json
from studio.loading.discovery import relative
from studio.loading.files import Dependent, FileTracker
from studio.loading.imports import depend_on_module
from studio.loading.references import Operation

_GROW_AFTER_SECONDS = 0.25


class Host:
    def __init__(self, child: Child, pool: "Pool", environment: dict[str, str]) -> None:
        self.environment = environment
        """What it started with."""
        self.child = child
        self.is_busy = False
        self.has_imported = False
        self._pool = pool
        self._place: Json = None

    def problem(self, message: str) -> StudioError:
        """At the last known place in users' code."""
        project = self._pool.suite.project
        file, line = (relative(self._place[0], project.root), self._place[1]) if self._place else (None, None)
        return StudioError(Problem(message, file, line))

    async def call(self, reader: Dependent, operation: str, target: PythonName, *args: Json) -> Json:
        self._pool.record_imports(target.module, reader)
        self.is_busy, self._place = True, None
        self.child.send({"operation": operation, "module": target.module, "name": target.name, "args": args})
        try:
            while "files" not in (
                message := await self.child.receive(lambda keys: keys & {"files", "log", "imported"})
            ):
                if "log" in message:
                    self.child.log(message["log"])
                else:
                    self.has_imported, self._place = True, message["imported"]
        except Exited as exited:
            raise self.problem(f"while running {target.name}, Python {exited}") from None
        self.is_busy, self.has_imported = False, True
        self._pool.record_imports(target.module, reader, message["files"])
        if "error" in message:
            self._place = message["place"] or self._place
            error = self.problem(message["error"])
            if operation == "turn" and message["raised"]:
                raise AgentRaised(error.problems[0], message["raised"])
            raise error
        return message["value"]

    async def overdue(self, message: str) -> StudioError:
        """Asks the process where it is stuck."""
        self.child.send({"operation": "where"})
        with suppress(TimeoutError, Exited):
            answer = await asyncio.wait_for(self.child.receive(lambda keys: "stuck" in keys), 0.5)
            self._place = answer["stuck"] or self._place
        return self.problem(message)


class Pool:
    def __init__(
        self, suite: Suite, reader: Dependent, files: FileTracker, environment: Callable[[], dict[str, str]]
    ) -> None:
        self.suite = suite
        self._reader, self._files, self._environment = reader, files, environment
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

    async def _take(self) -> Host:
        has_waited = False
        while not self._idle:
            # Quick calls share one process. More start one at a time, since imports can be heavy.
            is_settled = not self._starting and all(host.has_imported for host in self._hosts)
            if is_settled and (
                not self._hosts or (has_waited and len(self._hosts) < self.suite.project.spec.concurrency)
            ):
                return await self._start()
            self._freed.clear()
            try:
                await asyncio.wait_for(self._freed.wait(), _GROW_AFTER_SECONDS)
            except TimeoutError:
                has_waited = True
        return self._idle.pop()

    async def _start(self) -> Host:
        root = self._reader.root
        environment = self._environment()
        self._starting = True
        try:
            command = [sys.executable, "-P", "-m", "studio.agents.host", root, self._reader.kind]
            child = await Child.start(command, root, environment)
        finally:
            self._starting = False
        self._hosts.add(host := Host(child, self, environment))
        return host

    @asynccontextmanager
    async def lease(self, log: Callable[[str], None]) -> AsyncIterator[Host]:
        host = await self._take()
        host.child.log = log
        try:
            yield host
        finally:
            host.child.log = drop
            self._freed.set()
            if host.is_busy or self._retired or not host.child.is_running:
                self._hosts.discard(host)
                await host.child.stop()
            else:
                self._idle.append(host)

    async def retire(self) -> None:
        self._retired = True
        idle, self._idle = self._idle, []
        self._hosts.difference_update(idle)
        await asyncio.gather(*(host.child.stop() for host in idle))


class Hosting:
    """A suite's processes last until a file that they read changes: restarting is the only honest reload."""

    def __init__(self, files: FileTracker) -> None:
        self._files = files
        self._pools: dict[Dependent, Pool] = {}
        self._retiring: set[asyncio.Task[None]] = set()

    def _pool(self, suite: Suite, dependent: Dependent, environment: Callable[[], dict[str, str]]) -> Pool:
        if dependent not in self._pools:
            self._pools[dependent] = Pool(suite, dependent, self._files, environment)
        return self._pools[dependent]

    def agent_pool(self, suite: Suite, environment: Callable[[], dict[str, str]]) -> Pool:
        """An agent's processes are apart from the others, since they must not hold providers' keys."""
        return self._pool(suite, Dependent("agentCode", suite.folder, suite.project.root), environment)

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
            try:
                async with asyncio.timeout(seconds):
                    return await host.call(reader, operation, target, *args)
            except TimeoutError:
                raise await host.overdue(f"{target.name} did not finish within {seconds:g} s (pythonTimeout)") from None

    def forget(self, reader: Dependent) -> None:
        for key in [
            key for key in self._pools if key == reader or (reader.kind == "project" and key.root == reader.root)
        ]:
            self._files.forget(key)
            self._retiring.add(task := asyncio.create_task(self._pools.pop(key).retire()))
            task.add_done_callback(self._retiring.discard)

    async def close(self) -> None:
        for reader in list(self._pools):
            self.forget(reader)
        await asyncio.gather(*self._retiring)
