"""A box for a message or a tool's result."""

import re
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widgets.text_area import Selection

from studio.domain.text import visible
from studio.ui.widgets.text_area import SourceArea

# A key with its colon, which is passed over, or else a value.
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*"\s*:|"(?P<text>(?:[^"\\]|\\.)*)"|(?P<bare>-?\d[\d.eE+-]*|true|false|null)')


class Entry(SourceArea):
    """Enter sends its text. Tab selects the next value in JSON, to type over."""

    BINDINGS: ClassVar = [
        Binding("enter", "send", priority=True),
        Binding("tab", "next_value", priority=True),
        Binding("ctrl+j,shift+enter", "new_line", priority=True),
    ]

    class Sent(Message):
        def __init__(self, entry: "Entry") -> None:
            super().__init__()
            self.entry = entry

    def __init__(self) -> None:
        super().__init__()
        self.show_line_numbers = False
        self.highlight_cursor_line = False
        self.compact = False
        self.tab_behavior = "focus"

    def set_labels(self, title: str, hints: str) -> None:
        self.border_title = Content(visible(title).replace("\n", " "))
        self.border_subtitle = Content(hints)

    def offer(self, text: str) -> None:
        """Puts a text in, with its first value selected if it is JSON, or else all of it."""
        self.load_source(text, None)
        self.select_all()
        if text.startswith(("{", "[", '"')):
            self.move_cursor((0, 0))
            self.action_next_value()

    def action_next_value(self) -> None:
        values = [part.span(part.lastgroup) for part in _JSON_PART.finditer(self.text) if part.lastgroup]
        cursor = len(self.get_text_range((0, 0), self.selection.end))
        later = [span for span in values if span[0] > cursor]
        for start, end in (later or values)[:1]:
            self.selection = Selection(self._location_of(start), self._location_of(end))

    def _location_of(self, offset: int) -> tuple[int, int]:
        lines = self.text[:offset].split("\n")
        return len(lines) - 1, len(lines[-1])

    def action_send(self) -> None:
        self.screen.post_message(self.Sent(self))  # Straight there, so that the next key cannot overtake it.

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)


class ResultEntry(Entry):
    """Holds a result and an error, and shows one of them."""

    BINDINGS: ClassVar = [Binding("ctrl+t", "switch", priority=True)]
    is_error = False
    _call = ""
    _hidden_text = ""

    def ask(self, call: str, result: str, error: str) -> None:
        self._call = call
        self._hidden_text = error
        self.is_error = False
        self._show(result)

    def action_switch(self) -> None:
        shown = self.source
        self.is_error = not self.is_error
        self._show(self._hidden_text)
        self._hidden_text = shown

    def _show(self, text: str) -> None:
        self.offer(text)
        if self.is_error:
            self.set_labels(f"Error of {self._call}", "enter go on · ctrl+t a result instead")
        else:
            self.set_labels(f"Result of {self._call}", "enter go on · tab next value · ctrl+t an error instead")
