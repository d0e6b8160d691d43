"""The message line of a screen that covers the board's."""

from collections.abc import Awaitable

from textual.strip import Strip

from studio.domain.problems import StudioError
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.rows import Row, Spans, spans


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
