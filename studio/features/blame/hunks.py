"""Splits the difference between two texts into single lines, any of which can be taken back alone."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple

_ALIKE = 0.5
"""Lines that share this much of their words are one line, reworded."""
_MOST_PAIRS = 2500
"""In a larger block, lines are paired by their places alone."""


class Hunk(NamedTuple):
    """One line that was added, removed or reworded."""

    file: str
    line: int
    """In the new text, from 1. For a removed line, it is that of the line which follows the gap."""
    old_line: int
    removed: str | None
    added: str | None


def lines_of(text: str) -> list[str]:
    """For a text with plain newlines. A missing final newline makes no difference."""
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def _likeness(old: str, new: str) -> float:
    return SequenceMatcher(None, old.split(), new.split(), autojunk=False).ratio()


def _align(before: list[str], after: list[str], old: range, new: range) -> Iterator[tuple[range, range]]:
    """Cuts a block of changed lines into pieces of at most one line a side, keeping the most alike together."""
    if old and new and len(old) * len(new) <= _MOST_PAIRS:
        old_at, new_at = max(product(old, new), key=lambda pair: _likeness(before[pair[0]], after[pair[1]]))
        if _likeness(before[old_at], after[new_at]) >= _ALIKE:
            yield from _align(before, after, range(old.start, old_at), range(new.start, new_at))
            yield range(old_at, old_at + 1), range(new_at, new_at + 1)
            yield from _align(before, after, range(old_at + 1, old.stop), range(new_at + 1, new.stop))
            return
    if len(old) == len(new):
        for old_at, new_at in zip(old, new, strict=True):
            yield range(old_at, old_at + 1), range(new_at, new_at + 1)
        return
    for old_at in old:
        yield range(old_at, old_at + 1), range(new.start, new.start)
    for new_at in new:
        yield range(old.stop, old.stop), range(new_at, new_at + 1)


def split_lines(file: str, old_text: str, new_text: str) -> list[Hunk]:
    before = lines_of(old_text)
    after = lines_of(new_text)
    hunks = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after, False).get_opcodes():
        if tag == "equal":
            continue
        for old, new in _align(before, after, range(old_start, old_end), range(new_start, new_end)):
            removed = before[old.start] if old else None
            added = after[new.start] if new else None
            if removed != added:
                hunks.append(Hunk(file, new.start + 1, old.start + 1, removed, added))
    return hunks


def join_moves(hunks: list[Hunk]) -> list[list[Hunk]]:
    """Each hunk alone, but a moved line's two together: half of a move would be a loss that the edit never made."""
    arrivals: defaultdict[str, list[Hunk]] = defaultdict(list)
    for hunk in hunks:
        if hunk.removed is None and hunk.added and hunk.added.strip():
            arrivals[hunk.added].append(hunk)
    moves = {}
    for hunk in hunks:
        if hunk.added is None and hunk.removed and arrivals[hunk.removed]:
            moves[arrivals[hunk.removed].pop(0)] = hunk
    departures = set(moves.values())
    return [[moves[hunk], hunk] if hunk in moves else [hunk] for hunk in hunks if hunk not in departures]


def take_back(new_text: str, hunks: Collection[Hunk]) -> str:
    """The new text, as it would be without these of its hunks."""
    lines = lines_of(new_text)
    for hunk in sorted(hunks, reverse=True, key=lambda hunk: (hunk.line, hunk.old_line, hunk.added is not None)):
        if hunk.added is not None:
            del lines[hunk.line - 1]
        if hunk.removed is not None:
            lines.insert(hunk.line - 1, hunk.removed)
    text = "".join(line + "\n" for line in lines)
    if new_text and not new_text.endswith("\n"):
        return text.removesuffix("\n")
    return text
