"""Sides: versions of an agent that can be asked for chosen trials of the working tree's fixtures.

    async with Sides(session, "blame") as sides:
        base = await sides.named("git:HEAD")
        changed = await base.changed_files(key)
        mixture = sides.with_files({changed[0].path: changed[0].content})
        sides.experiment.expect({key: 40})
        result = await mixture.run(key, range(1, 6))

Fixtures, mocks, checks, scorers, judges, providers and keys are always the working tree's. Only the agent is the
side's. The exception is `own_cases`, which loads a revision's fixtures in its copy. All sides share one `Experiment`.
"""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from msgspec.structs import replace

from studio.agents.hosting import Hosting
from studio.checks.judges import Judged
from studio.domain.case import BrokenFixture, Case, outcomes_by_id
from studio.domain.case_ids import CaseId, FixtureFile, parts_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.suite import Suite, Tool
from studio.domain.values import Json
from studio.features.compare.other_agents import OtherAgents, SideRefused
from studio.features.compare.revisions import read_revision
from studio.features.compare.versions import ALWAYS_CURRENT, Replacements, Version, content_of, located
from studio.loading.discovery import SUITE_FILE, relative
from studio.loading.files import Dependent, FileTracker, digest_of, listing_of
from studio.loading.loader import Loader
from studio.loading.project import LoadedProject
from studio.loading.references import LoadedSuite
from studio.loading.variants import refuse_unknown_variants
from studio.session.case_runner import CaseRunner, Job
from studio.session.consent import payees_of
from studio.session.experiment import Experiment
from studio.session.fingerprints import fingerprint
from studio.session.fixture_versions import code_of_version
from studio.session.session import Session
from studio.store.history import KeptAgent

_CANNOT = "the baseline cannot be asked again"
NOT_KEPT = f"{_CANNOT}, since its agent was not kept. Pin a new one"
WORKING_TREE = "the working tree"
_GIT = "git:"


@dataclass(frozen=True)
class ChangedFile:
    """A file of the agent that differs between a side and the working tree. None stands for an absent file."""

    path: str
    """Absolute, as `Sides.with_files` takes it."""
    name: str
    """From the project's root."""
    content: bytes | None
    working_content: bytes | None


class _CopyLoader(Loader):
    """Loads the fixtures of a private copy, whose code must not leave it."""

    def __init__(self, files: FileTracker, hosting: Hosting, model: str | None, project: LoadedProject) -> None:
        super().__init__(files, hosting, model)
        self._copy = project

    def project(self, root: str) -> LoadedProject:
        return self._copy


