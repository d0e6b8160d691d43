"""Searches a project's source, in whichever language an agent is written."""

from collections.abc import Iterable

from studio.domain.agent_spec import AgentSpec
from studio.features.attach import node_source, python_source
from studio.loading.references import is_export

FoundAgent = python_source.FoundPythonAgent | node_source.FoundNodeAgent
ToolSource = python_source.PythonTools | node_source.NodeTools


def find_agents(root: str, within: str | None = None) -> list[FoundAgent]:
    return [*python_source.find_agents(root, within), *node_source.find_agents(root, within)]


def agent_named(reference: str, root: str) -> FoundAgent:
    """Raises StudioError."""
    if is_export(reference):
        return node_source.agent_named(reference, root)
    return python_source.agent_named(reference, root)


def tool_source(agent: AgentSpec, root: str, paths: Iterable[str] | None = None) -> ToolSource:
    if is_export(agent.target or ""):
        return node_source.NodeTools(root, paths)
    return python_source.PythonTools(root, paths)
