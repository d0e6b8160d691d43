"""The totals of each variant, for the terminal, the Markdown summary and the grid."""

import json
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

from studio.domain.events import ToolCall
from studio.domain.results import FixtureResult
from studio.domain.triage import Measures, Triage
from studio.domain.usage import money
from studio.reports.totals import seconds


class VariantTotals(NamedTuple):
    """One variant's figures, as text. Each is of one conversation of each fixture, live or replayed."""

    passed: str
    errors: str
    cost: str
    latency: str


HEADINGS = VariantTotals("passed", "errors", "cost", "median latency")


def totals_of(measures: list[Measures]) -> VariantTotals:
    verdicts = [each.verdict for each in measures]
    costs = [each.cost for each in measures if each.cost is not None]
    latencies = [each.latency_ms for each in measures if each.latency_ms is not None]
    return VariantTotals(
        passed=f"{verdicts.count('passed'):,}/{len(measures):,}",
        errors=f"{verdicts.count('error'):,}",
        cost=money(sum(costs) if len(costs) == len(measures) else None),
        latency=seconds(median(latencies)) if latencies else "-",
    )


def totals_by_variant(measured: Iterable[tuple[str | None, Measures]]) -> dict[str, VariantTotals]:
    """Empty for a run without variants."""
    by_variant: dict[str, list[Measures]] = {}
    for variant, measures in measured:
        if variant is not None:
            by_variant.setdefault(variant, []).append(measures)
    return {variant: totals_of(measures) for variant, measures in by_variant.items()}


def variant_table(results: list[FixtureResult], triages: Mapping[str, Triage]) -> list[tuple[str, ...]]:
    """A row of headings and a row for each variant, or nothing for a run without variants."""
    totals = totals_by_variant((result.variant, triages[result.key].now) for result in results)
    if not totals:
        return []
    return [("variant", *HEADINGS), *((variant, *figures) for variant, figures in totals.items())]


def calls_digest(result: FixtureResult) -> int:
    """Equal, within one process, for results whose telling trials make the same tool calls."""
    trial = result.telling_trial
    events = trial.events if trial else []
    calls = [(call.turn, call.name, call.args) for call in events if type(call) is ToolCall]
    return hash(json.dumps(calls, sort_keys=True))
