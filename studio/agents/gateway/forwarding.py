"""Sends on the model requests and tool calls of an agent's own code, so that a replay goes as the live run did.

Each repeat of a request gets a key of its own. And live, the model's latency decides which sub-agent reaches a mock
or the environment first, while a replay has no latency. So a turn whose requests ran side by side stores the order of
its replies and tool calls, and in a replay each waits for the one before it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from msgspec import Struct

from studio.agents.gateway.incoming import Incoming
from studio.agents.gateway.outages import Outages
from studio.domain.events import ModelCall, Purpose
from studio.domain.results import Trial
from studio.domain.values import Json, dumps
from studio.engine.conversation import Conversation
from studio.models.caller import Answer, CallError, Notes
from studio.models.request import Request, as_known_without_version, derived_key
from studio.wire.base import VERSION_HEADER

# What has not come this long after its time in the live run is no longer part of the agent.
_PATIENCE_SECONDS = 3.0
# Lets the agent take in one reply before the next arrives.
_SECONDS_BETWEEN_REPLIES = 0.01
_AS_BEFORE = (
    "The agent sent one request again. An earlier release stored one reply for both, which is replayed offline. "
    "Run once without --offline to ask for each"
)


class Order(Struct):
    openers: list[str]
    """The keys of the requests that came before any reply. The order is found by whichever comes first."""
    marks: list[tuple[str, float]]
    """Each reply and tool call, with the seconds from the turn's first request to its end."""


class TurnOrder:
    def __init__(self, notes: Notes) -> None:
        self.last_call: ModelCall | None = None
        self._notes = notes
        self._began = 0.0
        self._openers: list[str] = []
        self._ended: dict[str, float] = {}
        self._in_flight: list[str] = []
        self._has_overlapped = False
        self._stored: Order | None = None
        self._to_come: dict[str, float] = {}
        """The rest of the stored order. Empty once the turn has departed from it."""
        self._moved = asyncio.Event()

    def _keys(self, opener: str) -> tuple[str, str]:
        """The fixture's own order, and the one for a renamed or copied fixture."""
        return derived_key("order", opener, self._notes.fixture), derived_key("order", opener)

    def _begin(self, opener: str) -> None:
        self._began = time.monotonic()
        own, shared = self._keys(opener)
        self._stored = self._notes.read(own, Order) or self._notes.read(shared, Order)
        if self._stored:
            self._to_come = dict(self._stored.marks)

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _depart(self) -> None:
        self._to_come = {}
        self._moved.set()

    async def _wait_for_place(self, mark: str) -> None:
        self._has_overlapped |= bool(self._in_flight)
        if mark not in self._to_come and mark not in self._ended:
            self._depart()
        while mark in self._to_come and (first := next(iter(self._to_come))) != mark:
            self._moved.clear()
            try:
                async with asyncio.timeout(max(0, self._to_come[first] - self._seconds()) + _PATIENCE_SECONDS):
                    await self._moved.wait()
            except TimeoutError:
                self._depart()

    def _end(self, mark: str) -> None:
        self._ended.pop(mark, None)  # A request that failed is sent again under the same key.
        self._ended[mark] = round(self._seconds(), 3)
        self._to_come.pop(mark, None)
        self._moved.set()

    @asynccontextmanager
    async def request(self, key: str) -> AsyncIterator[None]:
        if not self._openers:
            self._begin(key)
        if not self._ended:
            self._openers.append(key)
        await self._wait_for_place(key)
        if self._to_come and self._ended:
            await asyncio.sleep(max(self._ended.values()) + _SECONDS_BETWEEN_REPLIES - self._seconds())
        self._in_flight.append(key)
        try:
            yield
        finally:
            self._in_flight.remove(key)
            self._end(key)

    @asynccontextmanager
    async def tool_call(self, mark: str) -> AsyncIterator[None]:
        await self._wait_for_place(mark)
        yield
        if self._openers:
            self._end(mark)

    def keep(self) -> None:
        """At the turn's end. A turn that did one thing at a time needs no order."""
        stored = self._stored
        if self.last_call is None or not (self._has_overlapped or stored):
            return
        unanswered = dict.fromkeys(self._in_flight, round(self._seconds(), 3))
        order = Order(self._openers, list((self._ended | unanswered).items()))
        if stored and list(self._ended) == [mark for mark, _ in stored.marks[: len(self._ended)]]:
            order = stored
        keys = [key for opener in order.openers for key in self._keys(opener)]
        if order is not stored or not self._notes.find(keys[0]):
            for key in keys:
                self._notes.keep(key, order)
        self.last_call.notes += tuple(keys)


class Forwarder:
    def __init__(self, conversation: Conversation, trial: Trial) -> None:
        self._conversation = conversation
        self._trial = trial
        """Its thread id changes if a process that was started ahead takes the conversation."""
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
        call = dumps([name, args]).replace(self._trial.thread_id, "")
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
