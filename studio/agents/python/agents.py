"""The hosts of a Python agent, a `factory` or a `target`, and its conversation in one of them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, aclosing, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from studio.agents.processes.host_process import HostProcess
from studio.agents.processes.journals import Journals, Observation
from studio.agents.processes.variables import agent_environment, conversation_variables, new_token
from studio.agents.python.hosts import ImportRecord, Pool, PythonHost
from studio.agents.warm_start.sources import ProcessSource, WarmStart
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.suite import Suite
from studio.domain.values import Json
from studio.loading.files import Dependent
from studio.models.live import load_transport_ahead

if TYPE_CHECKING:
    from studio.agents.gateway.connection import AgentConnection
    from studio.agents.gateway.server import Gateway

_SECONDS_OF_A_SLOW_IMPORT = 0.3


class _AgentHost(PythonHost):
    def __init__(self, process: HostProcess, imports: ImportRecord, now: str | None, source: ProcessSource) -> None:
        super().__init__(process, imports, now)
        self.has_started = False
        self.is_waiting_for_its_model: Callable[[], bool] = lambda: False
        self._source = source

    @property
    def is_preparing(self) -> bool:
        """A host that only waits for its user's first message is not."""
        return not self.has_started and (self.is_busy or not self.has_imported)

    async def _take_note(self, operation: str, message: dict[str, Json]) -> None:
        await super()._take_note(operation, message)
        await self._source.check(self.process, operation, message)

    async def note_import(self, can_be_shared: bool) -> None:
        was_busy, self.is_busy = self.is_busy, True
        await self._source.note_import(self.process, can_be_shared)
        self.is_busy = was_busy

    async def end(self) -> None:
        await self._source.give_back(self.process, self.is_busy)


class AgentPool(Pool[_AgentHost]):
    def __init__(
        self,
        suite: Suite,
        imports: ImportRecord,
        of_its_kind: "Iterable[AgentPool]",
        warm_start: WarmStart,
        journals: Journals,
        gateway_address: str,
    ) -> None:
        super().__init__(suite, imports, of_its_kind)
        self.journals = journals
        self._warm_start = warm_start
        self._readings = journals.readings(suite)
        self._new_environment = lambda: agent_environment(suite, gateway_address, new_token())
        self._sources: dict[str | None, ProcessSource] = {}
        self._started: set[str | None] = set()
        """The pinned times at which a host has got as far as its first model request."""

    def _source(self, now: str | None) -> ProcessSource:
        if now not in self._sources:
            self._sources[now] = self._warm_start.source(self._readings, now, self._new_environment)
        return self._sources[now]

    def _wants_another(self, now: str | None, has_waited: bool) -> bool:
        source = self._source(now)
        alike = [host for host in self._hosts if host.now == now]
        if self._suite.agent.reuse_process and alike and not has_waited and not source.is_instant:
            return False  # Quick conversations share one process.
        is_first_under_way = now not in self._started and any(host.is_preparing for host in alike)
        importing = sum(host.is_preparing and not host.has_imported for host in self._hosts)
        return not source.is_worth_waiting(is_first_under_way, importing)

    def _computing(self) -> int:
        hosts = [host for pool in self._of_its_kind for host in pool._hosts]
        return sum(host.is_busy and not host.is_waiting_for_its_model() for host in hosts)

    async def _new_host(self, now: str | None) -> _AgentHost:
        source = self._source(now)
        return _AgentHost(await source.take(self._computing), self._imports, now, source)

    def note_started(self, host: _AgentHost) -> None:
        """It has got to its first model request, or as far as it will get."""
        host.has_started = True
        self._started.add(host.now)
        self._changed.set()

    @asynccontextmanager
    async def lease(self, log: Callable[[str], None], now: str | None = None) -> AsyncIterator[_AgentHost]:
        async with self._source(now).in_use(self._concurrency), super().lease(log, now) as host:
            yield host

    async def retire(self) -> None:
        await super().retire()
        for source in list(self._sources.values()):
            await source.close()


