"""Gives each conversation of a Python agent a process that holds nothing of another, as cheaply as is safe.

In the order of choice, that is:

1. A fork of the *code preloader*, which has imported the agent's own code.
2. A fork of the *library preloader*, which has imported only installed modules, and so outlasts edits.
3. Where libraries cannot be forked, one of several library preloaders that are reused.
4. A new process, from which the others learn what to import.

`WarmStart` and `ProcessSource` are all that the rest of the studio sees of this.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from studio.agents.processes import host_process
from studio.agents.processes.child import Exited, MustStartAgain
from studio.agents.processes.host_process import HostProcess, start_agent_process
from studio.agents.processes.journals import Journals, Readings
from studio.agents.warm_start.preloaders import CORES, LentProcess, Preloader, ReusedPreloaders, split_off_preloader
from studio.domain.values import Json
from studio.loading.files import Dependent

_MOST_AT_REST = 4


@dataclass(eq=False)
class _Code:
    """One version of an agent's code, at one pinned time. A save makes another."""

    readings: Readings
    new_environment: Callable[[], dict[str, str]]
    """Each has a token of its own."""
    has_used_preloaded_libraries: bool = False
    may_preload_libraries: bool = True
    """False once it has done something that should have come before a library's import."""
    may_preload_late_imports: bool = True
    """The same, for the libraries that its factory and its turns import."""
    may_preload_code: bool = field(default_factory=lambda: host_process.CAN_FORK)
    """False once its import has left something that forks cannot share."""
    may_reuse_processes: bool = True
    """False once it has failed to start in a process that had served before."""


def _without_token(environment: dict[str, str]) -> dict[str, str]:
    token = environment["OPENAI_API_KEY"]
    return {name: value.replace(token, "") for name, value in environment.items()}


