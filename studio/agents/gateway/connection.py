"""One conversation as the gateway sees it. The agent runs its own loop, and its requests pass through here."""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from studio.agents.gateway.calls import AgentCalls, Declaration
from studio.agents.gateway.forwarding import Forwarder
from studio.agents.gateway.incoming import Incoming, side_path_request, with_instructions
from studio.agents.gateway.outages import ProviderFailed
from studio.agents.gateway.script_sharing import SharedScript
from studio.domain import limits
from studio.domain.events import GUARD_MESSAGE, Finish, ModelCall, Purpose
from studio.domain.messages import Message, split_reasoning
from studio.domain.problems import Invalid, SourceError, StudioError
from studio.domain.providers import VENDORS, Route
from studio.domain.results import Trial
from studio.domain.schemas import Schema
from studio.domain.suite import Project, Tool
from studio.domain.values import Json, decode
from studio.engine.builtin import finalize
from studio.engine.conversation import Conversation
from studio.models.caller import Answer
from studio.wire.base import Address, Wire
from studio.wire.values import OutputFormat, Reply, ToolOffer

T = TypeVar("T")
# Anthropic ends the type of a tool in a date, which `passthrough` may leave out.
_VERSION = re.compile(r"_\d{8}$")


def tool_of(offer: ToolOffer) -> Tool:
    try:
        return Tool(offer.name, offer.description, Schema(offer.parameters))
    except Invalid:
        return Tool(offer.name, offer.description)  # Whether the schema will do is for the provider to say.


def provider_at(address: str, project: Project) -> str:
    """A vendor is still known by its own address where studio.yaml leads it elsewhere. Raises Invalid."""
    urls = [(name, provider.url) for name, provider in project.providers.items()]
    urls += [(name, vendor.base_url) for name, vendor in VENDORS.items()]
    host = urlsplit(address.replace("//localhost", "//127.0.0.1")).netloc
    for name, url in urls:
        if urlsplit(url.replace("//localhost", "//127.0.0.1")).netloc == host:
            return name
    raise Invalid(f"it was meant for {host}, which is no provider's address. Declare that provider in studio.yaml")


class _TurnRequests:
    """What the agent has asked in the turn in progress."""

    def __init__(self) -> None:
        self.steps_begun = 0
        self.others = 0
        self.without_tools: list[ModelCall] = []
        self.closing_text: str | None = None
        """What the agent is told once its turn has been cut short."""
        self.failed_finish: Finish | None = None
        self.stopped_at: str | None = None
        """The agent's own limit, if it has taken no step since it met that."""


