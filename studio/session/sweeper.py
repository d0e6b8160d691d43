"""Finds the changes that no file event reported, by looking at every file and folder that a session knows."""

import asyncio
import os
import time
from collections.abc import Iterable

_PATHS_PER_SLICE = 100
# Some file systems keep times in steps of two seconds, so a second save within one step leaves the same stamp.
_SETTLED_NANOSECONDS = 2_500_000_000
_ABSENT = (0, 0, 0, 0)

Stamp = tuple[int, int, int, int]


def _stamp(path: str, now: int) -> Stamp | None:
    """What changes whenever the file does. None while the file is too new for that to hold."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _ABSENT
    if abs(now - max(status.st_mtime_ns, status.st_ctime_ns)) < _SETTLED_NANOSECONDS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Sweeper:
    def __init__(self) -> None:
        self.busy_seconds = 0.0
        """The processor time that the last sweep took."""
        self._stamps: dict[str, Stamp | None] = {}

    async def doubtful(self, paths: Iterable[str]) -> set[str]:
        """The paths that may have changed since the last sweep. It works in slices, so that no save waits for it."""
        paths = list(paths)
        doubtful = set()
        self.busy_seconds = 0.0
        for start in range(0, len(paths), _PATHS_PER_SLICE):
            began = time.thread_time()
            now = time.time_ns()
            for path in paths[start : start + _PATHS_PER_SLICE]:
                stamp = _stamp(path, now)
                if stamp is None or stamp != self._stamps.get(path):
                    doubtful.add(path)
                self._stamps[path] = stamp
            self.busy_seconds += time.thread_time() - began
            await asyncio.sleep(0)
        return doubtful
