"""Limits on the tokens, money and time that the agent's own model calls take. A judge's calls do not count."""

from math import fsum
from typing import ClassVar

from pydantic import Field

from studio.domain.checks import Check, Scope, Score, Services
from studio.domain.events import SCRIPTED, ModelCall
from studio.domain.fields import Amount, Positive, Seconds
from studio.domain.problems import StudioError
from studio.domain.text import plural


class _Limit(Check):
    """A limit on a sum over calls. It reads what was recorded with each reply, so a replay gives the live verdict."""

    shorthand: ClassVar = "limit"
    needs_model: ClassVar = True

    limit: float

    def amount_of(self, call: ModelCall) -> float:
        """Raises StudioError if it is not known."""
        raise NotImplementedError

    def describe(self, amount: float) -> str:
        raise NotImplementedError

    async def score(self, scope: Scope, services: Services) -> Score:
        calls = [call for turn in scope.turns for call in turn.model_calls if call.model != SCRIPTED]
        if not calls:
            return Score(1, "no model ran, so there was nothing to measure")
        amount = round(fsum(map(self.amount_of, calls)), 12)
        expected = f"expected at most {self.describe(self.limit)}"
        got = f"got {self.describe(amount)} in {plural(len(calls), 'model call')}"
        return Score(amount <= self.limit, f"{expected}; {got}", scope.output_event)


class MaxTokens(_Limit):
    """The agent's model calls take at most this many tokens, input and output together."""

    limit: Positive = Field(description="The most tokens, input and output together.")

    def amount_of(self, call: ModelCall) -> float:
        if not call.input_tokens or call.output_tokens is None:  # A server that does not count may say 0.
            raise StudioError(f"{call.model} gave no token counts, so this cannot be checked")
        return call.input_tokens + call.output_tokens

    def describe(self, amount: float) -> str:
        return f"{amount:,.0f} tokens"


class MaxCost(_Limit):
    """The agent's model calls cost at most this many dollars."""

    limit: Amount = Field(description="The most US dollars.")

    def amount_of(self, call: ModelCall) -> float:
        if call.cost is not None and (call.cost or call.input_tokens != 0):
            return call.cost
        if not call.input_tokens or call.output_tokens is None:
            raise StudioError(f"{call.model} gave no token counts, so its cost is unknown")
        raise StudioError(f"the price of {call.model} is unknown. Add it under `prices` in studio.yaml")

    def describe(self, amount: float) -> str:
        return f"${amount:,.12f}".rstrip("0").rstrip(".")


class MaxLatency(_Limit):
    """The agent's model calls took at most this many seconds in all, when their replies were recorded."""

    limit: Seconds = Field(description="The most seconds that the model calls take in all.")

    def amount_of(self, call: ModelCall) -> float:
        if call.latency_ms is None:
            raise StudioError(f"the time that {call.model} took was not recorded. Run fresh")
        return call.latency_ms / 1000

    def describe(self, amount: float) -> str:
        return f"{amount:g} s"
