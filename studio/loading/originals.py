"""What each watched file held when the baseline was taken, and so which edits have been made since."""

import time
from typing import NamedTuple

_MOST_BYTES = 2**20


class Original(NamedTuple):
    digest: int | None
    data: bytes | None
    """None for a file that was missing, is large, or may hold keys."""


class Originals:
    def __init__(self) -> None:
        self.since = time.time()
        self.by_path: dict[str, Original] = {}
        self.edited: set[str] = set()
        """The files that now hold something else."""

    def note_read(self, path: str, digest: int | None, data: bytes | None) -> None:
        if data and len(data) > _MOST_BYTES:
            data = None
        self.by_path[path] = Original(digest, data)

    def note_change(self, path: str, digest: int | None) -> None:
        if path in self.by_path and self.by_path[path].digest != digest:
            self.edited.add(path)
        else:
            self.edited.discard(path)
