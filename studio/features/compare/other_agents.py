"""The agent of a suite in another version of the project's files, put under the working tree's fixtures."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from studio.agents.hosting import Hosting
from studio.domain.agent_spec import CODE_KEYS
from studio.domain.case import Case
from studio.domain.problems import Problem, StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.suite import Tool
from studio.domain.templates import filled
from studio.domain.values import Json
from studio.features.compare.revisions import surroundings
from studio.features.compare.trees import Tree
from studio.features.compare.versions import Version, built_file, content_of, former_folder, is_within, located
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker, decode_text
from studio.loading.fixtures import tier_routes
from studio.loading.mentions import collect_mentions, wrong_mentions
from studio.loading.project import LoadedProject
from studio.loading.references import LoadedSuite, is_code
from studio.loading.routes import ModelChoice
from studio.loading.suites import agent_part, load_suite
from studio.session.last_commit import REPOSITORY_VARIABLES

_CODE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")


class SideRefused(StudioError):
    """The side's own code may not be what runs, so its results would mislead."""


class MissingSuite(StudioError):
    """The suite is newer than the side, so there is nothing to compare its fixtures with."""


class _LoadedAgent(NamedTuple):
    suite: LoadedSuite
    choice: ModelChoice | None
    tree: Tree


def _runs_code(written: Json) -> bool:
    """Whether an agent of this suite.yaml may: it is the user's own, or it names a schema or a config in code."""
    if isinstance(written, dict):
        return any(key in written for key in CODE_KEYS) or any(map(_runs_code, _without_models(written)))
    return isinstance(written, str) and is_code(written)


def _without_models(written: dict[str, Json]) -> list[Json]:
    return [value for key, value in written.items() if key != "model"]


