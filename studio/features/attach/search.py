"""Searches a project's source, in whichever language an agent is written."""

from collections.abc import Iterable

from studio.domain.agent_spec import AgentSpec
from studio.features.attach import node_agents, python_agents
from studio.features.attach.node_tools import NodeTools
from studio.features.attach.python_tools import PythonTools
from studio.loading.references import is_export

FoundAgent = python_agents.PythonAgent | node_agents.NodeAgent
ToolSource = PythonTools | NodeTools


def find_agents(root: str, within: str | None = None) -> list[FoundAgent]:
    return [*python_agents.find_agents(root, within), *node_agents.find_agents(root, within)]


def agent_named(reference: str, root: str) -> FoundAgent:
    """Raises StudioError."""
    return (
        node_agents.agent_named(reference, root) if is_export(reference) else python_agents.agent_named(reference, root)
    )


def tool_source(agent: AgentSpec, root: str, paths: Iterable[str] | None = None) -> ToolSource:
    return NodeTools(root, paths) if is_export(agent.target or "") else PythonTools(root, paths)