class _Starter:
    """Starts the hosts of one suite's agent at one pinned time. It outlasts edits to the agent's code."""

    def __init__(self, journals: Journals) -> None:
        self.conversations = 0
        self.has_old_packages = False
        self._journals = journals
        self._code: _Code | None = None
        self._environment: dict[str, str] = {}
        self._libraries: dict[str, str] = {}
        """Why each was imported, in the order of their first import."""
        self._library_preloader: Preloader | None = None
        self._can_fork_libraries = host_process.CAN_FORK
        self._reused = self._new_reused()
        self._code_preloader: Preloader | None = None
        self._lock = asyncio.Lock()

    @property
    def has_preloader(self) -> bool:
        return bool(self._library_preloader or self._code_preloader or self._reused)

    def wants_code_preloader(self, code: _Code) -> bool:
        return code.may_preload_code and not (self._code_preloader and code is self._code)

    def forks(self, code: _Code) -> bool:
        if self._code_preloader and code is self._code:
            return True
        return bool(code.may_preload_libraries and self._library_preloader and self._library_preloader.can_fork)

    def is_prepared(self, code: _Code) -> bool:
        """Whether a library preloader can serve it."""
        return bool(code.may_preload_libraries and self._libraries and not self._reused.are_unfit)

    def learn(self, code: _Code, libraries: dict[str, str]) -> None:
        if code is not self._code:
            return
        self._libraries |= libraries
        if self._library_preloader:
            self._library_preloader.load(libraries)
        if self._code_preloader and code.may_preload_late_imports:
            self._code_preloader.load(libraries)

    async def _stop_code_preloader(self) -> None:
        preloader = self._code_preloader
        self._code_preloader = None
        if preloader:
            await preloader.stop()

    async def _stop_library_preloader(self) -> None:
        preloader = self._library_preloader
        self._library_preloader = None
        if preloader:
            await preloader.stop()

    async def _stop_reused(self) -> None:
        reused = self._reused
        self._reused = self._new_reused()
        await reused.close()

    async def _forget_libraries(self) -> None:
        self._libraries = {}
        self._can_fork_libraries = host_process.CAN_FORK
        await self._stop_reused()
        await self._stop_library_preloader()

    async def _take_up(self, code: _Code) -> None:
        if code is self._code and not self.has_old_packages:
            return
        await self._stop_code_preloader()
        environment = _without_token(code.new_environment())
        if environment != self._environment or self.has_old_packages:
            self.has_old_packages = False
            await self._forget_libraries()
        self._environment = environment
        self._code = code

    async def _new_preloader(self, role: Literal["forking", "reused"]) -> Preloader:
        code = self._code
        assert code
        process = await start_agent_process(role, self._journals, code.readings, code.new_environment())
        return Preloader(process, self._journals)

    def _new_reused(self) -> ReusedPreloaders:
        return ReusedPreloaders(partial(self._new_preloader, "reused"), self._libraries)

    async def _make_library_preloader(self) -> Preloader:
        if not self._library_preloader:
            self._library_preloader = await self._new_preloader("forking")
            self._library_preloader.load(self._libraries)
        return self._library_preloader

    async def _fork_code(self, code: _Code) -> HostProcess | None:
        if not self._code_preloader:
            return None
        try:
            if await self._code_preloader.is_current():
                if self._code_preloader.can_fork:
                    return await self._code_preloader.fork(code.readings)
                code.may_preload_late_imports = False  # It was fit to fork before it imported more.
        except (Exited, ConnectionError):
            code.may_preload_late_imports = False
        await self._stop_code_preloader()
        return None

    async def _fork_libraries(self, code: _Code) -> HostProcess | None:
        if not (self._can_fork_libraries and self.is_prepared(code)):
            return None
        if not code.may_preload_code:
            await self._make_library_preloader()
        preloader = self._library_preloader
        if not preloader:
            return None
        with suppress(Exited, ConnectionError):
            if not await preloader.is_current():
                await self._forget_libraries()
                return None
            if preloader.can_fork:
                code.has_used_preloaded_libraries = True
                return await preloader.fork(code.readings)
        self._can_fork_libraries = False
        await self._stop_library_preloader()
        return None

    async def _lend(self, code: _Code, computing: Callable[[], int]) -> LentProcess | None:
        if self._can_fork_libraries or not self.is_prepared(code):
            return None
        reused = self._reused
        process = await reused.lend(code.readings, computing)
        if process:
            code.has_used_preloaded_libraries = True
        elif reused.are_outdated and reused is self._reused:
            await self._forget_libraries()
        return process

    async def start(self, code: _Code, computing: Callable[[], int]) -> HostProcess:
        async with self._lock:
            await self._take_up(code)
            process = await self._fork_code(code) or await self._fork_libraries(code)
        process = process or await self._lend(code, computing)
        return process or await start_agent_process("agent", self._journals, code.readings, code.new_environment())

    async def keep_code_preloader(self, code: _Code, host: HostProcess) -> None:
        preloader = await split_off_preloader(host, self._journals)
        if preloader is None:
            code.may_preload_code = False
        elif code is self._code and not code.readings.is_outdated and self.wants_code_preloader(code):
            self._code_preloader = preloader
        else:
            await preloader.stop()

    async def stop_preloading(self, code: _Code) -> None:
        """From now on, this code imports its libraries itself. What it imports may differ, so that is learnt anew."""
        async with self._lock:
            if code.has_used_preloaded_libraries and code.may_preload_libraries:
                code.may_preload_libraries = False
            else:
                code.may_preload_late_imports = False
            if code is self._code:
                await self._stop_code_preloader()
                await self._forget_libraries()

    async def prepare_for_a_save(self, code: _Code) -> None:
        if not self._lock.locked() and code is self._code:
            async with self._lock:
                if not self._libraries or self._reused.are_unfit:
                    return
                if self._can_fork_libraries:
                    preloader = await self._make_library_preloader()
                    preloader.fork_ahead()
                elif not self._reused:
                    self._reused.add()

    async def keep_few(self) -> None:
        await self._reused.keep_only(_MOST_AT_REST)

    async def retire(self, code: _Code) -> None:
        async with self._lock:
            if code is self._code:
                await self._stop_code_preloader()

    async def rest(self) -> None:
        """Ends its preloaders. Others are made when they are needed."""
        async with self._lock:
            await self._stop_code_preloader()
            await self._stop_library_preloader()
            await self._stop_reused()


