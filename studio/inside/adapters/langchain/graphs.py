"""Declares the tools of a graph's ToolNodes as it starts, and reports the calls that it refuses or pauses.

Only the graph shows who runs a plain function that is bound to a model.
"""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, aclosing, closing, contextmanager
from typing import Any

from langgraph.errors import GraphInterrupt, GraphRecursionError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from ... import tools
from .. import evidence
from . import kinds

_END = object()


class _GraphRun:
    """One run of a graph."""

    def __init__(self, graph: Any) -> None:
        held = kinds.tools_of_graph(graph)
        names = kinds.sort_names(held)
        if held:
            tools.declare(**names, framework=True)
        self._calls = kinds.GraphCalls(names["replaced"], [])
        # In a graph of the user's own, any node may have carried out a call that no ToolNode got.
        self._is_the_frameworks = kinds.is_create_agent(graph)

    @contextmanager
    def advancing(self) -> Iterator[None]:
        """A generator shares its context with its reader, so the variable is set for one step at a time."""
        token = kinds.graph_calls.set(self._calls)
        try:
            yield
        except Exception as error:
            if self._is_the_frameworks or isinstance(error, GraphRecursionError):
                self._calls.report()
            raise
        finally:
            kinds.graph_calls.reset(token)

    def end(self) -> None:
        if self._is_the_frameworks:
            self._calls.report()


def _adapt_graphs(graph_class: Any) -> None:
    stream = graph_class.stream
    stream_async = graph_class.astream

    @functools.wraps(stream)
    def run_and_report(graph: Any, *args: Any, **options: Any) -> Any:
        run = _GraphRun(graph)
        with closing(stream(graph, *args, **options)) as chunks:
            while True:
                with run.advancing():
                    chunk = next(chunks, _END)
                if chunk is _END:
                    break
                yield chunk
        run.end()

    @functools.wraps(stream_async)
    async def run_and_report_async(graph: Any, *args: Any, **options: Any) -> Any:
        run = _GraphRun(graph)
        async with aclosing(stream_async(graph, *args, **options)) as chunks:
            while True:
                with run.advancing():
                    chunk = await anext(chunks, _END)
                if chunk is _END:
                    break
                yield chunk
        run.end()

    graph_class.stream = run_and_report
    graph_class.astream = run_and_report_async


def _report_pauses(interrupt_class: Any) -> None:
    """Both `interrupt()` and a breakpoint raise one."""
    make = interrupt_class.__init__

    def make_and_report(interrupt: Any, *args: Any, **options: Any) -> None:
        make(interrupt, *args, **options)
        if calls := kinds.graph_calls.get():
            calls.report()

    interrupt_class.__init__ = make_and_report


def _deciding(node: Any, call: Any) -> AbstractContextManager[None]:
    tool = node.tools_by_name.get(call["name"])
    is_watched = tool is None or kinds.sort_names([tool])["replaced"]
    return evidence.deciding_on([(call["name"], call["id"])] if is_watched else [])


def _report_refusals(node_class: Any) -> None:
    run = node_class._run_one
    run_async = node_class._arun_one

    def run_and_report(node: Any, call: Any, *args: Any, **options: Any) -> Any:
        with _deciding(node, call):
            return run(node, call, *args, **options)

    async def run_and_report_async(node: Any, call: Any, *args: Any, **options: Any) -> Any:
        with _deciding(node, call):
            return await run_async(node, call, *args, **options)

    node_class._run_one = run_and_report
    node_class._arun_one = run_and_report_async


def install() -> None:
    _adapt_graphs(Pregel)
    _report_pauses(GraphInterrupt)
    _report_refusals(ToolNode)
