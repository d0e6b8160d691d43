"""Lets one process at a time buy the reply to a request, so that two studios on a project never both pay for it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, *, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, *, locked: bool) -> None:
        operation = (fcntl.LOCK_EX | fcntl.LOCK_NB) if locked else fcntl.LOCK_UN
        fcntl.lockf(descriptor, operation, 1, offset)


def _offset(key: str) -> int:
    """The byte of the lock file that stands for this request."""
    return int(key[:7], 16)


class Claims:
    """A claim is a lock on one byte of an empty file. The system drops it when its process dies."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "calls.lock"
        self._descriptor: int | None = None
        self._held: set[str] = set()

    def take(self, key: str) -> bool:
        """False while someone else has the claim."""
        if key in self._held:
            return False
        # Where the store cannot be written or locked, calls go ahead unclaimed.
        with suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                _set_lock(self._descriptor, _offset(key), locked=True)
            except (BlockingIOError, PermissionError):
                return False
        self._held.add(key)
        return True

    def release(self, key: str) -> None:
        self._held.remove(key)
        if self._descriptor is not None:
            with suppress(OSError):
                _set_lock(self._descriptor, _offset(key), locked=False)
            if not self._held:
                # Opened anew next time, in case the store has been deleted since.
                os.close(self._descriptor)
                self._descriptor = None
