"""Small dialogs: a choice, a line of text, and a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Input, Static

from studio.domain.text import visible
from studio.ui.widgets.row_list import MOVES, RowList
from studio.ui.widgets.rows import Row, spans

_MOST_OFFERED = 9
T = TypeVar("T")


class Overlay(ModalScreen[T | None], Generic[T], inherit_bindings=False):
    """A screen over the board. It gives a `T`, or None if the user leaves it."""

    gives_way_to_questions = False
    """Whether the question about paying may come up over it."""
    takes_text = False
    """Whether the user may be typing in it when that happens."""

    def close(self, result: T | None = None) -> None:
        if self.is_active:
            self.dismiss(result)

    def action_leave(self) -> None:
        self.close()


class OptionRows(RowList[tuple[str, str]]):
    """The options of a dialog, each a key and a label."""

    # Without priority, so that the letter of an option wins over a move on the same key.
    BINDINGS: ClassVar = [replace(move.binding(), priority=False) for move in MOVES]

    class Clicked(Message):
        """The user clicked the option under the cursor."""

    def __init__(self, options: list[tuple[str, str]]) -> None:
        super().__init__()
        self.items = options
        self.index = 0
        self.styles.height = min(len(options), 12)
        self.on_move: Callable[[int], None] = lambda index: None
        self._key_width = max((len(key) for key, _ in options), default=0) + 1

    def draw(self, item: tuple[str, str], is_selected: bool) -> Sequence[Row]:
        return [Row(spans(item[1]), spans((item[0].ljust(self._key_width), "accent")))]

    def picked(self, item: tuple[str, str]) -> None:
        super().picked(item)
        self.on_move(self.index or 0)

    def clicked(self, index: int) -> None:
        self.go_to(index)
        self.post_message(self.Clicked())


def numbered(labels: list[str]) -> list[tuple[str, str]]:
    """OptionRows for a Choice, the first nine with a digit as their key."""
    return [(str(number) if number < 10 else "", label) for number, label in enumerate(labels, 1)]


class Choice(Overlay[int]):
    """Gives the index of an option, each a key and a label. Enter starts on the first, so that one is the safe one."""

    BINDINGS: ClassVar = [("enter", "choose"), ("escape,ctrl+c", "leave")]

    def __init__(self, question: str, options: list[tuple[str, str]]) -> None:
        super().__init__()
        self._question = question
        self._options = OptionRows(options)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Content(visible(self._question)))
            yield self._options

    def on_key(self, event: events.Key) -> None:
        keys = [key for key, _ in self._options.items]
        if pressed := next((key for key in (event.character, event.key) if key and key in keys), None):
            event.stop().prevent_default()
            self.close(keys.index(pressed))

    @on(OptionRows.Clicked)
    def action_choose(self) -> None:
        self.close(self._options.index)


class Menu(Choice):
    """A choice under a title, as tall as the screen allows."""

    BINDINGS: ClassVar = [("space", "leave")]

    def compose(self) -> ComposeResult:
        self._options.styles.height = min(len(self._options.items), self.app.size.height - 2)
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = Content(visible(self._question))
            dialog.border_subtitle = Content("a key or enter chooses · esc closes")
            yield self._options


class ThemeMenu(Menu):
    """Shows each theme as the cursor comes to it."""

    def __init__(self, names: list[str], current: str, preview: Callable[[str], None]) -> None:
        super().__init__("Which theme?", numbered(names))
        self._options.index = names.index(current) if current in names else 0
        self._options.on_move = lambda index: preview(names[index])


class TextPrompt(Overlay[str]):
    """Gives a line of text."""

    BINDINGS: ClassVar = [("escape,ctrl+c", "leave")]

    def __init__(self, question: str, value: str = "", suggestions: Sequence[str] = ()) -> None:
        super().__init__()
        self._question = question
        self._input = Input(visible(value), suggester=SuggestFromList([visible(each) for each in suggestions]))

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Content(visible(self._question)))
            yield self._input
            yield from self.below()

    def below(self) -> list[Widget]:
        """What a subclass shows under the line."""
        return []

    @on(Input.Submitted)
    def _submit(self, event: Input.Submitted) -> None:
        event.stop()
        self.close(event.value.strip())


def name_prompt(name: str) -> TextPrompt:
    return TextPrompt("Name the new fixture, as a path under the suite's fixtures/.", name)


class ModelPrompt(TextPrompt):
    """Lists models under the line of text. The arrows put one on that line, and a click chooses it."""

    BINDINGS: ClassVar = [Binding("down", "offer(1)"), Binding("up", "offer(-1)")]

    def __init__(self, question: str, current: str, recent: Sequence[str], known: Sequence[str]) -> None:
        """`known` holds the project's models, and its providers as `name:`."""
        models = dict.fromkeys(name for name in (*recent, *known) if name != current and not name.endswith(":"))
        providers = ", ".join(name.removesuffix(":") for name in known if name.endswith(":"))
        how = "Type provider:name, or take a recent one with ↓." if models else "Type provider:name."
        super().__init__(f"{question}\n{how} Providers: {providers}.", current, [*recent, *known])
        self._offered = OptionRows([("", name) for name in list(models)[:_MOST_OFFERED]])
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

    @on(OptionRows.Clicked)
    def _take_clicked(self) -> None:
        if self._offered.current:
            self.close(self._offered.current[1])
