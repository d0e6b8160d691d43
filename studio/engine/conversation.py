"""The step loop with its mocks, loop guard and finalization. Built-in agents and users' own both run on it."""

from collections import Counter
from collections.abc import Callable, Hashable

from studio.domain import limits
from studio.domain.case import Case
from studio.domain.events import (
    GUARD_MESSAGE,
    CallFailed,
    Event,
    Log,
    Purpose,
    Stop,
    ToolCall,
    TurnEnded,
    TurnStarted,
)
from studio.domain.providers import Route
from studio.domain.reading import is_blank
from studio.domain.reasoning import join_reasoning, split_reasoning
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.text import clip, plural
from studio.domain.values import as_text
from studio.engine.dialogue import Dialogue
from studio.engine.mocks import Mocks
from studio.models.caller import Answer, CallContext, CallError, CallPosition, ModelCaller
from studio.models.messages import Call, Message, RequestSetup
from studio.models.request import ask_for_format, withholds_schema
from studio.models.scripted import Script

_NOTES: dict[Stop, str] = {
    "truncated": "the reply was cut off at the token limit",
    "filtered": "the model refused, or a content filter stopped it",
    "empty": "the closing reply was empty, so the user got no answer",
}


def _rejection(call: Call, tools: dict[str, Tool]) -> str | None:
    if call.name not in tools:
        return f"there is no tool {call.name}. The tools are: {clip(', '.join(tools), 500) or 'none'}"
    schema = tools[call.name].input_schema
    if call.fault is None and schema and (why := schema.explain(call.args)):
        return f"the arguments break the inputSchema of {call.name}: {why}"
    return call.fault


