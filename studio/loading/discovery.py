"""Finds suites, fixtures and project roots. Reads no fixture but for -k, so that the UI can list them at once."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from studio.domain import limits
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import suggest

SUITE_FILE = "suite.yaml"
PROJECT_FILE = "studio.yaml"
LABELS = "labels"
_EXTENSIONS = (".yaml", ".yml")
_DATA_EXTENSIONS = (".csv", ".tsv", ".jsonl")
_HAS_CASES = re.compile(rb"""\bcases["']?\s*:""")
_STARTS_AS_LIST = re.compile(rb"(?:\xef\xbb\xbf|\s|#.*|---)*+[-\[]")
_HAS_INPUT = re.compile(rb"""\b(inputs?|turns|goal)["']?\s*:""")
_INPUT_KEYS = {"input", "inputs", "turns", "user"}
_TESTING_KEYS = {"gates", "scorers", "script", "mockTools", "cases"}
_PLAIN_KEYS = {"input", "description", "tags", "variables", "trials"}
_NOT_SEARCHED = {"node_modules", "venv", "site-packages", "__pycache__", "build", "dist", "target"}
_SEARCH_DEPTH = 4
_NUMBER = re.compile("[0-9]+")


def project_root(folder: Path) -> Path:
    """The root of the project that `folder` is in."""
    for markers in ((PROJECT_FILE,), ("pyproject.toml", "package.json", ".git")):
        for candidate in (folder, *folder.parents):
            if any((candidate / marker).exists() for marker in markers):
                return candidate
    return Path.cwd()


def relative(path: str, root: str) -> str:
    """The path from `root`, with forward slashes on every system."""
    if path.startswith(root + os.sep):
        return path[len(root) + 1 :].replace(os.sep, "/")  # Much quicker than relpath.
    return os.path.relpath(path, root).replace(os.sep, "/")


