"""Reads users' files and records who read what. That record is the dependency graph."""

import glob
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from studio.domain import limits
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import Problem, StudioError
from studio.loading.discovery import relative

if TYPE_CHECKING:  # The UI reads files too, and starts sooner without Pydantic.
    from studio.domain.suite import Suite


_NEVER_SOURCE = (".pyc", ".log", ".swp", ".tmp", "~")
_SEVERAL_VERSIONS = -1
"""In place of a digest, when one dependent saw a file both before and after a change. No digest is negative."""
_FOLDER = 0
_NEVER_LISTED = (*_NEVER_SOURCE, "__pycache__", ".studio", ".DS_Store")


class Dependent(NamedTuple):
    """Something that was made from files, and is out of date when one of them changes."""

    kind: Literal["project", "suite", "fixture", "table", "sharedCode", "agentCode"]
    key: str
    """The project's root, the fixture's id, or else the suite's folder."""
    root: str
    variant: str | None = None
    """Each variant of a suite has its own suite and its own agent's code. For `sharedCode`, it is the module."""

    @classmethod
    def of_suite(cls, kind: Literal["suite", "agentCode"], suite: "Suite") -> "Dependent":
        return cls(kind, suite.folder, suite.project.root, suite.variant)

    @classmethod
    def fixture(cls, file: FixtureFile) -> "Dependent":
        return cls("fixture", file.id, file.root)

    @classmethod
    def table(cls, file: FixtureFile) -> "Dependent":
        """The rows of a fixture, which can be out of date one by one."""
        return cls("table", file.id, file.root)

    def goes_with(self, other: "Dependent") -> bool:
        """Whether it is out of date whenever `other` is."""
        return self == other or (other.kind == "project" and self.root == other.root)


def read_bytes(path: str) -> bytes:
    """Raises OSError, also for what is too large or is no regular file."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode) and not os.access(path, os.R_OK):
        raise OSError(0, "it is a folder that cannot be listed")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "it is not a file")
    if status.st_size > limits.FILE_BYTES:
        raise OSError(0, f"it is larger than the limit of {limits.FILE_BYTES // 2**20} MB")
    with open(path, "rb", buffering=0) as file:
        return file.read()


def decode_text(data: bytes, name: str) -> str:
    """Raises StudioError, at the line of the first bad byte, for anything but UTF-8 text."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        offset = error.start
    else:
        offset = data.find(0)
        if offset < 0:
            return text
    message = "this is not UTF-8 text (it may be UTF-16 or a legacy encoding). Save the file as UTF-8"
    raise StudioError(Problem(message, name, data.count(b"\n", 0, offset) + 1))


def listing_of(folder: str) -> str:
    """The path that stands for the names in a folder."""
    return os.path.join(folder, "")


def digest_bytes(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=7).digest())


def digest_of(path: str) -> int | None:
    """The same in every process, and None for what is missing. A file too large to read is known by size and time."""
    with suppress(OSError, ValueError):
        if path.endswith(os.sep):
            names = sorted(name for name in os.listdir(path) if not name.endswith(_NEVER_LISTED))
            return digest_bytes(os.fsencode("/".join(names)))
        return digest_bytes(read_bytes(path))
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _FOLDER
        if stat.S_ISREG(status.st_mode):
            return digest_bytes(f"{status.st_size} {status.st_ctime_ns}".encode())
    return None


def _matching(pattern: str) -> tuple[str, ...]:
    if pattern.endswith("**"):
        pattern += "/*"  # Before Python 3.13, a final `**` alone would match only folders.
    paths = glob.glob(pattern, recursive=True)
    return tuple(sorted(path for path in paths if os.path.isfile(path) and not path.endswith(_NEVER_SOURCE)))


