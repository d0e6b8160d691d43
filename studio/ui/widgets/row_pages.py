"""Lays out only the items in view, so that the length of a list costs nothing."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from textual.strip import Strip

from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.hits import CURRENT_HIT, Search, letters_in_style, with_hits
from studio.ui.widgets.rows import Row

T = TypeVar("T")
MARGIN_ROWS = 2


class RowPages(Canvas, Generic[T]):
    """Items with a cursor, and the page of them that is on screen. A subclass says how to `draw` one."""

    empty = ""
    """What is shown when there are no items."""
    may_leave_gap = True
    """Whether items may be left out to keep the `context` in view."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = ()
        self.index: int | None = None
        self._top = 0
        self._follows = True
        self._index_at_line: list[int] = []
        self.search = Search()
        self.context: range | None = None
        """Items to show with the cursor until it moves. If they do not all fit, those after the first give way."""
        self._lines_passed = 0
        """How far the user has scrolled within a selected item that is taller than the list."""
        self._seeks_hit = False
        self._heading_lines = 0

    def draw(self, item: T, is_selected: bool) -> Sequence[Row]:
        raise NotImplementedError

    @property
    def current(self) -> T | None:
        return None if self.index is None else self.items[self.index]

    def show(self, items: Sequence[T], index: int | None, context: range | None = None) -> None:
        if index != self.index or items is not self.items:
            self._follow_cursor()
        if context is not None:
            self.context = context
        self.items = items
        self.index = index if items else None
        self.redraw()

    def _follow_cursor(self) -> None:
        self._follows = True
        self.context = None
        self._lines_passed = 0

    def highlight(self, row: Row, index: int, number: int, width: int) -> Row:
        """The row with this `number` in an item, with its hits."""
        if not self.search.hits:
            return row
        hit = self.search.current
        current = None
        if hit and index == self.index and (hit.item, hit.row) == (index, number):
            current = hit.start
        return with_hits(row, self.search, current, self.painter, width)

    def strips_of(self, index: int, width: int) -> list[Strip]:
        is_selected = index == self.index
        background = "normal"
        if is_selected:
            background = "selected" if self.has_focus else "marked"
        strips: list[Strip] = []
        for number, row in enumerate(self.draw(self.items[index], is_selected)):
            marker = ("▸" if is_selected and not strips else " ", "accent")
            marked = self.highlight(row._replace(lead=(marker, *row.lead)), index, number, width)
            strips += self.painter.lay_out(marked, width, background)
        return strips

    def lines_needed(self, most: int) -> int:
        """How many lines all the items take, counting no further than `most`."""
        lines = 0
        for index in range(len(self.items)):
            lines += len(self.strips_of(index, self.size.width))
            if lines >= most:
                return most
        return max(1, lines)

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

    def _page_within(self, index: int, strips: list[Strip], height: int) -> list[Strip]:
        """A part of one item that is taller than the list."""
        if self._seeks_hit:
            line = next((y for y, strip in enumerate(strips) if letters_in_style(strip, CURRENT_HIT)), 0)
            self._lines_passed = max(0, line - height // 2)
            self._seeks_hit = False
        self._top = index
        self._lines_passed = min(self._lines_passed, len(strips) - height)
        self._index_at_line = [index] * height
        return strips[self._lines_passed :]

    def _page_in_context(self, context: range, index: int, width: int, height: int) -> list[Strip]:
        """The context's first item, a gap if there must be one, and what fits around the cursor."""
        last = max(index, context[-1])
        self._top = max(context.start, min(index, self._first_to_show(last, width, height)))
        head = self.strips_of(context.start, width)
        room = height - len(head) - 1
        if self._top == context.start or not self.may_leave_gap or room < len(self.strips_of(index, width)):
            return self._page(width, height)
        self._top = max(context.start + 1, min(index, self._first_to_show(last, width, room)))
        if left_out := self._top - context.start - 1:
            gap = Row(((f"⋮ {left_out} more", "muted"),), (("  ", "plain"),))
            head += self.painter.lay_out(gap, width, "normal")
        strips = head + self._page(width, height - len(head))
        self._index_at_line[:0] = [context.start] * len(head)
        return strips

    def _page_with_margin(self, index: int, width: int, height: int) -> list[Strip]:
        """Scrolls as little as shows the cursor and a few items on either side of it."""
        self._top = min(self._top, max(0, index - MARGIN_ROWS))
        strips = self._page(width, height)
        ahead = min(index + MARGIN_ROWS, len(self.items) - 1)
        if len(strips) > height and ahead >= self._index_at_line[height]:
            self._top = min(index, self._first_to_show(ahead, width, height))
            return self._page(width, height)
        return strips

    def heading(self, width: int) -> list[Strip]:
        """What stays above the items as they scroll."""
        return []

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        heading = self.heading(width)
        self._heading_lines = len(heading)
        return heading + self._compose_items(width, max(1, height - len(heading)))

    def _compose_items(self, width: int, height: int) -> list[Strip]:
        if not self.items:
            return list(
                self.painter.lay_out(Row(((self.empty, "muted"),), ((" ", "plain"),), lines=8), width, "normal")
            )
        self._top = min(self._top, len(self.items) - 1)
        index = self.index if self._follows else None
        if index is not None:
            selected = self.strips_of(index, width)
            if len(selected) > height:
                return self._page_within(index, selected, height)
            self._seeks_hit = False
        if index is None:
            strips = self._page(width, height)
        elif self.context:
            strips = self._page_in_context(self.context, index, width, height)
        else:
            strips = self._page_with_margin(index, width, height)
        if self._top and len(strips) < height and self._index_at_line[0] == self._top:
            self._top = self._first_to_show(len(self.items) - 1, width, height)
            return self._page(width, height)
        return strips
