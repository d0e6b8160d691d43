"""Whether a live call may be made."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.providers import Route
from studio.domain.text import plural
from studio.domain.usage import Usage
from studio.models.faults import ProviderFault

DECLINED = "not run: it needs paid calls, and they were declined"


class Payee(NamedTuple):
    """A paid model at one address: what the user agrees to."""

    model: str
    endpoint: str


def payee_of(route: Route) -> Payee | None:
    """None for a model that is free, or that cannot be called for want of a key."""
    provider = route.provider
    if provider.spec.free or (provider.key_variables and not provider.key):
        return None
    return Payee(route.label, provider.endpoint)


class PaymentNeeded(Exception):
    """A fixture reached a paid call that the user has yet to agree to."""

    def __init__(self, payee: Payee) -> None:
        self.payee = payee


@dataclass(eq=False)
class RunState:
    """What the calls of one run share."""

    fresh: bool = False
    offline: bool = False
    payees: set[Payee] | None = None
    """The models that it may pay. None stands for any."""
    declined: bool = False
    fetched: set[str] = field(default_factory=set)
    """Keys that were asked live in this run, and so count as fresh."""
    doubted: set[str] = field(default_factory=set)
    """Keys whose stored failure is not replayed, since the agent no longer recovers from it."""
    down: dict[str, ProviderFault] = field(default_factory=dict)
    """Models that are not asked again in this run."""
    failures_in_a_row: Counter[str] = field(default_factory=Counter)
    busy_since: dict[str, float] = field(default_factory=dict)
    """For each model that has been overloaded or rate limited since its last reply: when that began."""
    last_reply_at: dict[str, float] = field(default_factory=dict)
    number: int = field(default_factory=count().__next__)
    """A later run has a higher one."""

    def may_replay(self, key: str) -> bool:
        """A fresh run replays only what it has asked itself."""
        return not self.fresh or key in self.fetched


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
        self._max_calls = max_calls
        self._watch_budget = watch_budget
        self._on_exhausted = on_exhausted
        self._on_spent = on_spent
        self.requests = 0
        self.priced_replies = 0
        """How many replies have cost money."""
        self.paid_in_flight = 0
        self.no_paid_call_in_flight = asyncio.Event()
        self.no_paid_call_in_flight.set()
        self._paid_calls = 0
        self._asking = asyncio.Lock()

    def note(self, call: ModelCall) -> None:
        self.usage.add_call(call)
        if not call.replayed:
            if call.cost:
                self.priced_replies += 1
            self._on_spent()

    async def admit(self, route: Route, run: RunState) -> None:
        """Counts a request that is about to be sent. Raises StudioError if a limit forbids it."""
        is_paid = not route.provider.spec.free
        if is_paid and (limit := self._watch_budget()) is not None:
            async with self._asking:
                if self._paid_calls >= limit:
                    if run.declined or not await self._on_exhausted(self._paid_calls):
                        run.declined = True
                        raise StudioError(f"not run: stopped paying at the watchBudget of {plural(limit, 'paid call')}")
                    self._paid_calls = 0
        if self._max_calls is not None and self.requests >= self._max_calls:
            raise StudioError(f"not run: it needs a live call, and --max-calls {self._max_calls} is used up")
        self.requests += 1
        if is_paid:
            self._paid_calls += 1

    @contextmanager
    def in_flight(self, route: Route) -> Iterator[None]:
        """Lasts while an admitted request is with its provider."""
        is_paid = not route.provider.spec.free
        if is_paid:
            self.paid_in_flight += 1
            self.no_paid_call_in_flight.clear()
        self._on_spent()
        try:
            yield
        finally:
            if is_paid:
                self.paid_in_flight -= 1
            if not self.paid_in_flight:
                self.no_paid_call_in_flight.set()
            self._on_spent()
