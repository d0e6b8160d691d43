"""The agents that results came from, kept so that any of them can be a baseline that is asked again."""

import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from studio.store.database import Database


@dataclass
class KeptAgent:
    """One version of a suite's agent."""

    id: str
    model: str | None
    """The one that was in use in place of the suite's."""
    spec: str
    """A digest of what suite.yaml says of it. The rest of that file is not the agent's."""
    digests: dict[str, int | None]
    """Of its files, by their paths from the project's root. None stands for a file that it looked for in vain.

    A path that ends in a slash is a folder that it listed, whose content is its names with slashes between them.
    """
    contents: dict[int, bytes]
    """By digest. A file that is large or may hold a secret is left out."""


class KeptAgents:
    """An agent is written with the first result that names it, and goes with the last."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[str, KeptAgent] = {}

    def note(self, agent: KeptAgent) -> None:
        self._known.setdefault(agent.id, agent)

    def find(self, agent_id: str | None) -> KeptAgent | None:
        if agent_id is None:
            return None
        if agent_id not in self._known:
            for model, spec in self._database.query("SELECT model, spec FROM agents WHERE id = ?", (agent_id,)):
                self._known[agent_id] = self._with_files(KeptAgent(agent_id, model, spec, {}, {}))
        return self._known.get(agent_id)

    def _with_files(self, agent: KeptAgent) -> KeptAgent:
        sql = "SELECT name, digest, body FROM agent_files LEFT JOIN contents USING (digest) WHERE agent = ?"
        for name, digest, body in self._database.query(sql, (agent.id,)):
            agent.digests[name] = digest
            if body is not None:
                with suppress(zlib.error):
                    agent.contents[digest] = zlib.decompress(body)
        return agent

    def insert(self, connection: sqlite3.Connection, agent_ids: Iterable[str | None]) -> None:
        for agent_id in self._known.keys() & set(agent_ids):
            agent = self._known[agent_id]
            added = connection.execute(
                "INSERT OR IGNORE INTO agents VALUES (?, ?, ?)", (agent.id, agent.model, agent.spec)
            )
            if not added.rowcount:
                continue
            files = [(agent.id, name, digest) for name, digest in agent.digests.items()]
            connection.executemany("INSERT OR IGNORE INTO agent_files VALUES (?, ?, ?)", files)
            for digest, data in agent.contents.items():
                if not connection.execute("SELECT 1 FROM contents WHERE digest = ?", (digest,)).fetchone():
                    connection.execute("INSERT INTO contents VALUES (?, ?)", (digest, zlib.compress(data, 1)))


def drop_unused_agents(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM agents WHERE id NOT IN (SELECT agent FROM results WHERE agent IS NOT NULL)")
    connection.execute("DELETE FROM agent_files WHERE agent NOT IN (SELECT id FROM agents)")
    connection.execute(
        "DELETE FROM contents WHERE digest NOT IN (SELECT digest FROM agent_files WHERE digest NOT NULL)"
    )
