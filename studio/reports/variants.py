"""The totals of each variant, for the terminal, the Markdown summary and the grid."""

import json
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from studio.domain.events import ToolCall
from studio.domain.results import FixtureResult
from studio.domain.triage import Measures
from studio.domain.usage import money
from studio.reports.totals import known_sum, seconds


class VariantTotals(NamedTuple):
    """One variant's figures, as text. Each is of one conversation of each fixture, live or replayed."""

    passed: str
    errors: str
    cost: str
    latency: str


HEADINGS = VariantTotals("passed", "errors", "cost", "median latency")


def totals_of(measures: list[Measures]) -> VariantTotals:
    verdicts = [each.verdict for each in measures]
    latencies = [each.latency_ms for each in measures if each.latency_ms is not None]
    return VariantTotals(
        passed=f"{verdicts.count('passed'):,}/{len(measures):,}",
        errors=f"{verdicts.count('error'):,}",
        cost=money(known_sum([each.cost for each in measures])),
        latency=seconds(median(latencies)) if latencies else "-",
    )


def totals_by_variant(measured: Iterable[tuple[str | None, Measures]]) -> dict[str, VariantTotals]:
    """Empty for a run without variants."""
    by_variant: dict[str, list[Measures]] = {}
    for variant, measures in measured:
        if variant is not None:
            by_variant.setdefault(variant, []).append(measures)
    return {variant: totals_of(measures) for variant, measures in by_variant.items()}


def calls_digest(result: FixtureResult) -> int:
    """Equal, within one process, for results whose telling trials make the same tool calls."""
    trial = result.telling_trial
    events = trial.events if trial else []
    calls = [(call.turn, call.name, call.args) for call in events if type(call) is ToolCall]
    return hash(json.dumps(calls, sort_keys=True))