class Conversation:
    def __init__(
        self, case: Case, caller: ModelCaller, context: CallContext, events: list[Event], on_event: Callable[[], None]
    ):
        self.case = case
        self.events = events
        self.turn = -1
        self.guard_tripped = False
        self.stop: Stop = "reply"
        self.output = ""
        self.latest_text = ""
        """The turn's latest text as the model wrote it, with any reasoning."""
        self._answers: dict[str, str] = {}
        """The answer in each reply of this turn that held reasoning too."""
        self._has_answered = False
        # The gateway fills these three with what it learns from an agent's requests.
        self.instructions = case.instructions
        self.tools = case.suite.tools
        self.output_schemas: dict[int, Schema] = {}
        self.handed_over: dict[str, ToolCall] = {}
        """Calls that the agent's own code runs, by id."""
        self._caller, self._context, self._on_event = caller, context, on_event
        self._mocks = Mocks(case.mocks)
        self._script = Script(case)
        self._steps = 0
        self._repeats: Counter[Hashable] = Counter()
        self.finalized = False
        self._note = ""
        self._log_room = limits.LOG_CHARACTERS

    @property
    def cut_short(self) -> bool:
        return self.stop in ("maxSteps", "loopGuard")

    @property
    def routes(self) -> list[Route]:
        return [] if self.turn < self.case.scripted_turns else self.case.routes

    def record(self, event: Event) -> None:
        self.events.append(event)
        self._on_event()

    def log(self, text: str) -> None:
        """Keeps what users' code printed, up to a limit."""
        if self._log_room > 0:
            kept = text[: self._log_room]
            self._log_room -= len(kept) + 100
            self.record(Log(self.turn, kept if self._log_room > 0 else f"{kept}\n[the rest of the log is dropped]"))

    def start_turn(self, text: str) -> None:
        self.turn += 1
        self.stop, self.output, self._note, self.finalized, self._steps = "reply", "", "", False, 0
        self.latest_text = ""
        self._has_answered = False
        self._answers.clear()
        self._repeats.clear()
        if schema := self.case.suite.output_schema:
            self.output_schemas[self.turn] = schema
        self.record(TurnStarted(self.turn, text))

    def answer_in(self, text: str) -> str:
        """An output of the agent's own code, less any reasoning that it passed on."""
        if text in self._answers:
            return self._answers[text]
        return split_reasoning(text).answer

    def set_output(self, text: str) -> None:
        self._has_answered = not self._is_empty(text)
        self.output = text if self._has_answered else ""

    def _is_empty(self, text: str) -> bool:
        """A script says exactly what its author wrote, blank or not."""
        return is_blank(text) if self.routes else not text

    def end_turn(self) -> None:
        if self.stop == "reply" and self.routes and not self._has_answered:
            self.stop = "empty"
        note = self._note or _NOTES.get(self.stop, "")
        self.record(TurnEnded(self.turn, self.output, self.stop, self.finalized, note))

    async def ask(self, routes: list[Route], setup: RequestSetup, messages: list[Message], purpose: Purpose) -> Answer:
        place = CallPosition(self.turn, purpose, self._steps)
        try:
            if routes:
                answer = await self._caller.ask(routes, setup, messages, self._context, place)
            else:
                answer = self._script.answer(place)
        except CallError as error:
            self.record(CallFailed(self.turn, str(error), error.request))
            raise
        self._set_reasoning_apart(answer)
        self.record(answer.event)
        return answer

    def _set_reasoning_apart(self, answer: Answer) -> None:
        """Only in the event. The message goes back to the model as it came."""
        reply = answer.reply
        thought = split_reasoning(reply.message.text if reply.answer is None else reply.answer)
        answer.event.text = thought.answer
        answer.event.reasoning = join_reasoning(reply.reasoning, thought.reasoning)
        if thought.answer != reply.message.text:
            self._answers[reply.message.text] = thought.answer

    async def run_steps(self, dialogue: Dialogue) -> list[Call]:
        """Runs until the turn's closing reply, or until a step has calls for the agent's own code, which it gives."""
        while self._steps < self.case.max_steps:
            answer = await self.ask(dialogue.routes, dialogue.setup, dialogue.messages, "step")
            message = answer.reply.message
            dialogue.add_reply(message)
            self.latest_text = message.text or self.latest_text
            self._has_answered = not self._is_empty(answer.event.text)
            if self._has_answered:
                self.output = answer.event.text
            to_hand_over = self._answer_calls(message.calls, dialogue)
            self._steps += 1
            if self.guard_tripped:
                await self._cut_short("loopGuard", dialogue)
                return []
            if to_hand_over:
                return to_hand_over
            if not message.calls:
                self.stop = answer.reply.finish
                await self._enforce_format(answer, dialogue)
                return []
        self._note = f"it used all {plural(self.case.max_steps, 'step')} (maxSteps) and was still calling tools"
        await self._cut_short("maxSteps", dialogue)
        return []

    def _new_call(self, call: Call) -> ToolCall:
        event = ToolCall(self.turn, self._steps, call.name, call.args)
        if declared := self.case.suite.tools.get(call.name):
            event.max_repeats = declared.max_repeats
        if not self.routes:
            event.influence = self._script.influence_of(call.name)
        return event

    def _answer_calls(self, calls: list[Call], dialogue: Dialogue) -> list[Call]:
        passthrough = self.case.suite.agent.passthrough
        to_hand_over = []
        for call in calls:
            event = self._new_call(call)
            signature = event.signature
            self._repeats[signature] += 1
            event.repeat = self._repeats[signature]
            rejection = _rejection(call, dialogue.tools)
            event.rejected = rejection is not None
            if event.trips_guard and not self.guard_tripped:
                self.guard_tripped = True
                self._note = f"{GUARD_MESSAGE}: {call.name} was called {event.repeat} times with the same arguments"
            if self.guard_tripped:
                pass  # The rest of the batch is recorded too, so that it counts against limits and bans.
            elif rejection:
                event.error = rejection
            elif call.name in passthrough:
                event.passthrough = True
                to_hand_over.append(call)
                self.handed_over[call.id] = event
            elif self._mocks.answer(event):
                # The fixture expects this call, since it lists a response for it.
                self._repeats[signature] -= 1
            self.record(event)
            if not event.passthrough:
                self._script.observe(event)
                error = GUARD_MESSAGE if event.unanswered else event.error
                result = as_text(event.result if error is None else {"error": error})
                dialogue.messages.append(Message("tool", result, call_id=call.id))
        if self.guard_tripped:
            dialogue.messages += [Message("tool", GUARD_MESSAGE, call_id=call.id) for call in to_hand_over]
        return to_hand_over

    async def _cut_short(self, stop: Stop, dialogue: Dialogue) -> None:
        self.stop = stop
        if dialogue.closing_setup is None:
            self._script.skip_rest_of_turn()
            return
        answer = await self._close(dialogue, "finalization")
        self.finalized = True
        if answer.reply.finish != "reply":
            self._note += f"; in finalization {_NOTES[answer.reply.finish]}"
        elif not self.output:
            self._note += "; the finalization call gave no text"

    async def _enforce_format(self, answer: Answer, dialogue: Dialogue) -> None:
        """A server that was not given the schema, so that it would call tools, gets it now if its reply is off."""
        schema = self.case.suite.output_schema
        if not (self.stop == "reply" and schema and answer.route and dialogue.setup.tools):
            return
        if withholds_schema(dialogue.setup, answer.route) and schema.explain_text(self.output):
            self.stop = (await self._close(dialogue, "format")).reply.finish

    async def _close(self, dialogue: Dialogue, purpose: Purpose) -> Answer:
        setup = dialogue.closing_setup
        assert setup and setup.output
        dialogue.messages.append(Message("user", f"Call no more tools. {ask_for_format(setup.output)}"))
        answer = await self.ask(dialogue.routes, setup, dialogue.messages, purpose)
        message = answer.reply.message
        # A call made here gets no result, so it may not stay in the history.
        dialogue.messages.append(Message("assistant", message.text) if message.calls else message)
        self.latest_text = message.text
        self.set_output(answer.event.text)
        return answer