class FileTracker:
    """Knows which version of which file each dependent was made from, and so what a change puts out of date."""

    def __init__(self, unsaved: dict[str, str] | None = None) -> None:
        """`unsaved` stands in for files on disk, to validate text as it is typed."""
        self._unsaved = unsaved or {}
        self._digests: defaultdict[str, dict[Dependent, int | None]] = defaultdict(dict)
        self._listings: defaultdict[str, dict[Dependent, tuple[str, ...]]] = defaultdict(dict)
        self._read_by: defaultdict[Dependent, set[str]] = defaultdict(set)
        self._expired: set[Dependent] = set()
        self._missed: set[str] = set()
        self.private: set[str] = set()
        """What only users' Python has read, outside the project or hidden in it. It may hold credentials."""
        self.on_new_path: Callable[[str], None] = lambda path: None

    @property
    def paths(self) -> Iterable[str]:
        return self._digests.keys()

    def record(self, path: str, dependent: Dependent, digest: int | None) -> None:
        """Notes that `dependent` saw this version of a file. A digest of None means that it was missing."""
        self._start_reading(dependent)
        is_new = path not in self._digests
        if self._digests[path].setdefault(dependent, digest) != digest:
            self._digests[path][dependent] = _SEVERAL_VERSIONS
        self._read_by[dependent].add(path)
        if is_new:
            self.on_new_path(path)

    def hand_over(self, path: str, reader: Dependent, heir: Dependent) -> None:
        """From now on, a change to the file puts `heir` out of date in place of `reader`."""
        if reader in self._digests.get(path, ()):
            self._read_by[reader].discard(path)
            self.record(path, heir, self._digests[path].pop(reader))

    def _start_reading(self, dependent: Dependent) -> None:
        if dependent in self._expired:
            self.forget(dependent)

    def read(self, path: str, dependent: Dependent) -> str:
        """The file's text with Unix line ends, recorded as read by `dependent`. Raises StudioError."""
        if path in self._unsaved:
            return self._unsaved[path].replace("\r\n", "\n")
        text = decode_text(self.read_data(path, dependent), relative(path, dependent.root))
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def read_data(self, path: str, dependent: Dependent) -> bytes:
        try:
            data = read_bytes(path)
        except OSError as error:
            self.depend_on(path, dependent)
            reason = "its name is not UTF-8" if "\ufffd" in path else error.strerror
            raise StudioError(Problem(f"cannot read this file: {reason}", relative(path, dependent.root), 1)) from None
        self.record(path, dependent, digest_bytes(data))
        return data

    def depend_on(self, path: str, dependent: Dependent) -> int | None:
        """Records a file, present or not, and gives its digest."""
        digest = digest_of(path)
        self.record(path, dependent, digest)
        return digest

    def note_if_private(self, path: str, root: str) -> None:
        if not self.knows(path) and f"{os.sep}." in os.sep + os.path.relpath(path, root):
            self.private.add(path)

    def note_missed_change(self, path: str, dependent: Dependent) -> None:
        """For a file that changed after `dependent` read it, and before that was recorded."""
        self.record(path, dependent, _SEVERAL_VERSIONS)
        self._missed.add(path)

    def take_missed_changes(self) -> set[str]:
        missed = self._missed
        self._missed = set()
        return missed

    def accept(self, path: str) -> None:
        """For a file that users' code wrote: its present content puts none of that code's results out of date."""
        digests = self._digests.get(path, {})
        readers = [dependent for dependent in digests if dependent.kind not in ("project", "table")]
        if readers:
            digests.update(dict.fromkeys(readers, digest_of(path)))

    def exists(self, path: str, dependent: Dependent) -> bool:
        self.depend_on(path, dependent)
        return os.path.isfile(path)

    def matching(self, folder: str, pattern: str, dependent: Dependent) -> tuple[str, ...]:
        """Records a glob, so that a file that comes to match it is a change too."""
        pattern = os.path.join(glob.escape(folder), pattern)
        self._start_reading(dependent)
        is_new = pattern not in self._listings
        paths = _matching(pattern)
        self._listings[pattern][dependent] = paths
        self._read_by[dependent].add(pattern)
        if is_new:
            self.on_new_path(pattern)
        return tuple(map(os.path.normpath, paths))

    def globbed_folders(self) -> set[str]:
        """The folders in which a new file could come to match a recorded glob."""
        folders: set[str] = set()
        for pattern in self._listings:
            for part in Path(pattern).parents:
                folders.update(os.path.normpath(path) for path in glob.glob(f"{part}/", recursive=True))
        return folders

    def expire(self, dependent: Dependent) -> None:
        """Drops its record at its next read. Until then its files stay watched, in case its run is cancelled."""
        self._expired.add(dependent)

    def forget(self, dependent: Dependent) -> None:
        """Drops the record of all that `dependent` has read."""
        self._expired.discard(dependent)
        for key in self._read_by.pop(dependent, ()):
            for record in (self._digests, self._listings):
                with suppress(KeyError):
                    del record.get(key, {})[dependent]

    def read_by(self, dependent: Dependent) -> set[str]:
        return self._read_by.get(dependent, set())

    def seen_by(self, dependent: Dependent) -> dict[str, int | None]:
        """The digest of each file, as `dependent` read it."""
        paths = self.read_by(dependent)
        return {path: self._digests[path][dependent] for path in paths if dependent in self._digests.get(path, ())}

    def knows(self, path: str) -> bool:
        return path in self._digests

    def readers_of(self, path: str) -> Iterable[Dependent]:
        return self._digests.get(path, {}).keys()

    def outdated_readers(self, path: str) -> set[Dependent]:
        """Those who saw other content than `path` has now."""
        now = digest_of(path)
        return {dependent for dependent, digest in self._digests.get(path, {}).items() if digest != now}

    def take_change(self, path: str) -> set[Dependent]:
        """Like `outdated_readers`, but it tells of each change only once."""
        digests = self._digests.get(path)
        if not digests:
            return set()
        now = digest_of(path)
        outdated = {dependent for dependent, digest in digests.items() if digest != now}
        digests.update(dict.fromkeys(outdated, now))
        return outdated

    def take_glob_changes(self) -> set[Dependent]:
        """Those whose globs match other files than they did. It tells of each change only once."""
        outdated: set[Dependent] = set()
        for pattern, listings in self._listings.items():
            now = _matching(pattern)
            dependents = [dependent for dependent, paths in listings.items() if paths != now]
            listings.update(dict.fromkeys(dependents, now))
            outdated.update(dependents)
        return outdated
