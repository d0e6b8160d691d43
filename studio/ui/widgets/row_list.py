"""A list that the user moves through, by key, by mouse or by finding a text."""

import sys
from typing import ClassVar, TypeVar

from textual import events

from studio.ui.keys import Command, bindings
from studio.ui.widgets.hits import Hit, Search, searched_text
from studio.ui.widgets.row_pages import MARGIN_ROWS, RowPages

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
