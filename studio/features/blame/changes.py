"""The changes between two versions of an agent's files, as single lines, and the files of any mixture of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.editing.drafts import FileEdit
from studio.editing.saving import TextFile

_ALIKE = 0.5
"""Lines that share this much of their words are one line, reworded."""
_MOST_PAIRS = 2500
"""In a larger block, lines are paired by their places alone."""
MODEL_SWITCH = "the model chosen for every suite"
"""In place of a file, for the one change that is in none."""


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


class Versions(NamedTuple):
    """What one file holds on each side. None stands for a file that is missing."""

    name: str
    """From the project's root."""
    base: bytes | None
    head: bytes | None


def _text(path: str, data: bytes | None) -> str | None:
    """With plain newlines and no BOM. None for what is missing, or is no text."""
    if data is None:
        return None
    try:
        return TextFile(Path(path), data).text
    except StudioError:
        return None


class Changes:
    """Numbers the changes from 0. A file that is new, gone or no text is one change, and its hunk has no lines."""

    def __init__(self, files: dict[str, Versions], model_switch: Hunk | None = None) -> None:
        self._files = files
        self._whole_files: set[str] = set()
        self._by_file = {path: self._split(path) for path in sorted(files) if files[path].base != files[path].head}
        self._changes = join_moves([hunk for hunks in self._by_file.values() for hunk in hunks])
        if model_switch:
            self._changes.insert(0, [model_switch])

    def __len__(self) -> int:
        return len(self._changes)

    def name_of(self, path: str) -> str:
        return path if path == MODEL_SWITCH else self._files[path].name

    def switches_model(self, applied: Collection[int]) -> bool:
        return any(hunk.file == MODEL_SWITCH for hunk in self.hunks(applied))

    def _split(self, path: str) -> list[Hunk]:
        old = _text(path, self._files[path].base)
        new = _text(path, self._files[path].head)
        if old is None or new is None:
            self._whole_files.add(path)
            return [Hunk(path, 1, 1, None, None)]
        return split_lines(path, old, new)

    def hunks(self, numbers: Collection[int]) -> list[Hunk]:
        hunks = [hunk for number in numbers for hunk in self._changes[number]]
        return sorted(hunks, key=lambda hunk: (hunk.file, hunk.line, hunk.old_line))

    def contents(self, applied: Collection[int]) -> dict[str, bytes | None]:
        """What each file that differs holds, when only these changes are applied to the base."""
        kept = set(self.hunks(applied))
        contents = {}
        for path, hunks in self._by_file.items():
            versions = self._files[path]
            left_out = [hunk for hunk in hunks if hunk not in kept]
            if not applied or (left_out and left_out == hunks):
                contents[path] = versions.base
            elif not left_out:
                contents[path] = versions.head
            else:
                file = TextFile(Path(path), versions.head)
                contents[path] = file.encode(take_back(file.text, left_out))
        return contents

    def reverts(self, numbers: Collection[int]) -> list[FileEdit]:
        """For each file, the head's text without these changes. Whole files are left to the user."""
        hunks = self.hunks(numbers)
        paths = {hunk.file for hunk in hunks} - self._whole_files - {MODEL_SWITCH}
        return [self._revert(path, [hunk for hunk in hunks if hunk.file == path]) for path in sorted(paths)]

    def _revert(self, path: str, hunks: list[Hunk]) -> FileEdit:
        before = TextFile(Path(path), self._files[path].head).text
        text = take_back(before, hunks)
        summary = f"the revert of {plural(len(hunks), 'line')} in {self.name_of(path)}"
        return FileEdit(path, before, text, summary)
