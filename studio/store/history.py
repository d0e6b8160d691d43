"""Earlier runs and their results."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from studio.domain.events import turns_of
from studio.domain.results import FixtureResult, PastResult
from studio.domain.values import encode
from studio.store.database import Database

_decode = msgspec.json.Decoder(FixtureResult).decode
_ROW_BYTES = 120


class PastRun(msgspec.Struct):
    id: int
    started: float
    label: str
    pinned: bool
    fixtures: int
    passed: int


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
    for trial in result.trials:
        spans: dict[int | None, tuple[int, int]] = {None: (0, len(trial.events) - 1)}
        if any(check.turn is not None for check in trial.checks):
            spans |= {turn.index: (turn.first_event, turn.last_event) for turn in turns_of(trial.events)}
        for check in trial.checks:
            scored = (check.name, check.kind, check.score, check.passed)
            yield result_id, trial.index, trial.thread_id, check.turn, *scored, *spans.get(check.turn, (None, None))


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, run: OpenRun) -> None:
        """Writes the run's pending results."""

        def insert(connection: sqlite3.Connection) -> None:
            # Another process may have pruned the run since its last results.
            found = connection.execute(
                "SELECT id FROM runs WHERE label = ?" if run.is_shared else "SELECT id FROM runs WHERE id = ?",
                (run.label if run.is_shared else run.id,),
            ).fetchone()
            new = "INSERT INTO runs (started, label) VALUES (?, ?)"
            run.id = found[0] if found else connection.execute(new, (run.started, run.label)).lastrowid
            scores: list[tuple[object, ...]] = []
            size = 0
            for result in run.pending:
                body = zlib.compress(encode(result), 1)
                values = (run.id, result.id, result.verdict, result.score, result.model, body)
                inserted = connection.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
                scores += _score_rows(inserted.lastrowid, result)
                size += len(body) + _ROW_BYTES
            connection.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", scores)
            connection.execute(
                "UPDATE runs SET bytes = bytes + ? WHERE id = ?", (size + _ROW_BYTES * len(scores), run.id)
            )

        if run.pending:
            self._database.write(insert)
            run.pending = []

    def _results(self, where: str, *parameters: object) -> list[FixtureResult]:
        results = []
        for (body,) in self._database.query(f"SELECT body FROM results WHERE {where}", parameters):
            try:
                results.append(_decode(zlib.decompress(body)))
            except (zlib.error, msgspec.DecodeError):
                continue  # One damaged row should not hide the rest.
        return results

    def results_of(self, run: int) -> list[FixtureResult]:
        return self._results("run = ? ORDER BY fixture", run)

    def result(self, result_id: int) -> FixtureResult | None:
        return next(iter(self._results("id = ?", result_id)), None)

    def last_graded(self, fixture: str) -> FixtureResult | None:
        return next(iter(self._results("fixture = ? AND verdict != 'error' ORDER BY id DESC LIMIT 1", fixture)), None)

    def of_fixture(self, fixture: str) -> list[PastResult]:
        """Newest first."""
        rows = self._database.query(
            "SELECT results.id, run, started, verdict, score, model, pinned FROM results JOIN runs ON runs.id = run "
            "WHERE fixture = ? ORDER BY results.id DESC",
            (fixture,),
        )
        return msgspec.convert(rows, list[PastResult], strict=False)

    def runs(self, limit: int) -> list[PastRun]:
        """The newest runs and the pinned one, newest first."""
        rows = self._database.query(
            "SELECT runs.id, started, label, pinned, count(*), sum(verdict = 'passed') FROM runs "
            "JOIN results ON run = runs.id WHERE pinned OR runs.id IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?) "
            "GROUP BY runs.id ORDER BY runs.id DESC",
            (limit,),
        )
        return [PastRun(*row) for row in rows]

    def pin(self, run: int | None) -> bool:
        """Makes `run` the only baseline."""
        return self._database.write(lambda connection: connection.execute("UPDATE runs SET pinned = id IS ?", (run,)))

    def prune(self, megabytes: float) -> None:
        """Drops the oldest runs past the size, but never the newest or the pinned one."""
        limit = megabytes * 2**20
        if sum(size or 0 for (size,) in self._database.query("SELECT sum(bytes) FROM runs WHERE NOT pinned")) > limit:
            sql = (
                "DELETE FROM runs WHERE id < (SELECT max(id) FROM runs) AND id IN (SELECT id FROM "
                "(SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS size FROM runs WHERE NOT pinned) WHERE size > ?)"
            )
            self._database.write(lambda connection: connection.execute(sql, (limit,)))
