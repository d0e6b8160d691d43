"""Loads fixtures, sharing each project and suite until a file of theirs changes."""

import asyncio

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.problems import Problem, StudioError
from studio.domain.redaction import Redactor
from studio.loading.discovery import relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.fixture_spec import FixtureSpec
from studio.loading.fixtures import load_case
from studio.loading.loaded_suite import LoadedSuite
from studio.loading.project import LoadedProject, load_project
from studio.loading.references import References, UserCode
from studio.loading.routes import ModelChoice
from studio.loading.suites import load_suite


class Loader:
    def __init__(self, files: FileTracker, code: UserCode, model: str | None) -> None:
        self.files = files
        self._code = code
        self._model = model
        self.redactors: dict[str, Redactor] = {}
        """Of each project that has loaded. They outlast it, since its runs may still be giving results."""
        self._projects: dict[str, LoadedProject] = {}
        self._suites: dict[Dependent, asyncio.Task[tuple[LoadedSuite, ModelChoice | None] | list[Problem]]] = {}

    def forget(self, reader: Dependent) -> None:
        self.files.expire(reader)
        if reader.kind == "project":
            self._projects.pop(reader.key, None)
            for suite in [suite for suite in self._suites if suite.root == reader.root]:
                self.forget(suite)
        elif loading := self._suites.pop(reader, None):
            loading.cancel()

    def use_model(self, model: str | None) -> None:
        self._model = model
        for suite in list(self._suites):
            self.forget(suite)

    def project(self, root: str) -> LoadedProject:
        if root not in self._projects:
            self._projects[root] = load_project(root, self.files)
            self.redactors[root] = self._projects[root].redactor
        return self._projects[root]

    async def _load_suite(self, found: FixtureFile) -> tuple[LoadedSuite, ModelChoice | None] | list[Problem]:
        try:
            return await load_suite(found.suite, self.project(found.root), self.files, self._code, self._model)
        except StudioError as error:
            return error.problems

    async def load(self, found: FixtureFile) -> list[Case] | BrokenFixture:
        """The cases of a fixture file."""
        reader = Dependent.fixture(found)
        if (suite := Dependent("suite", found.suite, found.root)) not in self._suites:
            self._suites[suite] = asyncio.create_task(self._load_suite(found))
        loading = self._suites[suite]
        loaded = loading.result() if loading.done() else await asyncio.shield(loading)
        problems = list(loaded) if isinstance(loaded, list) else []
        tags = None
        try:
            file = relative(found.path, found.root)
            document = Document(file, self.files.read(found.path, reader))
            spec = document.validate(FixtureSpec, document.parse())
            tags = spec.tags
            if found.clash:
                raise document.error(f"{relative(found.clash, found.root)} has the same id. Rename one")
            if not isinstance(loaded, list):
                references = References(loaded[0], self.files, self._code, reader)
                return [await load_case(found, document, spec, references, loaded[1], self._model is not None)]
        except StudioError as error:
            problems += error.problems
        return BrokenFixture(problems, tags)

    async def close(self) -> None:
        for loading in self._suites.values():
            loading.cancel()
        await asyncio.gather(*self._suites.values(), return_exceptions=True)
