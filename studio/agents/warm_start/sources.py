"""Gives each conversation of a `factory` agent a process that holds nothing of another, as cheaply as is safe.

The first choice is a fork of the *snapshot*, a template that has imported the agent's code. The second is a fork of the
*library template*, which has imported only installed modules, and so outlasts edits. The third is a *worker*, which
does too. The last is a new process, from which the others learn what to import.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from studio.agents.child import Exited
from studio.agents.observing import Observer, Readings
from studio.agents.processes import host_process
from studio.agents.processes.host_process import HostProcess, start_agent_process
from studio.agents.warm_start.preloaders import Loan, Preloader, Workers, take_snapshot
from studio.loading.files import Dependent

_MOST_AT_REST = 4


@dataclass(eq=False)
class AgentCode:
    """One version of an agent's code, at one pinned time. A save makes another."""

    readings: Readings
    new_environment: Callable[[], dict[str, str]]
    """Each has a token of its own."""
    has_started: bool = False
    """A host has got as far as its first model request."""
    has_used_library_template: bool = False
    may_use_library_template: bool = True
    """False once it has done something that should have come before a library's import."""
    may_warm_snapshot: bool = True
    """The same, for the libraries that its factory and its turns import."""
    may_snapshot: bool = field(default_factory=lambda: host_process.CAN_FORK)
    """False once its import has left something that forks cannot share."""
    may_reuse_workers: bool = True
    """False once it has failed to start in a worker that had served before."""


def _without_token(environment: dict[str, str]) -> dict[str, str]:
    token = environment["OPENAI_API_KEY"]
    return {name: value.replace(token, "") for name, value in environment.items()}


