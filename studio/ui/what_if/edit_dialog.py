"""The dialog that edits one event of a conversation."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static

from studio.domain.forks import FAILURE, CallEdit, Edit, MessageEdit, read_result
from studio.domain.problems import StudioError
from studio.domain.text import visible
from studio.domain.values import as_text, dumps
from studio.ui.screens.dialogs import Overlay
from studio.ui.widgets.entry import Entry, ResultEntry

CheckResult = Callable[[CallEdit], Awaitable[None]]
"""Raises StudioError for a result that its tool could not give."""


class WhatIf(Overlay[Edit]):
    """Starts from what happened. It stays open, with its text, for as long as that is wrong."""

    BINDINGS: ClassVar = [("escape", "leave")]

    def __init__(self, edit: Edit, check: CheckResult) -> None:
        super().__init__()
        self._edit = edit
        self._check = check
        self._entry = ResultEntry() if isinstance(edit, CallEdit) else Entry()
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

    @on(Entry.Sent)
    async def _send(self) -> None:
        try:
            self.close(await self._edited())
        except StudioError as error:
            self._note.update(Content.styled(visible(str(error)), "$error"))
