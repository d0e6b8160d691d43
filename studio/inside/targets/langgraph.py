"""A graph of LangGraph, compiled or not. LangChain's `create_agent` makes one.

A conversation is kept out of the app's checkpointers and stores. That is done in their base classes, since a node may
hold a store, or run a graph, that the target does not list.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import StateGraph
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from ...api import AgentContext, File
from ..values import Misuse
from .driver import Driver

_SAVERS_METHODS = {name for name, value in vars(BaseCheckpointSaver).items() if callable(value) and name[0] != "_"}
_stand_ins: dict[int, tuple[Any, Any]] = {}
"""By the id of the app's object, which is kept so that no other gets that id."""


class _Saver(InMemorySaver):
    __getattribute__ = object.__getattribute__


class _Writes:
    """What a conversation has put into one store. It reads that, and beneath it what the store holds."""

    def __init__(self) -> None:
        self._own = InMemoryStore()
        self._written: set[tuple[tuple[str, ...], str]] = set()

    def batch(self, read: Callable[..., Any], operations: Iterable[Any]) -> list[Any]:
        asked = list(operations)
        return self._merged(asked, read(self._reads(asked)))

    async def abatch(self, read: Callable[..., Any], operations: Iterable[Any]) -> list[Any]:
        asked = list(operations)
        return self._merged(asked, await read(self._reads(asked)))

    def _reads(self, operations: list[Any]) -> list[Any]:
        return [self._widened(each) for each in operations if not isinstance(each, PutOp)]

    def _widened(self, operation: Any) -> Any:
        """A page is cut after the merge. And a read must not renew an item's time to live, which is a write."""
        if isinstance(operation, GetOp):
            return operation._replace(refresh_ttl=False)
        operation = operation._replace(offset=0, limit=operation.offset + operation.limit + len(self._written))
        return operation._replace(refresh_ttl=False) if isinstance(operation, SearchOp) else operation

    def _merged(self, operations: list[Any], held: list[Any]) -> list[Any]:
        remaining = iter(held)
        return [
            self._put(each) if isinstance(each, PutOp) else self._read(each, next(remaining)) for each in operations
        ]

    def _put(self, operation: PutOp) -> Any:
        self._written.add((operation.namespace, operation.key))
        return self._own.batch([operation])[0]

    def _read(self, operation: Any, held: Any) -> Any:
        own: Any = self._own.batch([self._widened(operation)])[0]
        if isinstance(operation, GetOp):
            return own if (operation.namespace, operation.key) in self._written else held
        if isinstance(operation, ListNamespacesOp):
            found = sorted({*own, *held})
        else:  # Databases list the newest first.
            found = [*reversed(own), *(item for item in held if (item.namespace, item.key) not in self._written)]
        return found[operation.offset : operation.offset + operation.limit]


def _stand_in(real: Any, make: Callable[[], Any]) -> Any:
    if id(real) not in _stand_ins:
        _stand_ins.setdefault(id(real), (real, make()))  # Nodes may run in threads.
    return _stand_ins[id(real)][1]


def _attribute_of_saver(saver: Any, name: str) -> Any:
    if name in _SAVERS_METHODS:
        return getattr(_stand_in(saver, lambda: _Saver(serde=saver.serde)), name)
    return object.__getattribute__(saver, name)


def _attribute_of_store(store: Any, name: str) -> Any:
    """All of a store's other methods go through these two. One in memory ends with the process."""
    value = object.__getattribute__(store, name)
    if name in ("batch", "abatch") and type(store) is not InMemoryStore:
        return partial(getattr(_stand_in(store, _Writes), name), value)
    return value


def _divert_storage() -> None:
    _stand_ins.clear()
    saver_class: Any = BaseCheckpointSaver
    store_class: Any = BaseStore
    saver_class.__getattribute__ = _attribute_of_saver
    store_class.__getattribute__ = _attribute_of_store


def _block(file: File) -> dict[str, str]:
    block = {"base64": file.url.partition(",")[2], "mime_type": file.media_type}
    if file.media_type.startswith("image/"):
        return {"type": "image", **block}
    return {"type": "file", "filename": file.name, **block}


