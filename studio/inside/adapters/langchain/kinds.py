"""Tells what a LangChain tool is: one to replace, a hand-off, an output tool or an agent."""

import inspect
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from types import CodeType
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_core.tools import BaseTool, StructuredTool, Tool

from ... import tools
from .. import evidence, require_use
from ..bodies import real_function

_ENTRY_POINTS = ("invoke", "ainvoke", "run", "arun")
_MODULES_THAT_ONLY_STEER = (
    "langchain.agents.middleware.todo",
    "langchain.agents.middleware.tool_search",
    "langgraph_supervisor.handoff",
    "langgraph_swarm.handoff",
)
_HAND_OFF_CLASSES = {"Command", "Send", "ToolMessage", "AIMessage"}
_HAND_OFF_ATTRIBUTES = {"PARENT", "state", "messages", "tool_call_id"}


class GraphCalls(NamedTuple):
    """The calls that models have made in one run of a graph, of the tools that its ToolNodes hold."""

    replaced: list[str]
    made: list[tuple[str, str | None]]

    def note(self, message: Any) -> None:
        calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
        held = [(call["name"], call["id"]) for call in calls if call["name"] in self.replaced]
        evidence.note_new(held)
        self.made.extend(held)

    def report(self) -> None:
        evidence.report(self.made)
        self.made.clear()


graph_calls: ContextVar[GraphCalls | None] = ContextVar("graph_calls", default=None)
"""Those of the innermost graph that is running."""


class OutputTool(StructuredTool):
    """Marks a tool that only carries the agent's answer."""


def is_the_frameworks(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("langchain_core.tools.")


def _functions(tool: BaseTool) -> list[Any]:
    """The real functions of a tool, if they are all that it runs."""
    if type(tool) not in (StructuredTool, Tool):
        return []
    return [real_function(vars(tool)[name]) for name in ("func", "coroutine") if vars(tool)[name]]


def _only_builds_a_goto(function: Any) -> bool:
    """Whether the code can reach nothing but text and the classes that a hand-off is made of."""
    if not inspect.isfunction(function):
        return False
    code = function.__code__
    if any(isinstance(constant, CodeType) for constant in code.co_consts):
        return False
    if not any(isinstance(constant, tuple) and "goto" in constant for constant in code.co_consts):
        return False
    for name in set(code.co_names) - _HAND_OFF_ATTRIBUTES:
        module = getattr(function.__globals__.get(name), "__module__", "")
        if name not in _HAND_OFF_CLASSES or not module.startswith(("langgraph.", "langchain_core.")):
            return False
    held = [*inspect.getclosurevars(function).nonlocals.values(), *(function.__defaults__ or ())]
    return all(isinstance(value, str) for value in held)


def only_steers(tool: BaseTool) -> bool:
    """Whether the tool does nothing but move the graph on, as a hand-off does."""
    functions = _functions(tool)
    return bool(functions) and all(
        getattr(function, "__module__", None) in _MODULES_THAT_ONLY_STEER or _only_builds_a_goto(function)
        for function in functions
    )


def _unwrapped(runnable: Any) -> Any:
    if isinstance(runnable, RunnableBinding):
        return _unwrapped(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return _unwrapped(runnable.runnable)
    return runnable


def tools_of_graph(graph: Any) -> list[BaseTool]:
    """Those of its ToolNodes."""
    module = sys.modules.get("langgraph.prebuilt.tool_node")
    runnables = [_unwrapped(node.bound) for node in getattr(graph, "nodes", {}).values()]
    nodes = [runnable for runnable in runnables if module and isinstance(runnable, module.ToolNode)]
    return [tool for node in nodes for tool in node.tools_by_name.values()]


def is_create_agent(graph: Any) -> bool:
    metadata = (getattr(graph, "config", None) or {}).get("metadata", {})
    return bool(metadata.get("ls_integration") == "langchain_create_agent")


def runs_an_agent(function: Any) -> bool:
    """Whether `as_tool` made the function from an agent. Any other runnable may do real work itself."""
    if not inspect.isfunction(function) or function.__module__ != "langchain_core.tools.convert":
        return False
    graph = _unwrapped(inspect.getclosurevars(function).nonlocals.get("runnable"))
    return is_create_agent(graph) or bool(tools_of_graph(graph))


def sort_names(offered: Iterable[Any]) -> dict[str, list[str]]:
    """The arguments for `declare`. Left out are plain functions, schemas, and classes with a way in of their own."""
    names: dict[str, list[str]] = {"replaced": [], "handled": [], "outputs": []}
    for tool in offered:
        if not isinstance(tool, BaseTool):
            continue
        if isinstance(tool, OutputTool):
            names["outputs"].append(tool.name)
        elif only_steers(tool):
            names["handled"].append(tool.name)
        elif is_replaced(tool):
            names["replaced"].append(tool.name)
        elif type(tool) not in (StructuredTool, Tool):
            tools.leave_undeclared(tool.name)
    return names


def is_replaced(tool: BaseTool) -> bool:
    if "__getattribute__" not in vars(BaseTool):
        return False  # The adapter of langchain-core does not know this version.
    if type(tool) in (StructuredTool, Tool):
        return bool(_functions(tool))
    return all(is_the_frameworks(getattr(type(tool), name)) for name in _ENTRY_POINTS)


def mark_output_tools() -> None:
    """Those that `create_agent` makes for a ToolStrategy."""
    from langchain.agents import structured_output

    module: Any = structured_output
    require_use(module.OutputToolBinding.from_schema_spec, "StructuredTool")
    module.StructuredTool = OutputTool
