"""Earlier runs, their results, and the agents that those came from, so that any can be asked again as a baseline."""

import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from studio.domain.events import turns_of
from studio.domain.results import FixtureResult, PastResult, PastRun
from studio.domain.values import encode
from studio.store.database import Database

_decode = msgspec.json.Decoder(FixtureResult).decode
_SMALL_BYTES = 2**13
_ROW_BYTES = 120
# Pruning reads all of history, so it makes room for many runs at a time.
_SHARE_LEFT_BY_PRUNING = 0.9
# Runs that overlap are written as they end, so the order of ids is not the order of results.
_NEWEST_FIRST = "started DESC, results.id DESC"
_AGES = f"""
SELECT results.id, fixture, row_number() OVER (PARTITION BY fixture ORDER BY {_NEWEST_FIRST}) AS age
FROM results JOIN runs ON runs.id = run WHERE NOT is_snapshot"""
_LATEST = 1
_PREVIOUS = 2
_PRUNABLE = f"""
SELECT results.id, run, age IS {_PREVIOUS} AS is_previous,
    length(body) + {_ROW_BYTES} * (1 + (SELECT count(*) FROM scores WHERE result = results.id))
FROM results LEFT JOIN ({_AGES}) AS ages ON ages.id = results.id
WHERE age IS NOT {_LATEST} AND results.id NOT IN (SELECT result FROM pins)
ORDER BY is_previous, run, results.id"""
_PIN = "INSERT OR REPLACE INTO pins SELECT fixture, id FROM results"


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


def _drop_unused_agents(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM agents WHERE id NOT IN (SELECT agent FROM results WHERE agent IS NOT NULL)")
    connection.execute("DELETE FROM agent_files WHERE agent NOT IN (SELECT id FROM agents)")
    connection.execute(
        "DELETE FROM contents WHERE digest NOT IN (SELECT digest FROM agent_files WHERE digest NOT NULL)"
    )


class GradedResult(NamedTuple):
    id: int
    has_passed: bool
    agent: str | None
    started: float


@dataclass
class OpenRun:
    """A run whose row appears with its first result."""

    label: str
    started: float = field(default_factory=time.time)
    id: int | None = None
    is_shared: bool = False
    """Other processes add to the run that has this label."""
    pending: list[FixtureResult] = field(default_factory=list)


def _score_rows(result_id: int | None, result: FixtureResult) -> Iterator[tuple[object, ...]]:
    """A row of the `scores` table for each check of each trial."""
    for trial in result.trials:
        spans: dict[int | None, tuple[int, int]] = {None: (0, len(trial.events) - 1)}
        if any(check.turn is not None for check in trial.checks):
            spans |= {turn.index: (turn.first_event, turn.last_event) for turn in turns_of(trial.events)}
        for check in trial.checks:
            first_event, last_event = spans.get(check.turn, (None, None))
            place = (result_id, trial.index, trial.thread_id, check.turn)
            yield *place, check.name, check.kind, check.score, check.passed, first_event, last_event


def _compress(data: bytes) -> bytes:
    """For a usual result, clearing zlib's full-size tables takes five times as long as compressing it."""
    if len(data) > _SMALL_BYTES:
        return zlib.compress(data, 1)
    compressor = zlib.compressobj(1, wbits=13, memLevel=4)
    return compressor.compress(data) + compressor.flush()


def _insert(connection: sqlite3.Connection, run: int | None, results: list[FixtureResult], agents: KeptAgents) -> None:
    """Adds results and their scores to a run, and counts their size towards it."""
    agents.insert(connection, [result.agent for result in results])
    scores: list[tuple[object, ...]] = []
    size = 0
    for result in results:
        body = _compress(encode(result))
        values = (run, result.key, result.verdict, result.score, result.model, body, result.agent)
        inserted = connection.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values)
        scores += _score_rows(inserted.lastrowid, result)
        size += len(body) + _ROW_BYTES
    connection.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", scores)
    connection.execute("UPDATE runs SET bytes = bytes + ? WHERE id = ?", (size + _ROW_BYTES * len(scores), run))


