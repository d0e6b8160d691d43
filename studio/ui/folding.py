"""A text whose indented JSON can be folded."""

import re
from bisect import bisect_left
from collections.abc import Iterator

_LONGEST_LINE = 10_000
_CLOSERS = ("}", "]", "},", "],")
_CONVERSATION = re.compile(r'  "(messages|input|contents)": \[')
_VALUE = re.compile(r'"(?!(?:id|type|\w*call_id|tool_use_id)")\w+": "(.+?)"?,?')
"""A text in a message, other than an id or a type."""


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
