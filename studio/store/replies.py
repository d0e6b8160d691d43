"""Model replies by the hash of their request, and the requests themselves."""

import asyncio
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from studio.domain.events import RequestRef
from studio.domain.values import Json, decode
from studio.store.database import Database
from studio.store.exported import ExportedReplies, StoredReply


class Part(NamedTuple):
    id: str
    parent: str | None
    body: bytes


class Exchange(NamedTuple):
    request: Json
    reply: Json


_CHAIN = """
WITH RECURSIVE chain(parent, body, depth) AS (
    SELECT parent, body, 0 FROM parts WHERE id = ?
    UNION ALL SELECT parts.parent, parts.body, depth + 1 FROM parts JOIN chain ON parts.id = chain.parent
) SELECT body FROM chain ORDER BY depth DESC"""
_DROP_UNUSED_PARTS = """
WITH RECURSIVE used(id) AS (
    SELECT head FROM replies UNION SELECT tail FROM replies
    UNION SELECT parent FROM parts JOIN used USING (id) WHERE parent IS NOT NULL
) DELETE FROM parts WHERE id NOT IN used"""


class Replies:
    def __init__(self, database: Database, root: str) -> None:
        self.database = database
        self.exported = ExportedReplies(root)
        self._parts: list[Part] = []
        self._rows: list[tuple[object, ...]] = []
        self._unwritten: dict[str, StoredReply] = {}
        self._committed: asyncio.Future[None] | None = None

    def get(self, key: str) -> StoredReply | None:
        rows = self.database.query("SELECT body, latency_ms, cost FROM replies WHERE key = ?", (key,))
        return self._unwritten.get(key) or (StoredReply(*rows[0]) if rows else None)

    def put(self, ref: RequestRef, parts: Iterable[Part], reply: StoredReply | None) -> asyncio.Future[None]:
        """Done once committed. Replies that arrive together share a transaction."""
        self._parts += parts
        if reply:
            self._rows.append((ref.key, ref.head, ref.tail, *reply))
            self._unwritten[ref.key] = reply
        if self._committed is None:
            self._committed = asyncio.get_running_loop().create_future()
            asyncio.get_running_loop().call_soon(self.commit)
        return self._committed

    def discard(self, keys: Iterable[str]) -> None:
        rows = [(key,) for key in keys]
        self.database.write(lambda connection: connection.executemany("DELETE FROM replies WHERE key = ?", rows))

    def commit(self) -> None:
        def insert(connection: sqlite3.Connection) -> None:
            connection.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", self._parts)
            connection.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)", self._rows)

        # What could not be written still replays in this session, and is tried again with the next reply.
        if (self._parts or self._rows) and self.database.write(insert):
            self._parts, self._rows, self._unwritten = [], [], {}
        if self._committed and not self._committed.done():
            self._committed.set_result(None)
        self._committed = None

    def exchange(self, ref: RequestRef) -> Exchange:
        """The exact request and its reply; None for what is no longer stored."""
        self.commit()
        heads, items = (self.database.query(_CHAIN, (part,)) for part in (ref.head, ref.tail))
        request = None
        if heads and items:
            request = decode(heads[0][0])
            request[list(request)[-1]] = [decode(body) for (body,) in items]
        reply = self.get(ref.key)
        return Exchange(request, reply and decode(reply.body))

    def keys(self) -> set[str]:
        return {key for (key,) in self.database.query("SELECT key FROM replies")}

    def delete(self, keys: set[str]) -> None:
        """Also frees the room of their requests."""
        self.discard(keys)
        self.database.write(lambda connection: connection.execute(_DROP_UNUSED_PARTS))
        self.database.query("PRAGMA incremental_vacuum")
