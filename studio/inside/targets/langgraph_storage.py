"""Keeps a conversation out of the app's checkpointers and stores.

The change is made in their base classes, since a node may hold a store, or run a graph, that the target does not list.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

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


def start_conversation() -> None:
    _stand_ins.clear()
    saver_class: Any = BaseCheckpointSaver
    store_class: Any = BaseStore
    saver_class.__getattribute__ = _attribute_of_saver
    store_class.__getattribute__ = _attribute_of_store