class _PythonAgent:
    def __init__(
        self, pool: AgentPool, host: _AgentHost, connection: "AgentConnection", environment: dict[str, str]
    ) -> None:
        self._pool = pool
        self._host = host
        self._connection = connection
        self._suite = connection.conversation.case.suite
        self._environment = environment
        self._has_started = False
        host.is_waiting_for_its_model = lambda: connection.quiet_seconds == 0
        # Other conversations may wait for this import, so it does not wait for the user's first message.
        self._importing = asyncio.create_task(self._import())

    @property
    def is_running(self) -> bool:
        return self._host.child.is_running

    async def _call(self, operation: str, *args: Json) -> Json:
        assert self._suite.factory
        dependent = Dependent.of_suite("suite", self._suite)
        return await self._host.call(dependent, operation, self._suite.factory, *args)

    def _load_own_sdk(self) -> None:
        if self._connection.conversation.case.routes and not self._pool.journals.offline:
            load_transport_ahead()

    async def _import(self) -> None:
        # While a framework is imported there, this process has the time to import its own SDK.
        loading = asyncio.get_running_loop().call_later(_SECONDS_OF_A_SLOW_IMPORT, self._load_own_sdk)
        try:
            await self._call("load")
        except StudioError:
            self._host.is_spoiled = True  # The modules that did load remember this attempt.
            await self._host.note_import(can_be_shared=False)
            raise
        finally:
            loading.cancel()
        has_used_the_gateway = self._connection.replies or self._connection.calls.has_run_any
        await self._host.note_import(can_be_shared=not has_used_the_gateway)

    async def _start(self) -> None:
        await self._importing
        # No later conversation may see what this one leaves behind.
        self._host.is_spoiled = not self._suite.agent.reuse_process
        self._connection.on_request = partial(self._pool.note_started, self._host)
        mocks = list(self._connection.conversation.case.mocks)
        await self._call("start_agent", self._environment, mocks, self._suite.agent.code_key)
        self._has_started = True

    async def say(self, text: str, files: list[Json]) -> str | None:
        if not self._has_started:
            await self._start()
        conversation = self._connection.conversation
        output = await self._call("turn", text, files, conversation.case.approval_in(conversation.turn.index))
        self._pool.note_started(self._host)
        return None if output is None else str(output)

    async def overdue(self, message: str) -> StudioError:
        return await self._host.overdue(message)

    async def aclose(self) -> None:
        self._pool.note_started(self._host)
        self._importing.cancel()
        await asyncio.gather(self._importing, return_exceptions=True)


def _admit_host(gateway: "Gateway", host: _AgentHost, connection: "AgentConnection") -> AbstractContextManager[None]:
    """A client that is made at import time keeps the token that its process started with."""
    token = host.process.environment["OPENAI_API_KEY"]
    if host.process.channel:
        return gateway.admit_fork(token, lambda: host.child.pid, connection)
    return gateway.admit(token, connection)


@asynccontextmanager
async def run_python_agent(
    connection: "AgentConnection", trial: Trial, gateway: "Gateway", pool: AgentPool, observation: Observation
) -> AsyncIterator[_PythonAgent]:
    case = connection.conversation.case
    address = await gateway.address()
    token = new_token()
    async with pool.lease(connection.conversation.log, case.now) as host:
        connection.calls.on_real_tools = host.process.journal.mark_real_tools
        try:
            with (
                pool.journals.conversing(host.process.journal, observation),
                gateway.admit(token, connection),
                _admit_host(gateway, host, connection),
            ):
                environment = conversation_variables(case, trial.thread_id, address, token)
                async with aclosing(_PythonAgent(pool, host, connection, environment)) as agent:
                    yield agent
        finally:
            if observation.refused_hosts:
                host.is_spoiled = True  # It may remember the refusal, and hide it from the next fixture.
