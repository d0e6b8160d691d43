"""Opens a project's store, makes sure of room for a paid reply, and keeps a run going when the store cannot."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from studio.domain.problems import StudioError
from studio.store import schema

_FILE = "studio.db"
_BUSY_SECONDS = 30
_SETTINGS = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;  -- With a write-ahead log, a commit then survives the process being killed.
PRAGMA wal_autocheckpoint = 16000;
PRAGMA cache_size = -16000;
"""
# Small pages, since each reply touches a few scattered ones and a commit writes them whole.
_LAYOUT = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_RESERVE_BYTES = 2**20
_MARKER = "no-room-for-"
"""Followed by a number of bytes. The file is empty, so that even a full disk takes it."""


def store_folder(root: str) -> Path:
    return Path(os.environ.get("STUDIO_STORE") or Path(root, ".studio")).absolute()


def _sqlite_code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error from elsewhere."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class Database:
    """The SQLite file of one project. A failure to read or write it is told to the user, and stops no run."""

    def __init__(self, root: str, notify: Callable[[str], None]) -> None:
        self.path = store_folder(root) / _FILE
        self.trouble: str | None = None
        """Why nothing can be stored, if so."""
        self.generation = 0
        """Rises when a damaged store is replaced, which voids the ids of its rows."""
        self._notify = notify
        self._inode: int | None = None
        self._connection = sqlite3.connect(":memory:")
        self._open()

    def _open(self) -> None:
        """Opens the file to write, or else to read, or else an empty store in memory."""
        self._connection.close()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            ignore = self.path.with_name(".gitignore")
            if not ignore.exists():
                ignore.write_text("*\n")
            self._connect(self.path.as_uri())
            self._inode = self._current_inode()
            if not os.access(self.path, os.W_OK):
                raise PermissionError(0, "it is read-only")
        except (OSError, sqlite3.Error) as error:
            if _sqlite_code(error) in _DAMAGE and self._set_aside():
                return self._open()
            self.cannot_write(_reason(error))
            try:
                self._connect_to_read()
            except sqlite3.Error:
                self._connect("file::memory:")

    def _connect(self, uri: str) -> None:
        self._connection.close()
        self._connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
        version = self._version()
        self._connection.executescript(_SETTINGS)
        if version == 0:
            self._create()
        elif version < schema.VERSION:
            self._migrate()

    def _connect_to_read(self) -> None:
        """For a store that cannot be written. One in an earlier format is migrated as a copy in memory."""
        self._connection.close()
        self._connection = sqlite3.connect(f"{self.path.as_uri()}?mode=ro&immutable=1", uri=True, isolation_level=None)
        version = self._version()
        if version == 0:
            self._connect("file::memory:")
        elif version < schema.VERSION:
            with closing(self._connection) as original:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                original.backup(self._connection)
            self._migrate()
            self._connection.execute("PRAGMA query_only = ON")  # A write to the copy would only seem to be stored.

    def _version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.VERSION:
            raise StudioError(
                f"{self.path} has store format version {version}, and this release reads up to {schema.VERSION}. "
                "Upgrade the studio"
            )
        return version

    def _migrate(self) -> None:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            # Read again under the lock, since another process may have migrated it meanwhile.
            for version in range(self._version(), schema.VERSION):
                for statement in schema.MIGRATIONS[version]:
                    self._connection.execute(statement)
            self._connection.execute(f"PRAGMA user_version = {schema.VERSION}")

    def _create(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.executescript(_LAYOUT)
                break
            except sqlite3.OperationalError as error:
                # SQLite does not wait for a lock here, and several processes may start at once.
                if _sqlite_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._connection.executescript(
            f"BEGIN IMMEDIATE; {schema.TABLES} PRAGMA user_version = {schema.VERSION}; COMMIT"
        )

    def _set_aside(self) -> bool:
        """Renames a damaged store so that a new one can start, and says whether that worked."""
        self._connection.close()
        aside = self.path.with_name(f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.db")
        try:
            for suffix in ("-wal", "-shm", ""):
                if os.path.exists(f"{self.path}{suffix}"):
                    os.rename(f"{self.path}{suffix}", f"{aside}{suffix}")
        except OSError:
            return False
        self.generation += 1
        self._notify(f"The store was damaged. It is set aside as {aside}, and a new one starts empty.")
        return True

    def cannot_write(self, reason: str) -> None:
        """Notes why nothing can be stored, and tells the user once."""
        if self.trouble is None:
            self.trouble = f"cannot write to {self.path.parent}: {reason}"
            self._notify(
                f"The studio {self.trouble}. Nothing more is stored, so no paid call is made. "
                "Free some space, or set STUDIO_STORE to a folder that can be written."
            )

    def _recover(self, error: sqlite3.Error) -> None:
        if _sqlite_code(error) in _DAMAGE and self._set_aside():
            self._open()
        else:
            self.cannot_write(_reason(error))

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """The rows, or none if the store cannot be read."""
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            self._recover(error)
            return []

    def write(self, change: Callable[[sqlite3.Connection], object]) -> bool:
        """Makes `change` in one transaction, and says whether it is stored."""
        generation = self.generation
        try:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                change(self._connection)
        except sqlite3.DatabaseError as error:
            self._recover(error)
            # Only the first new store gets a second try, so that a failing disk cannot cause a loop.
            is_first_replacement = generation == 0 and self.generation == 1
            if is_first_replacement:
                return self.write(change)
            return False
        return True

    def refresh(self) -> None:
        """Between runs: the user may have freed some space, or deleted the store."""
        if self.trouble:
            self._reopen_quietly()
        elif self._current_inode() != self._inode:
            self._open()

    def _reopen_quietly(self) -> None:
        """Tries the store again. If it still cannot be written, the user has been told, and the first reason stays."""
        first_trouble = self.trouble
        notify = self._notify
        self._notify = lambda message: None
        self.trouble = None
        self._open()
        self._notify = notify
        if self.trouble:
            self.trouble = first_trouble

    def _current_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None

    def close(self) -> None:
        self._connection.close()


def remember_shortage(database: Database, size: int) -> None:
    """Tells later runs that a write of `size` bytes failed. A quota or a size limit shows in no other way."""
    with suppress(OSError):
        database.path.with_name(f"{_MARKER}{size}").touch()


def check_room(database: Database) -> None:
    """Marks it as one that cannot be written if the disk is nearly full. Once a reply is paid for, it is too late."""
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
