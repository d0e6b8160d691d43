"""Gates that a turn meets, and that an agent with other calls or other facts would not."""

import re
from collections.abc import Iterator

from studio.domain.case import Case
from studio.domain.events import ToolCall, Turn
from studio.domain.values import Json, identity
from studio.features.audit.recording import calls_that_ran
from studio.features.audit.wrong_values import firm_arguments
from studio.features.fixes.remedies import known_conditions

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_LONGEST_FACT = 40
_MOST_FACTS = 4


def _call_gate(case: Case, call: ToolCall) -> Json:
    tool = case.suite.tools.get(call.name)
    firm = firm_arguments(call.args, tool.input_schema if tool else None)
    params = {name: value for name, value in known_conditions(case, call).items() if name in firm}
    if params:
        return {"calledTool": {"name": call.name, "mustIncludeParams": params}}
    return {"calledTool": call.name}


def _facts(value: Json) -> Iterator[str]:
    """The short texts and the numbers of a result."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _facts(child)
    elif isinstance(value, str):
        if 2 < len(value) <= _LONGEST_FACT:
            yield value
        yield from _NUMBER.findall(value)
    elif value is not None and not isinstance(value, bool):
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
    gates = [_call_gate(case, call) for call in calls_that_ran(turn).values()]
    if not turn.calls:
        gates = ["usedNoTools"]
    results = [call.result for each in reversed(turns[: turn.index + 1]) for call in each.calls.values()]
    facts = _distinct([_fact_gate(fact, turn) for fact in _facts(results)])
    return _distinct(gates) + facts[:_MOST_FACTS]
