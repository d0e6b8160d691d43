"""The list of what may be typed next, and the place in half-typed YAML that it is for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len
from textual.geometry import Offset, Size
from textual.strip import Strip

from studio.domain.text import visible
from studio.ui.widgets.rows import Painter, Row, spans

if TYPE_CHECKING:  # Only the worker imports the schemas.
    from studio.features.completion import Completion, Slot

_CURSOR = "\x00"
_QUOTED = r""""(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?"""
_TOKEN = r"\s*(?:#.*|[&!]\S*|(?P<mark>{mark})|(?P<word>{quoted}|(?:{letter}|:(?=\S)| +(?=[^\s#]))+)(?P<colon> *:)?)"
_BLOCK_TOKEN = re.compile(_TOKEN.format(mark=r"-(?= |$)|[\[{]", quoted=_QUOTED, letter=r"[^\s:]"))
_FLOW_TOKEN = re.compile(_TOKEN.format(mark=r"[][{},]", quoted=_QUOTED, letter=r"[^][{},\s:]"))
_LINES_READ_IN_FULL = 40
_LONGEST_READ = 1000
_MOST_SHOWN = 8
_WIDEST = 76


class TypingPlace(NamedTuple):
    """What the worker needs to know of the text around a word. See `Completing.at`."""

    path: tuple[str, ...]
    slot: "Slot"
    taken: frozenset[str]
    named: str


@dataclass
class _Level:
    """A mapping or a list that is still open. One in brackets has the column of the block that holds it."""

    column: int
    bracket: str = ""
    step: str | None = None
    """The key being read, or `-` in a list."""
    values: dict[str, str] = field(default_factory=dict)


class _Reader:
    """Follows the nesting of YAML that need not parse, and notes what is open at the cursor."""

    def __init__(self) -> None:
        self._levels = [_Level(-1)]
        self._text_beyond: int | None = None
        """Lines deeper than this column go on with a scalar."""
        self._found: tuple[list[_Level], tuple[str, ...], Slot, str] | None = None

    @property
    def found(self) -> tuple[TypingPlace, str] | None:
        if not self._found:
            return None
        levels, path, slot, typed = self._found
        named = next((level.values["name"] for level in reversed(levels) if "name" in level.values), "")
        taken = levels[-1].values if levels[-1].step != "-" and slot in ("line", "item", "flow key") else ()
        return TypingPlace(path, slot, frozenset(taken), named), typed

    def read(self, line: str) -> None:
        indent = indent_of(line)
        if self._text_beyond is not None and indent > self._text_beyond:
            return
        self._text_beyond = None
        while self._levels[-1].bracket and self._levels[-1].column >= indent:
            self._levels.pop()  # Its bracket was never closed.
        slot: Slot = "line"
        position = 0
        while token := (_FLOW_TOKEN if self._levels[-1].bracket else _BLOCK_TOKEN).match(line, position):
            position = token.end()
            if token["mark"]:
                self._read_mark(token["mark"], token.start("mark"))
                slot = "item"
            elif token["word"]:
                self._read_word(token["word"], token.start("word"), bool(token["colon"]), slot)
                slot = "value"

    def _enter_block(self, column: int, is_list: bool) -> _Level:
        """A list may stand in the column of its key."""
        levels = self._levels
        while levels[-1].column > column:
            levels.pop()
        if not is_list and levels[-1].step == "-" and levels[-1].column == levels[-2].column == column:
            levels.pop()
        if levels[-1].column < column or is_list != (levels[-1].step == "-"):
            if not is_list and levels[-1].column == column:
                levels.pop()  # An item that has no dash yet.
            levels.append(_Level(column))
        return levels[-1]

    def _read_mark(self, mark: str, column: int) -> None:
        level = self._levels[-1]
        if mark == "-":
            self._enter_block(column, is_list=True).step = "-"
        elif mark in "[{":
            self._levels.append(_Level(level.column, mark, "-" if mark == "[" else None))
        elif mark in "]}":
            self._levels.pop()
        elif level.bracket == "{":
            level.step = None

    def _read_word(self, word: str, column: int, is_key: bool, slot: "Slot") -> None:
        level = self._levels[-1]
        name = word.strip(" \"'")
        if level.bracket == "[":
            slot = "flow item"
        elif level.bracket:
            slot = "flow key" if level.step is None else "value"
        elif slot != "value" and (is_key or _CURSOR in word):
            level = self._enter_block(column, is_list=False)
            level.step = None
        else:
            self._text_beyond = level.column
        if _CURSOR in word:
            if word.rstrip().endswith(_CURSOR) and not is_key:
                path = tuple(each.step for each in self._levels if each.step is not None)
                self._found = list(self._levels), path, slot, word.partition(_CURSOR)[0]
        elif is_key and level.step is None:
            level.step = name
            level.values[name] = ""
        elif level.step is not None:
            level.values[level.step] = name


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _bearing_on_cursor(lines: Iterable[str]) -> Iterator[str]:
    """Of lines that lead away from the cursor: the near ones, then only the blocks around it and the keys of those."""
    least = (_LONGEST_READ, False)
    for distance, line in enumerate(lines):
        text = line.lstrip()
        if text and text[0] != "#":
            is_item = text[0] == "-"
            depth = len(line) - len(text), is_item
            if distance < _LINES_READ_IN_FULL or depth < least or (depth == least and not is_item):
                least = min(least, depth)
                yield line


