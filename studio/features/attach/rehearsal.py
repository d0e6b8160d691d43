"""Runs an agent from a suite and a fixture that are not on disk. It calls no model, and stores nothing.

A stand-in gives replies that let the agent go through a turn, written as a fixture's `script` has them.
"""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from studio.agents.gateway.calls import Declaration
from studio.agents.gateway.connection import AgentConnection
from studio.agents.gateway.incoming import Incoming
from studio.agents.gateway.server import Gateway
from studio.agents.hosting import Hosting
from studio.agents.own_agent import own_agent
from studio.agents.processes.backstop import serves_models
from studio.agents.processes.journals import Observation
from studio.domain.case import BrokenFixture
from studio.domain.case_ids import FixtureFile
from studio.domain.events import SCRIPTED, ToolCall
from studio.domain.messages import Call, Message
from studio.domain.problems import Invalid, Problem, SourceError, StudioError
from studio.domain.results import FixtureResult, Trial, new_thread_id
from studio.domain.schemas import Schema, skeleton_at
from studio.domain.suite import Tool
from studio.domain.values import Json, dumps
from studio.editing.yaml_writing import to_yaml
from studio.engine.conversation import Conversation
from studio.engine.turn_loop import FixedUser, converse
from studio.loading.discovery import SUITE_FILE
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.models.caller import CallContext
from studio.models.spending import Budget, RunState
from studio.session.case_runner import CaseRunner, Job
from studio.session.workspace import Workspaces
from studio.wire.base import Address, Wire
from studio.wire.values import AgentRequest, Reply

_ANSWER = "Done."
ANSWER_TOOL = "final_answer"
"""With it, an agent of smolagents ends its turn."""
_MOST_REQUESTS = 12


class _TextProtocol(NamedTuple):
    """How a prompt asks for calls and for the answer, if it offers no tools."""

    sign: str
    call: Callable[[str, dict[str, Json]], str]
    answer: str


def _as_code(name: str, args: dict[str, Json]) -> str:
    arguments = ", ".join(f"{key}={value!r}" for key, value in args.items())
    return f"<code>print({name}({arguments}))</code>"


def _as_action(name: str, args: dict[str, Json]) -> str:
    return f"Thought: I need a tool.\nAction: {name}\nAction Input: {dumps(args)}"


_TEXT_PROTOCOLS = [
    _TextProtocol(r"(?s)<code>.*final_answer", _as_code, f"<code>final_answer({_ANSWER!r})</code>"),
    _TextProtocol(r"(?s)Action Input:.*Final Answer:", _as_action, f"Thought: I can answer.\nFinal Answer: {_ANSWER}"),
    _TextProtocol(r"(?s)Action Input:.*\nAnswer:", _as_action, f"Thought: I can answer.\nAnswer: {_ANSWER}"),
]


def _prompt_of(request: AgentRequest) -> str:
    return "\n".join([request.prompt.instructions, *(message.text for message in request.messages)])


def _protocol_of(request: AgentRequest) -> _TextProtocol | None:
    prompt = "" if request.prompt.tools else _prompt_of(request)
    return next((protocol for protocol in _TEXT_PROTOCOLS if re.search(protocol.sign, prompt)), None)


def filled(value: Json, text: str) -> Json:
    if isinstance(value, dict):
        return {key: filled(each, text) for key, each in value.items()}
    return text if value == "TODO" else value


def _example(schema: Json, text: str) -> Json:
    with suppress(Invalid):
        return filled(skeleton_at(Schema(schema)), text)
    return {}


def _final_reply(request: AgentRequest, output_tools: Collection[str]) -> dict[str, Json]:
    for tool in request.prompt.tools:
        if tool.name in output_tools:
            return {"toolCalls": [{"name": tool.name, "args": _example(tool.parameters, _ANSWER)}]}
    if request.prompt.output:
        return {"text": dumps(_example(request.prompt.output.schema, _ANSWER))}
    protocol = _protocol_of(request)
    return {"text": protocol.answer if protocol else _ANSWER}


class CallingReply(NamedTuple):
    reply: dict[str, Json]
    args: Json


def _requiring(names: Collection[str], schema: Json) -> Json:
    """A schema that is written by hand often leaves out `required`, though the function has no default."""
    if not isinstance(schema, dict) or "required" in schema or not isinstance(schema.get("properties"), dict):
        return schema
    return schema | {"required": [name for name in names if name in schema["properties"]]}


def calling_reply(request: AgentRequest, name: str, args: dict[str, Json]) -> CallingReply | None:
    """None if the request has no known way to call the tool. `args` are those that its function requires."""
    for tool in request.prompt.tools:
        if tool.name == name:
            example = _example(_requiring(args, tool.parameters or {"type": "object"}), "example")
            return CallingReply({"toolCalls": [{"name": name, "args": example}]}, example)
    protocol = _protocol_of(request)
    if protocol and is_named_in(request, name):
        return CallingReply({"text": protocol.call(name, args)}, args)
    return None


def is_named_in(request: AgentRequest, name: str) -> bool:
    spelt = r"[\W_]?".join(map(re.escape, re.split(r"[\W_]+", name)))
    return re.search(rf"\b{spelt}\b", _prompt_of(request), re.IGNORECASE) is not None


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
        reply = _final_reply(incoming.request, {*sighting.declared.outputs, *self._answer_tools})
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
            observation = Observation(hosting.journals.readings(case.suite))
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