class AgentConnection:
    def __init__(self, conversation: Conversation, trial: Trial) -> None:
        self.conversation = conversation
        self.calls = AgentCalls(conversation)
        self.forwarder = Forwarder(conversation, trial)
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Whatever stopped the conversation from the gateway's side."""
        self.replies = 0
        self.on_request: Callable[[], None] = lambda: None
        conversation.tools = {}
        self._trial = trial
        self._script = SharedScript(conversation)
        self._turn = _TurnRequests()
        self._serving: set[asyncio.Task[Any]] = set()
        self._active_at = time.monotonic()
        self._earlier: dict[str, list[Json]] = {}
        self._provider_has_the_state = True
        """Every reply so far came live from the provider, so the agent may refer to them by id."""

    @property
    def quiet_seconds(self) -> float:
        """How long the agent's own code has had the floor."""
        return 0 if self._serving else time.monotonic() - self._active_at

    @property
    def failed_finish(self) -> Finish | None:
        """How the turn's latest reply ended, if it was filtered or unfinished and left the agent no call to run."""
        return self._turn.failed_finish

    def start_turn(self) -> None:
        self._active_at = time.monotonic()
        self._turn = _TurnRequests()
        self.calls.start_turn()
        self.forwarder.start_turn()

    def end_turn(self, output: str) -> None:
        conversation = self.conversation
        if conversation.turn.is_cut_short or (self._turn.stopped_at and conversation.end_if_calls_are_made()):
            return
        output = split_reasoning(output).answer
        if step := self._closing_step(output):
            step.purpose = "step"
            conversation.turn.stop = step.finish
        else:
            self.end_at_own_limit()
        conversation.set_output(output)

    def end_at_own_limit(self) -> bool:
        """Says whether a limit of the agent's own has ended the turn."""
        if not self._turn.stopped_at:
            return False
        conversation = self.conversation
        conversation.turn.stop = "ownLimit"
        conversation.turn.note = f"it was still calling tools when it stopped at {self._turn.stopped_at}"
        conversation.script.skip_rest_of_turn()
        return True

    def _closing_step(self, output: str) -> ModelCall | None:
        """A request without tools is a side request, unless it turns out to have given the turn's reply."""
        said = output.strip().lower()
        replies = [(call.text.strip().lower(), call) for call in reversed(self._turn.without_tools)]
        exact = next((call for text, call in replies if text == said), None)
        if self._turn.steps_begun:
            is_from_a_step = self.conversation.turn.output.strip().lower() == said
            return None if is_from_a_step else exact
        return exact or next((call for text, call in replies if text and said and (text in said or said in text)), None)

    def close(self) -> None:
        for task in self._serving:
            task.cancel()

    def _fail(self, error: Exception) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    async def serve(self, work: Coroutine[Any, Any, T]) -> T:
        """Does what the agent asked. Whatever that raises is also the conversation's `failure`."""
        self.on_request()
        task = asyncio.create_task(work)
        self._serving.add(task)
        try:
            return await task
        except ProviderFailed:
            raise  # The agent may have a fallback.
        except Exception as error:
            if isinstance(error, Invalid):
                source = self.conversation.case.suite.source.at_path("agent", *error.path[:1])
                error = SourceError(f"the gateway refused a request of the agent's: {error}", source)
            self._fail(error)
            raise
        finally:
            self._serving.discard(task)
            self._active_at = time.monotonic()

    def declare(self, declaration: Declaration) -> None:
        """It is no request, and no sign of life."""
        self._turn.stopped_at = declaration.stopped_at or self._turn.stopped_at
        try:
            self.calls.take(declaration)
        except (SourceError, StudioError) as error:
            self._fail(error)
            raise

    def _named_route(self, provider_name: str | None, wire: Wire, address: Address) -> Route:
        """Without a provider, each API goes to its own vendor."""
        project = self.conversation.case.suite.project
        if address.meant_for and not provider_name:
            provider_name = provider_at(address.meant_for, project)
        provider = project.providers[provider_name or address.vendor or wire.vendor].speaking(wire.api)
        model = address.model
        return Route(provider, model, price=project.spec.prices.get(f"{provider.name}:{model}"))

    def _route(self, incoming: Incoming) -> Route | None:
        """None where the script answers."""
        if not self.conversation.routes:
            return None
        route = self.conversation.routes[0]
        if route.name:  # --model, or a tier, replaces the agent's choice.
            return replace(route, provider=route.provider.speaking(incoming.wire.api))
        return self._named_route(self.conversation.case.suite.agent.provider, incoming.wire, incoming.address)

    async def answer_side_path(self, wire: Wire, address: Address, data: bytes) -> Json:
        """Embeddings and the like. They go to the suite's provider whatever --model says, and are stored."""
        self._count_other_request()
        provider = self.conversation.case.suite.agent.provider
        if not self.conversation.case.routes:
            raise Invalid(f"a script cannot answer {address.side_path}. Give the agent a real `provider`", "provider")
        if provider not in self.conversation.case.suite.project.providers:
            provider = self.conversation.case.routes[0].provider.name if provider else None
        request = side_path_request(self._named_route(provider, wire, address), address, data)
        answer = await self.conversation.send([request], "side")
        return decode(answer.body)

    async def answer(self, wire: Wire, address: Address, data: bytes, has_hung_up: Callable[[], bool]) -> Json:
        """The body of the reply to a model request."""
        if self.failure.done():  # The conversation is over, though the agent has yet to hear of it.
            raise self.failure.result()
        incoming = Incoming.read(wire, address, data, self._earlier, self._trial.thread_id)
        if (steering := self.conversation.steering) and steering.rewrite:
            data = with_instructions(data, wire, steering.rewrite)
            incoming = Incoming.read(wire, address, data, self._earlier, self._trial.thread_id)
        incoming.has_hung_up = has_hung_up
        request = incoming.request
        passthrough = self.conversation.case.suite.agent.passthrough
        for kind in request.hosted_tools:
            if kind not in passthrough and _VERSION.sub("", kind) not in passthrough:
                raise Invalid(f"`{kind}` would run for real, not from a mock. To allow that, list it in `passthrough`")
        self.calls.note_results(request.messages)
        if request.prompt.tools or request.hosted_tools:
            body = await self._take_step(incoming)
        else:
            body = await self._answer_without_tools(incoming)
        self._earlier |= wire.remember(incoming.history, body)
        self._earlier |= wire.remember_fields(incoming.body, body)
        return body

    def _count_other_request(self) -> None:
        self._turn.others += 1
        if self._turn.others > limits.SIDE_REQUESTS:
            raise Invalid(f"it made more than {limits.SIDE_REQUESTS} requests in one turn that are not steps")

    async def _ask(self, incoming: Incoming, purpose: Purpose) -> tuple[Answer, Json]:
        """Also gives the body for the agent: the provider's own, if both speak one API."""
        conversation = self.conversation
        route = self._route(incoming)
        if route is None:
            answer = await self._script.answer(incoming, purpose)
        else:
            request = incoming.to(route, conversation.trial, provider_has_the_state=self._provider_has_the_state)
            answer = await self.forwarder.send(incoming, request, purpose)
        self._turn.failed_finish = None
        if answer.reply.finish in ("filtered", "unfinished") and not answer.reply.message.calls:
            self._turn.failed_finish = answer.reply.finish
        if route is None or not answer.body or route.provider.spec.api != incoming.wire.api:
            return answer, self._write_reply(incoming, answer.reply)
        self.replies += 1
        self._provider_has_the_state &= not answer.event.replayed
        return answer, decode(answer.body)

    def _write_reply(self, incoming: Incoming, reply: Reply) -> Json:
        self.replies += 1
        self._provider_has_the_state = False
        for number, call in enumerate(reply.message.calls):
            call.id = call.id or f"call{self.replies:03}{number:02}"  # Mistral takes only nine letters and digits.
        return incoming.wire.write_reply(reply, incoming.address.model, self.replies)

    async def _answer_without_tools(self, incoming: Incoming) -> Json:
        conversation = self.conversation
        if conversation.guard_tripped and not self._turn.steps_begun:  # Its calls are text, and it is in a loop.
            return await self._cut_short(incoming, [])
        self._count_other_request()
        answer, body = await self._ask(incoming, "side")
        self._turn.without_tools.append(answer.event)
        conversation.instructions = conversation.instructions or incoming.instructions
        self.calls.admit_text(incoming.request.messages, incoming.instructions, answer.event.text)
        if calls := answer.reply.message.calls:
            self.calls.admit(calls, {}, conversation.turn.steps)
        if calls and conversation.guard_tripped:
            return await self._cut_short(incoming, [])
        return body

    async def _take_step(self, incoming: Incoming) -> Json:
        conversation = self.conversation
        turn = conversation.turn
        offered = {offer.name: tool_of(offer) for offer in incoming.request.prompt.tools}
        conversation.tools |= offered
        conversation.instructions = incoming.instructions
        conversation.end_if_calls_are_made()
        if not turn.is_cut_short and self._turn.steps_begun >= conversation.case.max_steps:
            conversation.run_out_of_steps()
        if turn.is_cut_short:
            return await self._cut_short(incoming, [])
        self._turn.steps_begun += 1
        self._turn.stopped_at = None  # It was a sub-agent's, or the app goes on.
        try:
            answer, body = await self._ask(incoming, "step")
        except ProviderFailed:
            self._turn.steps_begun -= 1
            raise
        answer.event.step = turn.steps  # Steps of agents that run side by side are numbered as they end.
        turn.steps += 1
        message = answer.reply.message
        calls = self.calls.real_calls(message.calls)
        if not turn.is_cut_short:
            conversation.hear(answer.event.text)
            turn.stop = "reply" if calls else answer.reply.finish
        self.calls.admit(calls, offered, answer.event.step)
        if conversation.guard_tripped:
            results = [Message.of("tool", GUARD_MESSAGE, call_id=call.id) for call in message.calls]
            return await self._cut_short(incoming, [message, *results])
        return body

    async def _cut_short(self, incoming: Incoming, withheld: list[Message]) -> Json:
        """A closing reply in place of the model's, which ends the agent's loop."""
        if self._turn.closing_text is None:
            self._turn.closing_text = ""
            await self._finalize(incoming, withheld)
            self._turn.closing_text = self.conversation.turn.output
        else:
            self._count_other_request()
        return self._write_reply(incoming, Reply(Message.of("assistant", self._turn.closing_text)))

    async def _finalize(self, incoming: Incoming, withheld: list[Message]) -> None:
        conversation = self.conversation
        output = incoming.request.prompt.output
        if output and not conversation.turn.has_reached_its_end:
            conversation.output_schemas.setdefault(conversation.turn.index, Schema(output.schema))
        elif schema := conversation.case.suite.output_schema:
            output = OutputFormat(schema.document)
        route = self._route(incoming)
        closing_setup = incoming.closing_setup(route, output) if output else None
        routes = [route] if route else []
        await finalize(conversation, routes, closing_setup, [*incoming.request.messages, *withheld])


async def run_until_quiet(
    work: Coroutine[Any, Any, T], seconds: float, connection: AgentConnection | None
) -> asyncio.Task[T]:
    """The task is cancelled if the user's code has had the floor for `seconds`. Raises the gateway's failure."""
    started = time.monotonic()
    task = asyncio.create_task(work)
    endings: list[asyncio.Future[Any]] = [task, connection.failure] if connection else [task]
    try:
        while not any(ending.done() for ending in endings):
            quiet = min(time.monotonic() - started, connection.quiet_seconds if connection else seconds)
            if quiet >= seconds:
                break
            await asyncio.wait(endings, timeout=seconds - quiet, return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    if connection and connection.failure.done():
        raise connection.failure.result()
    return task