def _find_or_add_run(connection: sqlite3.Connection, run: OpenRun) -> int | None:
    """The id of the run's row. Another process may have pruned that row since the run's last results."""
    if run.is_shared:
        row = connection.execute("SELECT id FROM runs WHERE label = ?", (run.label,)).fetchone()
    else:
        row = connection.execute("SELECT id FROM runs WHERE id = ?", (run.id,)).fetchone()
    if row:
        return int(row[0])
    return connection.execute("INSERT INTO runs (started, label) VALUES (?, ?)", (run.started, run.label)).lastrowid


class History:
    """Each fixture has its own latest, previous and pinned result, since a run may hold only a few fixtures."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.agents = KeptAgents(database)

    def save(self, run: OpenRun) -> None:
        """Writes the run's pending results."""

        def insert(connection: sqlite3.Connection) -> None:
            run.id = _find_or_add_run(connection, run)
            _insert(connection, run.id, run.pending, self.agents)

        if run.pending:
            self._database.write(insert)
            run.pending = []

    def _result(self, where: str, *parameters: object) -> FixtureResult | None:
        for (body,) in self._database.query(f"SELECT body FROM results WHERE {where}", parameters):
            with suppress(zlib.error, msgspec.DecodeError):  # One damaged row should not hide the rest.
                return _decode(zlib.decompress(body))
        return None

    def result(self, result_id: int) -> FixtureResult | None:
        return self._result("id = ?", result_id)

    def last_graded(self, fixture: str) -> FixtureResult | None:
        """The fixture's newest result that is not an error."""
        return self._result("fixture = ? AND verdict != 'error' ORDER BY id DESC LIMIT 1", fixture)

    def graded(self, fixture: str, model: str | None) -> list[GradedResult]:
        """The fixture's results with this model in place of its suite's, oldest first and without errors."""
        rows = self._database.query(
            "SELECT results.id, verdict = 'passed', agent, started FROM results JOIN runs ON runs.id = run "
            "LEFT JOIN agents ON agents.id = agent WHERE fixture = ? AND verdict != 'error' AND agents.model IS ? "
            "AND NOT is_snapshot ORDER BY started, results.id",
            (fixture, model),
        )
        return list(map(GradedResult._make, rows))

    def pin_of(self, fixture: str) -> int | None:
        """The id of the fixture's pinned result."""
        return self._ids("SELECT fixture, result FROM pins WHERE fixture = ?", fixture).get(fixture)

    def count_failures(self) -> Counter[str]:
        """How many stored results of each fixture have missed a check."""
        return Counter(
            self._ids("SELECT fixture, count(*) FROM results WHERE verdict IN ('failed', 'scored') GROUP BY 1")
        )

    def _ids(self, sql: str, *parameters: object) -> dict[str, int]:
        return dict(self._database.query(sql, parameters))

    def in_run(self, run: int) -> dict[str, int]:
        """The id of each fixture's result in that run."""
        return self._ids("SELECT fixture, id FROM results WHERE run = ? ORDER BY id", run)

    def latest(self) -> dict[str, int]:
        """The id of each fixture's newest result."""
        return self._ids(f"SELECT fixture, id FROM ({_AGES}) WHERE age = ?", _LATEST)

    def latest_failures(self) -> dict[str, int]:
        """Those of `latest` that did not pass."""
        sql = f"SELECT ages.fixture, id FROM ({_AGES}) AS ages JOIN results USING (id) WHERE age = ? AND verdict != ?"
        return self._ids(sql, _LATEST, "passed")

    def previous(self) -> dict[str, int]:
        """The id of each fixture's result before its newest."""
        return self._ids(f"SELECT fixture, id FROM ({_AGES}) WHERE age = ?", _PREVIOUS)

    def baseline(self) -> dict[str, int]:
        """The id of each fixture's pinned result."""
        return self._ids("SELECT fixture, result FROM pins")

    def of_fixture(self, fixture: str) -> list[PastResult]:
        """Newest first."""
        rows = self._database.query(
            "SELECT results.id, run, started, verdict, score, model, results.id IN (SELECT result FROM pins) "
            f"FROM results JOIN runs ON runs.id = run WHERE fixture = ? ORDER BY {_NEWEST_FIRST}",
            (fixture,),
        )
        return msgspec.convert(rows, list[PastResult], strict=False)

    def runs(self, limit: int) -> list[PastRun]:
        """The newest runs and those with a pinned result, newest first."""
        rows = self._database.query(
            "SELECT runs.id, started, label, is_trimmed, count(*), sum(verdict = 'passed'), count(pins.result) "
            "FROM runs JOIN results ON run = runs.id LEFT JOIN pins ON pins.result = results.id "
            "WHERE runs.id IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?) "
            "OR runs.id IN (SELECT run FROM pins JOIN results ON results.id = result) "
            "GROUP BY runs.id ORDER BY runs.id DESC",
            (limit,),
        )
        return [PastRun(*row) for row in rows]

    def runs_of(self, fixtures: list[str], limit: int) -> list[PastRun]:
        """The newest runs that held any of these fixtures, counting only those."""
        rows = self._database.query(
            "SELECT runs.id, started, label, is_trimmed, count(*), sum(verdict = 'passed'), count(pins.result) "
            "FROM runs JOIN results ON run = runs.id LEFT JOIN pins ON pins.result = results.id "
            "WHERE results.fixture IN (SELECT value FROM json_each(?)) GROUP BY runs.id ORDER BY runs.id DESC LIMIT ?",
            (encode(fixtures).decode(), limit),
        )
        return [PastRun(*row) for row in rows]

    def pin_stored(self, result_ids: Iterable[int], *, unpin_others: bool = False) -> bool:
        """Makes each result its fixture's baseline, and says whether that is stored."""
        rows = [(result_id,) for result_id in result_ids]

        def pin(connection: sqlite3.Connection) -> None:
            if unpin_others:
                connection.execute("DELETE FROM pins")
            connection.executemany(f"{_PIN} WHERE id = ?", rows)

        return self._database.write(pin)

    def pin_run(self, run: int) -> bool:
        """Pins the results of a run. Other fixtures keep their baseline. False if nothing was pinned."""
        results = self.in_run(run)
        if not results:
            return False
        return self.pin_stored(results.values())

    def pin_results(self, results: list[FixtureResult]) -> bool:
        """Pins copies of results, whose own run may be unfinished. False if nothing was pinned."""

        def pin(connection: sqlite3.Connection) -> None:
            new = "INSERT INTO runs (started, label, is_snapshot) VALUES (?, 'pinned in the studio', 1)"
            run = connection.execute(new, (time.time(),)).lastrowid
            _insert(connection, run, results, self.agents)
            connection.execute(f"{_PIN} WHERE run = ?", (run,))

        if not results:
            return False
        return self._database.write(pin)

    def prune(self, megabytes: float) -> None:
        """Drops the oldest results past the size. A fixture's previous one goes last; its latest and pinned stay."""
        limit = megabytes * 2**20
        size = sum(total or 0 for (total,) in self._database.query("SELECT sum(bytes) FROM runs"))
        if size > limit:
            self._database.write(lambda connection: _prune(connection, limit))


def _prune(connection: sqlite3.Connection, limit: float) -> None:
    (size,) = connection.execute("SELECT total(bytes) FROM runs").fetchone()
    last_run = None
    for result_id, run, is_previous, result_size in connection.execute(_PRUNABLE).fetchall():
        if is_previous and size <= limit:
            break
        if run != last_run and size <= limit * _SHARE_LEFT_BY_PRUNING:
            break
        connection.execute("DELETE FROM results WHERE id = ?", (result_id,))
        connection.execute("UPDATE runs SET bytes = bytes - ?, is_trimmed = 1 WHERE id = ?", (result_size, run))
        size -= result_size
        last_run = run
    connection.execute("DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM results WHERE run = runs.id)")
    _drop_unused_agents(connection)