def in_order(name: str) -> str:
    """A sort key that puts case-2 before case-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name)


def is_fixture_name(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS) and not name.startswith((".", "#"))


def _is_listed_name(name: str) -> bool:
    return is_fixture_name(name) or name.lower().endswith(_DATA_EXTENSIONS)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads back to itself.
        return False


def _listing(folder: str) -> dict[str, bool]:
    """The names in `folder` that can matter, each with whether it is a folder. Raises OSError."""
    try:
        with os.scandir(folder) as entries:
            names = {entry.name: _is_folder(entry) for entry in entries if entry.name[0] != "."}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {name: is_folder for name, is_folder in names.items() if is_folder or _is_listed_name(name)}


@dataclass
class Discovery:
    """The fixtures that were found, and the folders that were listed to find them."""

    fixtures: dict[str, FixtureFile] = field(default_factory=dict)
    listings: dict[str, dict[str, bool]] = field(default_factory=dict)
    data_files: list[FixtureFile] = field(default_factory=list)
    """The CSV, TSV and JSON Lines files among the fixtures."""
    beside_suites: dict[FixtureFile, bool] = field(default_factory=dict)
    """The YAML files in a suite but outside its fixtures, each with whether it is a fixture all the same."""

    def add(self, target: Path) -> None:
        """Adds the fixtures at or below a path, which may be a project, a suite, a folder or one file."""
        suite = next((folder for folder in (target, *target.parents) if _is_suite(folder)), None)
        if suite is None:
            self._list(str(target))
            if (target / "suites").is_dir():
                target /= "suites"
            self._search(target, _SEARCH_DEPTH)
        elif target.is_relative_to(suite / "fixtures"):
            self._add_suite(suite, only=target)
        else:
            self._add_suite(suite, only=suite)

    def is_outdated_by(self, path: str) -> bool:
        """Whether `path` has come or gone since it was listed or, for a folder, holds other names."""
        if path in self.listings and not self._lists_the_same(path):
            return True
        if any(file.path == path and _is_astray(file) != was for file, was in self.beside_suites.items()):
            return True
        return self._has_come_or_gone(path)

    def _has_come_or_gone(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if name.startswith(".") or folder == path:
            return False
        if folder not in self.listings:
            return self._has_come_or_gone(folder)  # It may have come with a new folder.
        listed_as_folder = self.listings[folder].get(name)
        if os.path.isdir(path):
            return not listed_as_folder
        if _is_listed_name(name) and os.path.lexists(path):
            return listed_as_folder is not False
        return listed_as_folder is not None

    def _lists_the_same(self, folder: str) -> bool:
        try:
            return _listing(folder) == self.listings[folder]
        except OSError:
            return not self.listings[folder]

    def _list(self, folder: str) -> list[tuple[str, bool]]:
        """Lists a folder in natural order, and remembers what it held. Raises OSError."""
        self.listings[folder] = {}  # So that it is watched even if it cannot be listed.
        self.listings[folder] = _listing(folder)
        return sorted(self.listings[folder].items(), key=lambda entry: in_order(entry[0]))

    def _search(self, folder: Path, depth: int) -> None:
        """Looks for suites below a folder, to that depth."""
        for name, is_folder in self._list(str(folder)):
            child = folder / name
            if not is_folder or not os.access(child, os.R_OK | os.X_OK):
                continue
            if _is_suite(child):
                self._add_suite(child, only=child)
            elif depth and name not in _NOT_SEARCHED:
                self._search(child, depth - 1)

    def _add_suite(self, suite: Path, only: Path) -> None:
        root = suite
        if not (suite / PROJECT_FILE).exists():
            root = project_root(suite.parent)
        entries = self._list(str(suite))
        self._add_folder(str(suite / "fixtures"), suite.name, str(suite), str(root), str(only) + os.sep)
        if only != suite:
            return
        for name, is_folder in entries:
            if not is_folder or _is_misspelled_fixtures(suite / name):
                self._add_strays(suite / name, is_folder, suite, root)

    def _add_strays(self, path: Path, is_folder: bool, suite: Path, root: Path) -> None:
        """Lists the fixtures at or below a path outside fixtures/. Each is an error, so that none goes unnoticed."""
        if is_folder:
            with suppress(OSError):
                for name, is_subfolder in [] if _leads_back(str(path), str(suite)) else self._list(str(path)):
                    self._add_strays(path / name, is_subfolder, suite, root)
        elif is_fixture_name(path.name) and path.name not in (SUITE_FILE, PROJECT_FILE):
            name = path.relative_to(suite.parent).with_suffix("").as_posix()
            file = FixtureFile(f"{name} (not in fixtures)", str(path), str(suite), str(root))
            self.beside_suites[file] = _is_astray(file)
            if self.beside_suites[file]:
                self._add_fixture(file)

    def _add_folder(self, folder: str, prefix: str, suite: str, root: str, only: str) -> None:
        """Adds the fixtures in and below a folder whose paths start with `only`. Their ids start with `prefix`."""
        try:
            entries = self._list(folder)
        except OSError:
            # It may hold failing fixtures, so it is listed as one that cannot be read.
            self._add_fixture(FixtureFile(prefix, folder, suite, root))
            return
        for name, is_folder in entries:
            path = folder + os.sep + name
            if not is_folder:
                if (path + os.sep).startswith(only):
                    add = self._add_fixture if is_fixture_name(name) else self.data_files.append
                    add(FixtureFile(f"{prefix}/{name.rpartition('.')[0]}", path, suite, root))
            elif not _leads_back(path, suite):
                self._add_folder(path, f"{prefix}/{name}", suite, root, only)

    def _add_fixture(self, fixture: FixtureFile) -> None:
        """Two files with one id are both kept, each marked with the other's path."""
        if not fixture.path.isprintable():
            # A name that is not UTF-8 fits in no report. Reading it fails, and says why.
            fixture = FixtureFile(*(os.fsencode(part).decode(errors="replace") for part in fixture[:4]))
        first = self.fixtures.setdefault(fixture.id, fixture)
        if first.path != fixture.path:
            self.fixtures[first.id] = first._replace(clash=fixture.path)
            unique_id = f"{fixture.id} ({relative(fixture.path, os.getcwd())})"
            self.fixtures[unique_id] = fixture._replace(id=unique_id, clash=first.path)


def _leads_back(folder: str, suite: str) -> bool:
    """Whether `folder` is a link to a folder on the way to it, which would be listed for ever."""
    if not os.path.islink(folder):
        return False
    target = os.path.realpath(folder)
    on_the_way = [parent for parent in Path(folder).parents if parent.is_relative_to(suite)]
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in on_the_way)


