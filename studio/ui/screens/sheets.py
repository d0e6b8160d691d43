"""Full-screen lists: what they share, and a fixture's history."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.strip import Strip

from studio.domain.results import SYMBOLS, PastResult
from studio.domain.text import visible
from studio.ui.keys import BACK, DIFF, FIND, HELP, OPEN, PIN, QUIT, Command, Keys
from studio.ui.screens.dialogs import Overlay
from studio.ui.screens.find_bar import FindBar
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

T = TypeVar("T")
_SPARKS = "▁▂▃▄▅▆▇█"
FOLDING_KEYS: list[BindingType] = [
    Binding("space", "fold", id="fold", priority=True),
    Binding("plus", "fold_all", id="zoom", priority=True),
]
"""Their ids are those of the board's commands, so they follow the user's keys."""


def folding_hints(keys: Keys) -> str:
    return f"{keys.shown('fold')} fold · {keys.shown('zoom')} all"


class Sheet(Overlay[T]):
    """One list that fills the screen."""

    BINDINGS: ClassVar = [
        *(command.binding("leave") for command in (BACK, QUIT, OPEN)),
        HELP.binding("app.help"),
        FIND.binding(),
        Binding("slash", "find", id="filter", priority=True),
    ]

    def __init__(self, title: str, rows: RowList[Any], footer: str = "") -> None:
        super().__init__()
        self._take_rows(title, rows, footer)

    def _take_rows(self, title: str, rows: RowList[Any], footer: str) -> None:
        self._rows = rows
        rows.add_class("sheet")
        rows.border_title = Content(visible(title).replace("\n", " "))
        rows.border_subtitle = Content(" · ".join(filter(None, [footer, "esc close"])))

    def compose(self) -> ComposeResult:
        yield self._rows

    async def replace_rows(self, title: str, rows: RowList[Any], footer: str) -> None:
        former = self._rows
        self._take_rows(title, rows, footer)
        await self.mount(rows, before=former)
        self.set_focus(rows)
        await former.remove()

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

    def heading(self, width: int) -> list[Strip]:
        line = Row(spans((sparkline(self._results, width - 8), "accent")), spans((" score ", "muted")))
        return self.painter.lay_out(line, width, "normal")

    def draw(self, item: PastResult, is_selected: bool) -> Sequence[Row]:
        score = "    " if item.score is None else f"{item.score:.2f}"
        verdict = (f"{SYMBOLS[item.verdict]} {item.verdict:<10}", item.verdict)
        body = spans((f"run {item.run:<6} {when(item)}  ", "muted"), verdict, f"{score}  {item.model or ''}")
        tail = spans((" ★ baseline", "scored")) if item.pinned else ()
        return [Row(body, tail=tail)]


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
