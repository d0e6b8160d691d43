"""Full-screen lists: a text, a comparison, and a fixture's history."""

import time
from collections.abc import Sequence
from itertools import zip_longest
from typing import Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.strip import Strip

from studio.domain.results import SYMBOLS, PastResult, Trial
from studio.domain.text import plural, visible
from studio.reports.conversation_diff import TranscriptLine, changed_pairs, word_changes
from studio.ui.row_list import RowList
from studio.ui.rows import Row, Spans, spans
from studio.ui.screens.dialogs import Overlay

T = TypeVar("T")
_LONG_LINE = 600
_SPARKS = "▁▂▃▄▅▆▇█"
Pair = tuple[TranscriptLine | None, TranscriptLine | None]


class Sheet(Overlay[tuple[str, T]], Generic[T]):
    """Gives one of `commands`, with the row that it was used on."""

    def __init__(self, title: str, rows: RowList[T], footer: str = "", commands: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._rows, self._commands = rows, commands
        rows.add_class("sheet")
        rows.border_title = Content(visible(title).replace("\n", " "))
        rows.border_subtitle = Content(" · ".join(filter(None, [footer, "esc close"])))

    def compose(self) -> ComposeResult:
        yield self._rows

    def on_key(self, event: events.Key) -> None:
        event.stop().prevent_default()
        command = self._rows.studio.keys.command(event.key, event.character)
        if command in self._commands and self._rows.current is not None:
            self.close((command, self._rows.current))
        elif command == "copy" and isinstance(self._rows, TextRows):
            self._rows.studio.copy(self._rows.text)
        elif not self._rows.move(command) and command in ("back", "quit", "open", "help"):
            self.close()


class FixedRows(RowList[Row]):
    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.items, self.index = rows, 0

    def draw(self, item: Row, is_selected: bool) -> Sequence[Row]:
        return [item]


class TextRows(RowList[str]):
    def __init__(self, text: str, width: int) -> None:
        super().__init__()
        self.text = text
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
    def __init__(self, old: Trial, new: Trial, names: tuple[str, str]) -> None:
        super().__init__()
        same, pairs = changed_pairs(old, new)
        self.summary = f"{plural(same, 'row')} the same before these" if pairs else "no difference"
        self.items, self.index = [names, *pairs], None

    @staticmethod
    def _side(entry: TranscriptLine | None, body: Spans) -> Row:
        if entry is None:
            return Row(())
        turn = "" if entry.turn is None else entry.turn + 1
        return Row(body, spans((f"{turn:>2} {entry.role:<7}", "accent")), lines=12)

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
        background, half = "selected" if index == self.index else "normal", (width - 1) // 2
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
    def __init__(self, results: list[PastResult]) -> None:
        super().__init__()
        self.items, self.index, self._results = results, 0, results

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        line = Row(spans((sparkline(self._results, width - 8), "accent")), spans((" score ", "muted")))
        strips = [*self.painter.lay_out(line, width, "normal"), *super().compose_strips(width, height - 1)]
        self._index_at_line.insert(0, 0)
        return strips

    def draw(self, item: PastResult, is_selected: bool) -> Sequence[Row]:
        score = "    " if item.score is None else f"{item.score:.2f}"
        verdict = (f"{SYMBOLS[item.verdict]} {item.verdict:<10}", item.verdict)
        body = spans((f"run {item.run:<6} {when(item)}  ", "muted"), verdict, f"{score}  {item.model or ''}")
        return [Row(body, tail=spans((" ★ baseline" * item.pinned, "scored")))]
