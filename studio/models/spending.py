"""Whether a live call may be made."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.domain.usage import Usage
from studio.loading.case import Route
from studio.models.faults import Fault

DECLINED = "not run: it needs paid calls, and they were declined"


class PaymentNeeded(Exception):
    """A fixture reached a paid call that the user has yet to agree to."""

    def __init__(self, model: str) -> None:
        self.model = model


@dataclass(eq=False)
class Round:
    """What the calls of one run share."""

    fresh: bool = False
    offline: bool = False
    may_pay: bool = True
    declined: bool = False
    fetched: set[str] = field(default_factory=set)
    """Keys that were asked live in this run, and so count as fresh."""
    down: dict[str, Fault] = field(default_factory=dict)
    """Models that are not asked again in this run."""
    failures_in_a_row: Counter[str] = field(default_factory=Counter)
    last_reply_at: dict[str, float] = field(default_factory=dict)


class Budget:
    """Limits on a whole session. Every request counts, a retry too."""

    def __init__(
        self,
        max_calls: int | None,
        watch_budget: Callable[[], int | None],
        on_exhausted: Callable[[int], Awaitable[bool]],
        on_spent: Callable[[], None],
    ) -> None:
        """`on_exhausted` says whether to go on after `watch_budget` paid calls."""
        self.usage = Usage()
        self._max_calls, self._watch_budget, self._on_exhausted = max_calls, watch_budget, on_exhausted
        self._on_spent = on_spent
        self._calls = self._paid_calls = 0
        self._asking = asyncio.Lock()

    def note(self, call: ModelCall) -> None:
        self.usage.add_call(call)
        if not call.replayed:
            self._on_spent()

    async def admit(self, route: Route, run: Round) -> None:
        is_paid = not route.provider.spec.free
        if is_paid and (limit := self._watch_budget()) is not None:
            async with self._asking:
                if self._paid_calls >= limit:
                    if run.declined or not await self._on_exhausted(self._paid_calls):
                        run.declined = True
                        raise StudioError(f"not run: stopped paying at the watchBudget of {plural(limit, 'paid call')}")
                    self._paid_calls = 0
        if self._max_calls is not None and self._calls >= self._max_calls:
            raise StudioError(f"not run: it needs a live call, and --max-calls {self._max_calls} is used up")
        self._calls += 1
        self._paid_calls += is_paid
