"""Calls, tokens and money, summed. An unknown part makes its sum unknown."""

from collections.abc import Iterable

from msgspec import Struct

from studio.domain.events import SCRIPTED, Event, ModelCall


def _sum(total: float | None, part: float | None) -> float | None:
    return None if total is None or part is None else total + part


class Usage(Struct, omit_defaults=True, gc=False):
    live: int = 0
    replayed: int = 0
    fallbacks: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    """What the calls cost when they were made, replayed ones too."""
    spent: float | None = 0.0
    """What the live calls cost."""

    def add_call(self, call: ModelCall) -> None:
        if call.model == SCRIPTED:
            return
        self.fallbacks += call.fallback
        self._add_amounts(call)
        if call.replayed:
            self.replayed += 1
        else:
            self.live += 1
            self.spent = _sum(self.spent, call.cost)

    def add(self, other: "Usage") -> None:
        self.live += other.live
        self.replayed += other.replayed
        self.fallbacks += other.fallbacks
        self.spent = _sum(self.spent, other.spent)
        self._add_amounts(other)

    def _add_amounts(self, part: "Usage | ModelCall") -> None:
        inputs, outputs = self.input_tokens, self.output_tokens
        self.input_tokens = None if inputs is None or part.input_tokens is None else inputs + part.input_tokens
        self.output_tokens = None if outputs is None or part.output_tokens is None else outputs + part.output_tokens
        self.cost = _sum(self.cost, part.cost)

    def describe_briefly(self) -> str:
        return f"{self.live:,} live, {self.replayed:,} replayed · spent {money(self.spent)}"

    def describe(self) -> str:
        calls = f"{self.live:,} live, {self.replayed:,} replayed"
        if not self.live and not self.replayed:
            return calls
        fallbacks = f" ({self.fallbacks:,} from a fallback)" if self.fallbacks else ""
        return f"{calls}{fallbacks} · {tokens(self.input_tokens, self.output_tokens)} · spent {money(self.spent)}"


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
    return f"${dollars:,.4f}" if 0 < dollars < 1 else f"${dollars:,.2f}"


def tokens(inputs: int | None, outputs: int | None) -> str:
    return "tokens unknown" if inputs is None or outputs is None else f"{inputs + outputs:,} tokens"
