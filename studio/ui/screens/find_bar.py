"""The line on which the user types a text to find."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, Static

from studio.ui.keys import FIND
from studio.ui.screens.dialogs import Overlay
from studio.ui.widgets.hits import Searchable

_HINTS = "enter next · ↑ previous · esc done"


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
