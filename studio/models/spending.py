"""What a reply cost, in US dollars, and whether a live call may be made. A cost of None is unknown."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.providers import VENDORS, Price, Route
from studio.domain.text import plural
from studio.domain.usage import Usage
from studio.models.faults import ProviderFault
from studio.wire.registry import WIRES
from studio.wire.values import Reply

_TOKENS_PER_PRICE = 1_000_000
_STANDARD_TIERS = ("default", "auto", "standard", "standard_only", "on_demand", "unspecified")
# What Anthropic charges for writing to its cache, as multiples of the price of input.
_WRITE_FACTOR = 1.25
_LONG_WRITE_FACTOR = 2

NOT_RUN = "not run"
"""Begins each refusal to spend."""
DECLINED = f"{NOT_RUN}: it needs paid calls, and they were declined"


def _write_prices(route: Route, price: Price) -> tuple[float | None, float | None]:
    """For the short-lived cache and the long-lived one."""
    if not WIRES[route.provider.spec.api].marks_the_cache:
        return price.cache_write, None
    if price.cache_write is None:
        return price.input * _WRITE_FACTOR, price.input * _LONG_WRITE_FACTOR
    return price.cache_write, price.input * _LONG_WRITE_FACTOR


def _at_stated_price(route: Route, price: Price, reply: Reply) -> float | None:
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    write_price, long_write_price = _write_prices(route, price)
    amounts = [
        (max(0, reply.input_tokens - reply.cached_tokens - reply.cache_write_tokens), price.input),
        (reply.cached_tokens, price.input if price.cached_input is None else price.cached_input),
        (reply.cache_write_tokens - reply.long_cache_write_tokens, write_price),
        (reply.long_cache_write_tokens, long_write_price),
        (reply.output_tokens, price.output),
    ]
    if any(count and each is None for count, each in amounts):
        return None
    return sum(count * (each or 0) for count, each in amounts) / _TOKENS_PER_PRICE


def _at_listed_price(route: Route, reply: Reply) -> float | None:
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    from genai_prices import Usage, calc_price

    tier = str(reply.service_tier or route.options.get("service_tier") or "default").lower()
    context = {"service_tier": tier}
    try:
        usage = Usage(
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cache_read_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            cache_write_1h_tokens=reply.long_cache_write_tokens,
        )
        if route.provider.name in VENDORS:
            found = calc_price(usage, route.name, provider_id=route.provider.name, price_context=context)
        else:
            found = calc_price(usage, route.name, provider_api_url=route.provider.endpoint, price_context=context)
    except (LookupError, ValueError):
        return None
    # For a tier that it does not know, the list gives the standard price.
    if tier not in _STANDARD_TIERS and all(each.when != context for each in found.model.price_variants or ()):
        return None
    return float(found.total_price)


def cost_of_tokens(route: Route, reply: Reply) -> float | None:
    if route.price:
        return _at_stated_price(route, route.price, reply)
    if route.provider.spec.free:
        return 0.0
    return _at_listed_price(route, reply)


def stated_cost(route: Route, reply: Reply) -> float | None:
    """From studio.yaml, or else as the reply itself says."""
    if route.price is None and route.provider.spec.free:
        return 0.0
    if route.price and not reply.has_other_charges:
        cost = _at_stated_price(route, route.price, reply)
        if cost is not None:
            return cost
    return reply.billed


def listed_cost(route: Route, reply: Reply) -> float | None:
    """From the price list that genai-prices ships. It is stored with the reply, so that a replay need not load it."""
    if route.provider.spec.free or route.price or reply.billed is not None or reply.has_other_charges:
        return None
    return _at_listed_price(route, reply)


def cache_saving(route: Route, reply: Reply) -> float | None:
    """What the provider's prompt cache took off the price. It is below 0 for a reply that only filled the cache."""
    if not reply.cached_tokens and not reply.cache_write_tokens:
        return 0.0
    cost = cost_of_tokens(route, reply)
    uncached = cost_of_tokens(route, replace(reply, cached_tokens=0, cache_write_tokens=0, long_cache_write_tokens=0))
    if cost is None or uncached is None:
        return None
    return uncached - cost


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
                        raise StudioError(
                            f"{NOT_RUN}: stopped paying at the watchBudget of {plural(limit, 'paid call')}"
                        )
                    self._paid_calls = 0
        if self._max_calls is not None and self.requests >= self._max_calls:
            raise StudioError(f"{NOT_RUN}: it needs a live call, and --max-calls {self._max_calls} is used up")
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
