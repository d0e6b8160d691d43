"""One conversation as the gateway sees it: an agent's requests, answered by the engine."""

import asyncio
import time
from dataclasses import replace

from studio.agents.hidden import HiddenHistory
from studio.agents.inbound import Inbound, read_request
from studio.domain import limits
from studio.domain.events import ModelCall, ToolCall
from studio.domain.messages import Message
from studio.domain.problems import Invalid, SourceError
from studio.domain.providers import Route
from studio.domain.reasoning import split_reasoning
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.engine.dialogue import Dialogue
from studio.engine.steps import Steps
from studio.models.request import RequestSetup
from studio.wire.base import Wire
from studio.wire.values import OutputFormat, Reply


class AgentConnection:
    def __init__(self, conversation: Conversation, thread_id: str) -> None:
        self.conversation = conversation
        self.failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        conversation.tools = {}
        self.replies = 0
        self._thread_id = thread_id
        self._answering: set[asyncio.Task[dict[str, Json]]] = set()
        self._active_at = time.monotonic()
        self._stepping = asyncio.Lock()
        self._history = HiddenHistory()
        self._call_ids: set[str] = set()
        self._remembered: dict[str, list[Json]] = {}
        self._without_tools: list[ModelCall] = []
        self._handed_over: dict[str, ToolCall] = {}
        self._latest_text = ""
        self._took_steps = False
        self._other_requests = 0

    @property
    def quiet_seconds(self) -> float:
        """How long the agent's own code has had the floor."""
        return 0 if self._answering else time.monotonic() - self._active_at

    def start_turn(self) -> None:
        self._active_at = time.monotonic()
        self._without_tools = []
        self._latest_text = ""
        self._took_steps = False
        self._other_requests = 0

    def end_turn(self, output: str) -> None:
        conversation = self.conversation
        if conversation.turn.is_cut_short:
            return
        output = split_reasoning(output).answer
        if step := self._closing_step(output):
            step.purpose = "step"
            conversation.turn.stop = step.finish
        conversation.set_output(output)

    def _closing_step(self, output: str) -> ModelCall | None:
        """A request without tools is a side request, unless it turns out to have given the turn's reply."""
        said = output.strip().lower()
        replies = [(call.text.strip().lower(), call) for call in reversed(self._without_tools)]
        exact = [call for text, call in replies if text == said]
        if self._took_steps:
            return exact[0] if exact and self.conversation.turn.output.strip().lower() != said else None
        return next(
            iter(exact + [call for text, call in replies if text and said and (text in said or said in text)]), None
        )

    def close(self) -> None:
        for task in self._answering:
            task.cancel()

    async def answer(self, wire: Wire, body: Json) -> dict[str, Json]:
        """Raises whatever stops the conversation, which is also its `failure`."""
        self._answering.add(task := asyncio.create_task(self._answer(wire, body)))
        try:
            return await task
        except Exception as error:
            if isinstance(error, Invalid):
                source = self.conversation.case.suite.source.at_path("agent", *error.path[:1])
                error = SourceError(f"the gateway refused a request of the agent's: {error}", source)
            if not self.failure.done():
                self.failure.set_result(error)
            raise
        finally:
            self._answering.discard(task)
            self._active_at = time.monotonic()

    async def _answer(self, wire: Wire, body: Json) -> dict[str, Json]:
        try:
            inbound = read_request(wire, body, self._remembered, self._thread_id)
        except (AttributeError, LookupError, TypeError) as error:
            raise Invalid(f"it is not a well-formed {wire.api} request ({error!r})") from None
        if not inbound.request.messages:
            raise Invalid("it has no message")
        for kind in inbound.request.hosted_tools:
            if kind not in self.conversation.case.suite.agent.passthrough:
                raise Invalid(f"`{kind}` would run for real, not from a mock. To allow that, list it in `passthrough`")
        self._note_results(inbound.request.messages)
        if inbound.request.prompt.tools:
            async with self._stepping:
                reply = await self._take_steps(inbound)
        else:
            reply = await self._forward(inbound)
        self.replies += 1
        answer = wire.write_reply(reply, inbound.model, self.replies)
        self._remembered |= wire.remember(inbound.history, answer)
        return answer

    def _note_results(self, messages: list[Message]) -> None:
        for message in messages:
            if call := self._handed_over.pop(message.call_id, None):
                call.result = message.text

    def _dialogue(self, inbound: Inbound) -> Dialogue:
        suite = self.conversation.case.suite
        routes: list[Route] = [
            route
            if route.name
            else replace(route, name=inbound.model, price=suite.project.spec.prices.get(route.label + inbound.model))
            for route in self.conversation.routes
        ]
        output = inbound.request.prompt.output or (
            OutputFormat(suite.output_schema.document) if suite.output_schema else None
        )
        setups = inbound.setups(routes[0].provider if routes else None, output)
        tools = {
            offer.name: Tool(offer.name, offer.description, Schema(offer.parameters))
            for offer in inbound.request.prompt.tools
        }
        self.conversation.tools |= tools
        messages = self._history.restore(inbound.request.messages, by_prompt=bool(tools))
        self._call_ids.update(call.id for message in messages for call in message.calls)
        return Dialogue(routes, *setups, tools, messages, self._call_ids)

    def _without_forced_choice(self, setup: RequestSetup) -> RequestSetup | None:
        """Frameworks force a tool only until one is called. An output tool, which ends the turn, stays required."""
        own, passthrough = setup.own or {}, self.conversation.case.suite.agent.passthrough
        has_way_out = any(tool.name in passthrough for tool in setup.prompt.tools)
        if own.get("tool_choice") in (None, "auto", "none") or (own["tool_choice"] == "required" and has_way_out):
            return None
        return replace(setup, own={key: value for key, value in own.items() if key != "tool_choice"}, heads={})

    async def _forward(self, inbound: Inbound) -> Reply:
        self._other_requests += 1
        if self._other_requests > limits.SIDE_REQUESTS:
            raise Invalid(f"it made more than {limits.SIDE_REQUESTS} side requests in one turn")
        dialogue = self._dialogue(inbound)
        answer = await self.conversation.ask(dialogue.routes, dialogue.setup, dialogue.messages, "side")
        self._without_tools.append(answer.event)
        self.conversation.instructions = self.conversation.instructions or inbound.instructions
        return replace(answer.reply, message=Message.of("assistant", answer.reply.message.text))

    async def _take_steps(self, inbound: Inbound) -> Reply:
        conversation = self.conversation
        if conversation.turn.is_cut_short:
            self._other_requests += 1
            if self._other_requests > limits.SIDE_REQUESTS:
                raise Invalid("it keeps asking, though its turn was cut short")
            return Reply(Message.of("assistant", self._latest_text))
        dialogue = self._dialogue(inbound)
        self._took_steps = True
        dialogue.later_setup = self._without_forced_choice(dialogue.setup)
        conversation.instructions = inbound.instructions
        first_message, first_event = len(dialogue.messages), len(conversation.events)
        handed_over = await Steps(conversation, dialogue).run()
        self._handed_over |= {call.id: event for call, event in handed_over}
        calls = [call for call, _ in handed_over]
        added = dialogue.messages[first_message:]
        last = next((message.text for message in reversed(added) if message.role == "assistant"), "")
        self._latest_text = last or self._latest_text
        seen = Message.of("assistant", last, calls)
        self._history.remember(inbound.request.messages[-1], seen, added)
        if conversation.turn.finalized and inbound.request.prompt.output:
            conversation.output_schemas.setdefault(
                conversation.turn.index, Schema(inbound.request.prompt.output.schema)
            )
        steps = [event for event in conversation.events[first_event:] if isinstance(event, ModelCall)]
        return Reply(
            seen,
            steps[-1].finish if steps and not calls else "reply",
            sum(step.input_tokens or 0 for step in steps),
            sum(step.output_tokens or 0 for step in steps),
        )
