"""Splits a file into its JSON records, and finds the line of anything in them."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TextIO

import msgspec

from studio.domain.values import Json, decode

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_SPACE = re.compile(r"[ \t\r\n]*")
_STRING_OR_OPENING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{\[\n]')
_WHOLE_LINE = re.compile(r"[\[{].*[\]}]\s*$")
_DECODER = json.JSONDecoder()
CHUNK = 2**18
_LONGEST_TOKEN = 16
"""Apart from strings. What the decoder makes of this many last characters may change with the next."""


def containers(value: Json) -> Iterator[Json]:
    """The objects and lists in a value, in the order in which its text opens them."""
    stack = [value]
    while stack:
        top = stack.pop()
        if isinstance(top, dict):
            yield top
            stack += reversed(top.values())
        elif isinstance(top, list):
            yield top
            stack += reversed(top)


@dataclass
class Record:
    """A line of JSON Lines, an item of the file's list, or the whole file."""

    line: int
    text: str
    """Kept only if it has several lines, since a large log would be held twice."""
    value: Json = None
    fault: str = ""
    """Why the text is not JSON."""

    @cached_property
    def lines(self) -> dict[int, int]:
        """The line of each object and list, by its `id`."""
        if "\n" not in self.text:
            return {}
        openings = []
        line = self.line
        for token in _STRING_OR_OPENING.findall(self.text):
            if token == "\n":
                line += 1
            elif token in ("{", "["):
                openings.append(line)
        return dict(zip(map(id, containers(self.value)), openings, strict=False))


@dataclass(slots=True)
class Place:
    """A value in a record. Its line is looked up only when someone needs it."""

    record: Record
    value: Json
    outer: "Place | None" = None

    def at(self, value: Json) -> "Place":
        return Place(self.record, value, self)

    @property
    def line(self) -> int:
        """JSON that was held in a string has the line of what holds it."""
        if id(self.value) in self.record.lines:
            return self.record.lines[id(self.value)]
        if self.outer:
            return self.outer.line
        return self.record.line


def _record(line: int, text: str) -> Record:
    record = Record(line, text if "\n" in text else "")
    try:
        record.value = decode(text)
    except ValueError as error:
        record.fault = str(error)
    return record


class _Window:
    """Reads a file from its start, and holds little more of it than the value that is next."""

    def __init__(self, file: TextIO) -> None:
        file.seek(0)
        self._file = file
        self._text = ""
        self._position = 0
        self.line = 1

    def _widen(self) -> bool:
        """False at the end of the file."""
        more = self._file.read(max(CHUNK, len(self._text) - self._position))
        if more:
            self._text = self._text[self._position :] + more
            self._position = 0
        return bool(more)

    def _take(self, end: int) -> str:
        text = self._text[self._position : end]
        self.line += text.count("\n")
        self._position = end
        return text

    def peek(self, gap: re.Pattern[str]) -> str:
        """Skips a gap, and gives the character after it, if there is one."""
        while True:
            match = gap.match(self._text, self._position)
            assert match
            self._take(match.end())
            if self._position < len(self._text) or not self._widen():
                return self._text[self._position : self._position + 1]

    def expect(self, mark: str, gap: re.Pattern[str]) -> None:
        if self.peek(gap) != mark:
            raise ValueError("it is not one list")
        self._take(self._position + len(mark))

    def value(self) -> tuple[int, str]:
        """The line and text of the next value. Raises JSONDecodeError."""
        self.peek(_SPACE)
        while True:
            sure = len(self._text) - _LONGEST_TOKEN
            try:
                end = _DECODER.raw_decode(self._text, self._position)[1]
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > sure or error.msg.startswith("Unterminated string")
                if not may_be_cut or not self._widen():
                    error.lineno = self.line + self._text.count("\n", self._position, error.pos)
                    raise
            else:
                if end <= sure or not self._widen():
                    return self.line, self._take(end)


_Pieces = Iterator[tuple[int, str]]
"""The line and text of each record."""


def _items(file: TextIO) -> _Pieces:
    """Raises ValueError unless the file is one list."""
    window = _Window(file)
    window.expect("[", _BETWEEN_VALUES)
    if window.peek(_SPACE) != "]":
        yield window.value()
    while window.peek(_SPACE) != "]":
        window.expect(",", _SPACE)
        yield window.value()
    window.expect("]", _SPACE)
    window.expect("", _BETWEEN_VALUES)


def _values(file: TextIO) -> _Pieces:
    window = _Window(file)
    while window.peek(_BETWEEN_VALUES):
        yield window.value()


def _lines(file: TextIO) -> _Pieces:
    file.seek(0)
    return ((number, line.removesuffix("\n")) for number, line in enumerate(file, 1) if line.strip())


def _whole_lines(file: TextIO) -> _Pieces:
    """Raises DecodeError unless each line is one value. Then it is much quicker than `_values`."""
    for number, line in _lines(file):
        msgspec.json.decode(line, type=msgspec.Raw)
        yield number, line


def _checked(split: Callable[[TextIO], _Pieces], file: TextIO) -> _Pieces:
    """Goes through the file once ahead, since a fault anywhere changes how all of it is split."""
    count = sum(1 for _ in split(file))
    return islice(split(file), count)  # The log may have grown by half a record since.


def _pieces(file: TextIO) -> _Pieces:
    for split in (_items, _whole_lines):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return _checked(split, file)
    try:
        return _checked(_values, file)
    except (ValueError, RecursionError):
        is_one_list = next(_lines(file))[1].strip() == "["
        if is_one_list or not any(_WHOLE_LINE.match(line) for _, line in _lines(file)):
            raise
        return _lines(file)


def read_records(file: TextIO, clean: Callable[[str], str]) -> Iterator[Record]:
    """`clean` gets the text of each first. Raises ValueError or RecursionError for a file that is broken as a whole."""
    return (_record(line, clean(text)) for line, text in _pieces(file))
