"""A temporary, private copy of the working tree, in which some files hold something else."""

import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from studio.domain.problems import StudioError
from studio.domain.values import dumps
from studio.features.compare.versions import Version, is_within
from studio.inside.confinement import PACKAGE_FOLDERS, SIDE
from studio.loading.documents import Document

_LEFT_OUT = (".git", ".studio", "__pycache__")
_PACKAGE_STORES = (".bin", ".pnpm", ".store", ".deno", ".bun")
"""Whatever else in node_modules starts with a dot is a cache, or is generated."""
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/System", "/Library")
_CACHES = ("~/.cache", "~/.npm", "~/Library/Caches")
_MOST_BYTES_AHEAD = 2**25
_MOST_FILES_AHEAD = 2000
_BYTES_WORTH_A_NOTICE = 2**28
_POLL_SECONDS = 0.01
_FICLONE = 0x40049409


def _is_installed(path: str) -> bool:
    folder, name = os.path.split(path)
    parent = Path(folder)
    if parent.name == "node_modules":
        return name in _PACKAGE_STORES or not name.startswith((".", "@"))
    if parent.name.startswith("@") and parent.parent.name == "node_modules":
        return True
    return name == "site-packages" or any(os.path.exists(f"{path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


def _injected_packages(root: str) -> dict[str, str]:
    """pnpm installs some packages of a workspace as copies of the working tree's. Gives the folder of each copy."""
    sources: dict[str, str] = {}
    for folder in (Path(root), *Path(root).parents):
        with suppress(OSError, StudioError):
            record = folder / "node_modules" / ".modules.yaml"
            listed = Document(str(record), record.read_text("utf-8")).parse() or {}
            for source, copies in listed.get("injectedDeps", {}).items():
                sources |= {str(folder / copy): os.path.normpath(folder / source) for copy in copies}
    return sources


def _may_hold_data(path: str) -> bool:
    """Not the path of a URL, a program or a part of the system."""
    folder = os.path.dirname(path.rstrip(os.sep))
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    is_on_disk = os.path.exists(path) or (folder not in ("", os.sep) and os.path.isdir(folder))
    return bool(folder) and is_on_disk and not is_program and not path.startswith(_SYSTEM)


def _is_huge(folder: str) -> bool:
    """It stops counting as soon as it knows."""
    size = 0
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (*PACKAGE_FOLDERS, *_LEFT_OUT)]
        count += len(names) + 1
        if count > _MOST_FILES_AHEAD:
            return True
        with suppress(OSError):
            size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
        if size > _MOST_BYTES_AHEAD:
            return True
    return False


def _reflink(path: str, target: str) -> bool:
    """Whether the file system has made a copy that takes no room."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), open(path, "rb") as source, open(target, "xb") as copy:
            fcntl.ioctl(copy, _FICLONE, source.fileno())
            return True
    return False


def _below(folder: str, path: str) -> str:
    drive, rest = os.path.splitdrive(path)
    return folder + (os.sep + drive.rstrip(":") if drive else "") + rest


class Tree:
    """Every file is at its usual absolute path below a temporary folder, so relative paths lead where they did.

    Only installed packages and the user's caches are links to the real ones. What is huge, or outside `top`, is at
    first a *placeholder*: a link that leads nowhere. `inside/confinement.py` asks for the copy when code comes to one.
    """

    def __init__(self, version: Version, top: str | None, ignored: Collection[str], say: Callable[[str], None]) -> None:
        """`top`: the repository, or else the project. It is None if no code will run, and links then do for copies."""
        self._version = version
        self._top = top and os.path.realpath(top)
        self._ignored = ignored
        self._say = say
        self._temporary = tempfile.TemporaryDirectory(prefix="studio-side-", ignore_cleanup_errors=True)
        self._own = Path(os.path.realpath(self._temporary.name))
        self._base = str(self._own / "files")
        self._caches = [os.path.realpath(os.path.expanduser(each)) for each in _CACHES]
        self._on_the_way: dict[str, set[str]] = {}
        """Each folder that leads to the project or to a change, with its entries that do."""
        self._placeholders: set[str] = set()
        self._named_outside: list[str] = []
        """What links and .env name outside the project. It is copied ahead, for code that the hook cannot see."""
        self._injected: dict[str, str] = {}
        self._can_link = True
        self.repairs = 0
        """How many errors have led to a copy."""
        self._bytes_copied = 0
        self._room = shutil.disk_usage(self._own).free // 2
        self._copying = threading.Lock()
        self._is_removed = threading.Event()
        self._server = threading.Thread(target=self._serve, daemon=True)

    def path_of(self, path: str) -> str:
        """Where a path of the working tree is in this one."""
        return _below(self._base, os.path.realpath(path))

    def working_path(self, path: str) -> str:
        """The reverse of `path_of`. A path outside this tree stays as it is."""
        rest = path.removeprefix(self._base)
        if sys.platform == "win32" and rest != path:
            return f"{rest[1]}:{rest[2:]}"
        return rest

    def holds(self, path: str) -> bool:
        """Whether reading `path` reads a file of this tree, and not one that a link leads to."""
        return is_within(os.path.realpath(path), self._base)

    def redirected(self, text: str, *, is_from_dotenv: bool = False) -> str:
        """With this tree's paths for the working tree's, and in .env for any of the user's. Installed packages stay."""

        def moved(found: re.Match[str]) -> str:
            path = found[0]
            if any(_is_installed(str(each)) for each in (Path(path), *Path(path).parents)):
                return path
            if self._is_inside(path):
                return _below(self._base, path)
            if is_from_dotenv and _may_hold_data(path):
                self._named_outside.append(os.path.realpath(path))
                return self.path_of(path)
            return path

        if not self._top:
            return text
        start = rf"(?<![\w.-]){re.escape(self._top)}|(?:(?<![^\s='\"])|(?<=:///))/(?!/)"
        return re.sub(rf"(?:{start})[^\s:;'\"]*", moved, text)

    @property
    def variables(self) -> dict[str, str]:
        """They have the hook keep a process inside this tree."""
        settings = {"own": str(self._own), "top": self._top, "caches": self._caches, "temp": str(self._own.parent)}
        settings["dotfiles"] = os.path.join(os.path.realpath(os.path.expanduser("~")), ".")
        return {SIDE: dumps(settings)} | dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(self._own / "tmp"))

    @property
    def refusal(self) -> str | None:
        """Why a process was stopped from using a file, if one was."""
        with suppress(OSError):
            return (self._own / "refusal").read_text("utf-8", "replace").partition("\n")[0]
        return None

    def build(self, root: str) -> None:
        """Writes the tree for the project at `root`. It may take seconds. Raises StudioError."""
        root = os.path.realpath(root)
        self._injected = {copy: source for copy, source in _injected_packages(root).items() if self._is_inside(source)}
        for path in (*self._version.replacements, *self._version.links, os.path.join(root, "any")):
            for entry in (Path(path), *Path(path).parents[:-1]):
                self._on_the_way.setdefault(str(entry.parent), set()).add(entry.name)
        try:
            for name in ("tmp", "wanted"):
                (self._own / name).mkdir()
            self._can_link = self._may_make_links()
            anchor = Path(root).anchor
            self._fill(anchor, _below(self._base, anchor))
            self._provide_named_outside()
        except OSError as error:
            raise StudioError(f"cannot make a temporary copy of the project: {error}") from None
        if self._top:
            self._server.start()

    def provide_what_is_named(self, error: str) -> bool:
        """Native code meets a placeholder unseen, and fails. Gives whether its error names any. Raises StudioError."""
        words = set(re.split(r"""[\s/\\'"`:,()]+""", error))
        with self._copying:
            named = [path for path in self._placeholders if os.path.basename(path) in words]
            # Outside the project, a bare name is too likely to be a mere word.
            named = [
                path
                for path in named
                if self._is_inside(path) or f"../{os.path.basename(path)}" in error or _below(self._base, path) in error
            ]
            try:
                for path in named:
                    self._provide(path)
            except OSError as problem:
                raise StudioError(f"cannot make a temporary copy of the project: {problem}") from None
            self.repairs += bool(named)
        return bool(named)

    def remove(self) -> None:
        self._is_removed.set()
        if self._server.is_alive():
            self._server.join()
        self._temporary.cleanup()

    def _may_make_links(self) -> bool:
        """Windows lets few users. All is then copied ahead."""
        with suppress(OSError):
            os.symlink("tmp", self._own / "link")
            return True
        return False

    def _serve(self) -> None:
        while not self._is_removed.wait(_POLL_SECONDS):
            for request in (self._own / "wanted").iterdir():
                try:
                    with self._copying:
                        self._provide(self.working_path(os.readlink(request)))
                except OSError as error:
                    (self._own / "refusal").write_text(f"cannot copy what the agent uses: {error}", "utf-8", "replace")
                request.unlink()

    def _provide(self, path: str) -> None:
        """Replaces the placeholders that lead to `path`. A database's journal comes with it."""
        for folder in map(str, reversed(Path(path).parents)):
            self._replace_placeholder(folder, is_passed_through=True)
        for each in [each for each in self._placeholders if each.startswith((f"{path}-", f"{path}.wal"))]:
            self._replace_placeholder(each)
        self._replace_placeholder(path)
        self._provide_named_outside()

    def _provide_named_outside(self) -> None:
        while self._named_outside:
            self._provide(self._named_outside.pop())

    def _replace_placeholder(self, path: str, *, is_passed_through: bool = False) -> None:
        if path not in self._placeholders:
            return
        staged = os.path.join(tempfile.mkdtemp(dir=self._own), "copy")  # No process may see half of it.
        if os.path.isdir(path):
            holds_everything = is_within(os.path.realpath(os.path.expanduser("~")), path) or self._own.is_relative_to(
                path
            )
            self._fill(path, staged, is_used=not is_passed_through and not holds_everything)
        else:
            self._copy(path, staged)
        target = _below(self._base, path)
        with suppress(FileNotFoundError):  # The agent may have removed it.
            os.unlink(target)
            os.rename(staged, target)
        self._placeholders.remove(path)

    def _is_inside(self, path: str) -> bool:
        return bool(self._top and (path + os.sep).startswith(os.path.join(self._top, "")))

    def _fill(self, folder: str, target: str, *, is_used: bool = False) -> None:
        """`is_used`: what it holds is copied, even if it is outside the project."""
        os.makedirs(target, exist_ok=True)
        is_copied = is_used or self._is_inside(folder) or os.path.basename(folder) == "node_modules"
        names = set(self._on_the_way.get(folder, ()))
        if os.path.realpath(folder) == folder:  # Otherwise it is a folder only in the revision.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                names.update(name for name in os.listdir(folder) if name not in _LEFT_OUT)
        for name in names:
            with suppress(FileNotFoundError):  # It has gone since it was listed.
                self._add(os.path.join(folder, name), os.path.join(target, name), is_copied)

    def _add(self, path: str, target: str, is_copied: bool) -> None:
        version = self._version
        data = version.replacements.get(path)
        if data is not None:
            self._write(path, target, data)
        elif version.links.get(path):
            self._add_link(path, target, version.links[path])
        elif path in self._on_the_way:
            self._fill(path, target)
            if version.is_checkout and not os.listdir(target):
                os.rmdir(target)
        elif (
            path in version.replacements
            or path in version.links
            or path == str(self._own)
            or (not self._can_link and not is_copied)
        ):
            return
        elif os.path.islink(path):
            self._add_link(path, target, os.readlink(path))
        elif self._can_link and self._is_shared(path):
            os.symlink(path, target)
        elif self._can_link and self._can_wait(path, is_copied):
            os.symlink(_below(str(self._own / "later"), path), target)
            self._placeholders.add(path)
        elif os.path.isdir(path):
            self._fill(path, target, is_used=True)
        elif os.path.isfile(path) and os.access(path, os.R_OK):
            self._copy(path, target)

    def _is_shared(self, path: str) -> bool:
        is_socket_or_device = not os.path.isfile(path) and not os.path.isdir(path)
        return not self._top or is_socket_or_device or path in self._caches or _is_installed(path)

    def _can_wait(self, path: str, is_copied: bool) -> bool:
        if os.path.basename(path) == "node_modules" or os.path.basename(os.path.dirname(path)) == "node_modules":
            return os.path.basename(path).startswith(".") and _is_huge(path)
        if not is_copied:
            return not os.path.basename(path).startswith((".env", "package.json", "tsconfig"))
        if not os.path.isdir(path):
            return os.path.getsize(path) > _MOST_BYTES_AHEAD
        is_versioned = self._is_inside(path) and not any(str(each) in self._ignored for each in Path(path, "x").parents)
        return not is_versioned and _is_huge(path)

    def _add_link(self, path: str, target: str, written: str) -> None:
        """It leads to this tree's version of what it led to."""
        folder = os.path.dirname(path)
        led_to = os.path.normpath(os.path.join(folder, written))
        led_to = self._injected.get(led_to, led_to)
        if not self._can_link:
            if not is_within(folder, os.path.realpath(led_to)):
                self._add(os.path.realpath(led_to), target, is_copied=True)
            return
        os.symlink(_below(self._base, led_to), target)
        if self._is_inside(path) and not self._is_inside(led_to):
            self._named_outside.append(os.path.realpath(led_to))

    def _copy(self, path: str, target: str) -> None:
        if self._is_removed.is_set():
            raise InterruptedError("the side has been closed")
        if os.path.basename(path).startswith(".env"):
            text = os.fsdecode(Path(path).read_bytes())
            Path(target).write_bytes(os.fsencode(self.redirected(text, is_from_dotenv=True)))
            return
        size = os.path.getsize(path)
        if size <= _MOST_BYTES_AHEAD or not _reflink(path, target):
            self._make_room(path, size)
            shutil.copyfile(path, target)
        shutil.copystat(path, target)

    def _make_room(self, path: str, size: int) -> None:
        before = self._bytes_copied
        self._bytes_copied += size
        if self._bytes_copied > self._room:
            raise OSError(f"{path} would take the copy past half of the free space in {self._own.parent}")
        if before <= _BYTES_WORTH_A_NOTICE < self._bytes_copied:
            self._say(f"A side's temporary copy has grown to {self._bytes_copied >> 20:,} MB, with {path}.")

    def _write(self, path: str, target: str, data: bytes) -> None:
        with open(target, "xb") as file:  # It fails on a link, which could lead into the working tree.
            file.write(data)
        if self._version.is_executable.get(path, data.startswith(b"#!") or os.access(path, os.X_OK)):
            os.chmod(target, 0o755)
