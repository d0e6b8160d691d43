"""The hosts of scorers, patchers, schemas and environments, and the files that they read for each fixture."""

import json
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from studio.agents.processes import host_process
from studio.agents.processes.host_process import HostProcess, start_shared_process
from studio.agents.processes.journals import JournalReader, Journals, Observation, Readings
from studio.agents.python.hosts import ImportRecord, Pool, PythonHost
from studio.domain.suite import Suite
from studio.domain.values import Json
from studio.inside.files import stamp_of
from studio.loading.files import Dependent, FileTracker, digest_of

T = TypeVar("T")
_LEAST_ROOM_FOR_SHARED = 8
"""Each module has hosts of its own, and they should not push each other out at a low `concurrency`."""

STATE_PREFIX = "studio-state-"
"""Of the temporary folders in which states wait for scorers."""


class SharedJournal(JournalReader):
    """What an import has read counts for every use of the process. Anything else counts for one."""

    def __init__(self, files: FileTracker, journals: Journals, readings: Readings) -> None:
        super().__init__(files, readings, [], journals.packages)
        self._journals = journals
        self._reader = readings.dependent
        self._is_importing = False
        self._starts_programs = False
        self._imported: set[str] = set()
        self._used: set[str] = set()
        self._missed: set[str] = set()
        self._digested: dict[str, str] = {}
        """The stamp that goes with each digest."""

    def variables(self) -> dict[str, str]:
        settings = self._file_settings(os.path.join(tempfile.gettempdir(), STATE_PREFIX))
        settings["mayFork"] = host_process.CAN_FORK
        return {**self._packages.variables, "STUDIO_SHARED": json.dumps(settings)}

    @contextmanager
    def serving(self, reader: Dependent) -> Iterator[None]:
        self._reader = reader
        self._used = set()
        started = time.time_ns()
        with self._journals.conversing(self, Observation(self.readings)):
            for path in self._imported:
                self._record_for(reader, path)
            try:
                yield
            finally:
                self.catch_up()
                if self._starts_programs:
                    self._find_unseen_writes(started)

    def _take_note(self, kind: str, subject: str, stamp: str) -> None:
        if kind == "read":
            self._unrecorded.append((subject, stamp))
            (self._imported if self._is_importing else self._used).add(subject)
        elif kind == "wrote":
            self.note_write(subject)
        elif kind == "spawned":
            self._starts_programs = True
        else:
            self._is_importing = kind == "importing"

    def _record(self, path: str, stamp: str) -> None:
        owner = self.readings.dependent
        if self._digested.get(path) != stamp:
            self._digests[path] = digest_of(path)
            self._digested[path] = stamp
            if stamp_of(path) != stamp:
                self._missed.add(path)
            self._files.note_if_private(path, owner.root)
            if not self.readings.is_outdated:
                self._record_for(owner, path)
        self._record_for(self._reader, path)

    def _record_for(self, reader: Dependent, path: str) -> None:
        self._files.record(path, reader, self._digests[path])
        if path in self.readings.written:
            self._files.accept(path)
        elif path in self._missed:
            self._files.note_missed_change(path, reader)

    def _find_unseen_writes(self, started: int) -> None:
        """A program writes unseen. Its files show by changing in run after run."""
        for path in self._used | self._imported:
            with suppress(OSError):
                changed = os.stat(path).st_ctime_ns
                if changed >= started and not path.endswith(".py") and self._journals.is_restless(path, changed):
                    self.note_write(path)


class _WornOut(Exception):
    """A host cannot import its module once more."""


class SharedHost(PythonHost):
    def __init__(self, process: HostProcess, imports: ImportRecord, journal: SharedJournal) -> None:
        super().__init__(process, imports)
        self.journal = journal
        self.starts_afresh = True

    async def _answer(self, request: Json) -> dict[str, Json]:
        request["afresh"] = self.starts_afresh
        self.starts_afresh = False
        message = await super()._answer(request)
        if "contradicted" in message:
            raise _WornOut
        self.journal.catch_up()
        return message


class SharedPool(Pool[SharedHost]):
    """For one module with scorers, patchers or environments, or for all of a suite's schemas."""

    def __init__(
        self,
        suite: Suite,
        imports: ImportRecord,
        of_its_kind: "Iterable[SharedPool]",
        new_journal: Callable[[Readings], SharedJournal],
    ) -> None:
        super().__init__(suite, imports, of_its_kind)
        self._room = max(self._concurrency, _LEAST_ROOM_FOR_SHARED)
        self._readings = Readings(imports.owner)
        self._new_journal = new_journal

    @asynccontextmanager
    async def use(
        self, reader: Dependent, log: Callable[[str], None], start: Callable[[PythonHost], Awaitable[T]]
    ) -> AsyncIterator[T]:
        """Gives what `start` makes of a host in which nothing is left of earlier uses."""
        while True:
            async with self.lease(log) as host:
                host.starts_afresh = True
                with host.journal.serving(reader):
                    try:
                        started = await start(host)
                    except _WornOut:
                        continue
                    yield started
                    return

    async def retire(self) -> None:
        self._readings.is_outdated = True
        await super().retire()

    def _wants_another(self, now: str | None, has_waited: bool) -> bool:
        """Quick calls share one process. More start one at a time, since imports can be heavy."""
        if not self._hosts:
            return True
        return has_waited and all(host.has_imported for host in self._hosts)

    async def _new_host(self, now: str | None) -> SharedHost:
        journal = self._new_journal(self._readings)
        process = await start_shared_process(self._suite.project, journal, journal.variables())
        return SharedHost(process, self._imports, journal)