class Side:
    """One agent. `Sides` makes it, and closes it at the latest when it ends itself."""

    def __init__(
        self, sides: "Sides", name: str, model: str | None, versions: dict[str, Version] | None, variant: str | None
    ) -> None:
        """`versions`: its files by project root, unless they are the working tree's. `variant` replaces a key's own."""
        self._variant = variant
        self.name = name
        self.model = model
        """What it uses in place of the models that its files name."""
        self._sides = sides
        self._files = FileTracker()
        self._hosting = Hosting(self._files, sides.session.settings.offline)
        self._runner = CaseRunner(self._hosting, lambda: sides.session.concurrency)
        variants = [variant] if variant else list(sides.session.loader.variants)
        self._loader = Loader(self._files, self._hosting, model, variants)
        self._loader.keyword = sides.session.settings.keyword
        loop = asyncio.get_running_loop()

        def say(text: str) -> None:
            loop.call_soon_threadsafe(sides.session.listener.notice, text)

        self._others = {
            root: OtherAgents(version, model, self._files, self._hosting, say)
            for root, version in (versions or dict.fromkeys(sides.roots, Version())).items()
        }
        self._loaded: dict[str, dict[CaseId, Case | BrokenFixture]] = {}
        self._own_loaders: dict[str, Loader] = {}

    def agents_of(self, root: str) -> OtherAgents:
        return self._others[root]

    @property
    def is_revision(self) -> bool:
        return self.name.startswith(_GIT)

    @property
    def has_other_files(self) -> bool:
        """Whether any file differs from the working tree's, the agent's or not."""
        return any(others.version.may_differ for others in self._others.values())

    async def working_cases(self, file: FixtureFile) -> dict[CaseId, Case | BrokenFixture]:
        """What a fixture's file loads to, before the agent of other files is put in."""
        if file.id not in self._loaded:
            self._loaded[file.id] = outcomes_by_id(file.id, await self._loader.load(file))
        return self._loaded[file.id]

    def files_of_fixture(self, file: FixtureFile) -> set[str]:
        """Those that `working_cases` has read for it, beside its suite's."""
        return self._files.read_by(Dependent.fixture(file)) | self._files.read_by(Dependent.table(file))

    def files_of_suite(self, suite: LoadedSuite) -> set[str]:
        """Those that one of the working tree's suites has read, beside its agent's."""
        return self._files.read_by(Dependent.of_suite("suite", suite)) - suite.agent_files

    def code_of(self, working: Case) -> set[str]:
        """What the scorers and the environment of one of the working tree's cases have read on this side so far."""
        paths = code_of_version(working, self._files)
        for root in self._others[working.file.root].roots_of_copies(working.file.root):
            paths |= self._files.read_by(Dependent.fixture(working.file._replace(root=root)))
        return paths

    async def own_cases(self, file: FixtureFile, root: str) -> dict[CaseId, Case | BrokenFixture]:
        """What a fixture in this side's copy of the project at `root` loads to, with this side's agent."""
        if root not in self._own_loaders:
            project = await self._others[root].own_project(self._sides.session.loader.project(root))
            self._own_loaders[root] = _CopyLoader(self._files, self._hosting, self.model, project)
            self._own_loaders[root].keyword = self._loader.keyword
        return outcomes_by_id(file.id, await self._own_loaders[root].load(file))

    async def under(self, old: Case, folder: str, root: str) -> Case:
        """One of another side's own cases, with this side's agent of the suite in `folder`. Raises StudioError."""
        return await self._others[root].case_for_old(old, folder, self._loader.project(root), self._variant)

    async def _working_case(self, key: str) -> Case:
        session = self._sides.session
        listed = session.cases.get(key)
        if listed is None:
            raise StudioError(f"there is no case {key}")
        session.loader.project(listed.file.root)  # The session then knows which keys to redact.
        loaded = await self.working_cases(listed.file)
        wanted = listed.id._replace(variant=self._variant or listed.id.variant)
        case = loaded.get(wanted) or loaded.get(wanted._replace(row=None))
        if case is None:
            raise StudioError(f"there is no case {key}")
        if isinstance(case, BrokenFixture):
            raise StudioError(*session.redacted(case.problems))
        return case

    async def case(self, key: str) -> Case:
        """One of the session's cases, with this side's agent. Raises StudioError if either does not load."""
        working = await self._working_case(key)
        case = await self._others[working.file.root].case_for(working)
        self._sides.experiment.bill.likely_payees |= payees_of(case)
        return case

    async def run(self, key: str, trials: Sequence[int], *, replay_only: bool = False) -> FixtureResult:
        """Runs the trials with these numbers. Trial 0 is the one that `studio run` has usually stored.

        A trial that could not be graded, as when a spending limit is reached, has the verdict `error`.
        Raises StudioError if the case does not load, and SideRefused if this side's code may not be what ran.
        """
        working = await self._working_case(key)
        result = await self.run_case(await self.case(key), working.suite, working.file.root, trials, replay_only)
        if self._variant:
            return replace(result, variant=self._sides.session.cases[key].id.variant)
        return result

    async def run_case(
        self, case: Case, scoring_suite: Suite, root: str, trials: Sequence[int], replay_only: bool
    ) -> FixtureResult:
        """`case` has this side's agent, and `scoring_suite` the code of its scorers and its environment."""
        job = self._sides.experiment.job(case, trials, root, replay_only=replay_only)
        job.scoring_suite = scoring_suite
        others = self._others[root]
        result = await others.run_in_copy(case, partial(self._sides.run, self._runner, job, root))
        if self.has_other_files:
            for trial in result.trials:
                others.check_what_ran(case, trial, root)
        return result

    async def changed_files(self, key: str) -> list[ChangedFile]:
        """The files of this case's agent, on this side or in the working tree, that differ between the two.

        What an agent's own code reads while it runs is known only once it has run, so first run a trial on this side
        and on `Sides.working_tree`. suite.yaml is listed whole, though only its `agent` counts. Raises StudioError.
        """
        working = await self._working_case(key)
        root = working.file.root
        others = self._others[root]
        head = self._sides.working_tree
        case = await self.case(key)
        if link := others.changed_link_of(case):
            name = relative(link, os.path.realpath(root))
            raise SideRefused(f"the link {name} has changed, and only lines of files can be searched. Try it as it was")
        paths = others.files_of(case) | head._others[root].files_of(await head.case(key))
        changed = []
        for path in sorted(paths & others.version.replacements.keys()):
            name = relative(path, os.path.realpath(root))
            file = ChangedFile(path, name, others.version.replacements[path], content_of(path))
            if file.content != file.working_content:
                changed.append(file)
        return changed

    async def close(self) -> None:
        """Ends its processes and removes its temporary folders."""
        try:
            await asyncio.gather(self._loader.close(), *(each.close() for each in self._own_loaders.values()))
            await asyncio.gather(self._hosting.close(), self._runner.close())
        finally:
            for others in self._others.values():
                others.remove()


def is_deterministic(case: Case) -> bool:
    has_judge = any(isinstance(each.check, Judged) for each in case.checks)
    return not (case.routes or case.simulation or has_judge)


def _as_declared(tool: Tool) -> Json:
    """The suite's own text does not show these where the tools come from a file."""
    schemas = [schema and schema.document for schema in (tool.input_schema, tool.output_schema)]
    return [tool.name, tool.description, tool.strict, schemas]


def _agent_of(case: Case) -> Json:
    """All that the case's conversation depends on, but the files that an agent's own code reads."""
    tools = [_as_declared(tool) for tool in case.suite.tools.values()]
    return [fingerprint(case), case.instructions, tools]


