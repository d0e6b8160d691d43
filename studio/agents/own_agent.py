"""An agent of the user's own, as the turn loop sees it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from studio.agents.commands import run_command
from studio.agents.gateway.connection import AgentConnection, run_until_quiet
from studio.agents.gateway.server import Gateway
from studio.agents.hosting import Hosting
from studio.agents.processes.child import AgentRaised, MustStartAgain
from studio.agents.processes.journals import Observation
from studio.agents.python.agents import run_python_agent
from studio.checks.code_checks import expects_exception
from studio.domain.messages import Message
from studio.domain.problems import SourceError, StudioError
from studio.domain.results import Trial
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.engine.turn_loop import Agent


class _AgentProcess(Protocol):
    @property
    def is_running(self) -> bool: ...

    async def say(self, text: str, files: list[Json]) -> str | None:
        """The agent's output for one input, or None if it has stopped at a request for approval.

        Raises StudioError, or AgentRaised if the agent's own code did.
        """

    async def overdue(self, message: str) -> StudioError:
        """The error for an agent that has taken too long, at the place where it is stuck if that is known."""


class _OwnAgent:
    def __init__(self, process: _AgentProcess, connection: AgentConnection) -> None:
        self.has_raised = False
        self.is_waiting = False
        """The latest turn ended at a request for approval."""
        self._last_turn_crashed = False
        self._process = process
        self._connection = connection
        self._conversation = connection.conversation

    @property
    def can_go_on(self) -> bool:
        """A process that died of a turn that ended well is found out by the next turn, as an error."""
        return self._process.is_running or not (self._conversation.turn.is_cut_short or self._last_turn_crashed)

    async def respond(self, message: Message) -> None:
        conversation = self._conversation
        turn = conversation.turn
        self._connection.start_turn()
        was_waiting, self.is_waiting = self.is_waiting, False
        if not message.text and not was_waiting and turn.index in conversation.case.turn_approvals:
            turn.stop = "empty"
            turn.note = "the turn only answers a request for approval, and the agent had made none"
            return
        saying = await self._say_in_time(message)
        error = saying.exception()
        self._last_turn_crashed = error is not None
        if isinstance(error, MustStartAgain):
            raise error
        self._connection.forwarder.end_turn("" if error else saying.result() or "")
        if error is None:
            self._end_turn(saying.result())
        elif turn.is_cut_short:
            # Frameworks raise on the empty reply of a turn that was cut short. That is a failure, not an error.
            conversation.log(str(error))
        elif isinstance(error, AgentRaised) and expects_exception(conversation.case.checks, turn.index, error.raised):
            self.has_raised = True
            conversation.end_in_exception(error.raised)
        elif self._connection.end_at_own_limit():
            conversation.log(str(error))  # Some frameworks raise at their limit.
        elif finish := self._connection.failed_finish:
            # SDKs raise when the model is filtered or botches a call. That is the model's failure too.
            turn.stop = finish
            conversation.log(str(error))
        else:
            raise error

    def _end_turn(self, output: str | None) -> None:
        if output is None:
            self.is_waiting = True
            self._conversation.end_at_a_request()
        else:
            self._connection.end_turn(output)

    async def _say_in_time(self, message: Message) -> asyncio.Task[str | None]:
        """Gives the finished task. Raises the gateway's failure, or an error for an agent that fell silent."""
        connection = self._connection
        seconds = self._conversation.case.suite.agent.timeout
        files = [{"name": each.name, "media_type": each.media_type, "url": each.url} for each in message.attachments]
        saying = await run_until_quiet(self._process.say(message.text, files), seconds, connection)
        if saying.cancelled():
            connection.forwarder.outages.settle("")
            complaint = f"the agent neither answered nor called its model for {seconds:g} s (`timeout`)"
            raise await self._process.overdue(complaint)
        return saying


@asynccontextmanager
async def own_agent(
    conversation: Conversation,
    trial: Trial,
    gateway: Gateway,
    hosting: Hosting,
    observation: Observation,
    connection: AgentConnection | None = None,
) -> AsyncIterator[Agent]:
    """Starts the agent's code for one conversation, and ends it afterwards."""
    suite = conversation.case.suite
    connection = connection or AgentConnection(conversation, trial)
    running: AbstractAsyncContextManager[_AgentProcess]
    if suite.factory:
        pool = hosting.agent_pool(suite, await gateway.address())
        running = run_python_agent(connection, trial, gateway, pool, observation)
    elif suite.export:
        from studio.agents.node.targets import run_target

        running = run_target(connection, trial, gateway, hosting.node, observation)
    else:
        running = run_command(connection, trial, gateway, hosting, observation)
    try:
        async with running as process:
            agent = _OwnAgent(process, connection)
            yield agent
        if not connection.replies and not agent.has_raised and not agent.is_waiting:
            raise StudioError(
                "the agent never called the gateway, so nothing was evaluated. If a cache of its own answered, such as "
                "DSPy's, LiteLLM's or LangChain's, turn that off for evals. Otherwise give it the studio's base URL"
            )
    except StudioError as error:
        if error.problems[0].file or connection.failure.done():
            raise
        raise SourceError(str(error), suite.source.at_path("agent", suite.agent.code_key)) from None
    trial.warnings += connection.calls.unused_mocks()
    conversation.unoffered_tools = {name: Tool(name) for name in connection.calls.declared.tools}
