"""Model replies by the hash of their request, and the requests themselves.

An image or a document is kept once, however many requests hold it.
"""

import asyncio
import re
import sqlite3
from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import NamedTuple

from studio.domain.events import RequestRef
from studio.domain.values import Json, decode
from studio.store.database import Database, remember_shortage
from studio.store.exported import ExportedReplies
from studio.store.stored_reply import StoredReply, newer

_FILE_PREFIX = "file:"
"""The start of the id of a part that is a file's content."""
_SMALLEST_FILE = 4096
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/_=-])[A-Za-z0-9+/_=-]{%d,}" % _SMALLEST_FILE)
# No JSON text holds a raw NUL, so a reference cannot be confused with what a user wrote.
_REFERENCE = re.compile(rb"\0(file:[0-9a-f]{32})\0")


def _take_out_files(body: bytes, files: dict[str, bytes]) -> bytes:
    """The body with a reference in place of each long run of base64, which is added to `files`."""

    def reference(run: re.Match[bytes]) -> bytes:
        file_id = _FILE_PREFIX + blake2b(run[0], digest_size=16).hexdigest()
        files[file_id] = run[0]
        return b"\0%s\0" % file_id.encode()

    return _BASE64.sub(reference, body)


def _files_in(body: bytes) -> list[str]:
    return [file_id.decode() for file_id in _REFERENCE.findall(body)]


def _put_back_files(body: bytes, content_of: Callable[[str], bytes]) -> bytes:
    return _REFERENCE.sub(lambda reference: content_of(reference[1].decode()), body)


class RequestPart(NamedTuple):
    """The head of a request or one of its messages, which is stored once however many requests share it."""

    id: str
    parent: str | None
    body: bytes


class Exchange(NamedTuple):
    """A request and its reply, as JSON."""

    request: Json
    reply: Json


class ReplyOutline(NamedTuple):
    """What a user needs to know of a reply before it is deleted."""

    key: str
    fixture: str | None
    model: str | None
    cost: float | None
    recorded_at: float | None


_COLUMNS = "replies (key, head, tail, fixture, body, latency_ms, cost, recorded_at, stood_in_for)"
_VALUES = "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"

_OUTLINES = """
SELECT key, fixture, iif(json_valid(text), json_extract(text, '$.model'), NULL), cost, recorded_at
FROM replies LEFT JOIN (SELECT id, CAST(body AS TEXT) AS text FROM parts) AS heads ON heads.id = head"""

_CHAIN = """
WITH RECURSIVE chain(parent, body, depth) AS (
    SELECT parent, body, 0 FROM parts WHERE id = ?
    UNION ALL SELECT parts.parent, parts.body, depth + 1 FROM parts JOIN chain ON parts.id = chain.parent
) SELECT body FROM chain ORDER BY depth DESC"""
_DROP_UNUSED_PARTS = """
WITH RECURSIVE used(id) AS (
    SELECT head FROM replies UNION SELECT tail FROM replies
    UNION SELECT parent FROM parts JOIN used USING (id) WHERE parent IS NOT NULL
) DELETE FROM parts WHERE id NOT IN used AND id NOT LIKE ?"""


def _row(ref: RequestRef, fixture: str | None, reply: StoredReply) -> tuple[object, ...]:
    stood_in_for = None
    if reply.stood_in_for is not None:
        stood_in_for = " ".join(sorted(reply.stood_in_for))
    recorded = (reply.body, reply.latency_ms, reply.cost, reply.recorded_at, stood_in_for)
    return ref.key, ref.head, ref.tail, fixture, *recorded


def _with_files_apart(parts: list[RequestPart]) -> list[RequestPart]:
    """A file becomes a part of its own, which the parts that held it refer to."""
    files: dict[str, bytes] = {}
    slim = [
        part if len(part.body) < _SMALLEST_FILE else part._replace(body=_take_out_files(part.body, files))
        for part in parts
    ]
    return slim + [RequestPart(file_id, None, content) for file_id, content in files.items()]


def _drop_unused_files(connection: sqlite3.Connection) -> None:
    holders = connection.execute("SELECT body FROM parts WHERE instr(body, x'00')")
    used = {file_id for (body,) in holders for file_id in _files_in(body)}
    stored = connection.execute("SELECT id FROM parts WHERE id LIKE ?", (f"{_FILE_PREFIX}%",)).fetchall()
    connection.executemany("DELETE FROM parts WHERE id = ?", [row for row in stored if row[0] not in used])


