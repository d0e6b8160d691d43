"""Runs an agent from a suite and a fixture that are not on disk. It calls no model, and stores nothing."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from studio.agents.backstop import serves_models
from studio.agents.calls import Declaration
from studio.agents.connection import AgentConnection
from studio.agents.gateway import Gateway
from studio.agents.hosting import Hosting
from studio.agents.incoming import Incoming
from studio.agents.observing import Observation
from studio.agents.own_agent import own_agent
from studio.domain.case import BrokenFixture
from studio.domain.case_ids import FixtureFile
from studio.domain.events import SCRIPTED, ToolCall
from studio.domain.messages import Call, Message
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import FixtureResult, Trial, new_thread_id
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.editing.yaml_writing import to_yaml
from studio.engine.conversation import Conversation
from studio.engine.turn_loop import FixedUser, converse
from studio.features.attach.stand_in import final_reply
from studio.loading.discovery import SUITE_FILE
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.models.caller import CallContext
from studio.models.spending import Budget, RunState
from studio.session.case_runner import CaseRunner, Job
from studio.session.workspace import Workspaces
from studio.wire.base import Address, Wire
from studio.wire.values import AgentRequest, Reply

_MOST_REQUESTS = 12


@dataclass
class Sighting:
    """What an agent showed of itself in one turn."""

    requests: list[AgentRequest] = field(default_factory=list)
    replies: list[dict[str, Json]] = field(default_factory=list)
    model: str | None = None
    """The first that it asked for, as `provider:name`."""
    declared: Declaration = field(default_factory=Declaration)
    own_tools: dict[str, Tool] = field(default_factory=dict)
    called_by_code: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    hosts_to_allow: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class _StandIn(AgentConnection):
    """Answers each request with a final reply, so that no tool is called."""

    def __init__(self, conversation: Conversation, trial: Trial, answer_tools: Collection[str], most: int) -> None:
        super().__init__(conversation, trial)
        self.sighting = Sighting(declared=self.calls.declared)
        self._answer_tools = answer_tools
        self._most_replies = most

    async def answer(self, wire: Wire, address: Address, data: bytes, has_hung_up: Callable[[], bool]) -> Json:
        sighting = self.sighting
        incoming = Incoming.read(wire, address, data, self._earlier, self._trial.thread_id)
        sighting.requests.append(incoming.request)
        sighting.model = sighting.model or f"{wire.vendor}:{address.model}"
        if self.replies >= self._most_replies:
            raise StudioError("the agent did not take a plain reply as its answer")
        reply = final_reply(incoming.request, {*sighting.declared.outputs, *self._answer_tools})
        sighting.replies.append(reply)
        calls = [Call.read("", call["name"], call["args"]) for call in reply.get("toolCalls", ())]
        body = self._write_reply(incoming, Reply(Message.of("assistant", reply.get("text", ""), calls)))
        self._earlier |= wire.remember(incoming.history, body)
        return body


async def _never(calls: int) -> bool:
    return False


@dataclass
class Rehearsal:
    fixture: FixtureFile

    @asynccontextmanager
    async def _loaded(self, suite: str, fixture: Json) -> AsyncIterator[tuple[Job, Hosting]]:
        texts = {os.path.join(self.fixture.suite, SUITE_FILE): suite, self.fixture.path: to_yaml(fixture)}
        files = FileTracker(texts)
        async with AsyncExitStack() as stack:
            store = stack.enter_context(tempfile.TemporaryDirectory(prefix="studio-attach-"))
            workspaces = Workspaces(Budget(0, lambda: None, _never, lambda: None), lambda: 1, lambda text: None)
            stack.push_async_callback(workspaces.close)
            hosting = Hosting(files)
            stack.push_async_callback(hosting.close)
            loaded = await Loader(files, hosting, SCRIPTED).load(self.fixture)
            if isinstance(loaded, BrokenFixture):
                raise StudioError(*loaded.problems)
            yield Job(loaded[0], workspaces[store], RunState(), 1, False, lambda events: None, lambda: None), hosting

    async def run(self, suite: str, fixture: Json) -> FixtureResult:
        """As `studio run --model scripted` would. Raises StudioError if they do not load."""
        async with self._loaded(suite, fixture) as (job, hosting):
            runner = CaseRunner(hosting, lambda: 1)
            try:
                return await runner.run(job)
            finally:
                await runner.close()

    async def watch(self, suite: Json, fixture: Json, answer_tools: Collection[str], *, start_only: bool) -> Sighting:
        """`start_only` ends the turn at the first request. Raises StudioError if they do not load."""
        async with self._loaded(to_yaml(suite), fixture) as (job, hosting):
            case = job.case
            thread_id = new_thread_id()
            trial = Trial(0, thread_id, case.resource_id(thread_id), [])
            context = CallContext(case.id.key, 0, job.run, job.streamer, job.unanswered)
            conversation = Conversation(case, job.workspace.caller, context, trial.events, lambda: None)
            stand_in = _StandIn(conversation, trial, answer_tools, 0 if start_only else _MOST_REQUESTS)
            sighting = stand_in.sighting
            observation = Observation(hosting.observer.readings(case.suite))
            gateway = Gateway()
            try:
                async with own_agent(conversation, trial, gateway, hosting, observation, stand_in) as agent:
                    await converse(conversation, FixedUser(case.user_messages()), agent)
            except SourceError as error:
                sighting.problems = [Problem(str(error))]
            except StudioError as error:
                sighting.problems = error.problems
            finally:
                await gateway.close()
        sighting.called_by_code = [event.name for event in trial.events if isinstance(event, ToolCall)]
        sighting.own_tools = stand_in.calls.own_tools
        sighting.files = list(observation.digests)
        refused = observation.refused_hosts
        sighting.problems = [observation.refusals[host].problem(case, False) for host in refused] or sighting.problems
        # Behind a proxy, too, there may be a model to pay.
        sighting.hosts_to_allow = [host for host in refused if host != "proxy" and not serves_models(host, case.suite)]
        return sighting
