"""The UI's end of the worker process. Runs happen there, so that they never hold up a key press."""

import asyncio
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from itertools import count
from typing import IO, TYPE_CHECKING, Any, cast

import msgspec

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.values import encode
from studio.worker.updates import MethodCall, Response, Spent, Update, WorkerStopped

if TYPE_CHECKING:  # Only the worker imports the engine.
    from studio.worker.backend import Backend

_STOPPED = "The process that runs evals stopped before it answered. Try again."
_FIRST_RESTART_SECONDS = 0.1
_LONGEST_RESTART_SECONDS = 30.0
_EXIT_SECONDS = 5


@dataclass
class _Unsent:
    """Nothing is sent until it is awaited, or given to `Worker.tell`."""

    worker: "Worker"
    call: MethodCall

    def __await__(self) -> Generator[Any, None, Any]:
        return self.worker.ask(self.call).__await__()


@dataclass
class _Proxy:
    """Stands for the `Backend` or a part of it, so that mypy checks a call as if it were made directly."""

    _worker: "Worker"
    _names: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> "_Proxy":
        return _Proxy(self._worker, (*self._names, name))

    def __call__(self, *args: object, **keywords: object) -> _Unsent:
        return _Unsent(self._worker, MethodCall(".".join(self._names), args, keywords))


class Worker:
    """Starts the worker's process, and starts it again whenever it dies."""

    def __init__(self, settings: Settings) -> None:
        self.settings = msgspec.structs.replace(settings)
        """What the next process starts with."""
        self.backend = cast("Backend", _Proxy(self))
        self._process: subprocess.Popen[bytes] | None = None
        self._on_updates: Callable[[list[Update]], None] = lambda updates: None
        self._tickets = count()
        self._waiting: dict[int, asyncio.Future[Response]] = {}
        self._unsent: list[bytes] = []
        self._spent: Spent | None = None
        self._started_at = 0.0
        self._restart_seconds = _FIRST_RESTART_SECONDS
        self._is_closed = False

    def start(self, on_updates: Callable[[list[Update]], None]) -> None:
        self._on_updates = on_updates
        self._start_worker()

    def _start_worker(self) -> None:
        if self._is_closed:
            return
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - the reading thread closes it
        process = self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "studio.worker", encode(self.settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # Ctrl+C in an external editor is not meant for it.
        )
        self._started_at = time.monotonic()
        self._flush()
        # In the caller's context, which is where Textual keeps the running app.
        loop = asyncio.get_running_loop()
        context = copy_context()

        def deliver(updates: list[Update]) -> None:
            loop.call_soon_threadsafe(self._deliver, updates, context=context)

        threading.Thread(target=_read, args=(process, errors, deliver), daemon=True).start()

    def _deliver(self, updates: list[Update]) -> None:
        if self._is_closed:
            return
        if isinstance(updates[0], WorkerStopped):
            self._restart()
        self._on_updates(updates)
        for update in updates:
            if isinstance(update, Spent):
                self._spent = update
            elif isinstance(update, Response):
                self._answer(update)

    def _answer(self, response: Response) -> None:
        waiter = self._waiting.pop(response.ticket, None)
        if waiter and not waiter.done():
            waiter.set_result(response)

    def _restart(self) -> None:
        self._end_input()
        self._process = None
        for ticket in list(self._waiting):
            self._answer(Response(ticket, b"", _STOPPED))
        # The new worker must not buy again what the old one did.
        self.settings.fresh = False
        if self.settings.max_calls is not None and self._spent:
            self.settings.max_calls -= self._spent.requests
        self._spent = None
        if time.monotonic() - self._started_at > _LONGEST_RESTART_SECONDS:
            self._restart_seconds = _FIRST_RESTART_SECONDS
        asyncio.get_running_loop().call_later(self._restart_seconds, self._start_worker)
        self._restart_seconds = min(2 * self._restart_seconds, _LONGEST_RESTART_SECONDS)

    def _flush(self) -> None:
        if self._process and self._process.stdin:
            data = b"".join(self._unsent)
            self._unsent.clear()
            with suppress(OSError, ValueError):
                self._process.stdin.write(data)
                self._process.stdin.flush()

    def _send(self, call: MethodCall) -> None:
        self._unsent.append(pickle.dumps(call))
        self._flush()

    def tell(self, call: Awaitable[None]) -> None:
        """Sends a call of the backend without waiting. While there is no process, it is kept for the next one."""
        assert isinstance(call, _Unsent)
        self._send(call.call)

    async def ask(self, call: MethodCall) -> Any:
        """Raises StudioError."""
        if self._started_at and self._process is None:
            raise StudioError(_STOPPED)
        ticket = next(self._tickets)
        waiter = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        self._send(call._replace(ticket=ticket))
        response = await waiter
        if response.error is not None:
            raise StudioError(response.error)
        return pickle.loads(response.value)

    def abandon(self) -> None:
        """Has the worker give up the calls that it waits for."""
        self.tell(self.backend.abandon_calls())
        self._spent = None

    def _end_input(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()

    def close(self) -> None:
        """The worker leaves when its input ends. One with paid calls in flight is left to store their replies."""
        self._is_closed = True
        self._end_input()
        process = self._process
        self._process = None
        if process is None or (self._spent and self._spent.paid_in_flight):
            return
        try:
            process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _read(process: subprocess.Popen[bytes], errors: IO[bytes], deliver: Callable[[list[Update]], None]) -> None:
    """Delivers a worker's updates, and at last why it ended."""
    assert process.stdout
    decode = msgspec.json.Decoder(list[Update]).decode
    with process.stdout, errors, suppress(RuntimeError):  # The app's loop has closed.
        with suppress(msgspec.DecodeError):  # The worker died in mid-line.
            for line in process.stdout:
                deliver(decode(line))
        status = process.wait()
        errors.seek(0)
        last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        reason = f"was ended by signal {-status}" if status < 0 else f"stopped ({last_line or f'status {status}'})"
        deliver([WorkerStopped(reason)])
