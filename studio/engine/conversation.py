"""One conversation as it happens: its events, its model, its tools and its loop guard."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TypeVar

from studio.checks.listed_calls import MadeCalls
from studio.domain import limits
from studio.domain.case import Case
from studio.domain.checks import Scope
from studio.domain.events import (
    GUARD_MESSAGE,
    CallFailed,
    Event,
    Log,
    Purpose,
    Stop,
    ToolCall,
    Turn,
    TurnEnded,
    TurnStarted,
    turns_of,
)
from studio.domain.matching import is_blank
from studio.domain.messages import Call, Message, join_reasoning, split_reasoning
from studio.domain.problems import UnusableReply
from studio.domain.providers import Route
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.text import plural
from studio.domain.values import Json
from studio.engine.mocks import Mocks, ToolAnswers
from studio.engine.steering import Steering
from studio.models.caller import Answer, CallContext, CallError, CallPosition, ModelCaller, Notes
from studio.models.request import EncodedHistory, Request, RequestSetup, build_request
from studio.models.scripted import Script

STOP_NOTES: dict[Stop, str] = {
    "truncated": "the reply was cut off at the token limit",
    "filtered": "the model refused, or a content filter stopped it",
    "unfinished": "the provider ended the reply before it was whole",
    "empty": "the closing reply was empty, so the user got no answer",
}
_ROOM_FOR_A_LOG_EVENT = 100
_TRIES_FOR_A_USABLE_REPLY = 3
T = TypeVar("T")


@dataclass(slots=True)
class TurnState:
    """What is known of the turn in progress. It is made anew for each turn."""

    index: int
    steps: int = 0
    stop: Stop = "reply"
    note: str = ""
    output: str = ""
    has_answered: bool = False
    """The latest reply said something to the user."""
    finalized: bool = False
    raised: str = ""
    finish_reason: str = ""
    """In the provider's words, why the latest reply that was not whole ended."""
    repeats: Counter[Hashable] = field(default_factory=Counter)
    """How often each call has been made, by its signature."""
    environment_calls: set[Hashable] = field(default_factory=set)
    """The signatures of those that the environment has answered since its state last changed."""
    has_reached_its_end: bool = False
    """It has made the calls at which the fixture ends it."""

    @property
    def is_cut_short(self) -> bool:
        return self.has_reached_its_end or self.stop in ("maxSteps", "loopGuard")


