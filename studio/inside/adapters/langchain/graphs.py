"""Declares the tools of a graph's ToolNodes as it starts. Only that shows who runs a plain function that is bound."""

import functools
from typing import Any

from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from ... import tools
from ..seams import require_use
from . import kinds


def _declaring(stream: Any) -> Any:
    @functools.wraps(stream)
    def declare_and_stream(graph: Any, *args: Any, **options: Any) -> Any:
        if held := kinds.tools_of_graph(graph):
            tools.declare(**kinds.sort_names(held), framework=True)
        return stream(graph, *args, **options)

    return declare_and_stream


def install() -> None:
    graph_class: Any = Pregel
    node_class: Any = ToolNode
    require_use(graph_class.invoke, "stream")
    require_use(graph_class.ainvoke, "astream")
    require_use(node_class.tools_by_name.fget, "_tools_by_name")
    graph_class.stream = _declaring(graph_class.stream)
    graph_class.astream = _declaring(graph_class.astream)
