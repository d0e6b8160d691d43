"""Whether the store has room for a paid reply. It is asked before the call, since afterwards is too late."""

import shutil
import sqlite3
from contextlib import suppress

from studio.store.database import Database

_RESERVE_BYTES = 2**20
_MARKER = "no-room-for-"
"""Followed by a number of bytes. The file is empty, so that even a full disk takes it."""


def remember_shortage(database: Database, size: int) -> None:
    """Tells later runs that a write of `size` bytes failed. A quota or a size limit shows in no other way."""
    with suppress(OSError):
        database.path.with_name(f"{_MARKER}{size}").touch()


def check_room(database: Database) -> None:
    """Marks the database as one that cannot be written if the disk is nearly full."""
    with suppress(OSError):
        if shutil.disk_usage(database.path.parent).free < _RESERVE_BYTES:
            database.cannot_write("the disk is full")


def retry_after_shortage(database: Database) -> None:
    """Sets the database's `trouble` unless as much can be written now as once could not."""
    markers = list(database.path.parent.glob(f"{_MARKER}[0-9]*"))
    if not markers or database.trouble:
        return
    size = _RESERVE_BYTES + max(int(marker.name.removeprefix(_MARKER)) for marker in markers)

    def fill(connection: sqlite3.Connection) -> None:
        connection.execute("INSERT OR REPLACE INTO parts VALUES ('probe', NULL, zeroblob(?))", (size,))

    if database.write(fill):
        database.write(lambda connection: connection.execute("DELETE FROM parts WHERE id = 'probe'"))
        for marker in markers:
            marker.unlink(missing_ok=True)
