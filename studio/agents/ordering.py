"""Replays a turn whose requests ran side by side in the order that it had live.

Live, the model's latency decides which sub-agent reaches a mock or the environment first, and a replay has no latency.
So such a turn stores the order of its replies and tool calls, and in a replay each waits for the one before it.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct

from studio.domain.events import ModelCall
from studio.models.notes import Notes
from studio.models.request import derived_key

# What has not come this long after its time in the live run is no longer part of the agent.
_PATIENCE_SECONDS = 3.0
# Lets the agent take in one reply before the next arrives.
_SECONDS_BETWEEN_REPLIES = 0.01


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
