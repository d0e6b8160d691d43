"""Sends the model requests of an agent's own code, so that a replay goes as the live run did."""

from collections import Counter
from collections.abc import Awaitable, Callable

from studio.agents.incoming import Incoming
from studio.agents.ordering import TurnOrder
from studio.agents.outages import Outages
from studio.domain.events import Purpose
from studio.domain.values import Json, dumps
from studio.engine.conversation import Conversation
from studio.models.caller import Answer, CallError
from studio.models.request import Request, as_known_without_version, derived_key
from studio.wire.base import VERSION_HEADER

_AS_BEFORE = (
    "The agent sent one request again. An earlier release stored one reply for both, which is replayed offline. "
    "Run once without --offline to ask for each"
)


class Relay:
    def __init__(self, conversation: Conversation, thread_id: str) -> None:
        self._conversation = conversation
        self._thread_id = thread_id
        self._notes = conversation.notes
        self.outages = Outages(conversation, self._notes)
        self._order = TurnOrder(self._notes)
        self._tool_calls: Counter[str] = Counter()
        self._answered: set[str] = set()
        self._waiting: dict[str, Incoming] = {}

    def start_turn(self) -> None:
        self._order = TurnOrder(self._notes)
        self._tool_calls.clear()

    def end_turn(self, output: str) -> None:
        """Raises the provider's failure if the agent did not recover from it."""
        self.outages.settle(output)
        self._order.keep()

    async def run_tool(self, name: str, args: Json, run: Callable[[], Awaitable[Json]]) -> Json:
        call = dumps([name, args]).replace(self._thread_id, "")
        self._tool_calls[call] += 1
        mark = derived_key(call, self._tool_calls[call])
        async with self._order.tool_call(mark):
            return await run()

    async def send(self, incoming: Incoming, request: Request, purpose: Purpose) -> Answer:
        """Raises ProviderFailed for a failure that the agent is to hear of."""
        first = self._as_stored(request)
        number = 0
        while self._is_taken(first.repeated(number).ref.key):
            number += 1
        request = first.repeated(number)
        key = request.ref.key
        if number and self._was_answered_alike(first, number):
            self._conversation.log(_AS_BEFORE)
            request = first
        order = self._order
        self._waiting[key] = incoming
        try:
            async with order.request(key):
                answer = await self._ask(incoming, request, purpose)
        finally:
            if self._waiting.get(key) is incoming:
                del self._waiting[key]
        self._answered.add(key)
        order.last_call = answer.event
        return answer

    async def _ask(self, incoming: Incoming, request: Request, purpose: Purpose) -> Answer:
        self.outages.replay(incoming, request)
        earlier = self.outages.open()
        try:
            answer = await self._conversation.send([request], purpose)
        except CallError as error:
            raise self.outages.take(incoming, request, error) from None
        self.outages.note_answer(incoming, answer.event, earlier)
        return answer

    def _is_taken(self, key: str) -> bool:
        """A request that failed, or that the agent gave up waiting for, leaves its key to the retry."""
        if key in self._waiting:
            return not self._waiting[key].has_hung_up()
        return key in self._answered or key in self.outages.replaced

    def _as_stored(self, request: Request) -> Request:
        if VERSION_HEADER not in request.headers or request.data is None or self._notes.find(request.ref.key):
            return request
        former = as_known_without_version(request, self._conversation.trial)
        return former if self._notes.find(former.ref.key) else request

    def _was_answered_alike(self, first: Request, number: int) -> bool:
        """Releases up to 0.2.0 gave every repeat the first reply, and what they recorded must replay offline."""
        notes = self._notes
        if not notes.run.offline or notes.find(first.repeated(number).ref.key):
            return False
        return notes.replies.times_used(first.ref.key, notes.fixture) > number
