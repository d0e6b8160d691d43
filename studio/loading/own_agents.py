"""What the loader does for an agent of the user's own, and what it refuses of one."""

import os
from collections.abc import Iterable
from functools import cache

from studio.checks.code_checks import Raises
from studio.checks.tool_checks import CalledTool
from studio.domain.agent_spec import AgentSpec
from studio.domain.checks import PlacedCheck
from studio.domain.problems import Invalid, StudioError
from studio.domain.suite import PythonName
from studio.inside.definitions import Definition
from studio.loading.discovery import discover
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker, listing_of
from studio.loading.references import References, depend_on_module
from studio.loading.specs import Checked, FixtureSpec
from studio.source_code.python_imports import definitions_of
from studio.source_code.python_tools import runs_in_place_of, tool_definitions


def _paths_in_command(command: Iterable[str], root: str) -> list[str]:
    """Each argument that could name a file of the project, as a full path."""
    paths = [os.path.normpath(os.path.join(root, argument)) for argument in command if len(argument) < 250]
    return [path for path in paths if path.startswith(root + os.sep)]


def _refuse_stale_function(definition: Definition, sources: dict[str, str], references: References) -> None:
    tool, module, name, path, _ = definition
    if path and (rival := runs_in_place_of(references.dependent.root, tool, path, name, sources)):
        raise Invalid(f"the tool `{tool}` runs `{rival}`, which does not call `{module}:{name}`. Name that")


def _load_functions(references: References) -> None:
    suite = references.suite
    modules = [suite.factory.module] if suite.factory else []
    for name, tool in suite.agent.written_tools.items():
        if tool.function:
            with suite.source.at("agent", "tools", name, "function"):
                target = references.target(tool.function)
            modules.append(target.module)
            suite.code_digests += references.depend_on(target)
            suite.definitions += definitions_of(name, target.module, target.name, suite.project.root, references.read)

    @cache
    def sources() -> list[str]:
        imported = [depend_on_module(module, references.files, references.dependent) for module in set(modules)]
        return sorted({path for digests in imported for path in digests if os.path.isfile(path)})

    suite.tools_in_source = cache(lambda: tool_definitions(sources(), suite.project.root))
    texts = cache(lambda: {path: references.read(path) for path in sources()})
    for definition in suite.definitions:
        if definition.is_def:
            with suite.source.at("agent", "tools", definition.tool, "function"):
                _refuse_stale_function(definition, texts(), references)


def _load_node_code(target: str, references: References) -> None:
    """The files that its target imports are recorded as it runs."""
    from studio.source_code.javascript_rewriting import replace_bodies

    suite = references.suite
    with suite.source.at("agent", "target"):
        suite.export = references.export(target)
    for name, tool in suite.agent.written_tools.items():
        if tool.function:
            with suite.source.at("agent", "tools", name, "function"):
                function = references.export(tool.function)
                if any((each.path, each.name) == (function.path, function.name) for each in suite.definitions):
                    raise Invalid("another tool names this function too. Give each tool one of its own")
                source = references.read(function.path)
                replace_bodies(source, function.path, {function.name: name})
            suite.definitions.append(Definition(name, "", function.name, function.path, is_def=True))


def _expects(holder: Checked, tool: str) -> bool:
    return any(tool in entry.check.expected_tools for entry in (*holder.gates, *holder.scorers))


def _proves(path: str, tool: str, reader: Dependent) -> bool:
    """Whether a fixture expects the tool to run."""
    try:
        # Read apart, or a save of any fixture would load the suite again.
        document = Document.read(path, FileTracker(), reader)
        if not document.may_hold(tool):
            return False
        spec = document.validate(FixtureSpec, document.parse())
    except StudioError:
        return True  # It is a table's template, or it shows an error of its own.
    return not spec.skip and any(_expects(holder, tool) for holder in (spec, *(spec.turns or ())))


def refuse_unproven_gates(references: References) -> None:
    """A `gated` tool's unanswered calls break no ban, so some fixture must show that its mock is attached."""
    suite = references.suite
    for name in (name for name, tool in suite.tools.items() if tool.gated and not _expects(suite.spec, name)):
        fixtures = discover([suite.folder])
        paths = [file.path for file in fixtures.fixtures.values()]
        proof = next((path for path in paths if _proves(path, name, references.dependent)), None)
        for path in [proof] if proof else [*paths, *map(listing_of, fixtures.listings)]:
            references.files.depend_on(path, references.dependent)
        if not proof:
            message = (
                f"`{name}` is `gated`, so the suite needs a fixture that expects it to run, as `calledTool: {name}` "
                "does. Only that shows its mock to be attached"
            )
            raise suite.source.error(message, "agent", "tools", name, "gated")


def load_own_code(references: References) -> None:
    """Records the files of a user's own agent: its target or factory, those in its command, and those under `watch`."""
    suite = references.suite
    files = references.files
    dependent = references.dependent
    agent = suite.agent
    if agent.python_name:
        with suite.source.at("agent", agent.code_key):
            suite.factory = references.target(agent.python_name)
        suite.code_digests += references.depend_on(suite.factory)
    if agent.target and not agent.python_name:
        _load_node_code(agent.target, references)
    else:
        _load_functions(references)
    if suite.spec.resources:
        message = "`resources` cannot reach an agent's own code. Pass what it needs in each fixture's `metadata`"
        raise suite.source.error(message, "resources")
    paths = _paths_in_command(agent.command or (), dependent.root)
    for path in paths:
        if path.endswith(".py"):
            suite.code_digests += references.depend_on(PythonName(path, ""))
    for pattern in agent.watch:
        paths += files.matching(dependent.root, pattern, dependent)
    suite.code_digests += [files.depend_on(path, dependent) for path in paths]
    suite.code_files = [os.path.relpath(path, dependent.root) for path in paths]


def turn_approvals(spec: FixtureSpec, agent: AgentSpec, document: Document) -> dict[int, bool]:
    """By turn. Raises StudioError for any `approve` that no `target` would get."""
    approvals = {index: turn.approve for index, turn in enumerate(spec.turns or ()) if turn.approve is not None}
    if not agent.target and (approvals or spec.approve is not None):
        message = "`approve` has no effect here: it answers the requests of an agent that is a `target`"
        raise document.error(message, *(("turns", min(approvals)) if spec.approve is None else ()), "approve")
    return approvals


def refuse_what_the_agent_cannot_do(
    agent: AgentSpec, mocks: Iterable[str], checks: list[PlacedCheck], document: Document
) -> None:
    """Raises StudioError for a mock or a check, of a suite or a fixture, that contradicts its kind of agent."""
    for name in mocks:
        if name in agent.passthrough:
            message = f"`{name}` is both mocked and in `passthrough`. Remove the mock, or take it out of that list"
            raise document.error(message, "mockTools", name)
    if agent.is_own:
        return
    for placed in checks:
        check = placed.check
        if isinstance(check, Raises) or (isinstance(check, CalledTool) and check.blocked):
            message = "can never pass: only an agent's own code raises or blocks a call"
            raise document.error(message, *placed.source.path)
