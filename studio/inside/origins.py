"""On whose behalf a connection is made: which line of the user's code, and whether in a `passthrough` tool."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

_COROUTINE = 0x80
_RESUMABLE = 0x20 | _COROUTINE | 0x100 | 0x200
"""The flags of generators and coroutines, as `inspect` has them. That module is slow to import."""
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_NOT_OWN = ("<", *(os.path.dirname(each) + os.sep for each in (os.__file__, os.path.dirname(__file__))))


class ConnectionOrigin(NamedTuple):
    is_real_tool: bool = False
    place: str = ""
    """`file:line`, if the user's code made the call itself, rather than a task or thread of a library."""


_NOWHERE = ConnectionOrigin()
_inherited = ContextVar("origin", default=_NOWHERE)
real_tools: list[str] = []
"""The `passthrough` tools that are running in this process."""


@contextmanager
def _coming_from(origin: ConnectionOrigin) -> Iterator[None]:
    token = _inherited.set(origin)
    try:
        yield
    finally:
        _inherited.reset(token)


@contextmanager
def in_real_tool(name: str) -> Iterator[None]:
    real_tools.append(name)
    try:
        with _coming_from(ConnectionOrigin(is_real_tool=True)):
            yield
    finally:
        real_tools.remove(name)


def stack() -> Iterator[FrameType]:
    """From the caller outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _own_place(frame: FrameType) -> str:
    path = frame.f_code.co_filename
    if path.startswith(_NOT_OWN) or not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep)):
        return ""
    return f"{path}:{frame.f_lineno}"


def current_origin() -> ConnectionOrigin:
    inherited = _inherited.get()
    is_in_a_task = False
    for frame in stack():
        flags = frame.f_code.co_flags
        if is_in_a_task and not flags & _RESUMABLE:
            break  # The rest only runs the event loop.
        is_in_a_task = is_in_a_task or bool(flags & _COROUTINE)
        if place := _own_place(frame):
            return inherited._replace(place=place)
    return inherited


def _place_awaited_at(awaited: Any) -> str:
    place = ""
    while frame := getattr(awaited, "cr_frame", None):
        place = _own_place(frame) or place
        awaited = awaited.cr_await
    return place


def likely_place() -> str:
    """For a library's own task: the one line that is waiting, or else the line that runs the event loop."""
    with suppress(KeyError, RuntimeError):  # No loop is running.
        waiting = {_place_awaited_at(task.get_coro()) for task in sys.modules["asyncio"].all_tasks()} - {""}
        if len(waiting) == 1:
            return waiting.pop()
    return next(filter(None, map(_own_place, stack())), "")


def _with_this_origin(work: Callable[..., Any]) -> Callable[..., Any]:
    origin = current_origin()

    def run(*args: Any, **keywords: Any) -> Any:
        with _coming_from(origin):
            return work(*args, **keywords)

    return run


def follow_into_threads() -> None:
    """Threads inherit no context, and asyncio looks names up in one."""
    start_thread = threading.Thread.start
    submit_work = ThreadPoolExecutor.submit

    def start(thread: threading.Thread) -> None:
        if _inherited.get().is_real_tool:
            thread.run = _with_this_origin(thread.run)  # type: ignore[method-assign]
        start_thread(thread)

    def submit(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **keywords: Any) -> Any:
        return submit_work(pool, _with_this_origin(work), *args, **keywords)

    threading.Thread.start = start  # type: ignore[assignment, method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[assignment, method-assign]