class Replies:
    """The replies of one project: those in its store, and those exported to its files."""

    def __init__(self, database: Database, root: str) -> None:
        self.database = database
        self.exported = ExportedReplies(root)
        self._parts: list[RequestPart] = []
        self._rows: list[tuple[object, ...]] = []
        self._unwritten: dict[str, StoredReply] = {}
        self._committed: asyncio.Future[None] | None = None
        self._last_row_seen = self._last_row()

    def stored(self, key: str) -> StoredReply | None:
        """From the store alone."""
        if key in self._unwritten:
            return self._unwritten[key]
        sql = "SELECT body, latency_ms, cost, recorded_at, stood_in_for FROM replies WHERE key = ?"
        for body, latency_ms, cost, recorded_at, stood_in_for in self.database.query(sql, (key,)):
            failed = None
            if stood_in_for is not None:
                failed = frozenset(stood_in_for.split())
            return StoredReply(body, latency_ms, cost, recorded_at, failed)
        return None

    def find(self, key: str, fixture: str) -> StoredReply | None:
        """The reply that `fixture` replays: the newer of the store's and its own export's, else any export's.

        So in a fresh clone each fixture replays just what was exported for it, whatever the other files hold.
        """
        stored = self.stored(key)
        exported = self.exported.of_fixture(fixture, key)
        if stored and exported:
            return newer(stored, exported)
        return stored or exported or self.exported.anywhere(key)

    def times_used(self, key: str, fixture: str) -> int:
        """How often the fixture used this one reply when it last ran, or when it was exported."""
        uses = self.database.query("SELECT keys FROM uses WHERE fixture = ?", (fixture,))
        exported = self.exported.entries_of_case(fixture)
        return max([sum(entry.key == key for entry in exported), *(keys.count(key) for (keys,) in uses)])

    def put_request(self, parts: Iterable[RequestPart]) -> asyncio.Future[None]:
        """Done once committed. What arrives together shares a transaction."""
        self._parts += parts
        if self._committed is None:
            self._committed = asyncio.get_running_loop().create_future()
            asyncio.get_running_loop().call_soon(self.commit)
        return self._committed

    def put(
        self, ref: RequestRef, parts: Iterable[RequestPart], reply: StoredReply, fixture: str
    ) -> asyncio.Future[None]:
        """Done once committed."""
        self._rows.append(_row(ref, fixture, reply))
        self._unwritten[ref.key] = reply
        return self.put_request(parts)

    def adopt(self, replies: dict[str, StoredReply]) -> bool:
        """Takes in exported replies that the store lacks, and says whether that worked."""
        rows = [_row(RequestRef(key, "", ""), None, reply) for key, reply in replies.items()]
        sql = f"INSERT OR IGNORE INTO {_COLUMNS} {_VALUES}"
        return self.database.write(lambda connection: connection.executemany(sql, rows))

    def commit(self) -> None:
        """Writes all that is pending in one transaction, and wakes those who wait for it."""

        def insert(connection: sqlite3.Connection) -> None:
            connection.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", _with_files_apart(self._parts))
            connection.executemany(f"INSERT OR REPLACE INTO {_COLUMNS} {_VALUES}", self._rows)

        if self._parts or self._rows:
            could_write = not self.database.trouble
            if self.database.write(insert):
                self._parts = []
                self._rows = []
                self._unwritten = {}
            elif could_write:
                # What could not be written still replays in this session, and is tried again with the next reply.
                remember_shortage(self.database, sum(len(each.body) for each in self._unwritten.values()))
        if self._committed and not self._committed.done():
            self._committed.set_result(None)
        self._committed = None

    def _last_row(self) -> int:
        rows = self.database.query("SELECT max(rowid) FROM replies")
        if not rows:
            return 0
        return rows[0][0] or 0

    def take_news(self) -> dict[str, float]:
        """The keys that any process has stored a reply for since the last time, each with the reply's time."""
        last_row = self._last_row()
        if last_row == self._last_row_seen:
            return {}
        # After pruning, or in a new store, the rows count from lower down.
        since = self._last_row_seen
        if last_row < since:
            since = 0
        self._last_row_seen = last_row
        return dict(self.database.query("SELECT key, coalesce(recorded_at, 0) FROM replies WHERE rowid > ?", (since,)))

    def _decode_part(self, body: bytes) -> Json:
        def content_of(file_id: str) -> bytes:
            return b"".join(row[0] for row in self.database.query("SELECT body FROM parts WHERE id = ?", (file_id,)))

        return decode(_put_back_files(body, content_of))

    def exchange(self, ref: RequestRef, fixture: str) -> Exchange:
        """The exact request and its reply; None for what is no longer stored."""
        self.commit()
        heads = self.database.query(_CHAIN, (ref.head,))
        items = self.database.query(_CHAIN, (ref.tail,))
        request = None
        if heads and not ref.tail:
            request = self._decode_part(heads[0][0])
        elif heads and items:
            request = self._decode_part(heads[0][0])
            messages_key = list(request)[-1]  # A head ends with the key that holds the messages.
            request[messages_key] = [self._decode_part(body) for (body,) in items]
        reply = self.find(ref.key, fixture)
        return Exchange(request, reply and decode(reply.body))

    def outlines(self) -> list[ReplyOutline]:
        return [ReplyOutline(*row) for row in self.database.query(_OUTLINES)]

    def delete(self, keys: list[str]) -> bool:
        """Also frees the room of their requests. Says whether it worked."""

        def delete_rows(connection: sqlite3.Connection) -> None:
            connection.executemany("DELETE FROM replies WHERE key = ?", [(key,) for key in keys])
            connection.execute(_DROP_UNUSED_PARTS, (f"{_FILE_PREFIX}%",))
            _drop_unused_files(connection)

        is_deleted = self.database.write(delete_rows)
        self.database.query("PRAGMA incremental_vacuum")
        return is_deleted
