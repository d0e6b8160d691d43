"""Gates that a turn meets, and that an agent with other calls or other facts would not."""

import re
from collections.abc import Iterator

from studio.domain.case import Case
from studio.domain.events import Turn
from studio.domain.values import Json, identity, is_number
from studio.editing.expectations import Expectations
from studio.editing.free_text import leaves

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_LONGEST_FACT = 40
_MOST_FACTS = 4


def _facts(results: list[Json]) -> Iterator[str]:
    """Their short texts and their numbers."""
    for _, value in leaves(results):
        if isinstance(value, str):
            if 2 < len(value) <= _LONGEST_FACT:
                yield value
            yield from _NUMBER.findall(value)
        elif is_number(value):
            yield str(value).removesuffix(".0")


def _fact_gate(fact: str, turn: Turn) -> Json:
    """None unless the answer repeats the fact. One that the user gave proves nothing."""
    if _NUMBER.fullmatch(fact):
        regex = rf"(?<![\d.-]){re.escape(fact)}(?!\.?\d)"  # 3 must not be found in 13, -3 or 3.5.
        if re.search(regex, turn.output) and not re.search(regex, turn.input):
            return {"matches": regex}
    elif fact.lower() in turn.output.lower() and fact.lower() not in turn.input.lower():
        return {"includes": fact}
    return None


def _distinct(gates: list[Json]) -> list[Json]:
    return list({identity(gate): gate for gate in gates if gate}.values())


def suggested_gates(case: Case, turns: list[Turn], turn: Turn) -> list[Json]:
    """The turn's calls with their arguments, and the facts that its answer repeats from any result so far."""
    ran = [call for call in turn.calls.values() if not call.rejected and not call.blocked]
    gates = [Expectations.of(case, call).called_tool(call.args) for call in ran]
    if not turn.calls:
        gates = ["usedNoTools"]
    results = [call.result for each in reversed(turns[: turn.index + 1]) for call in each.calls.values()]
    facts = _distinct([_fact_gate(fact, turn) for fact in _facts(results)])
    return _distinct(gates) + facts[:_MOST_FACTS]
