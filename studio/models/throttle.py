"""How many requests a provider gets at once: halved under 429s, and raised again as replies come."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

Place = tuple[int, int]
"""Of the requests that wait, the one with the lowest goes first."""


class Throttle:
    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._active = 0
        self._resume_at = 0.0
        self._resuming: asyncio.TimerHandle | None = None
        self._waiting: list[tuple[Place, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    @asynccontextmanager
    async def slot(self, place: Place) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (place, next(self._arrivals), admitted))
        self._admit()
        try:
            await admitted
            yield
        finally:
            if not admitted.cancelled():
                self._active -= 1
                # Not at once, since a 429 has yet to be told to `back_off`.
                asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        if (pause := self._resume_at - time.monotonic()) > 0:
            if self._resuming:
                self._resuming.cancel()
            self._resuming = asyncio.get_running_loop().call_later(pause, self._admit)
            return
        while self._waiting and self._active < int(self._limit):
            _, _, admitted = heapq.heappop(self._waiting)
            if not admitted.cancelled():
                self._active += 1
                admitted.set_result(None)

    @property
    def is_busy(self) -> bool:
        return self._active > 0

    def speed_up(self) -> None:
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)

    def back_off(self, seconds: float) -> None:
        now = time.monotonic()
        if now >= self._resume_at:  # One burst of 429s is one signal.
            self._limit = max(1.0, self._limit / 2)
        self._resume_at = max(self._resume_at, now + seconds)
