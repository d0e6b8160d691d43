"""The dialog that asks for a model."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.binding import Binding
from textual.widget import Widget

from studio.ui.screens.dialogs import Options, Prompt

_MOST_OFFERED = 9


class ModelPrompt(Prompt):
    """Lists models under the line of text. The arrows put one on that line, and a click chooses it."""

    BINDINGS: ClassVar = [Binding("down", "offer(1)"), Binding("up", "offer(-1)")]

    def __init__(self, question: str, current: str, recent: Sequence[str], known: Sequence[str]) -> None:
        """`known` holds the project's models, and its providers as `name:`."""
        providers = " ".join(name for name in known if name.endswith(":"))
        question += f"\nType provider:name, or take a recent one with ↓. Providers: {providers}"
        super().__init__(question, current, [*recent, *known])
        models = dict.fromkeys(name for name in (*recent, *known) if name != current and not name.endswith(":"))
        self._offered = Options([("", name) for name in list(models)[:_MOST_OFFERED]])
        self._offered.index = None
        self._offered.can_focus = False

    def below(self) -> list[Widget]:
        return [self._offered]

    def action_offer(self, direction: int) -> None:
        index = self._offered.index
        self._offered.go_to(0 if index is None else index + direction)
        if self._offered.current:
            self._input.value = self._offered.current[1]
            self._input.action_end()

    @on(Options.Clicked)
    def _take_clicked(self) -> None:
        if self._offered.current:
            self.close(self._offered.current[1])
