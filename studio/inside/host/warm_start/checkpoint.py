"""Takes a process back to an earlier moment, so that it can do without a fork.

It notes the contents of all that modules can reach, and later puts back what differs. What cannot be put back, such as
a thread or a value inside an extension, is only compared, and a process where that differs is not used again.
"""

import gc
import io
import itertools
import locale
import os
import signal
import socket
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from types import BuiltinFunctionType, CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any
from weakref import ReferenceType

from ...functions import Body
from ..modules import STUDIO, file_of, forget_users_modules, is_standard, is_users, namespace_of, restore_surroundings

_SECONDS_FOR_A_THREAD_TO_END = 0.2
_LRU_CACHE: Any = type(lru_cache(len))
_WITHOUT_STATE = {str, bytes, int, float, bool, type(None), MemberDescriptorType, GetSetDescriptorType, ReferenceType}
_WRAPPERS = {tuple, frozenset, MethodType, BuiltinFunctionType, partial, property, classmethod, staticmethod}
_WITH_CONTENTS = (dict, list, set, deque, tuple)
_DESCRIPTIONS = ("__pydantic_", "__annotations__", "__dataclass_", "__signature__", "__spec__", "__loader__")
"""What has such a name describes code. It is most of a framework's memory, and is replaced but never changed."""
_EMPTY = object()


def _is_open(descriptor: int) -> bool:
    try:
        return bool(os.fstat(descriptor))
    except OSError:
        return False


def _process_settings() -> object:
    umask = os.umask(0o077)
    os.umask(umask)
    return (
        umask,
        list(filter(_is_open, range(256))),
        list(map(signal.getsignal, signal.valid_signals())),
        locale.setlocale(locale.LC_ALL),
        socket.getdefaulttimeout(),
        (sys.getrecursionlimit(), sys.gettrace(), sys.getprofile(), gc.isenabled()),
    )


def _new_objects(kind: type) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def _close_event_loops() -> None:
    """As `asyncio.run` would. That ends the threads that worked for them."""
    asyncio = sys.modules.get("asyncio")
    for loop in _new_objects(asyncio.AbstractEventLoop) if asyncio else ():
        if asyncio and not loop.is_running() and not loop.is_closed():
            for task in asyncio.all_tasks(loop):
                task.cancel()
            loop.run_until_complete(asyncio.sleep(0))
            loop.close()


def _close_thread_pools() -> None:
    if executor_class := namespace_of("concurrent.futures.thread").get("ThreadPoolExecutor"):
        for executor in _new_objects(executor_class):
            executor.shutdown(wait=False, cancel_futures=True)
    if pool := namespace_of("anyio._backends._asyncio").get("_threadpool"):  # Most frameworks run tools in it.
        pool.shutdown()


def _is_the_only_thread() -> bool:
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(_SECONDS_FOR_A_THREAD_TO_END)
            if thread.is_alive():
                return False
    return True


def _can_be_imported_again(module: str) -> bool:
    """An extension cannot, and a library may have one."""
    path = file_of(module)
    return not path or path.startswith(STUDIO) or (is_standard(module) and path.endswith(".py"))


@cache
def _slots_of(kind: type) -> list[MemberDescriptorType]:
    with_slots = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [slot for base in with_slots for slot in vars(base).values() if type(slot) is MemberDescriptorType]


def _read_slot(slot: Any, owner: object) -> object:
    try:
        return slot.__get__(owner)
    except (AttributeError, ValueError):
        return _EMPTY


def _refill_dict(live: dict[Any, Any], saved: dict[Any, Any]) -> None:
    """It is never empty in between, since it may be a namespace that is in use."""
    kind: Any = OrderedDict if issubclass(type(live), OrderedDict) else dict
    for key in dict.keys(live) - saved.keys():
        kind.__delitem__(live, key)
    for key, value in saved.items():
        kind.__setitem__(live, key, value)


def _refill_class(owner: type, saved: dict[str, Any]) -> None:
    for name in vars(owner).keys() - saved.keys():
        type.__delattr__(owner, name)
    for name, value in saved.items():
        if vars(owner).get(name, _EMPTY) is not value:
            type.__setattr__(owner, name, value)


def _refill_collection(kind: Any, live: Any, saved: Any) -> None:
    kind.clear(live)
    (set.update if kind is set else kind.extend)(live, saved)


class _Copies:
    """Containers of one built-in kind. There are many thousands, so they are compared without a loop in Python."""

    def __init__(self, kind: Any, refill: Callable[[Any, Any], None]) -> None:
        self._kind = kind
        self._refill = refill
        self._owners: list[object] = []
        self._live: list[object] = []
        self._saved: list[object] = []

    def add(self, owner: object, live: object, saved: object) -> None:
        self._owners.append(owner)
        self._live.append(live)
        self._saved.append(saved)

    def restore(self) -> None:
        differences = map(self._kind.__ne__, self._live, self._saved)
        for index in list(itertools.compress(itertools.count(), differences)):
            self._refill(self._owners[index], self._saved[index])


