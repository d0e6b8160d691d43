"""Changes that the studio proposes to users' files, with their diff, their saving and their undoing."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import unified_diff
from pathlib import Path
from typing import Literal

from msgspec import Struct

from studio.domain.problems import StudioError
from studio.domain.results import Verdict
from studio.editing.saving import TextFile, replace_atomically

Prospect = Verdict | Literal["skipped"] | None
"""How a case would stand after an edit. None if only a run can tell."""
Outlook = dict[str, Prospect]
"""By the case's key."""


def is_same_file(path: str, other: str | None) -> bool:
    return other is not None and os.path.realpath(path) == os.path.realpath(other)


def _edited_since(path: str) -> StudioError:
    return StudioError(f"{os.path.relpath(path)} has been edited since, so no file was changed.")


class FileEdit(Struct):
    """A new text for one file."""

    path: str
    before: str | None
    """The text that it was made from. None for a new file."""
    after: str
    note: str
    has_blanks: bool = False
    """The user must fill something in before it is of use."""
    weakens: str = ""
    """How it reverses or removes a check, if it does."""

    @property
    def changed_lines(self) -> range:
        """The lines of `after` from the first that differs to the last, counting from 1."""
        old = (self.before or "").split("\n")
        new = self.after.split("\n")
        same_at_start = len(os.path.commonprefix([old, new]))
        same_at_end = len(os.path.commonprefix([old[same_at_start:][::-1], new[same_at_start:][::-1]]))
        first = same_at_start + 1
        return range(first, max(first, len(new) - same_at_end) + 1)

    def diff(self) -> list[str]:
        """The lines of a unified diff, without the names of the files."""
        old = [] if self.before is None else self.before.split("\n")
        return list(unified_diff(old, self.after.split("\n"), n=2, lineterm=""))[2:]

    def open(self) -> TextFile:
        """Raises StudioError unless the file still has the text that this was made from."""
        file = TextFile.open(Path(self.path))
        if self.before != (None if file.data is None else file.text):
            raise _edited_since(self.path)
        return file


class Saved(Struct):
    """Files that were written together, with their bytes before and after. None stands for no file."""

    before: dict[str, bytes | None]
    after: dict[str, bytes | None]

    def undo(self) -> "Saved":
        """Puts back all the files or none. Undoing what this gives redoes the change. Raises StudioError."""
        return _write_together(self.after, self.before)


class Draft(Struct):
    """Edits that wait for the user's review, and why other files got none. Both go by the name that is shown."""

    edits: dict[str, FileEdit] = {}
    refusals: dict[str, str] = {}
    is_indivisible: bool = False
    """Its edits work only if all are saved."""

    @property
    def texts(self) -> dict[str, str]:
        """What each path would hold."""
        return {edit.path: edit.after for edit in self.edits.values()}

    @contextmanager
    def refusing(self, name: str) -> Iterator[None]:
        """Takes an error as the reason why this one gets no edit."""
        try:
            yield
        except (StudioError, OSError) as error:
            self.edits.pop(name, None)
            self.refusals[name] = str(error)

    def only(self, names: Collection[str]) -> "Draft":
        """Raises StudioError."""
        if self.is_indivisible and len(names) < len(self.edits):
            raise StudioError("These edits work only together, so no file was changed. Take them all.")
        return Draft({name: self.edits[name] for name in names})

    def save(self) -> Saved:
        """Writes all the edits or none. Raises StudioError."""
        before: dict[str, bytes | None] = {}
        after: dict[str, bytes | None] = {}
        for edit in self.edits.values():
            file = edit.open()
            before[edit.path] = file.data
            after[edit.path] = file.encode(edit.after)
        return _write_together(before, after)


def _write(path: str, data: bytes | None) -> None:
    if data is None:
        os.remove(path)
    else:
        replace_atomically(Path(path), data)


def _write_together(before: dict[str, bytes | None], after: dict[str, bytes | None]) -> Saved:
    for path, data in before.items():
        if TextFile.open(Path(path)).data != data:
            raise _edited_since(path)
    written: list[str] = []
    for path, data in after.items():
        try:
            _write(path, data)
        except OSError as error:
            for each in written:
                _write(each, before[each])
            name = os.path.relpath(path)
            raise StudioError(f"{name} cannot be written, so no file was changed: {error.strerror}.") from None
        written.append(path)
    return Saved(before, after)
