"""The changes between two versions of an agent's files, and the files of any mixture of them."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.editing.drafts import FileEdit
from studio.editing.saving import TextFile
from studio.features.blame.hunks import Hunk, join_moves, split_lines, take_back

MODEL_SWITCH = "the model chosen for every suite"
"""In place of a file, for the one change that is in none."""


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
