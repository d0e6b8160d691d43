"""Notes in a journal the files that an agent reads, looks for and writes, and the folders that it lists."""

from __future__ import annotations

import importlib
import json
import os
import re
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .confinement import fetch
from .patching import Unbound, on_audit

PACKAGES_JOURNAL = "STUDIO_PACKAGES"
"""While the studio watches, this variable names the journal of installed modules."""
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_CHANGING = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.truncate": 1, "os.rename": 2}
"""For each audit event, how many of its first arguments are paths."""
_WRITING_SQL = r"(?i)\b(insert|update|delete|replace|create|drop|alter|vacuum|journal_mode|user_version)\b"
_real_stat = os.stat
own_modules: set[str] = set()
"""The names under which the user's files have been imported."""


class JournalWriter:
    """The file in which an agent's processes note what they do. It outlasts a crash."""

    def __init__(self, path: str) -> None:
        self.path = path

    def note(self, kind: str, subject: str = "", stamp: str = "") -> None:
        """It opens the file each time, since the agent may close descriptors that it does not know."""
        with suppress(OSError):  # The conversation is over, and the journal has gone.
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, json.dumps([kind, subject, stamp]).encode() + b"\n")
            finally:
                os.close(descriptor)


def stamp_of(path: str) -> str:
    """Tells one version of a file from the next. A path that ends in a separator stands for a folder's listing."""
    try:
        status = _real_stat(path)
    except (OSError, ValueError):
        return "missing"
    if stat.S_ISDIR(status.st_mode) and not path.endswith(os.sep):
        return "folder"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def version_of(path: str) -> str:
    """As `stamp_of`, for an installed file. Installers link those, and each new link changes its `ctime`."""
    return " ".join(stamp_of(path).split()[:2])


def is_same_file(one: str, other: str | None) -> bool:
    try:
        return other is not None and os.path.samestat(_real_stat(one), _real_stat(other))
    except (OSError, ValueError):
        return False


def import_from_source(
    is_own: Callable[[str], object], rewritten: Callable[[str, str], CodeType | None] = lambda path, module: None
) -> None:
    """The one hook on Python's loader. Cached bytecode would hide the read, and can be older than a quick save."""
    cached_code = SourceFileLoader.get_code
    packages = JournalWriter(os.environ.get(PACKAGES_JOURNAL, ""))
    for folder in sys.path:
        if packages.path and os.path.basename(folder) in _PACKAGE_FOLDERS:
            packages.note("read", folder + os.sep)

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        is_users = is_own(loader.path)
        if is_users:
            own_modules.add(name)
        elif packages.path:
            packages.note("read", loader.path, version_of(loader.path))
        if code := rewritten(loader.path, name):
            return code
        if is_users:
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached_code(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_importing(frame: Any) -> bool:
    return _module_of(frame).startswith(("importlib", "_frozen_importlib", f"{__package__}.host.warm_start.libraries"))


class FileObserver:
    def __init__(self, journal: JournalWriter, root: str, system: list[str], ignored: list[str]) -> None:
        """`system` folders count only where they hold the project. `ignored` ones never count."""
        self._journal = journal
        self._packages = os.environ.get(PACKAGES_JOURNAL)
        self._root = os.path.join(root, "")
        pythons = [os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix)]
        self._system = (*system, *pythons)
        self._ignored = (*ignored, *[each for each in pythons if not self._root.startswith(each)])
        self._noted: set[tuple[str, str]] = set()

    def start(self) -> None:
        self._observe_databases()
        self._observe_probes("stat")
        self._observe_probes("access")
        sys.meta_path.append(self)
        on_audit(["open", "os.listdir", "os.scandir", *_CHANGING], self._audit)

    def start_anew(self) -> None:
        """From here on, it notes again what it has noted before."""
        self._noted.clear()

    def ignore(self, path: str | bytes) -> None:
        self._ignored += (os.path.join(os.path.abspath(os.fsdecode(path)), ""),)

    def own_path(self, given: Any) -> str | None:
        """The full path, unless it is part of Python, of a package or of the system."""
        try:
            path = os.path.abspath(os.fsdecode(given))
        except (OSError, TypeError):
            return None
        if path in (self._journal.path, self._packages):
            return None
        as_folder = os.path.join(path, "")
        if as_folder.startswith(self._ignored) or not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep)):
            return None
        if as_folder.startswith(self._system) and not as_folder.startswith(self._root):
            return None
        return path

    def _read(self, given: Any, ending: str = "") -> None:
        path = self.own_path(given)
        if path is None:
            return
        version = (path + ending, stamp_of(path + ending))
        if version not in self._noted:
            self._noted.add(version)
            self._journal.note("read", *version)

    def _wrote(self, given: Any) -> None:
        if path := self.own_path(given):
            self._journal.note("wrote", path)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            flags = args[2]
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._read(args[0])
            if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
                self._wrote(args[0])
        elif event in ("os.listdir", "os.scandir") and not _is_importing(sys._getframe(2)):
            self._read("." if args[0] is None else args[0], os.sep)
        elif event in _CHANGING:
            for path in args[: _CHANGING[event]]:
                self._wrote(path)

    def _observe_probes(self, name: str) -> None:
        """Asking whether a file is there raises no audit event."""
        real = getattr(os, name)

        def probe(path: Any, *args: Any, **keywords: Any) -> Any:
            if keywords.get("dir_fd") is None:
                fetch(path)
                self._read(path)
            return real(path, *args, **keywords)

        replacement = Unbound(probe)
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if real in able:
                able.add(replacement)
        setattr(os, name, replacement)

    def _observe_databases(self) -> None:
        """SQLite opens its files itself, and only a statement shows whether it writes."""
        try:
            sqlite: Any = importlib.import_module("_sqlite3")
        except ImportError:
            return
        real = sqlite.connect

        def connect(database: Any, *args: Any, **keywords: Any) -> Any:
            path = os.fsdecode(database)
            if path.startswith("file:"):
                from urllib.parse import unquote, urlsplit

                path = unquote(urlsplit(path).path)
            if path in ("", ":memory:"):
                return real(database, *args, **keywords)
            path = os.path.abspath(path)
            has_written = False

            def trace(statement: str) -> None:
                nonlocal has_written
                if not has_written and re.search(_WRITING_SQL, statement):
                    has_written = True
                    self._wrote(path)

            fetch(path)
            self._read(path)
            self._read(f"{path}-wal")
            self._wrote(f"{path}-wal")  # Even a reader makes one.
            if stamp_of(path) == "missing":
                self._wrote(path)
            connection = real(database, *args, **keywords)
            connection.set_trace_callback(trace)
            return connection

        sqlite.connect = connect

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        """As the last finder, it hears of each module that is missing. Creating one then counts as a change."""
        importer: Any = sys._getframe(1)
        while importer and _is_importing(importer):
            importer = importer.f_back
        if not importer:
            return
        is_from_own_code = self.own_path(importer.f_globals.get("__file__")) is not None
        if is_from_own_code or _module_of(importer) == "runpy":
            for folder in path or sys.path:
                with suppress(TypeError):
                    stem = os.path.join(folder, name.rpartition(".")[2])
                    self._read(f"{stem}.py")
                    self._read(stem)
