"""The hosts of a `factory` agent."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from studio.agents.child import Exited
from studio.agents.processes.host_process import HostProcess
from studio.agents.python.hosts import ImportRecord, Pool, PythonHost
from studio.agents.warm_start.preloaders import CORES, Loan
from studio.agents.warm_start.sources import AgentCode, Starter, Starters
from studio.domain.suite import Suite
from studio.domain.values import Json


class MustStartAgain(Exception):
    """The conversation is worth nothing, since its process was not as a new one would be. The next one will be."""


class AgentHost(PythonHost):
    def __init__(
        self, process: HostProcess, imports: ImportRecord, now: str | None, starter: Starter, code: AgentCode
    ) -> None:
        super().__init__(process, imports, now)
        self.has_started = False
        self.is_waiting_for_its_model: Callable[[], bool] = lambda: False
        self._starter = starter
        self._code = code

    @property
    def is_preparing(self) -> bool:
        """A host that only waits for its user's first message is not."""
        return not self.has_started and (self.is_busy or not self.has_imported)

    def _take_note(self, message: dict[str, Json]) -> None:
        super()._take_note(message)
        self._starter.learn(self._code, message.get("libraries", {}))

    async def _answer(self, request: Json) -> dict[str, Json]:
        message = await super()._answer(request)
        if "contradicted" in message:
            await self._starter.stop_preloading(self._code)
            raise MustStartAgain
        has_served_before = isinstance(self.process, Loan) and self.process.is_used
        if has_served_before and "error" in message and request["operation"] != "turn":
            self._code.may_reuse_workers = (
                False  # A library may remember the earlier import in a way that nothing shows.
            )
            raise MustStartAgain
        return message

    async def end(self) -> None:
        if isinstance(self.process, Loan) and self._code.may_reuse_workers and not self.is_busy:
            await self.process.give_back()
        else:
            await super().end()

    def refuse_snapshot(self) -> None:
        """Each conversation must do this code's import for itself."""
        self._code.may_snapshot = False

    async def offer_snapshot(self) -> None:
        """Lets later conversations start from what this host has just imported."""
        if not self._starter.wants_snapshot(self._code):
            return
        self.is_busy = True
        try:
            await self._starter.keep_snapshot(self._code, self.process)
        except (Exited, ConnectionError):
            self.refuse_snapshot()
            raise MustStartAgain from None
        self.is_busy = False


class AgentPool(Pool[AgentHost]):
    def __init__(
        self,
        suite: Suite,
        imports: ImportRecord,
        of_its_kind: "Iterable[AgentPool]",
        starters: Starters,
        new_environment: Callable[[], dict[str, str]],
    ) -> None:
        super().__init__(suite, imports, of_its_kind)
        self.is_offline = starters.observer.offline
        self._starters = starters
        self._readings = starters.observer.readings(suite)
        self._new_environment = new_environment
        self._codes: dict[str | None, AgentCode] = {}

    def _starter(self, now: str | None) -> Starter:
        return self._starters.of(self._imports.owner, now)

    def _code(self, now: str | None) -> AgentCode:
        if now not in self._codes:
            clock = {"STUDIO_NOW": now or ""}
            self._codes[now] = AgentCode(self._readings, lambda: self._new_environment() | clock)
        return self._codes[now]

    def _wants_another(self, now: str | None, has_waited: bool) -> bool:
        code = self._code(now)
        preparing = [host for host in self._hosts if host.is_preparing]
        # The first host leaves a snapshot, and shows which libraries a conversation imports.
        if code.may_snapshot and not code.has_started and any(host.now == now for host in preparing):
            return False
        if self._starter(now).forks(code):
            return True
        if self._suite.agent.reuse_process and not has_waited and any(host.now == now for host in self._hosts):
            return False  # Quick conversations share one process.
        return self._starter(now).is_prepared(code) or sum(not host.has_imported for host in preparing) < CORES

    def _computing(self) -> int:
        hosts = [host for pool in self._of_its_kind for host in pool._hosts]
        return sum(host.is_busy and not host.is_waiting_for_its_model() for host in hosts)

    async def _new_host(self, now: str | None) -> AgentHost:
        starter = self._starter(now)
        code = self._code(now)
        return AgentHost(await starter.start(code, self._computing), self._imports, now, starter, code)

    def note_started(self, host: AgentHost) -> None:
        """It has got to its first model request, or as far as it will get."""
        host.has_started = True
        self._code(host.now).has_started = True
        self._changed.set()

    @asynccontextmanager
    async def lease(self, log: Callable[[str], None], now: str | None = None) -> AsyncIterator[AgentHost]:
        starter = self._starter(now)
        starter.hosts_in_use += 1
        try:
            async with super().lease(log, now) as host:
                yield host
        finally:
            starter.hosts_in_use -= 1
        if self._starters.is_watching and not starter.hosts_in_use and not self._imports.is_outdated:
            await starter.prepare_for_a_save(self._code(now))
        await self._starters.limit_templates(self._concurrency)

    async def retire(self) -> None:
        await super().retire()
        for now, code in list(self._codes.items()):
            await self._starter(now).retire(code)
