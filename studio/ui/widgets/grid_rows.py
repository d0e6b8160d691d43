"""Draws the grid: the names of the variants, the rows in view, and the totals of each column."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size
from textual.strip import Strip

from studio.domain.results import SYMBOLS, VERDICTS
from studio.domain.text import visible
from studio.reports.totals import HEADINGS, totals_of
from studio.reports.triage import first_other_call, outcome_of
from studio.ui.state import ACTIVITY_MARKS, CaseStatus, ScreenState, decode_result
from studio.ui.widgets.hits import Search
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, Spans, spans
from studio.worker.updates import Finished

_GAP = 2
_SHORT_HEADING = 12
_WIDEST_HEADING = 24
_NARROWEST_COLUMN = 7
_TO_COME = "to come"
_DETAIL_LINES = 2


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


def _fitted(text: str, width: int) -> str:
    """Padded, or cut in the middle, since names tend to differ at their ends. The gap follows it."""
    text = visible(text)
    if cell_len(text) > width:
        head = width // 3
        text = f"{text[:head]}…{text[head + 1 - width :]}"
    return set_cell_size(text, width) + " " * _GAP


def _heading_lines(variant: str) -> list[str]:
    """A long name breaks after its declared variant and after its provider."""
    if len(variant) <= _SHORT_HEADING:
        return [variant]
    return re.split("(?<=[+:])", variant, maxsplit=2)


class GridRows(RowList[GridRow]):
    """Where the columns do not all fit, the first stays and the others scroll."""

    def __init__(self, state: ScreenState, variants: Sequence[str]) -> None:
        super().__init__()
        self.variants = list(variants)
        self.chosen: str | None = None
        """The column to compare with the first. Without one, each row picks its own."""
        self.shown = Shown.ALL
        self.rows: list[GridRow] = []
        self._state = state
        self._list_version = -1
        self._prefix = ""
        """The suite's name, where all rows share it."""
        self._longest_name = 0
        self._totals: dict[str, dict[str, str]] = {}
        """By heading, then by variant."""
        self._name_width = 0
        self._widths: dict[str, int] = {}
        """Of the columns in view."""

    def _list_rows(self) -> None:
        self._list_version = self._state.list_version
        self.rows = grid_rows(self._state.cases.values())
        suites = {row.name.partition("/")[0] for row in self.rows}
        self._prefix = f"{suites.pop()}/" if len(suites) == 1 else ""
        self._longest_name = max((cell_len(row.name) for row in self.rows), default=0) - cell_len(self._prefix)

    def _sum_up(self) -> None:
        self._totals = {heading: {} for heading in (*HEADINGS, _TO_COME)}
        for variant in self.variants:
            cells = [row.cells[variant] for row in self.rows if variant in row.cells]
            measures = [cell.latest.triage.now for cell in cells if cell.latest and not cell.activity]
            for heading, figure in zip(HEADINGS, totals_of(measures), strict=True):
                self._totals[heading][variant] = figure
            self._totals[_TO_COME][variant] = f"{sum(cell.activity in ('queued', 'running') for cell in cells):,}"
        counts = self._state.counts
        if not counts["error"]:
            del self._totals[HEADINGS.errors]
        if not counts["queued"] and not counts["running"]:
            del self._totals[_TO_COME]

    def sync(self) -> None:
        """Brings the grid up to date with the state. The cursor stays on its fixture."""
        selected = self._state.selected_case
        place = selected.case.id.name if selected else None
        if self.current:
            place = self.current.name
        if self._list_version != self._state.list_version:
            self._list_rows()
        self._sum_up()
        items = self.rows
        if self.shown is not Shown.ALL:
            items = [row for row in items if row.first_that_differs(self.variants, self.shown)]
            self.empty = f"No row has {self.shown.value}."
        if items == self.items:
            self.redraw()
            return
        self.search = Search()
        self.show(items, next((index for index, row in enumerate(items) if row.name == place), 0))

    def _column_width(self, variant: str) -> int:
        texts = [*_heading_lines(variant), *(figures[variant] for figures in self._totals.values())]
        return min(_WIDEST_HEADING, max(_NARROWEST_COLUMN, *map(cell_len, texts)))

    def _fit_columns(self, width: int) -> None:
        self._name_width = max(len(HEADINGS.latency), min(self._longest_name, width // 3))
        first, *others = self.variants
        widths = {variant: self._column_width(variant) for variant in self.variants}
        room = width - 1 - self._name_width - widths[first] - _GAP
        while len(others) > 1 and sum(widths[variant] + _GAP for variant in others) > room:
            others.pop(0 if others[-1] == self.chosen else -1)
        self._widths = {variant: widths[variant] for variant in (first, *others)}

    def _cell(self, row: GridRow, variant: str) -> tuple[str, str]:
        result = row.result(variant)
        if result:
            text = SYMBOLS[result.verdict]
            if result.flaky:
                text += " flaky"
            return text, result.verdict
        activity = row.cells[variant].activity if variant in row.cells else None
        return ACTIVITY_MARKS[activity or "skipped"], "muted"

    def _line(self, label: tuple[str, str], cells: dict[str, tuple[str, str]], *rest: tuple[str, str]) -> Spans:
        """The label, the cells that are in view and the `rest`, each a text with its style."""
        pieces = [(_fitted(label[0], self._name_width), label[1])]
        for variant, width in self._widths.items():
            text, style = cells[variant]
            pieces.append((_fitted(text, width), style))
        return spans(*pieces, *rest)

    def _short_name(self, row: GridRow) -> str:
        return row.name.removeprefix(self._prefix)

    def draw(self, item: GridRow, is_selected: bool) -> Sequence[Row]:
        pair = item.pair(self.variants, self.chosen)
        difference = item.difference(pair) if pair else ""
        if pair and difference and len(self.variants) > 2 and not self.chosen:
            difference = f"{pair[1]}: {difference}"
        cells = {variant: self._cell(item, variant) for variant in self._widths}
        return [Row(self._line((self._short_name(item), "plain"), cells, (difference, "muted")))]

    def count_hits(self, text: str) -> None:
        """In the names alone, since the difference of every row would take seconds to work out."""
        self.search = Search(text)
        if text:
            for index, row in enumerate(self.items):
                self.search.add_hits(index, [self._short_name(row)])

    def opened(self, item: GridRow) -> None:
        self.call_later(self.run_action, "screen.open")

    def _lay_out(self, body: Spans, width: int, background: str, lines: int = 1) -> list[Strip]:
        return self.painter.lay_out(Row(body, spans(" "), lines=lines), width, background)

    def heading(self, width: int) -> list[Strip]:
        self._fit_columns(width)
        label = self._prefix or "fixture"
        last = "first difference"
        if hidden := len(self.variants) - len(self._widths):
            label = f"{hidden} more ←→"
        strips = []
        for texts in zip_longest(*map(_heading_lines, self._widths), fillvalue=""):
            cells = {
                variant: (text, "accent" if variant == self.chosen else "strong")
                for variant, text in zip(self._widths, texts, strict=True)
            }
            strips += self._lay_out(self._line((label, "muted"), cells, (last, "muted")), width, "bar")
            label = ""
            last = ""
        return strips

    def _detail(self) -> Spans:
        """The difference of the row under the cursor, for which its line may have no room."""
        row = self.current
        pair = row.pair(self.variants, self.chosen) if row else None
        if not row or not pair:
            return ()
        difference = row.difference(pair) or "the same verdict and the same calls"
        return spans((f"{pair[0]} → {pair[1]}  ", "accent"), difference)

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        strips = super().compose_strips(width, height - len(self._totals) - _DETAIL_LINES)
        del strips[max(0, height - len(self._totals) - _DETAIL_LINES) :]
        del self._index_at_line[max(0, len(strips) - self._heading_lines) :]
        for heading, figures in self._totals.items():
            cells = {variant: (figure, "strong") for variant, figure in figures.items()}
            strips += self._lay_out(self._line((heading, "muted"), cells), width, "bar")
        return strips + self._lay_out(self._detail(), width, "normal", _DETAIL_LINES)
