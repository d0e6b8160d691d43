"""The question about paid calls. It comes up unasked, so a letter meant for something else must never answer it."""

import time
from typing import TYPE_CHECKING

from textual import events

if TYPE_CHECKING:
    from studio.ui.app import StudioApp
    from studio.ui.screens.dialogs import Choice

_OPTIONS = [("n", "No: use stored replies only"), ("y", "Yes, pay")]
_READING_SECONDS = 0.3


class PayQuestion:
    def __init__(self, app: "StudioApp") -> None:
        self._app = app
        self._text: str | None = None
        self._dialog: Choice | None = None
        self._shown_at = 0.0
        self._has_just_saved = False

    def ask(self, text: str | None) -> None:
        """None withdraws the question."""
        self._take_down()
        self._text = text
        self.show_if_possible()

    def _take_down(self) -> None:
        dialog, self._dialog = self._dialog, None
        if dialog:
            dialog.close()

    def show_if_possible(self) -> None:
        from studio.ui.screens.dialogs import Choice

        app = self._app
        if self._text is None or self._dialog:
            return
        if app.screen is not app.board or (app.board.is_typing and not self._has_just_saved):
            app.say("Paid calls are waiting. You will be asked when you save or leave this.", "scored")
            return
        dialog = self._dialog = Choice(self._text, _OPTIONS)
        self._shown_at = time.monotonic()

        def on_answer(choice: int | None) -> None:
            if self._dialog is dialog:
                self._dialog = self._text = None
                app.say("")
                app.client.tell("answer", choice == 1)

        app.push_screen(dialog, on_answer)

    def before_key(self, event: events.Key) -> None:
        """If the user is typing on in the editor, the question steps aside and the key goes there."""
        app = self._app
        command = app.keys.command(event.key, event.character)
        if self._dialog and app.board.is_typing and (event.is_printable or event.key == "backspace"):
            is_answer = event.character in dict(_OPTIONS) and time.monotonic() - self._shown_at > _READING_SECONDS
            if not is_answer:
                self._take_down()
        if not self._dialog:
            self._has_just_saved = command in ("save", "run_fresh")
