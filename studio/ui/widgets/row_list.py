"""A list that the user moves through, by key, by mouse or by finding a text."""

import sys
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.strip import Strip

from studio.ui.keys import Command, bindings
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.hits import CURRENT_HIT, Hit, Search, letters_in_style, searched_text, with_hits
from studio.ui.widgets.rows import Row

T = TypeVar("T")
MARGIN_ROWS = 2
MOVES = [
    Command("down", "j down", "down", "Next row"),
    Command("up", "k up", "up", "Previous row"),
    Command("top", "g home", "top", "First row"),
    Command("bottom", "G end", "bottom", "Last row"),
    Command("page_down", "pagedown ctrl+d", "page", "A page down"),
    Command("page_up", "pageup ctrl+u", "page", "A page up"),
]
_WHEEL_ROWS = 3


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


class RowList(RowPages[T], can_focus=True):
    """The base of every pane, sheet and menu."""

    BINDINGS: ClassVar = bindings(MOVES)

    def can_select(self, item: T) -> bool:
        return True

    def picked(self, item: T) -> None:
        """The user moved onto `item`. A list that posts a message instead is redrawn when the state changes."""
        self.redraw()

    def opened(self, item: T) -> None:
        """The user double-clicked `item`."""

    def count_hits(self, text: str) -> None:
        self.search = Search(text)
        if text:
            for index, item in enumerate(self.items):
                self.search.add_hits(index, [searched_text(row) for row in self.draw(item, True)])

    def find(self, text: str) -> None:
        self.count_hits(text)
        self.search.choose_from(Hit(self.index or 0, 0, 0))
        self._show_hit()

    def go_to_hit(self, direction: int) -> None:
        hit = self.search.current
        if hit is None or hit.item != self.index:
            self.search.choose_from(Hit(self.index or 0, 0, 0))
            direction = min(direction, 0)
        self.search.step(direction)
        self._show_hit()

    def _show_hit(self) -> None:
        if hit := self.search.current:
            self._seeks_hit = True
            self.go_to(hit.item)
        self.redraw()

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
                    self._follow_cursor()
                    self.picked(self.items[candidate])
                    return

    def _scroll_within(self, lines: int) -> bool:
        """Scrolls within a selected item that is taller than the list. Says whether there was more of it."""
        if self.index is None or not self._follows or not self.size.height:
            return False
        hidden = len(self.strips_of(self.index, self.size.width)) + self._heading_lines - self.size.height
        passed = max(0, min(self._lines_passed + lines, hidden))
        if passed == self._lines_passed:
            return False
        self._lines_passed = passed
        self.redraw()
        return True

    def _move_by(self, rows: int, lines: int = 0) -> None:
        """Moves by `lines` while the selected item has more of them to show, and else by `rows`."""
        if lines and self._scroll_within(lines):
            return
        start = -1 if self.index is None else self.index
        is_at_end = rows > 0 and start == len(self.items) - 1
        if not (is_at_end and self._lines_passed):
            self.go_to(start + rows, 1 if rows > 0 else -1)

    @property
    def _page_rows(self) -> int:
        return max(1, len(set(self._index_at_line)) - MARGIN_ROWS)

    def action_down(self) -> None:
        self._move_by(1, _WHEEL_ROWS)

    def action_up(self) -> None:
        self._move_by(-1, -_WHEEL_ROWS)

    def action_top(self) -> None:
        self._move_by(-len(self.items))

    def action_bottom(self) -> None:
        self._move_by(len(self.items))
        self._scroll_within(sys.maxsize)

    def action_page_down(self) -> None:
        self._move_by(self._page_rows, self.size.height - 1)

    def action_page_up(self) -> None:
        self._move_by(-self._page_rows, 1 - self.size.height)

    def _scroll_rows(self, rows: int) -> None:
        if self._scroll_within(rows):
            return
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
        if offset is None or not self.items:
            return
        line = offset.y - self._heading_lines
        if not 0 <= line < len(self._index_at_line):
            return
        if event.chain == 1:
            self.clicked(self._index_at_line[line])
        elif self.current is not None:
            self.opened(self.current)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()
