"""A temporary stand-in for the working tree, in which some files hold something else."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from studio.domain.problems import StudioError

Replacements = Mapping[str, bytes | None]
"""What files hold in place of the working tree's content, by absolute path. None stands for an absent file."""

ALWAYS_CURRENT = (".env", "studio.yaml")
"""Providers and keys are the working tree's on every side."""
PACKAGE_FOLDERS = ("node_modules", "site-packages", ".venv", "venv")
_LEFT_OUT = (".git", ".studio", "__pycache__")
_LARGEST_COPY = 2**22


def located(path: str) -> str:
    """The path without links in its folders, so that one file has one name."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def is_within(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(folder)


def _is_installed(folder: str) -> bool:
    return os.path.basename(folder) in PACKAGE_FOLDERS or os.path.exists(os.path.join(folder, "pyvenv.cfg"))


class Tree:
    """Every file is at its usual absolute path below a temporary folder, so relative paths lead where they did.

    Files under `copied` are copies, because Node and Python find a module's neighbours from its real path. The rest
    are links: installed packages, .env, large files, whatever is in `linked`, and all that is outside.
    """

    def __init__(self, replacements: Replacements, copied: str | None, linked: Collection[str] = ()) -> None:
        self._replacements = {located(path): data for path, data in replacements.items()}
        self._copied = copied and os.path.realpath(copied)
        self._linked = linked
        self._temporary = tempfile.TemporaryDirectory(prefix="studio-side-", ignore_cleanup_errors=True)
        self._base = os.path.realpath(self._temporary.name)
        self._on_the_way: set[str] = set()

    def path_of(self, path: str) -> str:
        """Where a path of the working tree is in this one."""
        return self._base + os.path.realpath(path)

    def working_path(self, path: str) -> str:
        """The reverse of `path_of`. A path outside this tree stays as it is."""
        return path.removeprefix(self._base)

    def holds(self, path: str) -> bool:
        """Whether reading `path` reads a file of this tree, and not one that a link leads to."""
        return is_within(os.path.realpath(path), self._base)

    def build(self, root: str) -> None:
        """Writes the tree for the project at `root`. It may take seconds. Raises StudioError."""
        for path in (*self._replacements, os.path.join(os.path.realpath(root), "any")):
            self._on_the_way.update(map(str, Path(path).parents))
        try:
            self._fill(os.sep)
            for path, data in self._replacements.items():
                if data is not None:
                    self._write(path, data)
        except OSError as error:
            raise StudioError(f"cannot make a temporary copy of the project: {error}") from None

    def remove(self) -> None:
        self._temporary.cleanup()

    def _fill(self, folder: str) -> None:
        os.makedirs(self._base + folder, exist_ok=True)
        paths = {path for path in self._on_the_way if path != folder and os.path.dirname(path) == folder}
        if os.path.isdir(folder) and os.access(folder, os.R_OK):
            paths.update(os.path.join(folder, name) for name in os.listdir(folder) if name not in _LEFT_OUT)
        for path in paths:
            if path in self._on_the_way:
                self._fill(path)
            elif path not in self._replacements and path != self._base:
                self._add(path)

    def _add(self, path: str) -> None:
        target = self._base + path
        if not self._copied or not is_within(path, self._copied) or path in self._linked:
            self._link(path)
        elif os.path.islink(path):
            os.symlink(self.path_of(path), target)
        elif os.path.isdir(path) and not _is_installed(path):
            self._fill(path)
        elif _is_worth_copying(path):
            shutil.copy(path, target)
        else:
            self._link(path)

    def _link(self, path: str) -> None:
        source = path
        if os.path.islink(path) and self._leads_to_a_change(os.path.realpath(path)):
            source = self.path_of(path)
        os.symlink(source, self._base + path)

    def _leads_to_a_change(self, path: str) -> bool:
        return path in self._replacements or path in self._on_the_way

    def _write(self, path: str, data: bytes) -> None:
        target = self._base + path
        with open(target, "xb") as file:  # It fails on a link, which could lead into the working tree.
            file.write(data)
        if data.startswith(b"#!") or os.access(path, os.X_OK):
            os.chmod(target, 0o755)


def _is_worth_copying(path: str) -> bool:
    if os.path.basename(path).startswith(".env") or not os.path.isfile(path):
        return False
    return os.access(path, os.R_OK) and os.path.getsize(path) <= _LARGEST_COPY
