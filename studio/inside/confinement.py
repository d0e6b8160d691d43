"""Keeps a side of a comparison in its temporary copy, and asks the studio for what has not been copied yet.

`confinement.cjs` does the same in Node. `features/compare/trees.py` makes the copy.
"""

from __future__ import annotations

import errno
import json
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from .patching import on_audit

SIDE = "STUDIO_SIDE"
PACKAGE_FOLDERS = ("node_modules", "site-packages", "dist-packages", ".venv", "venv")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGING_A_FILE = ("os.truncate", "os.chmod", "os.chown", "os.utime")
_CHANGING_NAMES = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "shutil.rmtree": [(0, -1)],
}
"""For each audit event, the positions of each path and of the descriptor of the folder that it is relative to."""
_POLL_SECONDS = 0.005
_real_path = os.path.realpath
_HOOK = os.path.dirname(_real_path(__file__))


def _is_under(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _as_path(given: Any) -> str | None:
    with suppress(OSError, TypeError, ValueError):
        return os.path.join(os.getcwd(), os.fsdecode(given))
    return None


class Confinement:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._own: str = settings["own"]
        self._top: str = settings["top"]
        self._temp: str = settings["temp"]
        self._dotfiles: str = settings["dotfiles"]
        self._shared: list[str] = ["/dev", "/proc", *settings["caches"]]
        self._files = os.path.join(self._own, "files")
        self._later = os.path.join(self._own, "later")

    def start(self) -> None:
        # An editable install puts folders of the working tree there.
        sys.path[:] = [self._moved(each) if self._is_users(each) else each for each in sys.path]
        sys.meta_path.insert(0, self)
        on_audit(["open"], self._opening)
        on_audit(["os.listdir", "os.scandir", "os.chdir"], self._listing)
        on_audit([*_CHANGING_A_FILE, *_CHANGING_NAMES], self._changing)
        on_audit(["sqlite3.connect"], self._connecting)
        on_audit(["subprocess.Popen", "os.system"], self._starting)
        expand = os.path.expanduser

        def expanduser(path: Any) -> Any:
            expanded = expand(path)
            if isinstance(expanded, str) and expanded != os.fspath(path) and not _is_under(expanded, self._own):
                expanded = self._moved(expanded)
                self.fetch(expanded)
            return expanded

        def realpath(path: Any, **options: Any) -> Any:
            self.fetch(path)
            return _real_path(path, **options)

        os.path.expanduser = expanduser
        os.path.realpath = realpath  # type: ignore[assignment]

    def _is_installed(self, path: str) -> bool:
        python = _real_path(sys.prefix)
        is_of_python = _is_under(path, python) and not _is_under(self._top, python)
        return is_of_python or _is_under(path, _HOOK) or not set(PACKAGE_FOLDERS).isdisjoint(path.split(os.sep))

    def _is_users(self, path: str) -> bool:
        real = _real_path(path)
        return _is_under(real, self._top) and not _is_under(real, self._own) and not self._is_installed(real)

    def _moved(self, path: str) -> str:
        drive, rest = os.path.splitdrive(_real_path(path))
        return self._files + (os.sep + drive.rstrip(":") if drive else "") + rest

    def fetch(self, given: Any) -> None:
        """Waits until no placeholder is on the way to this path."""
        path = _as_path(given)
        asked = None
        while path and (real := _real_path(path)) != asked and _is_under(real, self._later):
            asked = real
            request = os.path.join(self._own, "wanted", os.urandom(8).hex())
            os.symlink(self._files + real[len(self._later) :], request)
            while os.path.lexists(request):
                time.sleep(_POLL_SECONDS)

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        """Python's importer looks at files without an audit event."""
        for folder in path or sys.path:
            if isinstance(folder, str) and (not os.path.isabs(folder) or _is_under(folder, self._own)):
                stem = os.path.join(folder, name.rpartition(".")[2])
                for each in (folder, stem, f"{stem}.py"):
                    self.fetch(each)

    def _refuse(self, action: str, real: str) -> None:
        message = f"the agent {action} {real}, which is outside its side's copy. Use a relative path, or one from .env"
        # Libraries and package managers make do where their own files are read-only.
        is_a_tools = real.startswith(self._dotfiles) and not _is_under(real, self._top)
        if not is_a_tools and not self._is_installed(real):
            with open(os.path.join(self._own, "refusal"), "a", encoding="utf-8", errors="replace") as file:
                file.write(f"{message}\n")
        raise PermissionError(errno.EACCES, message)

    def _check_write(self, real: str) -> None:
        is_the_studios = _is_under(real, self._own) or real.startswith(os.path.join(self._temp, "studio-journal-"))
        if is_the_studios or "__pycache__" in real.split(os.sep):
            return
        is_scratch = os.path.dirname(real) in (self._temp, "/tmp", "/private/tmp") and not os.path.isdir(real)
        is_shared = is_scratch or any(_is_under(real, folder) for folder in self._shared)
        if _is_under(real, self._top) or not is_shared:
            self._refuse("would write to", real)

    def _write(self, given: Any) -> None:
        if path := _as_path(given):
            self.fetch(path)
            self._check_write(_real_path(path))

    def _opening(self, event: str, args: tuple[Any, ...]) -> None:
        if args[2] & _WRITING:
            self._write(args[0])
        else:
            self.fetch(args[0])

    def _listing(self, event: str, args: tuple[Any, ...]) -> None:
        folder = _as_path("." if args[0] is None else args[0])
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        if not folder or caller == __name__ or "importlib" in caller or caller.startswith(f"{__package__}."):
            return
        self.fetch(folder)
        if event != "os.chdir" and _is_under(folder, self._own):
            with suppress(OSError):
                for name in os.listdir(folder):  # A placeholder would be listed as neither a file nor a folder.
                    self.fetch(os.path.join(folder, name))

    def _changing(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _CHANGING_A_FILE:
            self._write(args[0])
            return
        for position, descriptor in _CHANGING_NAMES[event]:
            path = _as_path(args[position])
            # Below a descriptor, it is `rmtree` at work, whose own event has been checked.
            if not path or (isinstance(args[descriptor], int) and args[descriptor] >= 0):
                continue
            folder, name = os.path.split(path.rstrip(os.sep))
            if folder != os.path.join(self._own, "wanted"):
                self.fetch(path)
            if event != "os.mkdir" or not os.path.lexists(path):
                self._check_write(os.path.normpath(os.path.join(_real_path(folder), name)))

    def _connecting(self, event: str, args: tuple[Any, ...]) -> None:
        path = os.fsdecode(args[0])
        options = ""
        if path.startswith("file:"):
            options = urlsplit(path).query
            path = unquote(urlsplit(path).path)
        if "mode=ro" in options:
            self.fetch(path)
        elif path not in ("", ":memory:") and "mode=memory" not in options:
            self._write(path)

    def _starting(self, event: str, args: tuple[Any, ...]) -> None:
        """What another program does with a path cannot be seen."""
        command = args[0] if event == "os.system" else args[1]
        parts = command if isinstance(command, (list, tuple)) else [command]
        words = [word for part in parts for word in re.split(r"""[\s'"<>=;|&]+""", os.fsdecode(part))]
        if event != "os.system" and args[2]:
            words.append(os.fsdecode(args[2]))
        for word in filter(None, words):
            self.fetch(word)
            if os.path.isabs(word) and self._is_users(word) and not self._is_installed(word):
                self._refuse("starts a program with", _real_path(word))


_current: list[Confinement] = []


def confine() -> None:
    """Does nothing but in a side's process, and there only once."""
    if SIDE in os.environ and not _current:
        _current.append(Confinement(json.loads(os.environ[SIDE])))
        _current[0].start()


def fetch(path: Any) -> None:
    """For a use of a file that raises no audit event."""
    for confinement in _current:
        confinement.fetch(path)
