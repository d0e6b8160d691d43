"""A long text on the whole screen, in which JSON folds."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.strip import Strip

from studio.domain.text import plural
from studio.ui.keys import COPY, FIND, Keys
from studio.ui.messages import CopyRequested
from studio.ui.screens.sheets import FOLDING_KEYS, Sheet, folding_hints
from studio.ui.widgets.hits import Search
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_LONGEST_LINE = 10_000
_CLOSERS = ("}", "]", "},", "],")
_CONVERSATION = re.compile(r'  "(messages|input|contents)": \[')
_VALUE = re.compile(r'"(?!(?:id|type|\w*call_id|tool_use_id)")\w+": "(.+?)"?,?')
"""A text in a message, other than an id or a type."""
_KEY = re.compile(r'"[^"]{1,100}":')
_ALL_LINES = 10_000
_DEEPEST_INDENT = 30
_EARLIER_MESSAGES = 5


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _lines_of(text: str) -> Iterator[str]:
    """A huge line comes in pieces, so that only the piece in view is wrapped."""
    for line in text.split("\n"):
        start = 0
        while len(line) - start > _LONGEST_LINE:
            end = line.rfind(" ", start, start + _LONGEST_LINE) + 1 or start + _LONGEST_LINE
            yield line[start:end]
            start = end
        yield line[start:]


class FoldedText:
    """Lines, and the objects and lists among them. A fold is known by the number of its first line."""

    def __init__(self, text: str) -> None:
        self.lines = list(_lines_of(text))
        self.ends: dict[int, int] = {}
        """The last line of each fold."""
        self.closed: set[int] = set()
        self._messages: set[int] = set()
        starts: dict[int, int] = {}
        for number, line in enumerate(self.lines):
            indent = indent_of(line)
            if line.endswith(("{", "[")):
                starts[indent] = number
            elif line.strip() in _CLOSERS and indent in starts:
                self.ends[starts.pop(indent)] = number

    def shown_lines(self) -> list[int]:
        shown = []
        number = 0
        while number < len(self.lines):
            shown.append(number)
            if number in self.closed:
                number = self.ends[number]
            number += 1
        return shown

    def fold_around(self, number: int) -> int | None:
        """The innermost fold that a line is part of."""
        return max((start for start, end in self.ends.items() if start <= number <= end), default=None)

    def folds_with(self, numbers: list[int]) -> set[int]:
        """The folds that hold any of some lines, which are given in order."""
        found = set()
        for start, end in self.ends.items():
            position = bisect_left(numbers, start)
            if position < len(numbers) and numbers[position] <= end:
                found.add(start)
        return found

    def inner_folds(self) -> set[int]:
        return {start for start in self.ends if indent_of(self.lines[start])}

    def preview(self, start: int) -> str:
        """The beginning of what a fold holds, on one line."""
        inside = self.lines[start + 1 : min(self.ends[start] + 1, start + 60)]
        pieces = [line.strip()[:300] for line in inside]
        if start in self._messages:
            values = [_VALUE.fullmatch(piece) for piece in pieces]
            return " · ".join(value[1].replace('\\"', '"') for value in values if value and value[1] != '"')
        return " ".join(pieces)

    def fold_to_newest_message(self) -> int:
        """In a request and its reply, closes the tools and all messages but the last. Gives that one's line."""
        conversation = next((start for start in sorted(self.ends) if _CONVERSATION.fullmatch(self.lines[start])), None)
        if conversation is None:
            return 0
        request = min(self.folds_with([conversation]))
        parts = self._children(request)
        messages = self._children(conversation)
        self._messages = set(messages)
        self.closed = {*parts, *messages[:-1]} - {conversation}
        return max(messages, default=conversation)

    def _children(self, parent: int) -> list[int]:
        indent = indent_of(self.lines[parent]) + 2
        inside = range(parent + 1, self.ends[parent])
        return [start for start in inside if start in self.ends and indent_of(self.lines[start]) == indent]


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
