"""The widget that every list and bar is drawn on."""

from typing import cast

from textual.geometry import Region
from textual.strip import Strip
from textual.theme import Theme
from textual.widget import Widget

from studio.ui.widgets.rows import Painter, Row


class PaintedTheme(Theme):
    """A Textual theme that carries the painter for its colours."""

    painter: Painter


class Canvas(Widget):
    """Shows strips, and repaints only the lines that changed."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: list[Strip] = []

    @property
    def painter(self) -> Painter:
        return cast(PaintedTheme, self.app.current_theme).painter

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height):
            return
        strips = self.compose_strips(width, height)[:height]
        strips += self.painter.lay_out(Row(()), width, "normal") * (height - len(strips))
        before = self._strips
        self._strips = strips
        changed = [
            y for y, strip in enumerate(strips) if y >= len(before) or (strip is not before[y] and strip != before[y])
        ]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        if not self._strips or self._strips[0].cell_length != self.size.width:
            self._strips = self.compose_strips(*self.size)
        return self._strips[y] if y < len(self._strips) else self.painter.lay_out(Row(()), self.size.width, "normal")[0]
