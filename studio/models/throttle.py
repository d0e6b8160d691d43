"""How many requests a provider gets at once: halved under 429s, and raised again as replies come."""

import asyncio
import time
from collections import deque


class Throttle:
    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._active = 0
        self._resume_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        while True:
            if (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            elif self._active >= int(self._limit):
                self._waiting.append(asyncio.get_running_loop().create_future())
                await self._waiting[-1]
            else:
                self._active += 1
                return

    async def __aexit__(self, *exception: object) -> None:
        self._active -= 1
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)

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
