"""Finds the fixtures whose version in the base revision is not the working tree's, and says what was changed."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import StudioError
from studio.domain.values import Json
from studio.features.compare.flips import Tally
from studio.features.compare.sides import Side, Sides
from studio.features.compare.versions import former_folder, is_within, located
from studio.loading.discovery import SUITE_FILE, discover, is_fixture_name, relative
from studio.loading.fixtures import SkippedCase
from studio.loading.references import LoadedSuite
from studio.session.fixture_versions import digest_of_parts, edits_between, marks_of, parts_of_version

Finding = Literal["harmless", "rewritten", "broke", "failing", "flaky", "unclear"]
"""`broke`: it no longer passes, and neither does the present version. `failing`: it fails on the base too."""


@dataclass
class OldVersion:
    """The base's version of a case that has been changed or removed, and what came of it on the head's agent."""

    key: str
    case: Case | BrokenFixture
    """With the base's agent, in the base's copy."""
    root: str
    folder: str
    """Of its suite in the working tree, which may no longer have it."""
    edits: list[str] = field(default_factory=list)
    successor: str | None = None
    """The key of its present version, if that runs."""
    finding: Finding = "unclear"
    caught: str = ""
    base: Tally = field(default_factory=Tally)
    head: Tally = field(default_factory=Tally)
    error: str | None = None
    successor_is_green: bool = False
    is_allowed: bool = False


@dataclass
class _Present:
    """A case of the working tree."""

    key: str
    case: Case | BrokenFixture
    folder: str
    changed_code: list[str]


def _digest(case: Case | BrokenFixture) -> str | None:
    return digest_of_parts(parts_of_version(case)) if isinstance(case, Case) else None


def _opening(case: Case | BrokenFixture) -> tuple[str, ...]:
    return tuple(case.inputs) if isinstance(case, Case) else ()


def _without_agents(written: Json) -> Json:
    if not isinstance(written, dict):
        return written
    return {key: value for key, value in written.items() if key not in ("agent", "variants", "description")}


class OldVersions:
    """For one project. Ask only after screening, when it is known which files the scorers read as they run."""

    def __init__(self, sides: Sides, base: Side, head: Side, root: str) -> None:
        self._sides = sides
        self._session = sides.session
        self._base = base
        self._head = head
        self._root = root
        self._version = base.agents_of(root).version
        self._real = cache(os.path.realpath)
        self._changed_names = set(map(os.path.basename, self._version.changed_files))
        """Resolving every path would slow a large suite down."""
        self._suite_has_changed: dict[str, bool] = {}

    async def find(self) -> list[OldVersion]:
        """It loads nothing of the base unless a file that tests the agent has changed."""
        if not self._version.may_differ and not self._version.settings:
            return []
        files = [file for file in self._session.fixtures.values() if file.root == self._root]
        touched = [file for file in files if await self._may_have_changed(file)]
        if not self._has_lost_a_file() and all(map(self._is_new, touched)):
            return []
        untouched = {located(file.path) for file in set(files) - set(touched)}
        old = [each async for each in self._load(untouched, files)]
        present = [each for file in touched for each in await self._present(file)]
        return self._pair(old, present)

    def _is_new(self, file: FixtureFile) -> bool:
        return self._version.replacements.get(located(file.path), b"") is None

    def _has_lost_a_file(self) -> bool:
        """Or may have, since a link or a new suite can change what is found."""
        names = [path for path in self._version.changed_files if is_fixture_name(os.path.basename(path))]
        gone = [path for path in names if "fixtures" in Path(path).parts and not os.path.exists(path)]
        suites = [path for path in names if os.path.basename(path) == SUITE_FILE]
        has_other_suites = any(not os.path.exists(path) or not self._version.replacements[path] for path in suites)
        return bool(gone or has_other_suites or self._version.links)

    def _changed(self, paths: set[str]) -> list[str]:
        likely = [path for path in paths if os.path.basename(path) in self._changed_names or os.path.islink(path)]
        return sorted(path for path in map(self._real, likely) if path in self._version.changed_files)

    async def _may_have_changed(self, file: FixtureFile) -> bool:
        if self._version.links or self._changed(self._head.files_of_fixture(file)):
            return True
        for case_id, case in (await self._head.working_cases(file)).items():
            if isinstance(case, BrokenFixture):
                return True
            if file.suite not in self._suite_has_changed:
                self._suite_has_changed[file.suite] = await self._has_other_suite(case_id.name, case)
            if self._suite_has_changed[file.suite] or self._changed(self._head.code_of(case)):
                return True
        return False

    async def _has_other_suite(self, key: str, case: Case) -> bool:
        """Whether the base tested the agent otherwise, by its suite or by the project's settings."""
        agents = self._base.agents_of(self._root)
        suite = case.suite
        assert isinstance(suite, LoadedSuite)
        try:
            before = await self._base.case(key)
            written = agents.suite_file(suite).parse()
        except StudioError:
            return True
        if _without_agents(written) != _without_agents(suite.source.parse()):
            return True
        if agents.other_models(suite.project) or self._changed(self._head.files_of_suite(suite)):
            return True
        if before.suite.agent.now != suite.agent.now:
            return True
        return marks_of(before.suite) != marks_of(suite) or bool(before.routes) != bool(case.routes)

    def _selected_paths(self) -> list[str]:
        """What the command line selects of this project."""
        given = self._session.settings.paths or (["."] if discover(["."]).fixtures else [self._root])
        root = self._real(self._root)
        paths = list(map(os.path.realpath, given))
        if any(is_within(root, path) for path in paths):
            return [root]
        return [path for path in paths if is_within(path, root)]

    async def _load(self, untouched: set[str], files: list[FixtureFile]) -> AsyncIterator[OldVersion]:
        session = self._session
        root = self._real(self._root)
        tree = await self._base.agents_of(self._root).tree(self._root, has_copies=True)
        folders = {self._real(suite) for suite in {file.suite for file in files}}
        renamed = {former_folder(self._version, folder, root): folder for folder in folders}
        inner = [each for each in map(self._real, self._sides.roots) if each != root and is_within(each, root)]
        paths = list(map(tree.path_of, self._selected_paths()))
        for file in discover(paths, session.settings.keyword).fixtures.values():
            path = tree.working_path(located(file.path))
            if path in untouched or any(is_within(path, each) for each in inner):
                continue
            folder = tree.working_path(os.path.realpath(file.suite))
            loaded = await self._base.own_cases(file._replace(root=tree.path_of(root)), self._root)
            for case_id, case in loaded.items():
                if not isinstance(case, SkippedCase) and session.settings.selects_tags(case.tags):
                    yield OldVersion(case_id.name, case, self._root, renamed.get(folder, folder))

    async def _present(self, file: FixtureFile) -> list[_Present]:
        present = []
        for case_id, case in (await self._head.working_cases(file)).items():
            code = self._changed(self._head.code_of(case)) if isinstance(case, Case) else []
            names = [relative(path, self._real(self._root)) for path in code]
            present.append(_Present(case_id.name, case, self._real(file.suite), names))
        return present

    def _runs(self, present: _Present) -> bool:
        return not isinstance(present.case, SkippedCase) and self._session.settings.selects_tags(present.case.tags)

    def _pair(self, old: list[OldVersion], present: list[_Present]) -> list[OldVersion]:
        """Leaves out those that still run as they were, under whatever name. The others get their successors."""
        alike = defaultdict(list)
        for each in present:
            if self._runs(each) and isinstance(each.case, Case) and not each.changed_code:
                alike[each.folder, _digest(each.case)].append(each.key)
        left = {each.key: each for each in present}
        changed = []
        for version in old:
            if keys := alike[version.folder, _digest(version.case)]:
                left.pop(version.key if version.key in keys else keys[0], None)
            else:
                changed.append(version)
        successors = {version.key: left.pop(version.key, None) for version in changed}
        known = {version.key for version in old}
        moved = {_opening(each.case): each for each in left.values() if each.key not in known}
        for version in changed:
            opening = _opening(version.case)
            successor = successors[version.key] or (moved.pop(opening, None) if opening else None)
            version.edits = self._session.redacted(list(self._edits(version, successor)))
            if successor and self._runs(successor):
                version.successor = successor.key
        return changed

    def _edits(self, old: OldVersion, now: _Present | None) -> Iterator[str]:
        if now is None:
            yield "removed"
            return
        if now.key != old.key:
            yield f"moved to {now.key}"
        if isinstance(now.case, SkippedCase):
            yield f"skipped: {now.case.reason}"
        elif not self._runs(now):
            yield "its tags no longer select it"
        if isinstance(old.case, Case) and isinstance(now.case, Case):
            # Before a value is clipped, which would leave half of a key.
            before, after = [self._session.redacted(parts_of_version(each)) for each in (old.case, now.case)]
            yield from edits_between(before, after)
        else:
            yield "edited"
        yield from (f"edited {name}" for name in now.changed_code)
