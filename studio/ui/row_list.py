"""A list that lays out only the rows in view, so that its length costs nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from studio.ui.rows import Painter, Row

if TYPE_CHECKING:
    from studio.ui.app import StudioApp

T = TypeVar("T")
MOVES = ("down", "up", "page_down", "page_up", "bottom", "top")
_WHEEL_ROWS = 3
_MARGIN_ROWS = 2


class Canvas(Widget):
    """Shows strips, and repaints only the lines that changed."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: list[Strip] = []

    @property
    def studio(self) -> "StudioApp":
        return cast("StudioApp", self.app)

    @property
    def painter(self) -> Painter:
        return self.studio.painter

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height):
            return
        strips = self.compose_strips(width, height)[:height]
        strips += self.painter.lay_out(Row(()), width, "normal") * (height - len(strips))
        before, self._strips = self._strips, strips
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


class RowList(Canvas, Generic[T], can_focus=True):
    empty = ""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = ()
        self.index: int | None = None
        self._top = 0
        self._follows = True
        self._index_at_line: list[int] = []

    def draw(self, item: T, is_selected: bool) -> Sequence[Row]:
        raise NotImplementedError

    def can_select(self, item: T) -> bool:
        return True

    def picked(self, item: T) -> None:
        """The user moved onto `item`."""

    def opened(self, item: T) -> None:
        """The user double-clicked `item`."""

    @property
    def current(self) -> T | None:
        return None if self.index is None else self.items[self.index]

    def show(self, items: Sequence[T], index: int | None) -> None:
        self._follows |= index != self.index or items is not self.items
        self.items, self.index = items, index if items else None
        self.redraw()

    def strips_of(self, index: int, width: int) -> list[Strip]:
        is_selected = index == self.index
        background = "normal" if not is_selected else "selected" if self.has_focus else "marked"
        strips: list[Strip] = []
        for row in self.draw(self.items[index], is_selected):
            marker = ("▸" if is_selected and not strips else " ", "accent")
            strips += self.painter.lay_out(row._replace(lead=(marker, *row.lead)), width, background)
        return strips

    def _first_to_show(self, last: int, width: int, height: int) -> int:
        """The first row of a page that ends with `last`."""
        first, room = last, height - len(self.strips_of(last, width))
        while first and (room := room - len(self.strips_of(first - 1, width))) >= 0:
            first -= 1
        return first

    def _page(self, width: int, height: int) -> list[Strip]:
        strips: list[Strip] = []
        self._index_at_line = []
        for index in range(self._top, len(self.items)):
            if len(strips) > height:
                break
            lines = self.strips_of(index, width)
            strips += lines
            self._index_at_line += [index] * len(lines)
        return strips

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        if not self.items:
            return list(
                self.painter.lay_out(Row(((self.empty, "muted"),), ((" ", "plain"),), lines=8), width, "normal")
            )
        self._top = min(self._top, len(self.items) - 1)
        index = self.index if self._follows else None
        if index is not None:
            self._top = min(self._top, max(0, index - _MARGIN_ROWS))
        strips = self._page(width, height)
        ahead = None if index is None else min(index + _MARGIN_ROWS, len(self.items) - 1)
        if index is not None and ahead is not None and ahead >= (self._index_at_line[height:] or [len(self.items)])[0]:
            self._top = min(index, self._first_to_show(ahead, width, height))
        elif self._top and len(strips) < height:
            self._top = self._first_to_show(len(self.items) - 1, width, height)
        else:
            return strips
        return self._page(width, height)

    def go_to(self, index: int, direction: int = 1) -> None:
        """To the nearest row that can be selected, looking in `direction` first."""
        count = len(self.items)
        index = max(0, min(index, count - 1))
        for step in (direction, -direction):
            for candidate in range(index, count if step > 0 else -1, step) if count else ():
                if self.can_select(self.items[candidate]):
                    self.index, self._follows = candidate, True
                    self.picked(self.items[candidate])
                    self.redraw()
                    return

    def move(self, command: str | None) -> bool:
        """Carries out one of MOVES, and says whether `command` was one."""
        if command not in MOVES:
            return False
        page, everything = max(1, len(set(self._index_at_line)) - 2), len(self.items)
        rows = dict(zip(MOVES, (1, -1, page, -page, everything, -everything), strict=True))[command]
        self.go_to((-1 if self.index is None else self.index) + rows, 1 if rows > 0 else -1)
        return True

    def _scroll_rows(self, rows: int) -> None:
        self._top, self._follows = max(0, self._top + rows), False
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self._scroll_rows(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_rows(-_WHEEL_ROWS)

    def clicked(self, index: int) -> None:
        self.go_to(index)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._index_at_line) or not self.items:
            return
        if event.chain == 1:
            self.clicked(self._index_at_line[offset.y])
        elif self.current is not None:
            self.opened(self.current)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()
