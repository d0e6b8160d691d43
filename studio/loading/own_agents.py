"""What the loader does for an agent of the user's own, and what it refuses of one."""

import os
from collections.abc import Iterable

from studio.domain.agent_spec import AgentSpec
from studio.domain.checks import PlacedCheck
from studio.domain.suite import PythonName
from studio.loading.documents import Document
from studio.loading.references import References
from studio.scoring.raises import Raises
from studio.scoring.tool_checks import CalledTool


def _paths_in_command(command: Iterable[str], root: str) -> list[str]:
    """Each argument that could name a file of the project, as a full path."""
    paths = [os.path.normpath(os.path.join(root, argument)) for argument in command if len(argument) < 250]
    return [path for path in paths if path.startswith(root + os.sep)]


def load_own_code(references: References) -> None:
    """Records the files of a user's own agent: its factory, those in its command, and those under `watch`."""
    suite = references.suite
    files = references.files
    dependent = references.dependent
    agent = suite.agent
    if agent.factory:
        with suite.source.at("agent", "factory"):
            suite.factory = references.target(agent.factory)
        suite.code_digests += references.depend_on(suite.factory)
    for name, tool in agent.written_tools.items():
        if tool.function:
            with suite.source.at("agent", "tools", name, "function"):
                suite.code_digests += references.depend_on(references.target(tool.function))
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
            message = "can never pass: only an agent's own code, a `factory` or a `command`, raises or blocks a call"
            raise document.error(message, *placed.source.path)