def _is_misspelled_fixtures(folder: Path) -> bool:
    if not get_close_matches(folder.name.lower(), ["fixtures"], cutoff=0.85) or _is_suite(folder):
        return False
    proper = folder.with_name("fixtures")
    return not (proper.exists() and proper.samefile(folder))


def _is_astray(file: FixtureFile) -> bool:
    """Whether a YAML file outside fixtures/ is written as a fixture, and not as data or tools."""
    content = _content(file)
    if not _HAS_INPUT.search(content):
        return False
    from studio.loading.yaml_values import parse_located  # Few suites need it, and it is slow to import.

    try:
        data = parse_located(content.decode("utf-8-sig", "replace"), file.path).value
    except StudioError:
        return any(f"\n{key}:".encode() in content for key in _TESTING_KEYS)
    if not isinstance(data, dict) or _INPUT_KEYS.isdisjoint(data):
        return False
    if not _TESTING_KEYS.isdisjoint(data):
        return True
    # Its checks may be on its turns, or in its suite.
    turns = data.get("turns")
    if isinstance(turns, list) and any(isinstance(turn, dict) and _TESTING_KEYS & turn.keys() for turn in turns):
        return True
    is_in_misspelled_folder = os.path.dirname(file.path) != file.suite
    return is_in_misspelled_folder or (isinstance(data.get("input"), str) and data.keys() <= _PLAIN_KEYS)


def is_outside_fixtures(file: FixtureFile) -> bool:
    return not (file.path + os.sep).startswith(os.path.join(file.suite, "fixtures", ""))


def labels_path(file: FixtureFile) -> str:
    """Each fixture's labels are in one file, which is named like the fixture."""
    return os.path.join(file.suite, LABELS, *f"{file.id}.yaml".split("/")[1:])


def _is_suite(folder: Path) -> bool:
    # Fixtures without their suite file are an error to report, not a folder to pass over.
    return (folder / SUITE_FILE).is_file() or (folder.parent.name == "suites" and (folder / "fixtures").is_dir())


def _may_match(file: FixtureFile, keyword: str) -> bool:
    """Whether the keyword is in a fixture's id, or could be in that of one of its rows."""
    name = file.id.lower()
    if keyword.lower() in name:
        return True
    before_row, bracket, _ = keyword.lower().partition("[")
    if bracket and not name.endswith(before_row):
        return False
    return _HAS_CASES.search(_content(file)) is not None


def may_have_rows(file: FixtureFile) -> bool:
    """Whether it may have `cases` or be a table itself, and so load to other cases than it is first listed as."""
    content = _content(file)
    return b"cases" in content or _STARTS_AS_LIST.match(content) is not None


def _content(file: FixtureFile) -> bytes:
    with suppress(OSError):
        if os.path.isfile(file.path):
            with open(file.path, "rb") as opened:
                return opened.read(limits.FILE_BYTES)
    return b""


def discover(paths: list[str], keyword: str | None = None) -> Discovery:
    """The fixtures under these paths, or under the working folder, whose ids hold the keyword."""
    discovery = Discovery()
    for path in paths or ["."]:
        discovery.add(Path(os.path.abspath(path)))
    if not paths and not discovery.fixtures:
        discovery.add(project_root(Path.cwd()))
    if keyword:
        discovery.fixtures = {key: file for key, file in discovery.fixtures.items() if _may_match(file, keyword)}
    return discovery


def fixture_named(name: str, fixtures: dict[str, FixtureFile]) -> FixtureFile:
    """The one that an id or a case's key names. For a path, `fixtures` are those that were found there."""
    files = list(fixtures.values())
    if not os.path.exists(name):
        files = [file for file in files if name == file.id or name.startswith((file.id + "[", file.id + "@"))]
    if not files:
        raise StudioError(f"`{name}` is no fixture's path or id. {suggest(name, fixtures)}")
    if len(files) > 1:
        raise StudioError(f"`{name}` holds {len(files)} fixtures. Name one, such as {files[0].id}.")
    return files[0]


def nothing_selected(settings: Settings) -> StudioError:
    """The error for a run that has no fixture to run."""
    if settings.keyword or settings.tags:
        return StudioError("No fixture matches these filters.")
    return StudioError(
        "No fixtures found. `studio init` writes a starter project that passes without a key; "
        "`studio import` turns chat transcripts into a suite."
    )
