"""The host of a Python agent, a `factory` or a `target`, for one conversation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, aclosing, asynccontextmanager
from functools import partial

from studio.agents.agent_pool import AgentHost, AgentPool
from studio.agents.connection import AgentConnection
from studio.agents.gateway import Gateway, new_token
from studio.agents.hosting import Hosting
from studio.agents.observing import Observation
from studio.agents.processes.variables import AgentProcess, agent_environment, conversation_variables
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.values import Json
from studio.loading.files import Dependent
from studio.models.live import load_transport_ahead

_SECONDS_OF_A_SLOW_IMPORT = 0.3


class _PythonAgent:
    def __init__(
        self, pool: AgentPool, host: AgentHost, connection: AgentConnection, environment: dict[str, str]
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
        if self._connection.conversation.case.routes and not self._pool.is_offline:
            load_transport_ahead()

    async def _import(self) -> None:
        # While a framework is imported there, this process has the time to import its own SDK.
        loading = asyncio.get_running_loop().call_later(_SECONDS_OF_A_SLOW_IMPORT, self._load_own_sdk)
        try:
            await self._call("load")
        except StudioError:
            self._host.is_spoiled = True  # The modules that did load remember this attempt.
            self._host.refuse_snapshot()
            raise
        finally:
            loading.cancel()
        if self._connection.replies or self._connection.calls.has_run_any:
            self._host.refuse_snapshot()
        await self._host.offer_snapshot()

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


def _admit_host(gateway: Gateway, host: AgentHost, connection: AgentConnection) -> AbstractContextManager[None]:
    """A client that is made at import time keeps the token that its process started with."""
    token = host.process.environment["OPENAI_API_KEY"]
    if host.process.channel:
        return gateway.admit_fork(token, lambda: host.child.pid, connection)
    return gateway.admit(token, connection)


@asynccontextmanager
async def run_factory(
    connection: AgentConnection, trial: Trial, gateway: Gateway, hosting: Hosting, observation: Observation
) -> AsyncIterator[AgentProcess]:
    case = connection.conversation.case
    address = await gateway.address()
    token = new_token()
    pool = hosting.agent_pool(case.suite, lambda: agent_environment(case.suite, address, new_token()))
    async with pool.lease(connection.conversation.log, case.now) as host:
        assert host.process.journal
        connection.calls.on_real_tools = host.process.journal.mark_real_tools
        try:
            with (
                hosting.observer.conversing(host.process.journal, observation),
                gateway.admit(token, connection),
                _admit_host(gateway, host, connection),
            ):
                environment = conversation_variables(case, trial.thread_id, address, token)
                async with aclosing(_PythonAgent(pool, host, connection, environment)) as factory:
                    yield factory
        finally:
            if observation.refused_hosts:
                host.is_spoiled = True  # It may remember the refusal, and hide it from the next fixture.
