"""Calls, tokens and money, summed. An unknown part makes its sum unknown."""

import time
from collections.abc import Iterable

from msgspec import Struct

from studio.domain.events import SCRIPTED, Event, ModelCall
from studio.domain.text import plural


def _sum(total: float | None, part: float | None) -> float | None:
    if total is None or part is None:
        return None
    return total + part


class Usage(Struct, omit_defaults=True, gc=False):
    """The model calls of a fixture or a run, with their tokens and cost. None means unknown."""

    live: int = 0
    replayed: int = 0
    fallbacks: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    """What the calls cost when they were made, replayed ones too."""
    spent: float | None = 0.0
    """What the live calls cost."""
    unanswered: int = 0
    """Requests that were sent and then timed out or broke off. The provider may have billed them."""
    oldest_replay: float | None = None
    """When the oldest replayed reply was recorded, in seconds since 1970. 0 if that is unknown."""
    cached_tokens: int = 0
    """The input tokens of live calls that providers read from their prompt caches."""
    cache_saving: float | None = 0.0
    """What those caches took off `spent`, less the price of writing to them."""
    simulator: "Usage | None" = None
    """The simulated user's calls. They are in the counts of calls and in `spent`, but not in the tokens or `cost`."""

    def add_call(self, call: ModelCall) -> None:
        if call.model == SCRIPTED:
            return
        self._count(call)
        if call.purpose == "user":
            self.simulator = self.simulator or Usage()
            self.simulator._count(call)
            self.simulator._add_amounts(call)
        else:
            self._add_amounts(call)

    def _count(self, call: ModelCall) -> None:
        if call.fallback:
            self.fallbacks += 1
        if call.replayed:
            self.replayed += 1
            self._note_replay(call.recorded_at or 0)
        else:
            self.live += 1
            self.spent = _sum(self.spent, call.cost)
            self._add_caching(call)

    def _add_caching(self, part: "Usage | ModelCall") -> None:
        self.cached_tokens += part.cached_tokens
        self.cache_saving = _sum(self.cache_saving, part.cache_saving)

    def add_unanswered(self, *, is_paid: bool) -> None:
        """Counts a request that got no reply. If it may have been billed, the sum spent becomes unknown."""
        self.unanswered += 1
        if is_paid:
            self.spent = None

    def _note_replay(self, recorded_at: float) -> None:
        if self.oldest_replay is None or recorded_at < self.oldest_replay:
            self.oldest_replay = recorded_at

    def add(self, other: "Usage") -> None:
        self.unanswered += other.unanswered
        if other.oldest_replay is not None:
            self._note_replay(other.oldest_replay)
        self.live += other.live
        self.replayed += other.replayed
        self.fallbacks += other.fallbacks
        self.spent = _sum(self.spent, other.spent)
        self._add_caching(other)
        self._add_amounts(other)
        if other.simulator:
            self.simulator = self.simulator or Usage()
            self.simulator.add(other.simulator)

    def _add_amounts(self, part: "Usage | ModelCall") -> None:
        # Written out, since this runs for every call of every result.
        if self.input_tokens is None or part.input_tokens is None:
            self.input_tokens = None
        else:
            self.input_tokens += part.input_tokens
        if self.output_tokens is None or part.output_tokens is None:
            self.output_tokens = None
        else:
            self.output_tokens += part.output_tokens
        self.cost = _sum(self.cost, part.cost)

    @property
    def has_calls(self) -> bool:
        return bool(self.live or self.replayed or self.unanswered)

    def _describe_calls(self) -> str:
        calls = f"{self.live:,} live, {self.replayed:,} replayed"
        if self.oldest_replay is not None:
            calls += f" ({age(self.oldest_replay)})"
        if self.unanswered:
            calls += f", {self.unanswered:,} unanswered"
        return calls

    def _describe_caching(self) -> str:
        text = ""
        if self.cached_tokens:
            text = f" · {self.cached_tokens:,} tokens cached"
        if not self.cache_saving:
            return text
        if self.cache_saving < 0:
            return f"{text} · cache writes added {money(-self.cache_saving)}"
        return f"{text}, saving {money(self.cache_saving)}"

    def _describe_simulator(self) -> str:
        part = self.simulator
        if part is None:
            return ""
        return f" · simulated user: {plural(part.live + part.replayed, 'call')}, cost {money(part.cost)}"

    def describe_briefly(self) -> str:
        text = f"{self._describe_calls()} · spent {money(self.spent)}"
        if self.cache_saving and self.cache_saving > 0:
            text += f" · cache saved {money(self.cache_saving)}"
        return text + self._describe_simulator()

    def describe(self) -> str:
        calls = self._describe_calls()
        if not self.has_calls:
            return calls
        if self.fallbacks:
            calls += f", {self.fallbacks:,} from a fallback"
        amounts = f"{tokens(self.input_tokens, self.output_tokens)} · spent {money(self.spent)}"
        return f"{calls} · {amounts}{self._describe_caching()}{self._describe_simulator()}"


def usage_of(events: Iterable[Event]) -> Usage:
    usage = Usage()
    for event in events:
        if type(event) is ModelCall:
            usage.add_call(event)
    return usage


def total(parts: Iterable[Usage]) -> Usage:
    usage = Usage()
    for part in parts:
        usage.add(part)
    return usage


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    if 0 < dollars < 1:
        return f"${dollars:,.4f}"
    return f"${dollars:,.2f}"


def age(recorded_at: float) -> str:
    """How old a reply is, such as "3 days old". 0 stands for an unknown time."""
    if not recorded_at:
        return "of unknown age"
    hours = int(time.time() - recorded_at) // 3600
    if hours < 1:
        return "<1 h old"
    if hours < 48:
        return f"{hours} h old"
    return f"{hours // 24:,} days old"


def tokens(inputs: int | None, outputs: int | None) -> str:
    if inputs is None or outputs is None:
        return "tokens unknown"
    return f"{inputs + outputs:,} tokens"
