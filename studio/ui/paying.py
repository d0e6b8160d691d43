"""The question about paid calls. It comes up unasked, so a letter meant for something else must never answer it."""

import time

from textual import events

from studio.ui.board import Board
from studio.ui.screens.dialogs import Choice, Overlay

_OPTIONS = [("n", "No: use stored replies only"), ("y", "Yes, pay")]
_READING_SECONDS = 0.3
_AFTER_RESPONSES_SECONDS = 0.01


class PayQuestion:
    """Shows the worker's question when the user can read it, and sends the answer back."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._text: str | None = None
        self._dialog: Choice | None = None
        self._shown_at = 0.0
        self._has_just_saved = False

    def ask(self, text: str | None) -> None:
        """None withdraws the question."""
        self._take_down()
        self._text = text
        # A command that was answered in the same batch opens its screen first, or that would cover the question.
        self._board.app.set_timer(_AFTER_RESPONSES_SECONDS, self.show_if_possible)

    def _take_down(self) -> None:
        dialog = self._dialog
        self._dialog = None
        if dialog:
            dialog.close()

    def _can_be_read(self) -> bool:
        board = self._board
        screen = board.app.screen
        if screen is board:
            return not board.is_typing or self._has_just_saved
        return isinstance(screen, Overlay) and screen.gives_way_to_questions

    def show_if_possible(self) -> None:
        board = self._board
        if self._text is None or self._dialog:
            return
        if not self._can_be_read():
            board.say("Paid calls are waiting. You will be asked when you save or leave this.", "scored")
            return
        dialog = self._dialog = Choice(self._text, _OPTIONS)
        self._shown_at = time.monotonic()

        def on_answer(choice: int | None) -> None:
            if self._dialog is dialog:
                self._dialog = None
                self._text = None
                board.say("")
                board.worker.tell(board.backend.answer(choice == 1))

        board.app.push_screen(dialog, on_answer)

    def before_key(self, event: events.Key) -> None:
        """If the user is typing on in the editor, the question steps aside and the key goes there."""
        board = self._board
        command = board.keys.command_for(event)
        is_typing = board.is_typing or any(
            isinstance(each, Overlay) and each.takes_text for each in board.app.screen_stack
        )
        if self._dialog and is_typing and (event.is_printable or event.key == "backspace"):
            is_answer = event.character in dict(_OPTIONS) and time.monotonic() - self._shown_at > _READING_SECONDS
            if not is_answer:
                self._take_down()
        if not self._dialog:
            self._has_just_saved = command is not None and command.name in ("save", "run_fresh")
