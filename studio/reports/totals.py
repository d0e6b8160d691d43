"""The pass rate, cost and latency of many cases: against their baselines, and for each variant."""

import json
from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from studio.domain.events import ToolCall
from studio.domain.results import FixtureResult
from studio.domain.triage import Measures, Triage
from studio.domain.usage import money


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


def seconds(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s"


def _pairs(triages: list[Triage]) -> list[tuple[Measures, Measures]]:
    """An error has no cost or latency to speak of, so both sides are summed over the same graded cases."""
    pairs = [(each.baseline or each.now, each.now) for each in triages]
    return [(before, now) for before, now in pairs if "error" not in (before.verdict, now.verdict)]


def _arrow(before: str, now: str) -> str:
    return now if before == now else f"{before} → {now}"


def pass_rate(triages: list[Triage]) -> str:
    before = sum((each.baseline or each.now).verdict == "passed" for each in triages)
    now = sum(each.now.verdict == "passed" for each in triages)
    return f"{_arrow(f'{before:,}', f'{now:,}')} of {len(triages):,} passed"


def known_sum(amounts: list[float | None]) -> float | None:
    """The sum is unknown if any amount is."""
    return None if None in amounts else sum(filter(None, amounts))


def cost(triages: list[Triage]) -> str:
    """Of one conversation of each case. Empty if nothing costs anything."""
    pairs = _pairs(triages)
    before = known_sum([each.cost for each, _ in pairs])
    now = known_sum([each.cost for _, each in pairs])
    if before == 0 and now == 0:
        return ""
    text = f"cost {_arrow(money(before), money(now))}"
    if before and now is not None and round(100 * now / before) != 100:
        text += f" ({now / before - 1:+.0%})"
    return text


def latency(triages: list[Triage]) -> str:
    """The median time that the model took in a conversation. Empty if no model ran."""
    pairs = [(before.latency_ms, now.latency_ms) for before, now in _pairs(triages)]
    nows = [now for _, now in pairs if now is not None]
    if not nows:
        return ""
    befores = [before for before, now in pairs if before is not None and now is not None]
    return f"median latency {_arrow(seconds(median(befores or nows)), seconds(median(nows)))}"


def model_change(triages: list[Triage]) -> str:
    """The commonest switch of model since the baseline, if there is one."""
    switches = Counter((before.model, now.model) for before, now in _pairs(triages) if before.model != now.model)
    if not switches:
        return ""
    (before, now), _ = switches.most_common(1)[0]
    return f"{before} → {now}"
