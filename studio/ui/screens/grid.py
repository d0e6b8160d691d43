"""The sheet that holds the grid of variants, and the dialog that chooses them."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static

from studio.domain.text import visible
from studio.ui.keys import OPEN, Command, Keys
from studio.ui.screens.comparison import ComparisonRows
from studio.ui.screens.dialogs import OptionRows, Overlay
from studio.ui.screens.sheets import DIFF, PIN, Sheet, folding_hints
from studio.ui.state import ScreenState, decode_result
from studio.ui.widgets.grid_rows import GridRows, Shown

_REFRESH_SECONDS = 0.2
_ANOTHER_MODEL = "another model…"


GRID = Command("grid", "V", "variants", "Choose other variants")


class GridSheet(Sheet[bool]):
    """Gives True if the user wants other variants."""

    BINDINGS: ClassVar = [
        OPEN.binding(),
        DIFF.binding("filter_rows"),
        PIN.binding("make_first"),
        GRID.binding("choose_others"),
        Binding("right,l", "choose_column(1)"),
        Binding("left,h", "choose_column(-1)"),
    ]
    gives_way_to_questions = True

    def __init__(self, state: ScreenState, variants: Sequence[str], keys: Keys) -> None:
        self.grid = GridRows(state, variants)
        hints = [f"{keys.shown(OPEN.name)} compare", f"{DIFF.keys} differing"]
        if len(variants) > 2:
            hints.append("←→ column")
        hints.append(f"{GRID.keys} variants")
        super().__init__("", self.grid, " · ".join(hints))
        self._state = state
        self._keys = keys
        self._synced_at: tuple[int, int] | None = None

    def on_mount(self) -> None:
        self._sync()
        self.set_interval(_REFRESH_SECONDS, self._follow_the_run)

    def _follow_the_run(self) -> None:
        if self._synced_at != (self._state.list_version, self._state.results_version):
            self._sync()

    def _sync(self) -> None:
        self._synced_at = (self._state.list_version, self._state.results_version)
        grid = self.grid
        grid.sync()
        title = "Variants"
        if self._state.model:
            title += f" on {self._state.model}"
        if grid.shown is not Shown.ALL:
            title += f": {len(grid.items):,} of {len(grid.rows):,} rows have {grid.shown.value}"
        grid.border_title = Content(visible(title))

    @property
    def key_under_cursor(self) -> str | None:
        """Of the chosen column, or else of the one that differs."""
        row = self.grid.current
        if row is None:
            return None
        pair = row.pair(self.grid.variants, self.grid.chosen)
        variant = self.grid.chosen or self.grid.variants[0]
        if pair and row.difference(pair):
            variant = pair[1]
        return row.cells[variant].key if variant in row.cells else None

    def action_filter_rows(self) -> None:
        order = list(Shown)
        self.grid.shown = order[(order.index(self.grid.shown) + 1) % len(order)]
        self._sync()

    def action_choose_column(self, step: int) -> None:
        choices = [None, *self.grid.variants[1:]]
        self.grid.chosen = choices[(choices.index(self.grid.chosen) + step) % len(choices)]
        self.grid.redraw()

    def action_make_first(self) -> None:
        grid = self.grid
        if grid.chosen:
            grid.variants.remove(grid.chosen)
            grid.variants.insert(0, grid.chosen)
            grid.chosen = None
            self._sync()

    def action_choose_others(self) -> None:
        self.close(True)

    def action_open(self) -> None:
        """Without two conversations to compare, it returns to the panes, which say why."""
        row = self.grid.current
        if row is None:
            return
        trials = []
        names = []
        for variant in row.pair(self.grid.variants, self.grid.chosen) or ():
            finished = row.result(variant)
            if finished and (trial := decode_result(finished).telling_trial):
                trials.append(trial)
                names.append(f"{variant}: {trial.verdict}")
        if len(trials) < 2:
            self.close()
            return
        rows = ComparisonRows(trials[0], trials[1], (names[0], names[1]))
        self.app.push_screen(Sheet(f"{row.name}: {rows.summary}", rows, folding_hints(self._keys)))


class VariantPicker(Overlay[bool]):
    """Ticks names in `ticked`. Gives True to run them, and False if the user wants to add a model first."""

    BINDINGS: ClassVar = [("space", "tick"), ("enter", "finish"), ("escape,ctrl+c", "leave")]

    def __init__(self, offered: list[str], ticked: set[str]) -> None:
        super().__init__()
        self._offered = offered
        self._ticked = ticked
        self._options = OptionRows(self._labels())

    def _labels(self) -> list[tuple[str, str]]:
        return [*(("●" if name in self._ticked else "○", name) for name in self._offered), ("+", _ANOTHER_MODEL)]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static("Which variants should every fixture run on?\nSpace ticks one, and Enter runs those ticked.")
            yield self._options

    @property
    def _is_on_another_model(self) -> bool:
        return self._options.index == len(self._offered)

    @on(OptionRows.Clicked)
    def action_tick(self) -> None:
        if self._is_on_another_model:
            self.close(False)
        else:
            self._ticked ^= {self._offered[self._options.index or 0]}
            self._options.show(self._labels(), self._options.index)

    def action_finish(self) -> None:
        self.close(not self._is_on_another_model)
