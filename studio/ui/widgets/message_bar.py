"""The message line, and what must stay on it while a run goes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.strip import Strip

from studio.domain.problems import StudioError
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.rows import Row, Spans, spans


class MessageBar(Canvas):
    """What the last save changed, or why the last key did nothing."""

    def __init__(self) -> None:
        super().__init__("message")
        self.message: Spans = ()
        self.unread_errors: list[str] = []
        """They stay through the end of the run that they came with."""
        self._announcement = ""
        """It stays, before what the run that it causes comes to."""
        self._announcement_is_all = False
        self._hint: Spans = ()

    def hint(self, text: str) -> None:
        """It goes with the next command."""
        self.say(text, "plain")
        self._hint = self.message

    def say(self, text: str, style: str) -> None:
        self.message = spans((text, style))
        self.styles.height = min(3, len(text) // max(20, self.size.width - 10) + 1) if style == "error" else 1
        self.redraw()

    @contextmanager
    def announcing(self, text: str, *, is_all: bool = False) -> Iterator[None]:
        """For a change that reruns cases. What they come to is said after this text, unless that `is_all`."""
        self._announcement = text
        self._announcement_is_all = is_all
        try:
            yield
        except BaseException:
            self._announcement = ""
            raise
        if self._announcement:
            self.say(f"{text}.", "plain")

    def begin_command(self) -> None:
        self._announcement = ""
        if self.message and self.message is self._hint:
            self.say("", "plain")

    def end_run(self, summary: str) -> None:
        if self._announcement and self._announcement_is_all:
            summary = ""
        if not self.unread_errors:
            self.say(" · ".join(filter(None, [self._announcement, summary])), "plain")
        self._announcement = ""
        self.unread_errors = []

    @contextmanager
    def saying_refusals(self) -> Iterator[None]:
        try:
            yield
        except (StudioError, OSError) as error:
            self.say(str(error), "error")

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        return list(self.painter.lay_out(Row(self.message, spans(" "), lines=height), width, "normal"))
