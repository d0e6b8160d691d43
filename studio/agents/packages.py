"""The installed modules that users' code has loaded, so that an upgrade while watching counts as a change."""

import json
import os
import tempfile
from contextlib import suppress

from studio.inside.files import PACKAGES_JOURNAL, version_of
from studio.loading.files import digest_of

_MOST_BYTES = 2**24


def _version_now(path: str) -> str:
    return str(digest_of(path)) if path.endswith(os.sep) else version_of(path)


class Packages:
    """They are too many for the `FileTracker`, which reads each file. All processes note them in one journal."""

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """What has a process write there."""
        self._position = 0
        self._notes: set[bytes] = set()
        self._versions: dict[str, str] = {}

    def start_watching(self) -> None:
        descriptor, self.variables[PACKAGES_JOURNAL] = tempfile.mkstemp(prefix="studio-packages-")
        os.close(descriptor)

    def note(self, path: str) -> None:
        self._versions.setdefault(path, _version_now(path))

    def _catch_up(self) -> None:
        with suppress(KeyError, OSError), open(self.variables[PACKAGES_JOURNAL], "r+b") as journal:
            journal.seek(self._position)
            *notes, unfinished = journal.read().split(b"\n")
            self._position = journal.tell() - len(unfinished)
            for note in set(notes) - self._notes:
                _, path, version = json.loads(note)
                self._versions.setdefault(path, version or _version_now(path))
            self._notes.update(notes)
            if self._position > _MOST_BYTES:  # Each process repeats what the others have noted.
                self._position = journal.truncate(0)

    def take_change(self) -> bool:
        """It tells of each change only once."""
        self._catch_up()
        earlier = self._versions
        self._versions = {path: _version_now(path) for path in earlier}
        return self._versions != earlier

    def close(self) -> None:
        with suppress(KeyError, OSError):
            os.remove(self.variables.pop(PACKAGES_JOURNAL))