def have_one_agent(one: Case, other: Case, sides: Sequence[Side]) -> bool:
    """Whether one fixture is known to have the same agent on both of these sides."""
    may_differ_unseen = one.suite.agent.is_own and any(side.has_other_files for side in sides)
    return not may_differ_unseen and _agent_of(one) == _agent_of(other)


class Sides:
    """Makes the sides of one piece of work, over a session that has discovered its fixtures."""

    def __init__(self, session: Session, cause: str) -> None:
        """`cause` names the work. `studio prune` spares the replies that the last work of each name used."""
        self.session = session
        self.experiment = Experiment(session)
        self.experiment.bill.may_stop_early = True
        self._cause = cause
        self._sides: list[Side] = []
        self._used: dict[tuple[str, str], FixtureResult] = {}
        self.working_tree = self._add(WORKING_TREE, session.settings.model, None)
        """The agent as the session runs it, but in a copy of its own, like every side."""

    def _add(
        self, name: str, model: str | None, versions: dict[str, Version] | None, variant: str | None = None
    ) -> Side:
        self._sides.append(Side(self, name, model, versions, variant))
        return self._sides[-1]

    @property
    def roots(self) -> set[str]:
        return {file.root for file in self.session.fixtures.values()}

    async def named(self, name: str) -> Side:
        """The side that a user writes as `git:REV`, `provider:model` or a variant's name. Raises StudioError."""
        if name.startswith(_GIT):
            revision = name.removeprefix(_GIT)
            versions = {root: await asyncio.to_thread(read_revision, root, revision) for root in self.roots}
            return self._add(name, self.session.settings.model, versions)
        if parts_of(name).model == name:
            return self._add(name, name, None)
        refuse_unknown_variants([name], self.session.fixtures.values())
        return self._add(name, self.session.settings.model, None, name)

    def with_files(self, replacements: Replacements, model: str | None = None, name: str = "a mixture") -> Side:
        """The working tree with other contents in some files, and on `model` if one is given, as with --model."""
        files = {
            located(path): data for path, data in replacements.items() if os.path.basename(path) not in ALWAYS_CURRENT
        }
        return self._add(name, model, dict.fromkeys(self.roots, Version(files)))

    async def run(self, runner: CaseRunner, job: Job, root: str) -> FixtureResult:
        result = await self.experiment.run(job, runner)
        spared = replace(result, id=f"{result.key} ({self._cause})", variant=None, trials=[])
        self._used.setdefault((root, result.key), spared).trials.extend(result.trials)
        return result

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            for root in {root for root, _ in self._used}:
                results = [result for (its_root, _), result in self._used.items() if its_root == root]
                self.session.workspaces[root].uses.save(results)
        finally:
            await asyncio.gather(*(side.close() for side in self._sides))


def not_kept(name: str) -> str:
    return f"{_CANNOT}, since {name} has changed and was not kept: it is large or may hold a secret"


def changed_files(before: KeptAgent, now: KeptAgent) -> list[str]:
    """Of the files that both read. suite.yaml counts only if what it says of the agent has changed."""
    names = [name for name, digest in before.digests.items() if now.digests.get(name, digest) != digest]
    if before.spec == now.spec:
        return [name for name in names if os.path.basename(name) != SUITE_FILE]
    return names


def _added_to(folder: str, listing: bytes) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    known = {*os.fsdecode(listing).split("/"), "__pycache__"}
    return [os.path.join(folder, name) for name in names if name not in known]


class BaselineSides:
    """Cases whose baselines had the same agent share one side."""

    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._by_agent: dict[tuple[str, str], Side] = {}
        self._by_difference: dict[object, Side] = {}

    def of(self, key: str) -> Side:
        """The agent of this case's baseline. Raises SideRefused, with the reason, if that cannot be asked again."""
        session = self._sides.session
        baseline = session.baseline_of(key)
        history = session.history_of(key)
        agent = history.agents.find(baseline.result.agent) if baseline and history else None
        if agent is None:
            raise SideRefused(NOT_KEPT)
        root = session.cases[key].file.root
        if (root, agent.id) not in self._by_agent:
            self._by_agent[root, agent.id] = self._side(agent, root)
        return self._by_agent[root, agent.id]

    def _side(self, agent: KeptAgent, root: str) -> Side:
        replacements: dict[str, bytes | None] = {}
        for name, digest in agent.digests.items():
            path = os.path.normpath(os.path.join(root, name))
            is_listing = name.endswith("/")
            if digest_of(listing_of(path) if is_listing else path) == digest:
                continue
            if digest is None:
                replacements[path] = None
            elif is_listing and digest in agent.contents:
                replacements |= dict.fromkeys(_added_to(path, agent.contents[digest]))
            elif digest in agent.contents:
                replacements[path] = agent.contents[digest]
            else:
                raise SideRefused(not_kept(name))
        difference = (agent.model, frozenset(replacements.items()))
        if difference not in self._by_difference:
            self._by_difference[difference] = self._sides.with_files(replacements, agent.model, "the baseline")
        return self._by_difference[difference]