def _needs_a_loop(graph: Any) -> bool:
    """Whether a node or a tool has only an async function."""
    graphs = [graph, *(each for _, each in graph.get_subgraphs(recurse=True))]
    nodes = [node.bound for each in graphs for node in getattr(each, "nodes", {}).values()]
    held = [tool for node in nodes for tool in getattr(node, "tools_by_name", {}).values()]
    return any(getattr(each, "func", True) is None for each in (*nodes, *held))


def _decision(request: Any, approve: bool) -> Any:
    """What an `interrupt()` returns. LangChain's middleware asks about several calls at once, or about one."""
    decision = {"type": "approve" if approve else "reject"}
    if isinstance(request, dict) and "action_requests" in request:
        return {"decisions": [decision] * len(request["action_requests"])}
    if isinstance(request, dict) and request.get("type") == "tool_approval" and "tool_call_id" in request:
        return decision
    return approve


def _messages(state: Any) -> list[Any]:
    return convert_to_messages(state.values.get("messages", [])) if isinstance(state.values, dict) else []


def _unanswered_calls(state: Any) -> Iterator[Any]:
    """Those of the latest reply, in a paused graph and in the graphs that it is running."""
    answered = set()
    for message in reversed(_messages(state)):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            yield from (call for call in message.tool_calls if call["id"] not in answered)
            break
    for task in state.tasks:
        if hasattr(task.state, "tasks"):
            yield from _unanswered_calls(task.state)


class LangGraphDriver(Driver):
    def __init__(self, found: Any, context: AgentContext, call: Callable[..., Any]) -> None:
        super().__init__(context, call)
        graph: Any = found.compile() if isinstance(found, StateGraph) else found
        builder = getattr(graph, "builder", None)
        inputs = builder.schemas[builder.input_schema] if builder else {}
        if "messages" not in inputs:
            raise Misuse("is a graph whose input has no `messages`. Make its input of the user's text in a `factory`")
        _divert_storage()
        saver = graph.checkpointer
        if not isinstance(saver, BaseCheckpointSaver):  # Its state may then hold objects of any class.
            saver = InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))
        storage = {
            "checkpointer": saver,
            "store": InMemoryStore() if graph.store is None else graph.store,
            "cache": graph.cache and InMemoryCache(),
        }
        self._graph = graph.copy(storage)
        self._is_async = _needs_a_loop(graph)
        self._config = {"configurable": {**self.metadata, "thread_id": context.thread_id}}
        self._context = self.metadata_as(graph.context_schema)
        self._first_state = {key: value for key, value in self.metadata.items() if key in inputs}
        self._state: Any = None

    def _invoke(self, input: Any) -> None:
        invoke = self._graph.ainvoke if self._is_async else self._graph.invoke
        self.call(invoke, input, self._config, context=self._context)

    def _run(self, input: Any) -> None:
        try:
            self._invoke(input)
        except NotImplementedError as error:
            # A graph does not show which kind its middleware is. The run goes on from the step that refused.
            if "ynchronous implementation of" not in str(error):
                raise
            self._is_async = not self._is_async
            self._invoke(None)
        self._state = self._graph.get_state(self._config, subgraphs=True)

    def send(self, text: str, files: list[File]) -> None:
        blocks: list[Any] = [{"type": "text", "text": text}, *map(_block, files)]
        first_state, self._first_state = self._first_state, {}
        self._run({**first_state, "messages": [HumanMessage(blocks if files else text)]})

    def answer(self, approve: bool) -> None:
        answers = {each.id: _decision(each.value, approve) for each in self._state.interrupts}
        self._run(Command(resume=answers) if answers else None)

    def takes(self, approve: bool) -> bool:
        """A graph that stops before a node, with `interrupt_before`, is refused by leaving it there."""
        return approve or bool(self._state.interrupts)

    @property
    def is_waiting(self) -> bool:
        return bool(self._state and (self._state.next or self._state.interrupts))

    def held_calls(self) -> list[tuple[str, str | None]]:
        return [(call["name"], call["id"]) for call in _unanswered_calls(self._state)]

    def output(self) -> Any:
        if (structured := self._state.values.get("structured_response")) is not None:
            return structured
        last = _messages(self._state)[-1:]
        return str(last[0].text) if last and not isinstance(last[0], HumanMessage) else None