class Conversation:
    """Every agent, built in or the user's own, asks its model and has its calls answered through this."""

    def __init__(
        self, case: Case, caller: ModelCaller, context: CallContext, events: list[Event], on_event: Callable[[], None]
    ) -> None:
        self.case = case
        self.events = events
        self.turn = TurnState(-1)
        self.guard_tripped = False
        self.script = Script(case)
        # For an agent's own code, the gateway fills these three with what it learns from the requests.
        self.instructions = case.instructions
        self.tools = case.suite.tools
        self.output_schemas: dict[int, Schema] = {}
        self.unoffered_tools: dict[str, Tool] = {}
        """Those that an agent's own code has declared, whether or not a request offered them."""
        self.scripted_pasts: dict[int, list[Turn]] = {}
        """With `history: script`: for each turn, the earlier turns that its model saw."""
        self.mocks = Mocks(case.mocks)
        self.state_folder: str | None = None
        """Where the environment leaves its state for Python scorers."""
        self.is_user_simulated = False
        """The fixture's own messages have all been said, and a model writes the rest."""
        self.ran_out_of_turns = False
        self._caller = caller
        self._context = context
        self._encoded: defaultdict[Route, EncodedHistory] = defaultdict(EncodedHistory)
        self._on_event = on_event
        self._answers: ToolAnswers = self.mocks
        self.steering: Steering | None = None
        self._log_room = limits.LOG_CHARACTERS

    def steer(self, steering: Steering | None) -> None:
        """Lets the user's edits into it."""
        if steering:
            self.steering = steering
            self._answers = steering.answers(self._answers)

    @property
    def routes(self) -> list[Route]:
        """The models that answer this step. Empty if the script does."""
        if (self.turn.index, self.turn.steps) < (self.case.scripted_turns, self.case.scripted_steps):
            return []
        return self.case.routes

    @property
    def trial(self) -> int:
        return self._context.trial

    @property
    def notes(self) -> Notes:
        """A steered conversation is not the fixture's own, so it leaves none."""
        return self._caller.notes(self._context, is_read_only=self.steering is not None)

    def branch(self, case: Case, on_event: Callable[[], None], is_shown: Callable[[], bool]) -> "Conversation":
        """A new conversation in the same trial. Its replies stream only while it is the one that is shown."""

        def streamer() -> Callable[[str], None] | None:
            return self._context.streamer() if is_shown() else None

        context = replace(self._context, streamer=streamer, saved_parts=set())
        branch = Conversation(case, self._caller, context, [], on_event)
        branch.state_folder = self.state_folder
        branch.steer(self.steering)
        return branch

    def record(self, event: Event) -> None:
        self.events.append(event)
        self._on_event()

    def log(self, text: str) -> None:
        """Keeps what users' code printed, up to a limit."""
        if self._log_room <= 0:
            return
        kept = text[: self._log_room]
        self._log_room -= len(kept) + _ROOM_FOR_A_LOG_EVENT
        if self._log_room <= 0:
            kept += "\n[the rest of the log is dropped]"
        self.record(Log(self.turn.index, kept))

    def start_turn(self, message: Message) -> None:
        self.turn = TurnState(self.turn.index + 1)
        if schema := self.case.suite.output_schema:
            self.output_schemas[self.turn.index] = schema
        files = [file.name for file in message.attachments]
        self.record(TurnStarted(self.turn.index, message.text, files, self.is_user_simulated))

    def end_turn(self) -> None:
        turn = self.turn
        if turn.stop == "reply" and self.routes and not turn.has_answered and not turn.has_reached_its_end:
            turn.stop = "empty"
        note = turn.note or STOP_NOTES.get(turn.stop, "")
        if turn.finish_reason and turn.stop in ("truncated", "filtered", "unfinished"):
            note += f" ({turn.finish_reason})"
        self.record(TurnEnded(turn.index, turn.output, turn.stop, turn.finalized, note, turn.raised))

    def hear(self, text: str) -> None:
        """Takes a step's text. One that says nothing leaves the turn's output as it was."""
        # A script says exactly what its author wrote, blank or not.
        self.turn.has_answered = not is_blank(text) if self.routes else bool(text)
        if self.turn.has_answered:
            self.turn.output = text

    def set_output(self, text: str) -> None:
        self.turn.output = ""
        self.hear(text)

    def end_in_exception(self, raised: str) -> None:
        """For an exception that a `raises` check expects. The user got no answer."""
        self.turn.stop = "raised"
        self.turn.raised = raised
        self.turn.note = f"the agent raised {raised}"
        self.turn.output = ""
        self.output_schemas.pop(self.turn.index, None)

    def end_at_a_request(self) -> None:
        """The agent waits for an approval that this turn does not give, so it owes no reply."""
        if not self.turn.is_cut_short:
            self.turn.has_answered = True
            self.turn.note = "the agent is waiting for approval"
            self.output_schemas.pop(self.turn.index, None)

    def end_if_calls_are_made(self) -> bool:
        """Cuts the turn short if a check with `endsTurn` has got its calls, and says whether it did."""
        turn = self.turn
        placed = self.case.turn_ends.get(turn.index)
        if placed is None or not turn.steps or turn.is_cut_short:
            return False
        assert isinstance(placed.check, MadeCalls)
        turns = turns_of(self.events)
        if not placed.check.is_reached(Scope(turns[placed.turn :])):
            return False
        turn.has_reached_its_end = True
        self.output_schemas.pop(turn.index, None)
        return True

    def run_out_of_steps(self) -> None:
        self.turn.stop = "maxSteps"
        self.turn.note = f"it used all {plural(self.case.max_steps, 'step')} (maxSteps) and was still calling tools"

    async def ask(self, routes: list[Route], setup: RequestSetup, messages: list[Message], purpose: Purpose) -> Answer:
        """Asks the first of `routes` that answers or, with none, the script."""
        if not routes:
            return self.read_script(purpose)
        requests = [build_request(route, setup, messages, self.trial, self._encoded[route]) for route in routes]
        return await self.send(requests, purpose)

    async def ask_for_usable(
        self, route: Route, setup: RequestSetup, messages: list[Message], purpose: Purpose, read: Callable[[Answer], T]
    ) -> T:
        """Asks again where `read` finds an earlier run's reply unusable. A run pays for one try at most.

        Each try has a key of its own, so no paid reply is lost, and the conversation replays as it ran.
        """
        request = build_request(route, setup, messages, self.trial, self._encoded[route])
        tries = [request.repeated(number) for number in range(_TRIES_FOR_A_USABLE_REPLY)]
        run = self._context.run
        for this, following in zip_longest(tries, tries[1:]):
            try:
                return read(await self.send([this], purpose))
            except UnusableReply as unusable:
                if following is None:
                    raise UnusableReply(f"{unusable}. That was try {len(tries)}; only a fresh run asks again") from None
                is_stored = self.notes.find(following.ref.key) is not None
                if not is_stored and (run.offline or this.ref.key in run.fetched):
                    raise UnusableReply(f"{unusable}. The next run that may call the model asks again") from None
        raise AssertionError("the last try returns or raises")

    async def send(self, requests: list[Request], purpose: Purpose) -> Answer:
        try:
            answer = await self._caller.ask(requests, self._context, self._position(purpose))
        except CallError as error:
            model = requests[0].route.label if purpose in ("step", "side") else None
            self.record(CallFailed(self.turn.index, str(error), error.request, model))
            raise
        return self._record_answer(answer)

    def read_script(self, purpose: Purpose, index: int | None = None) -> Answer:
        """The script's next reply, or the one at `index`."""
        return self._record_answer(self.script.answer(self._position(purpose), index))

    def _position(self, purpose: Purpose) -> CallPosition:
        return CallPosition(self.turn.index, purpose, self.turn.steps)

    def _record_answer(self, answer: Answer) -> Answer:
        # Reasoning is set apart only in the event. The message goes back to the model as it came.
        message = answer.reply.message
        inline = split_reasoning(message.text)
        answer.event.text = inline.answer
        answer.event.reasoning = join_reasoning(message.thinking, inline.reasoning)
        if self.steering:
            self.steering.edit_reply(answer)
        if answer.reply.finish != "reply":
            self.turn.finish_reason = answer.reply.finish_reason
        answer.event.turn = max(answer.event.turn, 0)  # A simulated user may speak before the first turn.
        self.record(answer.event)
        return answer

    def count_call(self, call: Call, step: int) -> ToolCall:
        """The event for a call that the model made, not yet answered or recorded. It may trip the loop guard."""
        turn = self.turn
        event = ToolCall(turn.index, step, call.name, call.args)
        if declared := self.case.suite.tools.get(call.name):
            event.max_repeats = declared.max_repeats
        if not self.routes:
            event.influence = self.script.influence_of(call.name)
        signature = event.signature
        turn.repeats[signature] += 1
        event.repeat = turn.repeats[signature]
        if event.trips_guard and not self.guard_tripped:
            self.guard_tripped = True
            turn.stop = "loopGuard"
            turn.note = f"{GUARD_MESSAGE}: {call.name} was called {event.repeat} times with the same arguments"
        return event

    async def answer_call(self, event: ToolCall, args: Json) -> None:
        """Fills in the call's result or error. `args` are what the tool received, which a framework may convert."""
        counted_as = event.signature
        event.args = args
        is_expected_again = await self._answers.answer(event)
        if is_expected_again:
            self.turn.repeats[counted_as] -= 1
        if event.changes is not None:
            self._note_environment_call(counted_as, has_changed_state=bool(event.changes))

    def _note_environment_call(self, signature: Hashable, *, has_changed_state: bool) -> None:
        """Once the state has changed, the other calls may get new answers, so making them again is no repeat."""
        turn = self.turn
        if has_changed_state:
            for other in turn.environment_calls - {signature}:
                del turn.repeats[other]
            turn.environment_calls.clear()
        turn.environment_calls.add(signature)
