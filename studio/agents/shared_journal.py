"""The files that scorers, patchers, schemas and environments read, and the fixtures for which they read them."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from studio.agents.observing import Journal, Observation, Observer, Readings
from studio.inside.files import stamp_of
from studio.loading.files import Dependent, FileTracker, digest_of

STATE_PREFIX = "studio-state-"
"""Of the temporary folders in which states wait for scorers."""


class SharedJournal(Journal):
    """What an import has read counts for every use of the process. Anything else counts for one."""

    def __init__(self, files: FileTracker, observer: Observer, readings: Readings) -> None:
        super().__init__(files, readings, [], observer.packages)
        self._observer = observer
        self._reader = readings.dependent
        self._is_importing = False
        self._starts_programs = False
        self._imported: set[str] = set()
        self._used: set[str] = set()
        self._missed: set[str] = set()
        self._digested: dict[str, str] = {}
        """The stamp that goes with each digest."""

    def variables(self, may_fork: bool) -> dict[str, str]:
        settings = self._file_settings(os.path.join(tempfile.gettempdir(), STATE_PREFIX)) | {"mayFork": may_fork}
        return {**self._packages.variables, "STUDIO_SHARED": json.dumps(settings)}

    @contextmanager
    def serving(self, reader: Dependent) -> Iterator[None]:
        self._reader = reader
        self._used = set()
        started = time.time_ns()
        with self._observer.conversing(self, Observation(self.readings)):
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
                if changed >= started and not path.endswith(".py") and self._observer.is_restless(path, changed):
                    self.note_write(path)
