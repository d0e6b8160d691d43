"""A long text on the whole screen, in which JSON folds."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import ClassVar

from textual.strip import Strip

from studio.domain.text import plural
from studio.ui.folding import FoldedText, indent_of
from studio.ui.keys import COPY, FIND, Keys
from studio.ui.messages import CopyRequested
from studio.ui.screens.sheets import FOLDING_KEYS, Sheet, folding_hints
from studio.ui.widgets.hits import Search
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_KEY = re.compile(r'"[^"]{1,100}":')
_ALL_LINES = 10_000
_DEEPEST_INDENT = 30
_EARLIER_MESSAGES = 5


class TextRows(RowList[int]):
    """Its items are the numbers of the lines that are not folded away."""

    BINDINGS: ClassVar = FOLDING_KEYS

    def __init__(self, text: str, about: str) -> None:
        super().__init__()
        self._about = about
        self._text = FoldedText(text)
        self._closed_by_user: set[int] = set()
        """The folds that close again when they hold no hit."""
        self._list_lines(0)

    def _list_lines(self, cursor_line: int) -> None:
        self.items = self._text.shown_lines()
        self.index = bisect_right(self.items, cursor_line) - 1

    def heading(self, width: int) -> list[Strip]:
        if not self._about:
            return []
        return self.painter.lay_out(Row(spans(self._about), spans(" "), lines=4), width, "bar")

    def open_at_newest_message(self) -> None:
        self._list_lines(self._text.fold_to_newest_message())
        self._closed_by_user = self._text.closed
        index = self.index or 0
        self.context = range(max(0, index - _EARLIER_MESSAGES), index + 1)

    def find(self, text: str) -> None:
        search = Search(text)
        with_hits = [number for number, line in enumerate(self._text.lines) if search.occurs_in(line)]
        self._text.closed = self._closed_by_user - self._text.folds_with(with_hits)
        self._list_lines(self.current or 0)
        super().find(text)

    def _fold(self, folds: set[int], cursor_line: int) -> None:
        """This ends a search, whose hits may now be folded away."""
        self._closed_by_user = folds
        self._text.closed = folds
        self.search = Search()
        self._list_lines(cursor_line)
        self.go_to(self.index or 0)

    def action_fold(self) -> None:
        fold = self._text.fold_around(self.current or 0)
        if fold is not None:
            self._fold(self._text.closed ^ {fold}, fold)

    def action_fold_all(self) -> None:
        folds = set() if self._text.closed else self._text.inner_folds()
        self._fold(folds, self.current or 0)

    def opened(self, item: int) -> None:
        self.action_fold()

    def draw(self, item: int, is_selected: bool) -> Sequence[Row]:
        line = self._text.lines[item]
        indent = min(indent_of(line), _DEEPEST_INDENT)
        line = line[indent:]
        body = spans(line)
        if key := _KEY.match(line):
            body = spans((key[0], "tool"), line[key.end() :])
        if item not in self._text.closed:
            return [Row(body, spans(" " * (indent + 2)), lines=_ALL_LINES)]
        body += spans((f" {self._text.preview(item)}", "muted"))
        tail = spans((f" {plural(self._text.ends[item] - item + 1, 'line')} ", "muted"))
        return [Row(body, spans((" " * indent + "+ ", "accent")), tail, is_searched=False)]


class TextSheet(Sheet[None]):
    """A long text, which can be copied whole whatever is folded."""

    BINDINGS: ClassVar = [COPY.binding()]

    def __init__(self, title: str, text: str, keys: Keys, about: str = "") -> None:
        """`about` stays above the text as it scrolls."""
        self.rows = TextRows(text, about)
        hints = f"{folding_hints(keys)} · {keys.shown(FIND.name)} find · {keys.shown(COPY.name)} copy"
        super().__init__(title, self.rows, hints)
        self._text = f"{about}\n\n{text}" if about else text

    def action_copy(self) -> None:
        self.post_message(CopyRequested(self._text))
