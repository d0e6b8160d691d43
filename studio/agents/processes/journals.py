"""What the studio learns of an agent's own code while it runs, from the journal that its hook writes."""

import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import studio
from studio.agents.processes.backstop import RULES, RefusedConnection
from studio.domain.suite import Suite
from studio.inside.backstop import REAL_TOOL_MARK
from studio.inside.files import PACKAGES_JOURNAL, stamp_of, version_of
from studio.loading.files import Dependent, FileTracker, digest_of, listing_of

_MOST_BYTES = 2**24
_STUDIO = os.path.dirname(studio.__file__)
STARTUP = os.path.join(_STUDIO, "inside", "startup")
NODE_CODE = os.path.join(_STUDIO, "inside", "node")
_INTERRUPTIONS_BY_A_USER = 3
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/private/etc", "/usr", "/lib", "/bin", "/sbin", "/System", "/Library")


def package_stamps(root: str) -> list[str]:
    """Every package manager changes `node_modules` itself when it installs."""
    folders = [Path(root), *Path(root).parents]
    return [stamp_of(os.path.join(folder, "node_modules", "")) for folder in folders]


def _version_now(path: str) -> str:
    return str(digest_of(path)) if path.endswith(os.sep) else version_of(path)


class Packages:
    """The installed modules that users' code has loaded, so that an upgrade while watching counts as a change.

    They are too many for the `FileTracker`, which reads each file. All processes note them in one journal.
    """

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """What has a process write there."""
        self._position = 0
        self._notes: set[bytes] = set()
        self._versions: dict[str, str] = {}

    def start_watching(self) -> None:
        descriptor, self.variables[PACKAGES_JOURNAL] = tempfile.mkstemp(prefix="studio-packages-")
        os.close(descriptor)

    def note(self, path: str) -> None:
        self._versions.setdefault(path, _version_now(path))

    def _catch_up(self) -> None:
        with suppress(KeyError, OSError), open(self.variables[PACKAGES_JOURNAL], "r+b") as journal:
            journal.seek(self._position)
            *notes, unfinished = journal.read().split(b"\n")
            self._position = journal.tell() - len(unfinished)
            for note in set(notes) - self._notes:
                _, path, version = json.loads(note)
                self._versions.setdefault(path, version or _version_now(path))
            self._notes.update(notes)
            if self._position > _MOST_BYTES:  # Each process repeats what the others have noted.
                self._position = journal.truncate(0)

    def take_change(self, is_hurried: bool) -> bool:
        """It tells of each change only once.

        A look at thousands of modules would hold up a save. So a hurried one looks first at their folders, in which an
        installer leaves its mark, and the look that follows each run finds a module that was edited in place.
        """
        self._catch_up()
        earlier = self._versions
        folders = [path for path in earlier if not path.endswith(".py")]
        if is_hurried and all(_version_now(path) == earlier[path] for path in folders):
            return False
        self._versions = {path: _version_now(path) for path in earlier}
        return self._versions != earlier

    def close(self) -> None:
        with suppress(KeyError, OSError):
            os.remove(self.variables.pop(PACKAGES_JOURNAL))


@dataclass(eq=False)
class Readings:
    """The files that a suite's agent has read, since the last change to one of them."""

    dependent: Dependent
    is_outdated: bool = False
    listens: bool = False
    """It has opened a port."""
    written: set[str] = field(default_factory=set)
    """By any of its processes, which may run side by side and share a file."""


@dataclass
class Observation:
    """What one conversation used, beside the gateway."""

    readings: Readings
    digests: dict[str, int | None] = field(default_factory=dict)
    """Of the files that its process has read."""
    refusals: dict[str, RefusedConnection] = field(default_factory=dict)
    """The first of each host that the backstop kept it from."""
    is_observed: bool = False
    """Its language has a hook."""
    is_complete: bool = False
    """It depended on nothing but those files."""

    @property
    def refused_hosts(self) -> list[str]:
        """As `allow` would name each. Telemetry is left out."""
        return [host for host, refusal in self.refusals.items() if not refusal.is_telemetry]

    @staticmethod
    def of_all(parts: "list[Observation]") -> "Observation":
        """What a conversation used, if its turns ran apart."""
        whole = Observation(parts[0].readings)
        whole.is_observed = all(part.is_observed for part in parts)
        whole.is_complete = all(part.is_complete for part in parts)
        for part in parts:
            whole.digests |= part.digests
            whole.refusals = part.refusals | whole.refusals
        return whole