def place_at(lines: Sequence[str], row: int, column: int) -> tuple[TypingPlace, str] | None:
    """The place of the word that ends here, and that word. None in a comment, in text or in the midst of a word."""
    if lines[row][:column].rstrip().endswith(("]", "}")):
        return None  # Only a comma or another bracket may follow.
    above = list(_bearing_on_cursor(reversed(lines[:row])))
    current = lines[row][:column] + _CURSOR + lines[row][column:]
    reader = _Reader()
    for line in (*reversed(above), current, *_bearing_on_cursor(lines[row + 1 :])):
        reader.read(line[:_LONGEST_READ])
    return reader.found


class CompletionList:
    """The entries that fit what has been typed, those that start with it first."""

    def __init__(self, offered: "list[Completion]", typed: str) -> None:
        self.typed = typed
        word = typed.lower()
        fitting = [each for each in offered if word in each[0].lower() and each[1] != typed]
        self.entries = [each for each in fitting if each[0].lower().startswith(word)]
        if len(word) > 1:
            self.entries += [each for each in fitting if not each[0].lower().startswith(word)]
        self.entries.sort(key=lambda each: each[0] != typed)
        self.was_moved_in = False
        self._index = 0

    @property
    def chosen_text(self) -> str:
        return self.entries[self._index][1]

    def move(self, direction: int) -> None:
        self._index = (self._index + direction) % len(self.entries)
        self.was_moved_in = True

    def lay_out(self, painter: Painter, cursor: Offset, room: Size) -> dict[int, tuple[int, Strip]]:
        """By row of `room`: a column, and what to draw from there. The list is above the cursor if it fits better."""
        below = room.height - cursor.y - 1
        height = min(len(self.entries), _MOST_SHOWN, max(below, cursor.y))
        top = cursor.y + 1 if height <= below else cursor.y - height
        first = max(0, self._index - height + 1)
        texts = [(visible(name), visible(" ".join(about[:_LONGEST_READ].split()))) for name, _, about in self.entries]
        names = min(max(cell_len(name) for name, _ in texts), _WIDEST // 2)
        hint = f" {self._index + 1}/{len(self.entries)} tab " if len(self.entries) > height else " tab "
        longest = max(cell_len(about) for _, about in texts)
        width = min(names + longest + len(hint) + 4, _WIDEST, room.width)
        left = max(0, cursor.x - cell_len(self.typed) - 1)
        width = min(width, max(room.width - left, _WIDEST * 2 // 3))
        left = min(left, room.width - width)
        strips = {}
        for index, (name, about) in enumerate(texts[first : first + height], first):
            is_chosen = index == self._index
            gap = " " * (max(0, names - cell_len(name)) + 2)
            body = spans(" ", (name, "strong" if is_chosen else "plain"), gap, (about, "muted"))
            row = Row(body, tail=spans((hint, "accent") if is_chosen else " "))
            strips[top + index - first] = left, painter.lay_out(row, width, "selected" if is_chosen else "bar")[0]
        return strips
