"""Full-screen lists: what they share, the line that finds a text, a fixture's history, and the help."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.strip import Strip
from textual.widgets import Input, Static

from studio.domain.results import SYMBOLS, VERDICTS, PastResult
from studio.domain.text import visible
from studio.ui.keys import BACK, FIND, HELP, OPEN, QUIT, Command, Keys
from studio.ui.screens.dialogs import Overlay
from studio.ui.widgets.hits import Searchable
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_HINTS = "enter next · ↑ previous · esc done"
_MEANINGS = {"scored": " (a threshold is missed)", "failed": " (a gate is missed)"}
T = TypeVar("T")
DIFF = Command("diff_with_run", "d", "compare", "Compare with this run")
PIN = Command("pin_run", "b", "pin", "Pin this run")
_SPARKS = "▁▂▃▄▅▆▇█"
FOLDING_KEYS: list[BindingType] = [
    Binding("space", "fold", id="menu", priority=True),
    Binding("plus", "fold_all", id="zoom", priority=True),
]
"""Their ids are those of the board's commands, so they follow the user's keys."""


class FindBar(Overlay[None]):
    """Lies over the last line of the screen. It is a screen of its own, so no typed letter can reach a command."""

    DEFAULT_CSS = """
    FindBar Horizontal { dock: bottom; height: 1; background: $panel; }
    FindBar Static { width: auto; padding: 0 1; color: $accent; }
    FindBar Input { width: 1fr; }
    FindBar #count { width: 54; text-align: right; }
    """
    BINDINGS: ClassVar = [
        Binding("escape,ctrl+c", "leave"),
        Binding("enter,down", "step(1)", priority=True),
        Binding("up,shift+enter", "step(-1)", priority=True),
        FIND.binding("step(1)"),
    ]

    def __init__(self, target: Searchable) -> None:
        super().__init__()
        self.styles.background = "transparent"
        self._target = target
        self._input = Input(target.search.text, compact=True)
        self._count = Static(self._status(), id="count")

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static("Find")
            yield self._input
            yield self._count

    def _status(self) -> str:
        search = self._target.search
        if not search.text:
            return _HINTS
        return f"{search.describe()} · {_HINTS}"

    @on(Input.Changed)
    def _find_as_typed(self) -> None:
        if self._input.value != self._target.search.text:
            self._target.find(self._input.value)
            self._count.update(self._status(), layout=False)

    def action_step(self, direction: int) -> None:
        self._target.go_to_hit(direction)
        self._count.update(self._status(), layout=False)


def folding_hints(keys: Keys) -> str:
    return f"{keys.shown('menu')} fold · {keys.shown('zoom')} all"


class Sheet(Overlay[T]):
    """One list that fills the screen."""

    BINDINGS: ClassVar = [
        *(command.binding("leave") for command in (BACK, QUIT, OPEN)),
        HELP.binding("app.help"),
        FIND.binding(),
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
        footer = f"{keys.shown(OPEN.name)} view · {DIFF.keys} compare with now · {PIN.keys} pin"
        super().__init__(f"{key}: history", HistoryRows(results), footer)

    def _choose(self, command: Command) -> None:
        if self._rows.current:
            self.close((command, self._rows.current))

    def action_open(self) -> None:
        self._choose(OPEN)

    def action_diff_with_run(self) -> None:
        self._choose(DIFF)

    def action_pin_run(self) -> None:
        self._choose(PIN)


class HelpSheet(Sheet[None]):
    """Each command has its keys, what it does, and the name that `keys.yaml` knows it by."""

    BINDINGS: ClassVar = [HELP.binding("leave")]

    def __init__(self, keys: Keys) -> None:
        verdicts = [(f"{SYMBOLS[name]} {name}{_MEANINGS.get(name, '')}  ", name) for name in VERDICTS[::-1]]
        rows = [
            Row(spans(*verdicts), lines=2),
            Row(spans("↑ better and ↓ worse than the baseline; with ?, it may be chance.")),
            Row(spans("≠ passes now, but its fixture was rewritten.")),
            Row(
                spans(f"Everything else is in the menu, on {keys.shown('menu')}. Names for keys.yaml are on the right.")
            ),
        ]
        for group in keys.groups:
            rows += [Row(()), Row(spans((group.title, "strong")))]
            for command in (each for each in group.commands if keys.of[each.name]):
                shown = " ".join(keys.of[command.name])
                name = spans((f"  {command.name} ", "muted"))
                rows.append(Row(spans(command.help), spans((f" {shown:<17}", "accent")), name, lines=3))
        super().__init__("Keys", FixedRows(rows), f"{keys.shown('find')} find")