class JournalReader:
    """The notes of one process and its children."""

    def __init__(self, files: FileTracker, readings: Readings, command: list[str], packages: Packages) -> None:
        self._packages = packages
        descriptor, self.path = tempfile.mkstemp(prefix="studio-journal-")
        self._file = os.fdopen(descriptor, "rb")
        self._unfinished_line = b""
        self._files = files
        self.readings = readings
        self.command = command
        self._stamps: dict[str, str] = {}
        self._digests: dict[str, int | None] = {}
        self._unrecorded: list[tuple[str, str]] = []
        self._refusals: dict[str, RefusedConnection] = {}
        self._is_observed = False
        self._is_plain_python = False
        self.has_unseen_inputs = False
        self.has_spawned = False
        self.unreplaced_tool: str | None = None
        """Node has kept another process or thread from loading its `function`."""
        self.written: set[str] = set()
        """The files that the agent writes, and the listings of their folders."""

    def _file_settings(self, *ignored: str) -> dict[str, object]:
        root = self.readings.dependent.root
        return {
            "journal": self.path,
            "root": root,
            "system": [listing_of(folder) for folder in _SYSTEM],
            "ignored": [listing_of(_STUDIO), listing_of(os.path.join(root, ".studio")), *ignored],
        }

    def hooked(self, environment: dict[str, str], offline: bool, *, adapts: bool = False) -> dict[str, str]:
        """The environment in which Python and Node write to this journal. `adapts`: frameworks get adapters."""
        rules = json.loads(environment[RULES])
        settings = self._file_settings() | {"offline": offline, "adapts": adapts, "backstop": rules}
        python_path = filter(None, [STARTUP, environment.get("PYTHONPATH")])
        node_hook = json.dumps(os.path.join(NODE_CODE, "observer.cjs"), ensure_ascii=False)
        return environment | {
            **self._packages.variables,
            "STUDIO_OBSERVER": json.dumps(settings),
            "PYTHONPATH": os.pathsep.join(python_path),
            "NODE_OPTIONS": f"--require {node_hook} {environment.get('NODE_OPTIONS', '')}".strip(),
        }

    def catch_up(self) -> None:
        """Takes in the new notes, and has the files in them watched."""
        *lines, self._unfinished_line = (self._unfinished_line + self._file.read()).split(b"\n")
        for line in lines:
            self._take_note(*json.loads(line))
        for path, stamp in self._unrecorded:
            self._record(path, stamp)
        self._unrecorded = []

    def _take_note(self, kind: str, subject: str, stamp: str) -> None:
        if kind == "read":
            self._stamps.setdefault(subject, stamp)
            self._unrecorded.append((subject, stamp))
        elif kind == "wrote":
            self.note_write(subject)
        elif kind == "started":
            self._is_observed = True
            # A wrapper, such as a shell script, may have read anything before it started Python.
            arguments = json.loads(subject)[1:]
            if arguments and arguments == self.command[1:]:
                self._is_plain_python = True
        elif kind == "unreplaced":
            self.unreplaced_tool = subject
        elif kind in ("refused", "telemetry"):
            self._refusals.setdefault(subject, RefusedConnection(subject, stamp, is_telemetry=kind == "telemetry"))
            self.has_unseen_inputs |= kind == "refused"
        else:
            self.has_unseen_inputs = True
            if kind == "listened":
                self.readings.listens = True
            if kind == "spawned":
                self.has_spawned = True

    def mark_real_tools(self, are_running: bool) -> None:
        """Tells each of its processes whether a `passthrough` tool may be at work."""
        mark = Path(self.path + REAL_TOOL_MARK)
        if are_running:
            mark.touch()
        else:
            mark.unlink(missing_ok=True)

    def note_write(self, path: str) -> None:
        paths = {path, listing_of(path), listing_of(os.path.dirname(path))}
        self.written |= paths
        self.readings.written |= paths

    def _record(self, path: str, stamp: str) -> None:
        if self.readings.is_outdated:
            return
        dependent = self.readings.dependent
        self._digests[path] = self._files.depend_on(path, dependent)
        if path in self.readings.written:
            self._files.accept(path)
        elif stamp_of(path) != stamp:
            self._files.note_missed_change(path, dependent)

    def paths_read(self) -> list[str]:
        if not self._file.closed:
            self.catch_up()
        return list(self._stamps)

    def is_current(self) -> bool:
        """Whether every file that it has read is as it was then."""
        self.catch_up()
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def end_conversation(self, observation: Observation) -> None:
        """Fills in `observation`. What the agent has written up to now is no change."""
        self.catch_up()
        for path in self.written:
            self._files.accept(path)
            if path in self._stamps and stamp_of(path) != self._stamps[path]:
                self.has_unseen_inputs = True  # It keeps state there, so another run would start from elsewhere.
        observation.digests = dict(self._digests)
        observation.refusals = self._refusals
        observation.is_observed = self._is_observed
        observation.is_complete = self._is_plain_python and not self.has_unseen_inputs
        self._refusals = {}
        self.mark_real_tools(False)

    def close(self) -> None:
        self._file.close()
        with suppress(OSError):
            os.remove(self.path)