class Starter:
    """Starts the hosts of one suite's agent at one pinned time. It outlasts edits to the agent's code."""

    def __init__(self, observer: Observer) -> None:
        self.hosts_in_use = 0
        self.has_old_packages = False
        self._observer = observer
        self._code: AgentCode | None = None
        self._environment: dict[str, str] = {}
        self._libraries: dict[str, str] = {}
        """Why each was imported, in the order of their first import."""
        self._library_template: Preloader | None = None
        self._can_fork_libraries = host_process.CAN_FORK
        self._workers = self._new_workers()
        self._snapshot: Preloader | None = None
        self._lock = asyncio.Lock()

    @property
    def has_template(self) -> bool:
        return bool(self._library_template or self._snapshot or self._workers)

    def wants_snapshot(self, code: AgentCode) -> bool:
        return code.may_snapshot and not (self._snapshot and code is self._code)

    def forks(self, code: AgentCode) -> bool:
        if self._snapshot and code is self._code:
            return True
        return bool(code.may_use_library_template and self._library_template and self._library_template.can_fork)

    def is_prepared(self, code: AgentCode) -> bool:
        """Whether a library template or a worker can serve it."""
        return bool(code.may_use_library_template and self._libraries and not self._workers.are_unfit)

    def learn(self, code: AgentCode, libraries: dict[str, str]) -> None:
        if code is not self._code:
            return
        self._libraries |= libraries
        if self._library_template:
            self._library_template.load(libraries)
        if self._snapshot and code.may_warm_snapshot:
            self._snapshot.load(libraries)

    async def _stop_snapshot(self) -> None:
        snapshot = self._snapshot
        self._snapshot = None
        if snapshot:
            await snapshot.stop()

    async def _stop_library_template(self) -> None:
        template = self._library_template
        self._library_template = None
        if template:
            await template.stop()

    async def _stop_workers(self) -> None:
        workers = self._workers
        self._workers = self._new_workers()
        await workers.close()

    async def _forget_libraries(self) -> None:
        self._libraries = {}
        self._can_fork_libraries = host_process.CAN_FORK
        await self._stop_workers()
        await self._stop_library_template()

    async def _take_up(self, code: AgentCode) -> None:
        if code is self._code and not self.has_old_packages:
            return
        await self._stop_snapshot()
        environment = _without_token(code.new_environment())
        if environment != self._environment or self.has_old_packages:
            self.has_old_packages = False
            await self._forget_libraries()
        self._environment = environment
        self._code = code

    async def _new_template(self, role: Literal["template", "worker"]) -> Preloader:
        code = self._code
        assert code
        process = await start_agent_process(role, self._observer, code.readings, code.new_environment())
        return Preloader(process, self._observer)

    def _new_workers(self) -> Workers:
        return Workers(partial(self._new_template, "worker"), self._libraries)

    async def _make_library_template(self) -> None:
        if not self._library_template:
            self._library_template = await self._new_template("template")
            self._library_template.load(self._libraries)

    async def _from_snapshot(self, code: AgentCode) -> HostProcess | None:
        if not self._snapshot:
            return None
        try:
            if await self._snapshot.is_current():
                if self._snapshot.can_fork:
                    return await self._snapshot.fork(code.readings)
                code.may_warm_snapshot = False  # It was fit to fork before it imported more.
        except (Exited, ConnectionError):
            code.may_warm_snapshot = False
        await self._stop_snapshot()
        return None

    async def _from_library_template(self, code: AgentCode) -> HostProcess | None:
        if not (self._can_fork_libraries and self.is_prepared(code)):
            return None
        if not code.may_snapshot:
            await self._make_library_template()
        template = self._library_template
        if not template:
            return None
        with suppress(Exited, ConnectionError):
            if not await template.is_current():
                await self._forget_libraries()
                return None
            if template.can_fork:
                code.has_used_library_template = True
                return await template.fork(code.readings)
        self._can_fork_libraries = False
        await self._stop_library_template()
        return None

    async def _worker(self, code: AgentCode, computing: Callable[[], int]) -> Loan | None:
        if self._can_fork_libraries or not self.is_prepared(code):
            return None
        workers = self._workers
        loan = await workers.lend(code.readings, computing)
        if loan:
            code.has_used_library_template = True
        elif workers.are_outdated and workers is self._workers:
            await self._forget_libraries()
        return loan

    async def start(self, code: AgentCode, computing: Callable[[], int]) -> HostProcess:
        async with self._lock:
            await self._take_up(code)
            process = await self._from_snapshot(code) or await self._from_library_template(code)
        process = process or await self._worker(code, computing)
        return process or await start_agent_process("agent", self._observer, code.readings, code.new_environment())

    async def keep_snapshot(self, code: AgentCode, host: HostProcess) -> None:
        snapshot = await take_snapshot(host, self._observer)
        if snapshot is None:
            code.may_snapshot = False
        elif code is self._code and not code.readings.is_outdated and self.wants_snapshot(code):
            self._snapshot = snapshot
        else:
            await snapshot.stop()

    async def stop_preloading(self, code: AgentCode) -> None:
        """From now on, this code imports its libraries itself. What it imports may differ, so that is learnt anew."""
        async with self._lock:
            if code.has_used_library_template and code.may_use_library_template:
                code.may_use_library_template = False
            else:
                code.may_warm_snapshot = False
            if code is self._code:
                await self._stop_snapshot()
                await self._forget_libraries()

    async def prepare_for_a_save(self, code: AgentCode) -> None:
        if not self._lock.locked() and code is self._code:
            async with self._lock:
                if not self._libraries or self._workers.are_unfit:
                    return
                if self._can_fork_libraries:
                    await self._make_library_template()
                elif not self._workers:
                    self._workers.add()

    async def keep_few_workers(self) -> None:
        await self._workers.keep_only(_MOST_AT_REST)

    async def retire(self, code: AgentCode) -> None:
        async with self._lock:
            if code is self._code:
                await self._stop_snapshot()

    async def rest(self) -> None:
        """Ends its templates. Others are made when they are needed."""
        async with self._lock:
            await self._stop_snapshot()
            await self._stop_library_template()
            await self._stop_workers()


class Starters:
    """Those of a session."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.is_watching = False
        """A save may come, so agents are made ready ahead of it."""
        self._starters: dict[tuple[Dependent, str | None], Starter] = {}
        """The one that was used last comes last."""

    def of(self, reader: Dependent, now: str | None) -> Starter:
        starter = self._starters.pop((reader, now), None) or Starter(self.observer)
        self._starters[reader, now] = starter
        return starter

    def note_new_packages(self) -> None:
        for starter in self._starters.values():
            starter.has_old_packages = True

    async def limit_templates(self, concurrency: int) -> None:
        """Keeps those that are in use, and of the others those that were used last."""
        at_rest = [starter for starter in self._starters.values() if starter.has_template and not starter.hosts_in_use]
        for starter in at_rest[: -min(concurrency, _MOST_AT_REST)]:
            await starter.rest()
        for starter in at_rest:
            await starter.keep_few_workers()

    async def close(self) -> None:
        await asyncio.gather(*(starter.rest() for starter in self._starters.values()))
