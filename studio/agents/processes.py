"""The process in which an agent's own code runs for one conversation: a command, or a factory in a Python host."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from typing import Protocol

from studio.agents.agent_pool import AgentHost, AgentPool
from studio.agents.child import Child, Exited
from studio.agents.connection import AgentConnection
from studio.agents.crashes import explain_crash
from studio.agents.gateway import Gateway, new_token
from studio.agents.hosting import Hosting
from studio.agents.observing import Observation, Observer
from studio.domain.case import Case
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.suite import Suite
from studio.domain.values import Json, as_text, dumps
from studio.domain.vendors import VENDORS
from studio.loading.files import Dependent
from studio.wire.registry import WIRES

_SECONDS_TO_LEAVE = 0.2


class AgentProcess(Protocol):
    @property
    def is_running(self) -> bool: ...

    async def say(self, text: str, files: list[Json]) -> str:
        """The agent's output for one input. Raises StudioError, or AgentRaised if the agent's own code did."""

    async def overdue(self, message: str) -> StudioError:
        """The error for an agent that has taken too long, at the place where it is stuck if that is known."""


def _pointing_at_the_gateway(suite: Suite, address: str, token: str) -> dict[str, str]:
    """An environment in which every vendor's SDK calls the gateway, and finds no real key."""
    environment = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}  # That SDK would post each conversation to OpenAI.
    environment |= suite.project.environment_without_keys
    environment.pop("ANTHROPIC_AUTH_TOKEN", None)  # That SDK takes it as a second key.
    no_proxy = ",".join(filter(None, ["127.0.0.1", environment.get("no_proxy") or environment.get("NO_PROXY")]))
    environment |= {"NO_PROXY": no_proxy, "no_proxy": no_proxy, "STUDIO_TOOLS_URL": f"{address}/tools/{token}"}
    environment |= {name: token for vendor in VENDORS.values() for name in vendor.key_variables}
    for wire in WIRES.values():
        environment |= {name: address + path for name, path in wire.address_variables.items()}
    return environment


def _environment(case: Case, trial: Trial, address: str, token: str) -> dict[str, str]:
    return _pointing_at_the_gateway(case.suite, address, token) | {
        "STUDIO_THREAD_ID": trial.thread_id,
        "STUDIO_RESOURCE_ID": trial.resource_id,
        "STUDIO_METADATA": dumps(case.metadata),
        "STUDIO_NOW": case.now or "",
    }


@dataclass
class _Command:
    child: Child
    suite: Suite

    @property
    def is_running(self) -> bool:
        return self.child.is_running

    async def say(self, text: str, files: list[Json]) -> str:
        self.child.send({"input": text, "files": files} if files else {"input": text})
        try:
            message = await self.child.receive(lambda keys: keys == {"output"})
        except Exited as exited:
            raise explain_crash(self.child.last_words, exited, self.suite.project.root) from None
        return "" if message["output"] is None else as_text(message["output"])

    async def overdue(self, message: str) -> StudioError:
        return StudioError(f'{message}. It should write one line, {{"output": "…"}}, for each turn')


@asynccontextmanager
async def run_command(
    connection: AgentConnection, trial: Trial, gateway: Gateway, observer: Observer, observation: Observation
) -> AsyncIterator[AgentProcess]:
    case = connection.conversation.case
    command = case.suite.agent.command or []
    token = new_token()
    environment = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= _environment(case, trial, await gateway.address(), token)
    journal = observer.new_journal(observation.readings, command)
    with closing(journal), observer.conversing(journal, observation), gateway.admit(token, connection):
        try:
            child = await Child.start(command, case.file.root, journal.hooked(environment, observer.offline))
        except (OSError, ValueError) as error:
            raise StudioError(f"cannot start `{command[0]}`: {getattr(error, 'strerror', error)}") from None
        child.log = connection.conversation.log
        grace = 0.0
        try:
            yield _Command(child, case.suite)
            grace = _SECONDS_TO_LEAVE
        finally:
            await child.stop(grace)


class _Factory:
    def __init__(
        self, pool: AgentPool, host: AgentHost, connection: AgentConnection, environment: dict[str, str]
    ) -> None:
        self._pool = pool
        self._host = host
        self._connection = connection
        self._suite = connection.conversation.case.suite
        self._environment = environment
        self._has_started = False
        # Other conversations may wait for this import, so it does not wait for the user's first message.
        self._importing = asyncio.create_task(self._import())

    @property
    def is_running(self) -> bool:
        return self._host.child.is_running

    async def _call(self, operation: str, *args: Json) -> Json:
        assert self._suite.factory
        dependent = Dependent.of_suite("suite", self._suite)
        return await self._host.call(dependent, operation, self._suite.factory, *args)

    async def _import(self) -> None:
        await self._call("function")
        await self._host.offer_snapshot(has_called_a_model=bool(self._connection.replies))

    async def _start(self) -> None:
        await self._importing
        tools = self._suite.agent.written_tools
        functions = {name: tool.function for name, tool in tools.items() if tool.function}
        self._host.is_spoiled = True  # No later conversation may see what this one leaves behind.
        try:
            await self._call("start_agent", self._environment, functions)
        finally:
            self._pool.note_started(self._host)
        self._has_started = True

    async def say(self, text: str, files: list[Json]) -> str:
        if not self._has_started:
            await self._start()
        return str(await self._call("turn", text, files))

    async def overdue(self, message: str) -> StudioError:
        return await self._host.overdue(message)

    async def aclose(self) -> None:
        self._importing.cancel()
        await asyncio.gather(self._importing, return_exceptions=True)


def _admit_host(gateway: Gateway, host: AgentHost, connection: AgentConnection) -> AbstractContextManager[None]:
    """A client that is made at import time keeps the token that its process started with."""
    token = host.process.environment["OPENAI_API_KEY"]
    if host.process.channel:
        return gateway.admit_fork(token, host.child.pid, connection)
    return gateway.admit(token, connection)


@asynccontextmanager
async def run_factory(
    connection: AgentConnection, trial: Trial, gateway: Gateway, hosting: Hosting, observation: Observation
) -> AsyncIterator[AgentProcess]:
    case = connection.conversation.case
    address = await gateway.address()
    token = new_token()
    pool = hosting.agent_pool(case.suite, lambda: _pointing_at_the_gateway(case.suite, address, new_token()))
    async with pool.lease(connection.conversation.log, case.now) as host:
        assert host.process.journal
        try:
            with (
                hosting.observer.conversing(host.process.journal, observation),
                gateway.admit(token, connection),
                _admit_host(gateway, host, connection),
            ):
                environment = _environment(case, trial, address, token)
                async with aclosing(_Factory(pool, host, connection, environment)) as factory:
                    yield factory
        finally:
            if observation.outside_hosts and hosting.observer.offline:
                host.is_spoiled = True  # It may remember the refusal, and hide it from the next fixture.
