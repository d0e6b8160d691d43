"""The host's loop: one request at a time on the main thread, while another thread listens to the studio."""

import gc
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from ..values import Misuse
from .link import Link
from .modules import ProjectModules
from .operations import Operations

_LAST = ("preload", "goBack")
"""After these, the process is a preloader."""


class Server:
    def __init__(self, link: Link, modules: ProjectModules) -> None:
        self._link = link
        self._modules = modules
        self._operations = Operations(modules.resolve)

    def _innermost_own(self, frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        return next((place for place in reversed(places) if self._modules.is_own(place[0])), None)

    def _current_place(self) -> tuple[str, int] | None:
        frames = []
        awaited = self._operations.awaited
        while frame := getattr(awaited, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            awaited = awaited.cr_await
        running = sys._current_frames()[threading.main_thread().ident or 0]
        return self._innermost_own([*frames, *reversed(list(traceback.walk_stack(running)))])

    def _explain(self, error: BaseException, name: str) -> dict[str, Any]:
        place = self._innermost_own(traceback.walk_tb(error.__traceback__))
        message = f"{name} raised {type(error).__name__}: {error}"
        missing = []
        raised = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else None
        if isinstance(error, Misuse):
            raised = None
            message = f"{name} {error}"
        elif isinstance(error, SystemExit):
            message = f"{name} exited, with status {error.code}"
        elif isinstance(error, SyntaxError) and self._modules.is_own(error.filename or ""):
            place = (error.filename or "", error.lineno or 1)
            message = f"SyntaxError: {error.msg}"
        elif isinstance(error, ModuleNotFoundError):
            missing = self._modules.places_for(error.name or "")
            message = (
                f"cannot import `{error.name}`. It is not in the project root or its src/, and not installed for "
                f"{sys.executable}. Install it there, or name your project's interpreter as `python` in studio.yaml"
            )
        return {"error": message[:2000], "place": place, "raised": raised and raised[:2000], "files": missing}

    def _place_of(self, function: Any) -> tuple[str, int] | None:
        code = getattr(function, "__code__", None)
        if code and self._modules.is_own(code.co_filename):
            return code.co_filename, code.co_firstlineno
        return None

    def say_where(self) -> None:
        self._link.send(stuck=self._current_place())

    def end_use(self) -> None:
        """Lets go of users' objects, so that they close their files."""
        self._operations = Operations(self._modules.resolve)
        gc.collect(1)

    def _listen(self, requests: queue.SimpleQueue[dict[str, Any]], say_where: Callable[[], None]) -> None:
        for request in self._link.requests():
            if request["operation"] == "where":
                say_where()
                continue
            requests.put(request)
            if request["operation"] in _LAST:
                return

    def requests(self, say_where: Callable[[], None] | None = None) -> Iterator[dict[str, Any]]:
        """The last comes once the listening thread has gone, since a preloader can have none."""
        requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        listener = threading.Thread(target=self._listen, args=[requests, say_where or self.say_where], daemon=True)
        listener.start()
        while (request := requests.get())["operation"] not in _LAST:
            yield request
        listener.join()
        while os.path.exists(f"/proc/self/task/{listener.native_id}"):
            os.sched_yield()
        yield request

    def answer(self, operation: str, module: str, name: str, args: list[Any]) -> dict[str, Any]:
        """The message that ends a call."""
        answer: dict[str, Any] = {"value": None, "files": []}
        try:
            found = self._modules.resolve(module, name)
            self._link.send(imported=self._place_of(found))
            if name:
                answer["value"] = getattr(self._operations, operation)(found, *args)
        except BaseException as error:
            answer = self._explain(error, name or os.path.basename(module))
        self._link.flush_log()
        return answer
