"""A list that lays out only the rows in view, so that its length costs nothing."""

from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.strip import Strip

from studio.ui.commands import Command, bindings
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.rows import Row

T = TypeVar("T")
MOVES = [
    Command("down", "j down", "down", "Next row"),
    Command("up", "k up", "up", "Previous row"),
    Command("top", "g home", "top", "First row"),
    Command("bottom", "G end", "bottom", "Last row"),
    Command("page_down", "pagedown ctrl+d", "page", "A page down"),
    Command("page_up", "pageup ctrl+u", "page", "A page up"),
]
_WHEEL_ROWS = 3
_MARGIN_ROWS = 2


class RowList(Canvas, Generic[T], can_focus=True):
    """Items with a cursor. A subclass says how to `draw` one."""

    BINDINGS: ClassVar = bindings(MOVES)
    empty = ""
    """What is shown when there are no items."""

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
        """The user moved onto `item`. A list that posts a message instead is redrawn when the state changes."""
        self.redraw()

    def opened(self, item: T) -> None:
        """The user double-clicked `item`."""

    @property
    def current(self) -> T | None:
        return None if self.index is None else self.items[self.index]

    def show(self, items: Sequence[T], index: int | None) -> None:
        if index != self.index or items is not self.items:
            self._follows = True
        self.items = items
        self.index = index if items else None
        self.redraw()

    def strips_of(self, index: int, width: int) -> list[Strip]:
        is_selected = index == self.index
        background = "normal"
        if is_selected:
            background = "selected" if self.has_focus else "marked"
        strips: list[Strip] = []
        for row in self.draw(self.items[index], is_selected):
            marker = ("▸" if is_selected and not strips else " ", "accent")
            strips += self.painter.lay_out(row._replace(lead=(marker, *row.lead)), width, background)
        return strips

    def _first_to_show(self, last: int, width: int, height: int) -> int:
        """The first row of a page that ends with `last`."""
        first = last
        room = height - len(self.strips_of(last, width))
        while first:
            room -= len(self.strips_of(first - 1, width))
            if room < 0:
                break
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
        if index is not None:
            ahead = min(index + _MARGIN_ROWS, len(self.items) - 1)
            if len(strips) > height and ahead >= self._index_at_line[height]:
                self._top = min(index, self._first_to_show(ahead, width, height))
                return self._page(width, height)
        if self._top and len(strips) < height:
            self._top = self._first_to_show(len(self.items) - 1, width, height)
            return self._page(width, height)
        return strips

    def go_to(self, index: int, direction: int = 1) -> None:
        """To the nearest row that can be selected, looking in `direction` first."""
        count = len(self.items)
        if not count:
            return
        index = max(0, min(index, count - 1))
        for step in (direction, -direction):
            for candidate in range(index, count if step > 0 else -1, step):
                if self.can_select(self.items[candidate]):
                    self.index = candidate
                    self._follows = True
                    self.picked(self.items[candidate])
                    return

    def _move_by(self, rows: int) -> None:
        start = -1 if self.index is None else self.index
        self.go_to(start + rows, 1 if rows > 0 else -1)

    @property
    def _page_rows(self) -> int:
        return max(1, len(set(self._index_at_line)) - _MARGIN_ROWS)

    def action_down(self) -> None:
        self._move_by(1)

    def action_up(self) -> None:
        self._move_by(-1)

    def action_top(self) -> None:
        self._move_by(-len(self.items))

    def action_bottom(self) -> None:
        self._move_by(len(self.items))

    def action_page_down(self) -> None:
        self._move_by(self._page_rows)

    def action_page_up(self) -> None:
        self._move_by(-self._page_rows)

    def _scroll_rows(self, rows: int) -> None:
        self._top = max(0, self._top + rows)
        self._follows = False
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
