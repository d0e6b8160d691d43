"""Gives each conversation of a `factory` agent a process in which no other has run, as cheaply as is safe.

The first choice is a fork of the *snapshot*, a template that has imported the agent's code. The second is a host from
the *library template*, which has imported only installed modules, and so outlasts edits. The last is a new process.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from studio.agents import host_processes
from studio.agents.child import Exited
from studio.agents.host_processes import HostProcess, start_agent_process
from studio.agents.observing import Observer, Readings
from studio.agents.templates import Template, take_snapshot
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
    may_snapshot: bool = field(default_factory=lambda: host_processes.CAN_FORK)
    """False once its import has left something that forks cannot share."""


def _without_token(environment: dict[str, str]) -> dict[str, str]:
    token = environment["OPENAI_API_KEY"]
    return {name: value.replace(token, "") for name, value in environment.items()}


class Starter:
    """Starts the hosts of one suite's agent at one pinned time. It outlasts edits to the agent's code."""

    def __init__(self, observer: Observer) -> None:
        self.hosts_in_use = 0
        self._observer = observer
        self._code: AgentCode | None = None
        self._environment: dict[str, str] = {}
        self._libraries: dict[str, str] = {}
        """Why each was imported, in the order of their first import."""
        self._library_template: Template | None = None
        self._is_library_template_unfit = False
        self._snapshot: Template | None = None
        self._lock = asyncio.Lock()

    @property
    def has_template(self) -> bool:
        return bool(self._library_template or self._snapshot)

    def wants_snapshot(self, code: AgentCode) -> bool:
        return code.may_snapshot and not (self._snapshot and code is self._code)

    def forks(self, code: AgentCode) -> bool:
        """Whether the next host has its libraries already, and so is cheap."""
        if self._snapshot and code is self._code:
            return True
        template = self._library_template
        return bool(code.may_use_library_template and template and template.can_fork)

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

    async def _forget_libraries(self) -> None:
        self._libraries = {}
        self._is_library_template_unfit = False
        await self._stop_library_template()

    async def _take_up(self, code: AgentCode) -> None:
        if code is self._code:
            return
        await self._stop_snapshot()
        environment = _without_token(code.new_environment())
        if environment != self._environment:
            await self._forget_libraries()
        self._environment = environment
        self._code = code

    async def _make_library_template(self, code: AgentCode) -> None:
        if self._library_template or self._is_library_template_unfit or not self._libraries:
            return
        process = await start_agent_process("template", self._observer, code.readings, code.new_environment())
        self._library_template = Template(process, self._observer)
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
        if not code.may_use_library_template:
            return None
        if host_processes.CAN_FORK and not code.may_snapshot:
            await self._make_library_template(code)
        template = self._library_template
        if not template:
            return None
        with suppress(Exited, ConnectionError):
            if not await template.is_current():
                await self._forget_libraries()
                return None
            code.has_used_library_template = True
            if template.can_fork:
                return await template.fork(code.readings)
            self._library_template = None
            return await template.become_host(code.readings)
        self._is_library_template_unfit = True
        await self._stop_library_template()
        return None

    async def start(self, code: AgentCode) -> HostProcess:
        async with self._lock:
            await self._take_up(code)
            process = await self._from_snapshot(code) or await self._from_library_template(code)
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
                await self._make_library_template(code)

    async def retire(self, code: AgentCode) -> None:
        async with self._lock:
            if code is self._code:
                await self._stop_snapshot()

    async def rest(self) -> None:
        """Ends its templates. Others are made when they are needed."""
        async with self._lock:
            await self._stop_snapshot()
            await self._stop_library_template()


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

    async def limit_templates(self, concurrency: int) -> None:
        """Keeps those that are in use, and of the others those that were used last."""
        at_rest = [starter for starter in self._starters.values() if starter.has_template and not starter.hosts_in_use]
        for starter in at_rest[: -min(concurrency, _MOST_AT_REST)]:
            await starter.rest()

    async def close(self) -> None:
        await asyncio.gather(*(starter.rest() for starter in self._starters.values()))
