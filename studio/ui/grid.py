"""The cases as a row for each fixture and a column for each variant, and how the cells of a row differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from studio.domain.results import VERDICTS
from studio.reports.outcomes import outcome_of
from studio.reports.triage import first_other_call
from studio.ui.state import CaseStatus, decode_result
from studio.worker.updates import Finished


class Shown(Enum):
    """Which rows the grid lists."""

    ALL = "all rows"
    DIFFERING = "other verdicts or calls"
    OTHER_VERDICTS = "other verdicts"


def _differ(one: Finished, other: Finished, shown: Shown) -> bool:
    return one.verdict != other.verdict or (shown is Shown.DIFFERING and one.calls != other.calls)


def _first_other_call(first: Finished, other: Finished) -> str:
    calls = outcome_of(decode_result(other)).calls
    cause = first_other_call(outcome_of(decode_result(first)).calls, calls)
    if cause is None:
        return ""
    tool = next((call.name for call in calls if call.event == cause.event), "")
    if tool not in cause.detail:
        cause.detail = f"{tool} {cause.detail}"
    return cause.where_and_what


def _describe_difference(first: Finished, other: Finished) -> str:
    if not _differ(first, other, Shown.DIFFERING):
        return ""
    worse = min(first, other, key=lambda each: VERDICTS.index(each.verdict))
    if worse.verdict != "error" and first.calls != other.calls:
        text = _first_other_call(first, other)
        if text:
            return text
    if worse.verdict == "passed" or worse.triage.cause is None:
        return ""
    return worse.triage.cause.where_and_what


@dataclass(eq=False, slots=True)
class GridRow:
    """One fixture, with its case in each variant."""

    name: str
    cells: dict[str, CaseStatus] = field(default_factory=dict)
    _described: tuple[Finished, Finished, str] | None = None

    def result(self, variant: str) -> Finished | None:
        """None while it is unknown or out of date."""
        status = self.cells.get(variant)
        return status.latest if status and not status.activity else None

    def first_that_differs(self, variants: Sequence[str], shown: Shown) -> str | None:
        """The first variant that differs from the leftmost one with a result."""
        first = None
        for variant in variants:
            result = self.result(variant)
            if first is None:
                first = result
            elif result and _differ(first, result, shown):
                return variant
        return None

    def pair(self, variants: Sequence[str], chosen: str | None) -> tuple[str, str] | None:
        """The two variants to compare. Unless one is `chosen`, another verdict goes before other calls."""
        finished = [variant for variant in variants if self.result(variant)]
        if len(finished) < 2 or chosen not in (None, *finished[1:]):
            return None
        other = chosen or self.first_that_differs(finished, Shown.OTHER_VERDICTS)
        return finished[0], other or self.first_that_differs(finished, Shown.DIFFERING) or finished[1]

    def difference(self, pair: tuple[str, str]) -> str:
        """Empty if the two have one verdict and the same calls. It decodes both results, so it is remembered."""
        first, other = map(self.result, pair)
        assert first and other
        known = self._described
        if known is None or known[0] is not first or known[1] is not other:
            known = (first, other, _describe_difference(first, other))
            self._described = known
        return known[2]


def grid_rows(cases: Iterable[CaseStatus]) -> list[GridRow]:
    rows: dict[str, GridRow] = {}
    for status in cases:
        case = status.case.id
        if case.variant is not None:
            name = case.name
            if name not in rows:
                rows[name] = GridRow(name)
            rows[name].cells[case.variant] = status
    return list(rows.values())