class WarmStart:
    """The preloaders of a session. They are kept for the agents that are running, and for the few that ran last."""

    def __init__(self, journals: Journals) -> None:
        self.is_watching = False
        """A save may come, so agents are made ready ahead of it."""
        self._journals = journals
        self._starters: dict[tuple[Dependent, str | None], _Starter] = {}
        """The one that was used last comes last."""

    def source(
        self, readings: Readings, now: str | None, new_environment: Callable[[], dict[str, str]]
    ) -> "ProcessSource":
        key = (readings.dependent, now)
        starter = self._starters.setdefault(key, _Starter(self._journals))
        code = _Code(readings, lambda: new_environment() | {"STUDIO_NOW": now or ""})
        return ProcessSource(starter, code, partial(self._using, key, code))

    @asynccontextmanager
    async def _using(self, key: tuple[Dependent, str | None], code: _Code, concurrency: int) -> AsyncIterator[None]:
        starter = self._starters[key] = self._starters.pop(key)
        starter.conversations += 1
        try:
            yield
        finally:
            starter.conversations -= 1
        if self.is_watching and not starter.conversations and not code.readings.is_outdated:
            await starter.prepare_for_a_save(code)
        at_rest = [each for each in self._starters.values() if each.has_preloader and not each.conversations]
        for each in at_rest[: -min(concurrency, _MOST_AT_REST)]:
            await each.rest()
        for each in at_rest:
            await each.keep_few()

    def note_new_packages(self) -> None:
        for starter in self._starters.values():
            starter.has_old_packages = True

    async def close(self) -> None:
        await asyncio.gather(*(starter.rest() for starter in self._starters.values()))


class ProcessSource:
    """Fresh processes for one version of an agent's code. Take one, have its messages checked, and give it back."""

    def __init__(
        self, starter: _Starter, code: _Code, using: Callable[[int], AbstractAsyncContextManager[None]]
    ) -> None:
        self.in_use = using
        """Around a conversation, from before it waits for a process. It takes the project's `concurrency`."""
        self._starter = starter
        self._code = code

    @property
    def is_instant(self) -> bool:
        return self._starter.forks(self._code)

    def is_worth_waiting(self, is_first_under_way: bool, importing: int) -> bool:
        """Whether the next process is better taken later. `importing` counts those that are at their imports."""
        if is_first_under_way and self._code.may_preload_code:
            return True  # It leaves a code preloader, and shows which libraries a conversation imports.
        return importing >= CORES and not self.is_instant and not self._starter.is_prepared(self._code)

    async def take(self, computing: Callable[[], int]) -> HostProcess:
        """`computing` counts the conversations that do not wait for their model."""
        return await self._starter.start(self._code, computing)

    async def check(self, process: HostProcess, operation: str, message: dict[str, Json]) -> None:
        """Raises MustStartAgain if the message shows that a new process might have done otherwise."""
        self._starter.learn(self._code, message.get("libraries", {}))
        if "contradicted" in message:
            await self._starter.stop_preloading(self._code)
            raise MustStartAgain
        has_served_before = isinstance(process, LentProcess) and process.is_used
        if has_served_before and "error" in message and operation != "turn":
            # A library may remember the earlier import in a way that nothing shows.
            self._code.may_reuse_processes = False
            raise MustStartAgain

    async def note_import(self, process: HostProcess, can_be_shared: bool) -> None:
        """It has imported the agent's code and run none of it, so later ones may start from there."""
        if not can_be_shared:
            self._code.may_preload_code = False
        if not self._starter.wants_code_preloader(self._code):
            return
        try:
            await self._starter.keep_code_preloader(self._code, process)
        except (Exited, ConnectionError):
            self._code.may_preload_code = False
            raise MustStartAgain from None

    async def give_back(self, process: HostProcess, is_busy: bool) -> None:
        if isinstance(process, LentProcess) and self._code.may_reuse_processes and not is_busy:
            await process.give_back()
        else:
            await process.stop()

    async def close(self) -> None:
        await self._starter.retire(self._code)
