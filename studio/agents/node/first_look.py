"""For `studio check`: starts a target, and holds fixtures against the tools that it has by its first request."""

import asyncio
from collections.abc import Callable

from studio.agents.gateway.connection import AgentConnection, tool_of
from studio.agents.gateway.incoming import Incoming
from studio.agents.gateway.server import Gateway
from studio.agents.node.hosts import NodeHosts
from studio.agents.node.targets import NodeTarget, run_target
from studio.agents.processes.journals import Observation
from studio.agents.tool_names import name_problems
from studio.domain.case import Case
from studio.domain.case_ids import CaseId
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import Trial
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.loading.documents import locate
from studio.wire.base import Address, Wire


class _Unanswering(AgentConnection):
    def __init__(self, conversation: Conversation, trial: Trial) -> None:
        super().__init__(conversation, trial)
        self.has_been_asked = asyncio.Event()

    async def _hold(self) -> None:
        self.has_been_asked.set()
        await asyncio.Event().wait()

    async def answer_side_path(self, wire: Wire, address: Address, data: bytes) -> Json:
        await self._hold()

    async def answer(self, wire: Wire, address: Address, data: bytes, has_hung_up: Callable[[], bool]) -> Json:
        incoming = Incoming.read(wire, address, data, {}, self._trial.thread_id)
        self.conversation.tools |= {offer.name: tool_of(offer) for offer in incoming.request.prompt.tools}
        await self._hold()


def _refuse_call(name: str, *_: Json) -> None:
    raise StudioError(f"`studio check` runs no tool, so {name} has no result")


async def _go_to_first_request(target: NodeTarget, connection: _Unanswering) -> None:
    """How the turn fails is for a run to say, since its fixture may expect that."""
    conversation = connection.conversation
    case = conversation.case
    target.run.handlers["call"] = _refuse_call
    target.run.handlers["schemas"] = target.schemas.note
    try:
        async with asyncio.timeout(case.suite.agent.timeout):
            await target.start()
    except TimeoutError:
        raise StudioError(f"the agent did not start in {case.suite.agent.timeout:g} s (`timeout`)") from None
    text = next(iter(case.inputs), "Hello")
    endings = [asyncio.create_task(target.say(text, [])), asyncio.create_task(connection.has_been_asked.wait())]
    await asyncio.wait(endings, timeout=case.suite.agent.timeout, return_when=asyncio.FIRST_COMPLETED)
    for ending in endings:
        ending.cancel()
    await asyncio.gather(*endings, return_exceptions=True)


async def problems_at_first_look(
    conversation: Conversation, trial: Trial, cases: list[Case], hosts: NodeHosts
) -> dict[CaseId, list[Problem]]:
    """The conversation is that of one of `cases`, which share a suite. No model or tool is answered."""
    first = conversation.case
    connection = _Unanswering(conversation, trial)
    observation = Observation(hosts.journals.readings(first.suite))
    gateway = Gateway()
    problems: dict[CaseId, list[Problem]] = {}
    try:
        async with run_target(connection, trial, gateway, hosts, observation) as target:
            await _go_to_first_request(target, connection)
            tools = {name: Tool(name) for name in connection.calls.declared.tools}
            tools |= first.suite.tools | target.schemas.tools | conversation.tools
            for case in cases:
                problems[case.id] = await target.schemas.mock_problems(case) + name_problems(case, tools)
    except (StudioError, SourceError) as error:
        found = error.problems if isinstance(error, StudioError) else [Problem(str(error))]
        place = first.suite.source.at_path("agent", "target")
        located = [each if each.file else locate(first, each.message, place) for each in found]
        problems = {case.id: located for case in cases}
    finally:
        await gateway.close()
    return problems
