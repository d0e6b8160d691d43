"""Full-screen lists: a text, a comparison, and a fixture's history."""

import time
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip

from studio.domain.results import SYMBOLS, PastResult, Trial
from studio.domain.text import plural, visible
from studio.reports.conversation_diff import TranscriptLine, changed_pairs, word_changes
from studio.ui.commands import BACK, COPY, DIFF, FIND, HELP, OPEN, PIN, QUIT, Command
from studio.ui.keys import Keys
from studio.ui.messages import CopyRequested
from studio.ui.screens.dialogs import Overlay
from studio.ui.screens.find_bar import FindBar
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, Spans, spans

T = TypeVar("T")
_LONG_LINE = 600
_SPARKS = "▁▂▃▄▅▆▇█"
Pair = tuple[TranscriptLine | None, TranscriptLine | None]


class Sheet(Overlay[T]):
    """One list that fills the screen."""

    BINDINGS: ClassVar = [
        *(command.binding("leave") for command in (BACK, QUIT, OPEN, HELP)),
        FIND.binding(),
        Binding("slash", "find", id="filter", priority=True),
    ]

    def __init__(self, title: str, rows: RowList[Any], footer: str = "") -> None:
        super().__init__()
        self._rows = rows
        rows.add_class("sheet")
        rows.border_title = Content(visible(title).replace("\n", " "))
        rows.border_subtitle = Content(" · ".join(filter(None, [footer, "esc close"])))

    def compose(self) -> ComposeResult:
        yield self._rows

    def action_find(self) -> None:
        self.app.push_screen(FindBar(self._rows))


class FixedRows(RowList[Row]):
    """Rows that never change."""

    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.items = rows
        self.index = 0

    def draw(self, item: Row, is_selected: bool) -> Sequence[Row]:
        return [item]


class TextRows(RowList[str]):
    """A text, with a row for each line."""

    def __init__(self, text: str, width: int) -> None:
        super().__init__()
        # A row is the unit of scrolling, so no row may be taller than the screen.
        self.items = [
            piece
            for line in text.split("\n")
            for piece in (
                [line] if len(line) < _LONG_LINE else (line[at : at + width] for at in range(0, len(line), width))
            )
        ]
        self.index = 0

    def draw(self, item: str, is_selected: bool) -> Sequence[Row]:
        return [Row(spans(item), lines=_LONG_LINE)]


class ComparisonRows(RowList[Pair | tuple[str, str]]):
    """Two conversations side by side, under their names."""

    def __init__(self, old: Trial, new: Trial, names: tuple[str, str]) -> None:
        super().__init__()
        same, pairs = changed_pairs(old, new)
        self.summary = f"{plural(same, 'row')} the same before these" if pairs else "no difference"
        self.items = [names, *pairs]
        self.index = None

    @staticmethod
    def _side(line: TranscriptLine | None, body: Spans) -> Row:
        if line is None:
            return Row(())
        turn = "" if line.turn is None else line.turn + 1
        return Row(body, spans((f"{turn:>2} {line.role:<7}", "accent")), lines=12)

    def _sides(self, old: TranscriptLine | str | None, new: TranscriptLine | str | None) -> tuple[Row, Row]:
        if isinstance(old, str) or isinstance(new, str):
            return Row(spans((f" {old}", "strong"))), Row(spans((f" {new}", "strong")))
        before, after = word_changes(old.text if old else "", new.text if new else "")
        same = "muted" if old == new else "plain"
        return (
            self._side(old, tuple((text, "removed" if changed else same) for text, changed in before)),
            self._side(new, tuple((text, "added" if changed else same) for text, changed in after)),
        )

    def strips_of(self, index: int, width: int) -> list[Strip]:
        background = "selected" if index == self.index else "normal"
        half = (width - 1) // 2
        left, right = (self.painter.lay_out(row, half, background) for row in self._sides(*self.items[index]))
        blank = self.painter.lay_out(Row(()), half, background)[0]
        divider = self.painter.lay_out(Row(spans(("│", "muted"))), width - 2 * half, background)[0]
        return [Strip.join([first, divider, second]) for first, second in zip_longest(left, right, fillvalue=blank)]


def sparkline(results: list[PastResult], width: int) -> str:
    """Oldest first. A run without a score is a dot."""
    scores = [result.score for result in results[:width]][::-1]
    return "".join("·" if score is None else _SPARKS[round(score * (len(_SPARKS) - 1))] for score in scores)


def when(result: PastResult) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(result.started))


class HistoryRows(RowList[PastResult]):
    """Earlier runs, under a sparkline of their scores."""

    def __init__(self, results: list[PastResult]) -> None:
        super().__init__()
        self.items = results
        self.index = 0
        self._results = results

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        line = Row(spans((sparkline(self._results, width - 8), "accent")), spans((" score ", "muted")))
        strips = [*self.painter.lay_out(line, width, "normal"), *super().compose_strips(width, height - 1)]
        self._index_at_line.insert(0, 0)
        return strips

    def draw(self, item: PastResult, is_selected: bool) -> Sequence[Row]:
        score = "    " if item.score is None else f"{item.score:.2f}"
        verdict = (f"{SYMBOLS[item.verdict]} {item.verdict:<10}", item.verdict)
        body = spans((f"run {item.run:<6} {when(item)}  ", "muted"), verdict, f"{score}  {item.model or ''}")
        tail = spans((" ★ baseline", "scored")) if item.pinned else ()
        return [Row(body, tail=tail)]


class TextSheet(Sheet[None]):
    """A long text, which can be copied."""

    BINDINGS: ClassVar = [COPY.binding()]

    def __init__(self, title: str, text: str, width: int, keys: Keys) -> None:
        super().__init__(title, TextRows(text, width), f"{keys.shown(COPY.name)} copy")
        self._text = text

    def action_copy(self) -> None:
        self.post_message(CopyRequested(self._text))


class HistorySheet(Sheet[tuple[Command, PastResult]]):
    """Gives an earlier run, with the command that was used on it: OPEN, DIFF or PIN."""

    BINDINGS: ClassVar = [OPEN.binding(), DIFF.binding(), PIN.binding()]

    def __init__(self, key: str, results: list[PastResult], keys: Keys) -> None:
        footer = f"{keys.shown(OPEN.name)} view · {keys.shown(DIFF.name)} compare with now · {keys.shown(PIN.name)} pin"
        super().__init__(f"{key}: history", HistoryRows(results), footer)

    def _choose(self, command: Command) -> None:
        if self._rows.current:
            self.close((command, self._rows.current))

    def action_open(self) -> None:
        self._choose(OPEN)

    def action_diff(self) -> None:
        self._choose(DIFF)

    def action_pin(self) -> None:
        self._choose(PIN)
