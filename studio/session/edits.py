"""The edits that have been made since the baseline, as lines."""

import os
from contextlib import suppress
from difflib import SequenceMatcher

from studio.domain.text import clip
from studio.domain.triage import Edits, SavedChange
from studio.loading.discovery import relative
from studio.loading.files import read_bytes
from studio.session.session import Session

_MOST_FILES = 3
_MOST_LINES = 2000
"""A longer stretch of changes is not compared line by line."""
_LINE_LENGTH = 2000


def _count_equal(before: list[str], after: list[str]) -> int:
    return len(os.path.commonprefix([before, after]))


def _changed_lines(before: list[str], after: list[str]) -> tuple[list[str], list[str]]:
    start = _count_equal(before, after)
    end = _count_equal(before[start:][::-1], after[start:][::-1])
    before = before[start : len(before) - end]
    after = after[start : len(after) - end]
    if len(before) + len(after) > _MOST_LINES:
        return before, after
    removed = []
    added = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            removed += before[old_start:old_end]
            added += after[new_start:new_end]
    return removed, added


def _shown(lines: list[str]) -> list[str]:
    return [clip(line.strip(), _LINE_LENGTH) for line in lines[:_MOST_LINES] if line.strip()]


def _file_edit(path: str, original: bytes | None, root: str) -> SavedChange:
    edit = SavedChange(relative(path, root))
    if original is not None:
        with suppress(OSError, UnicodeDecodeError):
            before = original.decode("utf-8-sig").splitlines()
            removed, added = _changed_lines(before, read_bytes(path).decode("utf-8-sig").splitlines())
            edit.removed = _shown(removed)
            edit.added = _shown(added)
    return edit


def edits_made(session: Session) -> Edits:
    """The agent's files come before fixtures, since they explain more."""
    originals = session.files.originals
    assert originals
    fixtures = {file.path for file in session.fixtures.values()}
    paths = sorted(originals.edited, key=lambda path: (path in fixtures, path))
    root = next((file.root for file in session.fixtures.values()), os.getcwd())
    files = [_file_edit(path, originals.by_path[path].data, root) for path in paths[:_MOST_FILES]]
    return session.redacted(Edits(originals.since, files, len(paths) - len(files)))
