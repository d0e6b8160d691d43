"""Small dialogs: a choice, and a line of text."""

from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from studio.domain.text import visible
from studio.ui.row_list import RowList
from studio.ui.rows import Row, spans

T = TypeVar("T")


class Overlay(ModalScreen[T | None], Generic[T]):
    def close(self, result: T | None = None) -> None:
        if self.is_active:
            self.dismiss(result)


class _Options(RowList[tuple[str, str]]):
    def draw(self, item: tuple[str, str], is_selected: bool) -> Sequence[Row]:
        return [Row(spans(item[1]), spans((f"{item[0]:<2}", "accent")))]

    def clicked(self, index: int) -> None:
        assert isinstance(self.screen, Choice)
        self.screen.close(index)


def numbered(labels: list[str]) -> list[tuple[str, str]]:
    """Options for a Choice, the first nine with a digit as their key."""
    return [(str(number) if number < 10 else "", label) for number, label in enumerate(labels, 1)]


class Choice(Overlay[int]):
    """Gives the index of an option, each a key and a label. Enter starts on the first, so that one is the safe one."""

    def __init__(self, question: str, options: list[tuple[str, str]]) -> None:
        super().__init__()
        self._question, self._options = question, _Options()
        self._options.items, self._options.index = options, 0
        self._options.styles.height = min(len(options), 12)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Content(visible(self._question)))
            yield self._options

    def on_key(self, event: events.Key) -> None:
        event.stop().prevent_default()
        keys = [key for key, _ in self._options.items]
        if event.character and event.character in keys:
            self.close(keys.index(event.character))
        elif event.key in ("enter", "escape", "ctrl+c"):
            self.close(self._options.index if event.key == "enter" else None)
        else:
            self._options.move(self._options.studio.keys.command(event.key, event.character))


class Prompt(Overlay[str]):
    BINDINGS: ClassVar = [("escape,ctrl+c", "leave")]

    def __init__(self, question: str, value: str = "", suggestions: Sequence[str] = ()) -> None:
        super().__init__()
        self._question = question
        self._input = Input(visible(value), suggester=SuggestFromList([visible(each) for each in suggestions]))

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Content(visible(self._question)))
            yield self._input

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.close(event.value.strip())

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()

    def action_leave(self) -> None:
        self.close()
