"""Splits a file into its JSON records, and finds the line of anything in them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from studio.domain.values import Json, decode

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_STRING_OR_OPENING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{\[\n]')
_WHOLE_LINE = re.compile(r"[\[{].*[\]}]\s*$")
_OPENS_A_LIST = re.compile(r"[\s,]*\[")
_DECODER = json.JSONDecoder()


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


def _values(text: str, start: int, stop: int) -> list[Record]:
    """The JSON values between two offsets. Raises JSONDecodeError."""
    values: list[Record] = []
    line = 1
    counted = 0
    while True:
        gap = _BETWEEN_VALUES.match(text, start)
        assert gap
        if gap.end() >= stop:
            return values
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        start = _DECODER.raw_decode(text, counted)[1]
        values.append(_record(line, text[counted:start]))


def read_records(text: str) -> list[Record]:
    """Raises ValueError or RecursionError for a file that is broken as a whole."""
    try:
        values = _values(text, 0, len(text))
    except (ValueError, RecursionError):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        is_one_list = lines[0][1].strip() == "["
        if is_one_list or not any(_WHOLE_LINE.match(line) for _, line in lines):
            raise
        return [_record(number, line) for number, line in lines]
    if len(values) == 1 and _OPENS_A_LIST.match(text):
        values.clear()  # Its items are read anew, each with its line.
        return _values(text, text.index("[") + 1, text.rindex("]"))
    return values
