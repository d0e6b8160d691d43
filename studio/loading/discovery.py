"""Finds suites, fixtures and project roots. Reads no file, so that the UI can list fixtures at once."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.domain.settings import Settings

SUITE_FILE = "suite.yaml"
PROJECT_FILE = "studio.yaml"
_EXTENSIONS = (".yaml", ".yml")
_NOT_SEARCHED = {"node_modules", "venv", "site-packages", "__pycache__", "build", "dist", "target"}
_SEARCH_DEPTH = 4
_NUMBER = re.compile("[0-9]+")


class Found(NamedTuple):
    """A fixture. Its paths are absolute."""

    id: str
    path: str
    suite: str
    root: str
    clash: str | None = None
    """Another file with the same id."""


def project_root(folder: Path) -> Path:
    """The root of the project that `folder` is in."""
    for markers in ((PROJECT_FILE,), ("pyproject.toml", "package.json", ".git")):
        for candidate in (folder, *folder.parents):
            if any((candidate / marker).exists() for marker in markers):
                return candidate
    return Path.cwd()


def relative(path: str, root: str) -> str:
    inside = path[len(root) + 1 :] if path.startswith(root + os.sep) else os.path.relpath(path, root)
    return inside.replace(os.sep, "/")


def in_order(name: str) -> str:
    """A sort key that puts case-2 before case-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name)


def is_fixture_name(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS) and not name.startswith((".", "#"))


@dataclass
class Discovery:
    fixtures: dict[str, Found] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    """Where a new file or folder could change the result."""

    def add(self, target: Path) -> None:
        suite = next((folder for folder in (target, *target.parents) if _is_suite(folder)), None)
        if suite is None:
            self.folders.add(str(target))
            self._search(target / "suites" if (target / "suites").is_dir() else target, _SEARCH_DEPTH)
        else:
            self._add_suite(suite, only=target if target.is_relative_to(suite / "fixtures") else suite)

    def _list(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                listed = sorted(
                    (entry for entry in entries if entry.name[0] != "."), key=lambda entry: in_order(entry.name)
                )
        except (FileNotFoundError, NotADirectoryError):
            return []
        self.folders.add(folder)
        return listed

    def _search(self, folder: Path, depth: int) -> None:
        for entry in self._list(str(folder)):
            if not entry.is_dir() or not os.access(entry.path, os.R_OK | os.X_OK):
                continue
            if _is_suite(child := Path(entry.path)):
                self._add_suite(child, only=child)
            elif depth and entry.name not in _NOT_SEARCHED:
                self._search(child, depth - 1)

    def _add_suite(self, suite: Path, only: Path) -> None:
        root = suite if (suite / PROJECT_FILE).exists() else project_root(suite.parent)
        self.folders.add(str(suite))
        self._add_folder(str(suite / "fixtures"), suite.name, str(suite), str(root), str(only) + os.sep)

    def _add_folder(self, folder: str, prefix: str, suite: str, root: str, only: str) -> None:
        for entry in self._list(folder):
            if entry.is_dir():
                is_cycle = entry.is_symlink() and Path(folder).resolve().is_relative_to(os.path.realpath(entry.path))
                if not is_cycle:
                    self._add_folder(entry.path, f"{prefix}/{entry.name}", suite, root, only)
            elif is_fixture_name(entry.name) and (entry.path + os.sep).startswith(only):
                self._add_fixture(Found(f"{prefix}/{entry.name.rpartition('.')[0]}", entry.path, suite, root))

    def _add_fixture(self, found: Found) -> None:
        if not found.path.isprintable():  # A name that is not UTF-8 fits in no report. Reading it fails, and says why.
            found = Found(*(os.fsencode(part).decode(errors="replace") for part in found[:4]))
        first = self.fixtures.setdefault(found.id, found)
        if first.path != found.path:
            self.fixtures[first.id] = first._replace(clash=found.path)
            unique_id = f"{found.id} ({relative(found.path, os.getcwd())})"
            self.fixtures[unique_id] = found._replace(id=unique_id, clash=first.path)


def _is_suite(folder: Path) -> bool:
    # Fixtures without their suite file are an error to report, not a folder to pass over.
    return (folder / SUITE_FILE).is_file() or (folder.parent.name == "suites" and (folder / "fixtures").is_dir())


def discover(paths: list[str], keyword: str | None = None) -> Discovery:
    discovery = Discovery()
    for path in paths or ["."]:
        discovery.add(Path(os.path.abspath(path)))
    if not paths and not discovery.fixtures:
        discovery.add(project_root(Path.cwd()))
    if keyword:
        discovery.fixtures = {key: found for key, found in discovery.fixtures.items() if keyword.lower() in key.lower()}
    return discovery


def nothing_selected(settings: Settings) -> StudioError:
    if settings.keyword or settings.tags:
        return StudioError("No fixture matches these filters.")
    return StudioError(
        "No fixtures found. `studio init` writes a starter project that passes without a key; "
        "`studio import` turns chat transcripts into a suite."
    )
