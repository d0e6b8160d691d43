"""The host's loop: one request at a time on the main thread, while another thread listens to the studio."""

import io
import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from types import FrameType
from typing import Any

from studio.agents.host.adapters import UnknownVersion, adapt_frameworks
from studio.agents.host.misuse import Misuse
from studio.agents.host.modules import ProjectModules
from studio.agents.host.operations import Operations


class _Log(io.RawIOBase):
    def __init__(self, host: "Host") -> None:
        self._host = host

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._host.send(log=bytes(data).decode(errors="replace").rstrip("\n")[:100_000])
        return len(data)


class Host:
    def __init__(self, root: str, runs_an_agent: bool) -> None:
        # The protocol moves to descriptors that users' code does not know.
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._sending = threading.RLock()
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._modules = ProjectModules(root, records_reads=not runs_an_agent)
        self._operations = Operations(self._modules.resolve)
        self._log = io.TextIOWrapper(io.BufferedWriter(_Log(self)), "utf-8", "replace", line_buffering=True)
        sys.stdout = sys.stderr = self._log

    def send(self, **message: Any) -> None:
        with self._sending:
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()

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

    def _listen(self) -> None:
        for line in self._incoming:
            request = json.loads(line)
            if request["operation"] == "where":
                self.send(stuck=self._current_place())
            else:
                self._requests.put(request)
        os._exit(0)  # The studio has gone, however it went.

    def _explain(self, error: BaseException, name: str) -> dict[str, Any]:
        place = self._innermost_own(traceback.walk_tb(error.__traceback__))
        message = f"{name} raised {type(error).__name__}: {error}"
        raised = f"{type(error).__name__}: {error}" if isinstance(error, Exception) else None
        if isinstance(error, UnknownVersion):
            message = str(error)
        elif isinstance(error, Misuse):
            raised = None
            message = f"{name} {error}"
        elif isinstance(error, SystemExit):
            message = f"{name} exited, with status {error.code}"
        elif isinstance(error, SyntaxError) and self._modules.is_own(error.filename or ""):
            place = (error.filename or "", error.lineno or 1)
            message = f"SyntaxError: {error.msg}"
        elif isinstance(error, ModuleNotFoundError):
            self._modules.note_missing(error.name or "")
            message = (
                f"cannot import `{error.name}`. It is not in the project root or its src/, and not installed in "
                f"{sys.prefix}, where the studio runs. If it is one of your project's dependencies, install the studio "
                "in your project's environment and start it from there"
            )
        return {"error": message[:2000], "place": place, "raised": raised and raised[:2000]}

    def _place_of(self, function: Any) -> tuple[str, int] | None:
        code = getattr(function, "__code__", None)
        if code and self._modules.is_own(code.co_filename):
            return code.co_filename, code.co_firstlineno
        return None

    def _answer(self, operation: str, module: str, name: str, args: list[Any]) -> dict[str, Any]:
        try:
            found = self._modules.resolve(module, name)
            self.send(imported=self._place_of(found))
            if not name:
                return {"value": None}
            return {"value": getattr(self._operations, operation)(found, *args)}
        except BaseException as error:
            return self._explain(error, name or os.path.basename(module))

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            answer = self._answer(**self._requests.get())
            with suppress(ValueError):  # Users' code may have closed it.
                self._log.flush()
            self.send(**answer, files=self._modules.files_read())


_runs_an_agent = sys.argv[2] == "agentCode"
if _runs_an_agent:
    adapt_frameworks()
Host(sys.argv[1], _runs_an_agent).serve()