class Checkpoint:
    def __init__(self, variables: dict[str, str], *roots: object) -> None:
        """`variables` copies the environment. `roots` are noted beside the modules, which must all be installed."""
        self._is_usable = threading.active_count() == 1
        self._modules = set(sys.modules)
        self._variables = variables
        self._folder = os.getcwd()
        self._dicts = _Copies(dict, _refill_dict)
        self._classes = _Copies(dict, _refill_class)
        self._collections = {kind: _Copies(kind, partial(_refill_collection, kind)) for kind in (list, set, deque)}
        self._slots: list[tuple[Any, object, object]] = []
        self._caches: list[tuple[Any, int]] = []
        self._compared: list[tuple[Callable[[], object], object]] = []
        self._compare(_process_settings)
        gc.disable()
        self._note_all([sys.modules, *roots])
        gc.enable()
        gc.freeze()  # From here on, a collection visits only what is new.

    def _note_all(self, waiting: list[Any]) -> None:
        """Audit hooks would make each `id` and each `get_referents` slow, so it does without most of them."""
        seen: dict[int, object] = {}
        while waiting:
            found = {object.__hash__(value): value for value in waiting if type(value) not in _WITHOUT_STATE}
            new = [value for address, value in found.items() if address not in seen]
            seen |= found
            functions = [value for value in new if type(value) is FunctionType]
            waiting = gc.get_referents(*(value for value in new if type(value) in _WRAPPERS))
            waiting += [part for part in gc.get_referents(*functions) if type(part) is tuple]  # Defaults and closures.
            waiting += filter(None, map(vars, functions))
            for value in new:
                if type(value) is not FunctionType and type(value) not in _WRAPPERS:
                    waiting += self._note(value)

    def _compare(self, read: Callable[[], object]) -> None:
        with suppress(OSError, ValueError):  # It is closed, or detached.
            self._compared.append((read, read()))

    def _note(self, value: Any) -> Iterable[object]:
        """Gives what it leads to. It runs none of the value's own code, which may be that of a lazy proxy."""
        kind = type(value)
        if kind is dict:
            return self._note_dict(self._dicts, value, value)
        if kind is CellType:
            return [self._note_slot(vars(CellType)["cell_contents"], value)]
        if kind is _LRU_CACHE:
            self._caches.append((value, value.cache_info().misses))
            # Its own table must never be refilled, so only the entries are followed.
            return [tuple(part.values()) if type(part) is dict else part for part in gc.get_referents(value)]
        if issubclass(kind, type):
            (attributes,) = gc.get_referents(vars(value))
            return [*self._note_dict(self._classes, value, attributes), *value.__bases__]
        return [kind, *self._note_contents(value), *self._note_attributes(value)]

    @staticmethod
    def _note_dict(copies: _Copies, owner: object, live: dict[Any, Any]) -> Iterable[object]:
        saved = dict(dict.items(live))
        copies.add(owner, live, saved)
        if "__doc__" not in saved:  # It is no module's or class's.
            return saved.values()
        return [value for key, value in saved.items() if not (type(key) is str and key.startswith(_DESCRIPTIONS))]

    def _note_slot(self, slot: object, owner: object) -> object:
        value = _read_slot(slot, owner)
        self._slots.append((slot, owner, value))
        return value

    def _note_contents(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if not issubclass(kind, _WITH_CONTENTS):
            return self._note_opaque(value)
        if issubclass(kind, dict):
            return self._note_dict(self._dicts, value, value)
        for built_in, copies in self._collections.items():
            if issubclass(kind, built_in):
                saved = built_in(built_in.__iter__(value))
                copies.add(value, value, saved)
                return saved
        return tuple.__iter__(value)

    def _note_opaque(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind is bytearray:
            self._compare(value.copy)
        elif kind in (io.StringIO, io.BytesIO):
            self._compare(value.getvalue)
        elif kind is io.TextIOWrapper or kind is io.BufferedReader:
            self._compare(lambda: value.closed or (os.path.isfile(str(getattr(value, "name", ""))) and value.tell()))
        elif kind.__module__ == "sqlite3" and kind.__name__ == "Connection":
            self._is_usable = False
        return ()

    def _note_attributes(self, value: Any) -> list[object]:
        kind: Any = type(value)
        found = [self._note_slot(slot, value) for slot in _slots_of(kind)]
        base: Any = threading.local if issubclass(kind, threading.local) else object
        if kind.__dictoffset__ or base is not object:
            with suppress(AttributeError, TypeError):
                found.append(base.__getattribute__(value, "__dict__"))
        return found

    def _put_back(self) -> None:
        restore_surroundings(self._folder, self._variables)
        for index, (function, misses) in enumerate(self._caches):
            if function.cache_info().misses != misses:
                function.cache_clear()
                self._caches[index] = (function, 0)
        for copies in (self._dicts, self._classes, *self._collections.values()):
            copies.restore()
        for slot, owner, value in self._slots:
            if _read_slot(slot, owner) is value:
                continue
            if value is _EMPTY:
                slot.__delete__(owner)
            else:
                slot.__set__(owner, value)

    def go_back(self) -> bool:
        """False if something is left of the time since, and then the process must end."""
        if not self._is_usable:
            return False
        _close_event_loops()
        _close_thread_pools()
        if not _is_the_only_thread():
            return False
        forget_users_modules(sys.modules.keys() - self._modules)
        if not all(map(_can_be_imported_again, sys.modules.keys() - self._modules)):
            return False
        for body in _new_objects(Body):
            body.withdraw(restores=not is_users(body.real.__code__.co_filename))
        self._put_back()
        gc.collect()
        if any(is_users(function.__code__.co_filename) for function in _new_objects(FunctionType)):
            return False
        return all(read() == value for read, value in self._compared)
