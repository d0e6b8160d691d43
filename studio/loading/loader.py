"""Loads fixtures, sharing each project and suite until a file of theirs changes."""

import asyncio
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import CaseId, FixtureFile
from studio.domain.problems import Problem, StudioError
from studio.domain.redaction import Redactor
from studio.loading.discovery import is_outside_fixtures, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.fixtures import load_case
from studio.loading.project import LoadedProject, load_project
from studio.loading.references import LoadedSuite, References, UserCode
from studio.loading.routes import ModelChoice
from studio.loading.rows import TableFixture, fixed_tags
from studio.loading.specs import FixtureSpec
from studio.loading.suites import load_suite
from studio.loading.tables import is_table, parse_once

Outcomes = dict[CaseId, Case | BrokenFixture]


@dataclass(slots=True)
class _SuiteOutcome:
    """What came of loading a suite: the suite, or else the problems that each of its fixtures reports."""

    suite: LoadedSuite | None = None
    model_choice: ModelChoice | None = None
    problems: list[Problem] = field(default_factory=list)


class Loader:
    """Turns fixture files into cases. It keeps the projects and suites that it has loaded on the way."""

    def __init__(self, files: FileTracker, code: UserCode, model: str | None, variants: Sequence[str] = ()) -> None:
        self.files = files
        self.variants = variants
        self._code = code
        self._model = model
        self.redactors: dict[str, Redactor] = {}
        """Of each project that has loaded. They outlast it, since its runs may still be giving results."""
        self.keyword: str | None = None
        """Only rows whose ids hold it are loaded."""
        self.tables: dict[str, TableFixture] = {}
        """By id, each fixture that had `cases` when it was last loaded."""
        self.yaml_tables: set[FixtureFile] = set()
        """Files that were found as fixtures, and turned out to be tables."""
        self._projects: dict[str, LoadedProject] = {}
        self._suites: dict[Dependent, asyncio.Task[_SuiteOutcome]] = {}

    def forget(self, dependent: Dependent) -> None:
        """Drops what is out of date, so that it is loaded anew. A project takes its suites with it."""
        self.files.expire(dependent)
        if dependent.kind == "project":
            self._projects.pop(dependent.key, None)
            for suite in [suite for suite in self._suites if suite.root == dependent.root]:
                self.forget(suite)
        elif loading := self._suites.pop(dependent, None):
            loading.cancel()

    def use_model(self, model: str | None) -> None:
        """Makes every suite use this model, or with None its own again."""
        self._model = model
        for suite in list(self._suites):
            self.forget(suite)

    def project(self, root: str) -> LoadedProject:
        """The project at `root`, loaded at its first use. Raises StudioError."""
        if root not in self._projects:
            self._projects[root] = load_project(root, self.files)
            self.redactors[root] = self._projects[root].redactor
        return self._projects[root]

    async def _load_suite(self, suite: Dependent) -> _SuiteOutcome:
        try:
            project = self.project(suite.root)
            loaded, choice = await load_suite(suite.key, project, self.files, self._code, self._model, suite.variant)
        except StudioError as error:
            return _SuiteOutcome(problems=error.problems)
        return _SuiteOutcome(loaded, choice)

    async def _suite_of(self, fixture: FixtureFile, variant: str | None) -> _SuiteOutcome:
        """Loads a suite once for all its fixtures. A fixture that is cancelled does not cancel that."""
        suite = Dependent("suite", fixture.suite, fixture.root, variant)
        if suite not in self._suites:
            self._suites[suite] = asyncio.create_task(self._load_suite(suite))
        loading = self._suites[suite]
        if not loading.done():
            await asyncio.wait([loading])
        if variant is not None and self._suites.get(suite) is not loading:
            # A save has put this variant out of date, and the fixture's other variants still wait for the load.
            return await self._suite_of(fixture, variant)
        return loading.result()

    async def load(self, fixture: FixtureFile, rows: Collection[str] | None = None) -> list[Case] | BrokenFixture:
        """The cases of a fixture file, in each variant. One that its suite lacks gives a skipped case.

        Of a table, it loads only `rows` if they are given. A file that is itself a table has no cases.
        """
        if not self.variants:
            return await self._load_as(fixture, None, rows)
        by_variant = {variant: await self._load_as(fixture, variant, rows) for variant in self.variants}
        cases = []
        broken = []
        for loaded in by_variant.values():
            if isinstance(loaded, BrokenFixture):
                broken.append(loaded)
            else:
                cases += loaded
        if not broken:
            return cases
        problems = {str(problem): problem for each in broken for problem in each.problems}
        return BrokenFixture(list(problems.values()), broken[0].tags, by_variant)

    async def _load_as(
        self, fixture: FixtureFile, variant: str | None, rows: Collection[str] | None
    ) -> list[Case] | BrokenFixture:
        dependent = Dependent.fixture(fixture)
        outcome = await self._suite_of(fixture, variant)
        problems = list(outcome.problems)
        tags = None
        try:
            document = Document.read(fixture.path, self.files, dependent)
            if is_outside_fixtures(fixture):
                folder = relative(os.path.join(fixture.suite, "fixtures"), fixture.root)
                raise document.error(f"this fixture does not run, since it is not in {folder}/. Move it there")
            data = parse_once(document).value if fixture.id in self.tables else document.parse()
            if isinstance(data, list) and is_table(fixture, data):
                self.yaml_tables.add(fixture)
                return []
            self.yaml_tables.discard(fixture)
            spec = None
            if isinstance(data, dict) and "cases" in data:
                tags = fixed_tags(data)
            else:
                self.tables.pop(fixture.id, None)
                spec = document.validate(FixtureSpec, data)
                tags = spec.tags
            if fixture.clash:
                raise document.error(f"{relative(fixture.clash, fixture.root)} has the same id. Rename one")
            if outcome.suite is not None:
                references = References(outcome.suite, self.files, self._code, dependent)
                if spec is not None:
                    return [await load_case(fixture, document, spec, references, outcome.model_choice)]
                table = TableFixture.read(fixture, document, references)
                self.tables[fixture.id] = table
                return await table.load(table.row_ids(self.keyword, rows), outcome.model_choice)
        except StudioError as error:
            problems += error.problems
        return BrokenFixture(problems, tags)

    async def close(self) -> None:
        for loading in self._suites.values():
            loading.cancel()
        await asyncio.gather(*self._suites.values(), return_exceptions=True)