class Journals:
    """The journals of a session's agents. It tells their own writes from a user's edits."""

    def __init__(self, files: FileTracker, offline: bool) -> None:
        self.offline = offline
        self.packages = Packages()
        self._files = files
        self._readings: dict[Dependent, Readings] = {}
        self._conversing: set[JournalReader] = set()
        self._interruptions: Counter[str] = Counter()
        self._changes_in_runs: defaultdict[str, set[int]] = defaultdict(set)

    def readings(self, suite: Suite) -> Readings:
        dependent = Dependent.of_suite("agentCode", suite)
        return self._readings.setdefault(dependent, Readings(dependent))

    def forget(self, reader: Dependent) -> None:
        for dependent in list(self._readings):
            if dependent.goes_with(reader):
                self._readings.pop(dependent).is_outdated = True
                self._files.expire(dependent)

    def new_journal(self, readings: Readings, command: list[str]) -> JournalReader:
        return JournalReader(self._files, readings, command, self.packages)

    @contextmanager
    def conversing(self, journal: JournalReader, observation: Observation) -> Iterator[None]:
        self._conversing.add(journal)
        try:
            yield
        finally:
            self._conversing.remove(journal)
            journal.end_conversation(observation)

    def edits_among(self, paths: set[str]) -> set[str]:
        """Leaves out what running agents write, and adds what changed after one of them had read it."""
        edits = paths | {listing_of(os.path.dirname(path)) for path in paths}
        for journal in self._conversing:
            journal.catch_up()
        edits |= self._files.take_missed_changes()
        spawning = [journal for journal in self._conversing if journal.has_spawned]
        for path in self._keep_changing(edits, is_suspected=bool(spawning)):
            for journal in spawning:
                journal.note_write(path)
        for journal in self._conversing:
            edits -= journal.written
        return edits

    def is_restless(self, path: str, changed: int) -> bool:
        """Takes the time of a change that came while a program of users' shared code may have been running."""
        self._changes_in_runs[path].add(changed)
        return len(self._changes_in_runs[path]) > _INTERRUPTIONS_BY_A_USER

    def _keep_changing(self, paths: set[str], is_suspected: bool) -> list[str]:
        """A program that an agent starts writes unseen. Its files show by changing in run after run."""
        restless = []
        for path in filter(self._files.knows, paths):
            readers = self._files.outdated_readers(path)
            if not readers or any(reader.kind != "agentCode" for reader in readers):
                continue
            if is_suspected:
                self._interruptions[path] += 1
            else:
                del self._interruptions[path]
            if self._interruptions[path] > _INTERRUPTIONS_BY_A_USER:
                restless.append(path)
        return restless
