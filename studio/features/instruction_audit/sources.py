"""Finds where in a project a line of an agent's own prompt is written."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import product

from studio.domain import limits
from studio.features.instruction_audit.findings import AuditedLine
from studio.loading.discovery import SUITE_FILE, relative
from studio.source_code.conventions import read_source, source_files

_MAY_HOLD_A_PROMPT = re.compile(r"(?!test_).*\.(md|txt|j2|jinja2?|prompt\w*|py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php)")
_ESCAPE = re.compile(r"\\[nrt]")
_WORD = re.compile(r"\w+")
_FEWEST_WORDS = 4
"""Fewer could be in any file by chance, so they must be there exactly as they were sent."""


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


class _Source:
    """A file as its words alone, so that quotes, escapes and joined literals do not hide a sentence."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.rows = read_source(path)[: limits.FILE_BYTES].decode("utf-8-sig", "replace").splitlines()
        by_row = ["".join(f"{word} " for word in words_of(_ESCAPE.sub(" ", row))) for row in self.rows]
        self._words = " " + "".join(by_row)
        self._starts = [0]
        for words in by_row:
            self._starts.append(self._starts[-1] + len(words))

    def rows_with(self, words: list[str]) -> range:
        wanted = " ".join(words)
        start = self._words.find(f" {wanted} ")
        if start < 0:
            return range(0)
        return range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, start + len(wanted)))

    def rows_with_exactly(self, text: str) -> range:
        return next((range(index, index + 1) for index, row in enumerate(self.rows) if text in row), range(0))


def _rows_in(source: _Source, text: str, share: int) -> range:
    """With a `share` of 2, either half will do, since the other may hold a value that was filled in."""
    words = words_of(text)
    if len(words) < _FEWEST_WORDS:
        return source.rows_with_exactly(text)
    size = max(_FEWEST_WORDS, len(words) // share)
    return source.rows_with(words[:size]) or source.rows_with(words[-size:])


def _place(lines: list[AuditedLine], paths: Iterable[str], root: str) -> None:
    sources = [_Source(path) for path in paths]
    for line, share, source in product(lines, (1, 2), sources):
        if not line.file and (rows := _rows_in(source, line.text, share)):
            line.file = relative(source.path, root)
            line.line = rows.start + 1
            line.rows = [source.rows[index].strip() for index in rows]


def locate(lines: list[AuditedLine], root: str, read: Iterable[str]) -> None:
    """Gives each line its place, if it has one. The files that the agent has `read` are tried first."""
    _place(lines, [path for path in sorted(read) if not path.endswith(SUITE_FILE)], root)
    if missing := [line for line in lines if not line.file]:
        _place(missing, source_files(root, named=_MAY_HOLD_A_PROMPT), root)