def _moved(project: LoadedProject, tree: Tree) -> LoadedProject:
    """The project in the tree. Its modules come before those of an editable install, which are the working tree's."""
    root = tree.path_of(project.root)
    given = [each for each in project.environment.get("PYTHONPATH", "").split(os.pathsep) if each]
    folders = [tree.path_of(os.path.join(project.root, each)) for each in given]
    folders += [root, os.path.join(root, "src")]
    # `uv run` would install the temporary copy into the working tree's environment.
    variables = {"PYTHONPATH": os.pathsep.join(folders), "PWD": root, "UV_NO_SYNC": "1"}

    def moved(environment: dict[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in environment.items() if name not in REPOSITORY_VARIABLES}
        kept = {name: tree.redirected(value, is_from_dotenv=name not in os.environ) for name, value in kept.items()}
        return kept | variables | tree.variables

    return replace(
        project,
        root=root,
        environment=moved(project.environment),
        environment_without_keys=moved(project.environment_without_keys),
    )


def _document(name: str, data: bytes) -> Document:
    return Document(name, decode_text(data, name).replace("\r\n", "\n"))


def _marked_as(tool: Tool, old: Tool) -> Tool:
    return replace(tool, read_only=old.read_only, gated=old.gated, cap=old.cap, max_repeats=old.max_repeats)


def _with_agent(case: Case, suite: LoadedSuite, choice: ModelChoice | None) -> Case:
    """Raises StudioError."""
    current = case.suite
    assert isinstance(current, LoadedSuite)
    instructions = filled(suite.instructions, case.variables)
    current_instructions = filled(current.instructions, case.variables)
    if case.instructions != current_instructions:
        remembered = case.instructions.removeprefix(current_instructions.rstrip())
        instructions = instructions.rstrip() + remembered
    routes = suite.routes
    tier = case.metadata.get("modelTier")
    if tier and routes and not suite.model_is_forced:
        routes = tier_routes(tier, suite, choice, Document.of(case.source))
    if not routes and not case.script:
        raise StudioError("its model is `scripted`, and the fixture has no `script`")
    now = case.now
    if now == current.agent.now:
        now = suite.agent.now
    return replace(
        case,
        file=case.file._replace(root=suite.project.root),
        suite=suite,
        instructions=instructions,
        routes=routes,
        max_steps=case.metadata.get("maxSteps") or current.spec.max_steps or suite.max_steps,
        now=now,
    )


class OtherAgents:
    """The agents of one project in one version. Each suite's is loaded at its first use."""

    def __init__(
        self, version: Version, model: str | None, files: FileTracker, hosting: Hosting, say: Callable[[str], None]
    ) -> None:
        self._say = say
        self.version = version
        self._model = model
        self._files = files
        self._hosting = hosting
        self._trees: dict[bool, Tree] = {}
        self._agents: dict[tuple[LoadedSuite, str | None], _LoadedAgent | StudioError] = {}
        self._under_old: dict[LoadedSuite, LoadedSuite] = {}
        """For each suite of another revision, what stands for it in the working tree."""
        self._loading = asyncio.Lock()

    async def case_for(self, working: Case) -> Case:
        """The working tree's case, with this version's agent. Raises StudioError."""
        current = working.suite
        assert isinstance(current, LoadedSuite)
        if not self.version.may_differ and not _runs_code(agent_part(current.source.parse())):
            return working
        suite, choice, _ = await self._agent_of(current, working.id.variant)
        case = _with_agent(working, suite, choice)
        if self.version.may_differ:
            case.mentions = []  # A check of a tool that another agent lacks fails, which is what is being measured.
        return case

    async def case_for_old(self, old: Case, folder: str, project: LoadedProject, variant: str | None) -> Case:
        """Another revision's case, with this version's agent of the suite in `folder`. Raises StudioError."""
        tests = old.suite
        assert isinstance(tests, LoadedSuite)
        if tests not in self._under_old:
            path = os.path.join(folder, SUITE_FILE)
            name = relative(path, os.path.realpath(project.root))
            source = _document(name, content_of(path) or b"")
            self._under_old[tests] = replace(tests, folder=folder, project=project, source=source)
        agent, choice, _ = await self._agent_of(self._under_old[tests], variant)
        tools = {name: _marked_as(tool, tests.tools.get(name, Tool(name))) for name, tool in agent.tools.items()}
        if not agent.agent.is_own:
            # A ban on a tool that has since been renamed would pass, and prove nothing.
            for message, _ in wrong_mentions(collect_mentions(old.mocks, old.checks), tools):
                raise StudioError(message)
        case = _with_agent(old, replace(agent, tools=tools, mentions=tests.mentions), choice)
        return replace(case, now=old.now)  # The clock is part of the test, even where the suite sets it.

    def other_models(self, project: LoadedProject) -> dict[str, Json]:
        """This version's `judge` and `simulator`, where they are not the working tree's."""
        data = self.version.settings.get(os.path.join(os.path.realpath(project.root), PROJECT_FILE))
        with suppress(StudioError, AttributeError):
            written = _document(PROJECT_FILE, data).parse() if data else {}
            models = {key: written[key] for key in ("judge", "simulator") if isinstance(written.get(key), str)}
            return {key: model for key, model in models.items() if model != getattr(project.spec, key)}
        return {}

    async def own_project(self, project: LoadedProject) -> LoadedProject:
        """The project in which this version's own fixtures load, and their code runs. Raises StudioError."""
        moved = _moved(project, await self.tree(project.root, has_copies=True))
        return replace(moved, spec=project.spec.model_copy(update=self.other_models(project)))

    def files_of(self, case: Case) -> set[str]:
        """The files that the agent of one of its cases has read so far, at their paths in the working tree."""
        tree = self._tree_of(case)
        paths = _agent_files(case, self._files)
        if tree is None:
            return set(map(located, paths))
        return {located(tree.working_path(path)) for path in paths} | {
            tree.working_path(os.path.realpath(path)) for path in paths
        }

    def roots_of_copies(self, root: str) -> list[str]:
        return [tree.path_of(root) for tree in self._trees.values()]

    def changed_link_of(self, case: Case) -> str | None:
        """A link that this case's agent has read through, and that leads elsewhere in the working tree."""
        tree = self._tree_of(case)
        paths = [tree.working_path(path) for path in _agent_files(case, self._files)] if tree else []
        return next((link for link in self.version.links if any(is_within(path, link) for path in paths)), None)

    def _tree_of(self, case: Case) -> Tree | None:
        return next((tree for tree in self._trees.values() if tree.holds(case.file.root)), None)

    async def _agent_of(self, current: LoadedSuite, variant: str | None) -> _LoadedAgent:
        async with self._loading:
            if (current, variant) not in self._agents:
                try:
                    self._agents[current, variant] = await self._load(current, variant)
                except StudioError as error:
                    self._agents[current, variant] = error
        agent = self._agents[current, variant]
        if isinstance(agent, StudioError):
            raise agent
        return agent

    async def _load(self, current: LoadedSuite, variant: str | None) -> _LoadedAgent:
        folder = self._folder_of(current)
        written = self.suite_file(current).parse()
        tree = await self.tree(current.project.root, has_copies=_runs_code(agent_part(written)))
        project = _moved(current.project, tree)
        while True:
            try:
                suite, choice = await load_suite(
                    tree.path_of(folder), project, self._files, self._hosting, self._model, variant, agent_only=True
                )
                break
            except StudioError as error:
                if tree.refusal:
                    raise SideRefused(tree.refusal) from None
                if not await asyncio.to_thread(tree.provide_what_is_named, str(error)):
                    raise
        suite.judges = current.judges
        for path in suite.agent_files:
            if os.path.isfile(path) and not suite.agent.is_own:
                self._check_source(path, tree, current.project.root, must_be_versioned=True)
        for name in suite.code_files:
            path = os.path.join(project.root, name)
            self._check_source(path, tree, current.project.root, must_be_versioned=path.endswith(_CODE))
        return _LoadedAgent(suite, choice, tree)

    def _folder_of(self, current: LoadedSuite) -> str:
        """Where this version has the suite, which may have been renamed since."""
        try:
            return former_folder(self.version, os.path.realpath(current.folder), current.project.root)
        except LookupError as error:
            raise SideRefused(Problem(str(error), current.source.file)) from None

    def suite_file(self, current: LoadedSuite) -> Document:
        """As this version has it. Raises StudioError."""
        path = os.path.join(self._folder_of(current), SUITE_FILE)
        name = current.source.file
        if self.version.lacks(path):
            raise SideRefused(Problem("git does not track this file, so the revision has no version of it", name))
        if path not in self.version.replacements:
            return current.source
        data = self.version.replacements[path]
        if data is None:
            raise MissingSuite(Problem("this suite is not on that side", name))
        return _document(name, data)

    async def tree(self, root: str, *, has_copies: bool) -> Tree:
        if has_copies not in self._trees:
            top = None
            ignored: set[str] = set()
            if has_copies:
                top, ignored = await asyncio.to_thread(surroundings, root)
            tree = Tree(self.version, top, ignored, self._say)
            building = asyncio.ensure_future(asyncio.to_thread(tree.build, root))
            try:
                await asyncio.shield(building)
            except BaseException:
                await asyncio.wait([building])  # Or it would write on into a folder that has been removed.
                tree.remove()
                raise
            self._trees[has_copies] = tree
        return self._trees[has_copies]

    def _check_source(self, path: str, tree: Tree, root: str, *, must_be_versioned: bool) -> None:
        real = os.path.realpath(path)
        working = tree.working_path(real)
        name = relative(working, os.path.realpath(root))
        is_unknown = any(is_within(working, each) for each in self.version.unknown)
        if (must_be_versioned or is_unknown) and os.path.isfile(real) and self.version.lacks(working):
            message = f"the agent uses {name}, which git does not track, so the revision has no version of it"
            raise SideRefused(f"{message}. If it is built, have the agent import or run the source")
        if real in self.version.changed_files:
            message = f"the agent read the working tree's {name}, by an absolute path, a link or an installed package"
            raise SideRefused(f"{message}, so it would be compared with itself")

    async def run_in_copy(self, case: Case, run: Callable[[], Awaitable[FixtureResult]]) -> FixtureResult:
        """Runs it again if it failed for want of a file that is now there. Raises SideRefused if it left its copy."""
        tree = self._tree_of(case)
        while tree:
            repairs = tree.repairs
            result = await run()
            if tree.refusal:
                raise SideRefused(tree.refusal)
            if result.errors:
                await asyncio.to_thread(tree.provide_what_is_named, " ".join(map(str, result.errors)))
            if not result.errors or tree.repairs == repairs:
                return result
        return await run()

    def check_what_ran(self, case: Case, trial: Trial, root: str) -> None:
        """Raises SideRefused unless the trial of an agent's own code is known to have run this version."""
        if not case.suite.agent.is_own or trial.verdict == "error":
            return
        if trial.origin is None:
            raise SideRefused("only an agent in Python or Node can be seen to run another version of its code")
        tree = self._tree_of(case)
        assert tree
        paths = [os.path.join(case.file.root, name) for name in trial.origin.files]
        for path in paths:
            self._check_source(path, tree, root, must_be_versioned=path.endswith(_CODE))
        if not any(path.endswith(_CODE) and os.path.isfile(path) and tree.holds(path) for path in paths):
            message = "the agent ran none of the project's own files, so it would be compared with itself"
            raise SideRefused(f"{message}. If it is installed as a copy, install it as editable")
        written = {tree.working_path(path) for path in self._hosting.journals.readings(case.suite).written}
        if found := built_file(self.version, self.files_of(case), written):
            built, source = (relative(path, os.path.realpath(root)) for path in found)
            message = f"the agent reads {built}, which git does not track and which may be built from {source}"
            raise SideRefused(f"{message}, so it would be compared with itself. Commit that file, or read its source")

    def remove(self) -> None:
        for tree in self._trees.values():
            tree.remove()


def _agent_files(case: Case, files: FileTracker) -> set[str]:
    """The files that a case's agent was loaded from, and those that its own code has read so far."""
    suite = case.suite
    assert isinstance(suite, LoadedSuite)
    paths = suite.agent_files | files.read_by(Dependent.of_suite("agentCode", suite))
    return {path for path in paths if not path.endswith(os.sep)}
