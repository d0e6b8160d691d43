"""How hard a provider is pressed: how many requests it gets at once, when one is tried again, and when it is down."""

import asyncio
import heapq
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

from studio.models.faults import ProviderFault
from studio.models.request import Request
from studio.models.spending import RunState

Place = tuple[int, int]
"""Of the requests that wait, the one with the lowest goes first."""

_FIRST_WAIT_SECONDS = 0.125
_MOST_DOUBLINGS = 6
_LONGEST_WAIT_SECONDS = 120.0
_RATE_LIMIT_PATIENCE_SECONDS = 90.0
_BUSY_PATIENCE_SECONDS = 60.0
_OWN_AGENTS_BUSY_PATIENCE_SECONDS = 6.0  # It may have a fallback that the studio cannot see.
_FAILURES_UNTIL_DOWN = 32
_WEIGHT_OF_A_429 = 8  # Each one pauses every request, so they must not be waited out one by one.


class Throttle:
    """How many requests a provider gets at once: halved under 429s, and raised again as replies come."""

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


class Retries:
    """The attempts of one request to one model."""

    def __init__(self, request: Request, run: RunState, throttle: Throttle, is_last: bool) -> None:
        self._route = request.route
        self._is_own_agents = request.data is not None or request.is_translated
        self._run = run
        self._throttle = throttle
        self._is_last = is_last
        self._used = 0
        self._stalls = 0
        self._busy_since = float("inf")

    def succeed(self) -> None:
        self._throttle.speed_up()
        self._run.last_reply_at[self._route.label] = time.monotonic()
        self._run.failures_in_a_row[self._route.label] = 0
        self._run.busy_since.pop(self._route.label, None)

    def _patience_left(self, fault: ProviderFault) -> float:
        """For how many more seconds a model that is too busy is waited for without using up retries."""
        is_busy = (fault.overloaded or fault.rate_limited) and not fault.lasting
        if not is_busy or not self._is_last or not self._route.max_retries:
            return 0
        now = time.monotonic()
        self._busy_since = min(self._busy_since, self._run.busy_since.setdefault(self._route.label, now))
        patience = _OWN_AGENTS_BUSY_PATIENCE_SECONDS if self._is_own_agents else _BUSY_PATIENCE_SECONDS
        return self._busy_since + patience - now

    def _growing_wait(self) -> float:
        return _FIRST_WAIT_SECONDS * 2.0**self._stalls * random.uniform(0.75, 1.25)

    def wait_after(self, fault: ProviderFault, began: float) -> float:
        """The seconds until the next attempt. Raises the fault if there is to be none."""
        # A model that is answering others, or lately has, is only pacing us.
        last_reply = self._run.last_reply_at.get(self._route.label, float("-inf"))
        is_moving = fault.rate_limited and (self._throttle.is_busy or last_reply > began)
        is_pacing = is_moving or (fault.rate_limited and began - last_reply < _RATE_LIMIT_PATIENCE_SECONDS)
        self._stalls = 0 if is_moving else min(self._stalls + 1, _MOST_DOUBLINGS)
        asked = fault.retry_after
        if not is_pacing and (patience := self._patience_left(fault)) > (asked or 0):
            wait = max(asked or 0, min(self._growing_wait(), patience))
            self._stalls = 0 if wait == patience else self._stalls  # The retries that are left go quickly.
            self._throttle.back_off(wait)
            return wait
        if not (is_pacing and self._is_last):
            self._used += 1
        wait = self._growing_wait() if asked is None else asked
        if wait > _LONGEST_WAIT_SECONDS:
            fault = replace(fault, lasting=True, message=f"{fault.message} (it asks to wait {wait:.0f} s)")
        if fault.rate_limited and not fault.lasting:
            self._throttle.back_off(wait)
        if fault.lasting or not fault.transient or self._used > self._route.max_retries:
            self._note_failure(fault)
            raise fault
        return wait

    def _note_failure(self, fault: ProviderFault) -> None:
        model = self._route.label
        failures = self._run.failures_in_a_row
        if fault.rate_limited:
            failures[model] += _WEIGHT_OF_A_429
        elif fault.transient:
            failures[model] += 1
        if fault.lasting or fault.unreachable or failures[model] >= _FAILURES_UNTIL_DOWN:
            self._run.down.setdefault(model, fault)
