"""The boxes in which the user types a message or a result, and the dialog that edits one event."""

import re
from collections.abc import Awaitable, Callable
from typing import ClassVar

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.widgets import Static
from textual.widgets.text_area import Selection

from studio.domain.forks import FAILURE, CallEdit, Edit, MessageEdit, read_result
from studio.domain.problems import StudioError
from studio.domain.text import visible
from studio.domain.values import as_text, dumps
from studio.ui.screens.dialogs import Overlay
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.rows import Row, Spans, spans
from studio.ui.widgets.text_area import SourceArea

# A key with its colon, which is passed over, or else a value.
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*"\s*:|"(?P<text>(?:[^"\\]|\\.)*)"|(?P<bare>-?\d[\d.eE+-]*|true|false|null)')
CheckResult = Callable[[CallEdit], Awaitable[None]]
"""Raises StudioError for a result that its tool could not give."""


class Note(Canvas):
    _text: Spans = ()

    def say(self, *pieces: str | tuple[str, str]) -> None:
        self._text = spans(*pieces)
        self.redraw()

    def report_on(self, work: Awaitable[None]) -> None:
        """Has the work go on beside the screen, and shows its refusal."""

        async def reporting() -> None:
            try:
                await work
            except (StudioError, OSError) as error:
                self.say((str(error), "error"))

        self.run_worker(reporting())

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        return list(self.painter.lay_out(Row(self._text, spans(" "), lines=height), width, "normal"))


class EntryBox(SourceArea):
    """Enter sends its text. Tab selects the next value in JSON, to type over."""

    BINDINGS: ClassVar = [
        Binding("enter", "send", priority=True),
        Binding("tab", "next_value", priority=True),
        Binding("ctrl+j,shift+enter", "new_line", priority=True),
    ]

    class Sent(Message):
        def __init__(self, entry: "EntryBox") -> None:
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


class ResultEntry(EntryBox):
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


class WhatIf(Overlay[Edit]):
    """Starts from what happened. It stays open, with its text, for as long as that is wrong."""

    BINDINGS: ClassVar = [("escape", "leave")]

    def __init__(self, edit: Edit, check: CheckResult) -> None:
        super().__init__()
        self._edit = edit
        self._check = check
        self._entry = ResultEntry() if isinstance(edit, CallEdit) else EntryBox()
        self._note = Static("What if this had been different? No file changes.")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield self._note
            yield self._entry

    def on_mount(self) -> None:
        edit = self._edit
        if isinstance(edit, CallEdit):
            assert isinstance(self._entry, ResultEntry)
            result = as_text(edit.result) if edit.error is None else ""
            self._entry.ask(f"{edit.name} {dumps(edit.args)}", result, edit.error or FAILURE)
            if edit.error is not None:
                self._entry.action_switch()
        else:
            speaker = "The user" if isinstance(edit, MessageEdit) else "The agent"
            self._entry.set_labels(f"{speaker} says, in turn {edit.turn + 1}", "enter go on · ctrl+j new line")
            self._entry.offer(edit.text)

    async def _edited(self) -> Edit:
        edit = self._edit
        text = self._entry.source
        if not text.strip():
            raise StudioError("Type something first.")
        if not isinstance(edit, CallEdit):
            return replace(edit, text=text)
        if isinstance(self._entry, ResultEntry) and self._entry.is_error:
            return replace(edit, result=None, error=text)
        edit = replace(edit, result=read_result(text, isinstance(edit.result, str)), error=None)
        await self._check(edit)
        return edit

    @on(EntryBox.Sent)
    async def _send(self) -> None:
        try:
            self.close(await self._edited())
        except StudioError as error:
            self._note.update(Content.styled(visible(str(error)), "$error"))
