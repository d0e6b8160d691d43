"""The UI's end of the worker process. Runs happen there, so that they never hold up a key press."""

import asyncio
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from itertools import count
from typing import Any

import msgspec

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.values import Json, encode
from studio.session.protocol import Notice, Request, Response, Update

_STOPPED = "The process that runs evals has stopped. Save any edit, quit, and start the studio again."


class Client:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None
        self._tickets = count()
        self._waiting: dict[int, asyncio.Future[Response]] = {}
        self._unsent: list[bytes] = []
        self._closing = False

    def start(self, on_updates: Callable[[list[Update]], None]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in close()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "studio.session.worker", encode(self._settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # Ctrl+C in an external editor is not meant for it.
        )
        self._flush()
        # In the caller's context, which is where Textual keeps the running app.
        loop, context = asyncio.get_running_loop(), copy_context()

        def deliver(updates: list[Update]) -> None:
            loop.call_soon_threadsafe(self._deliver, on_updates, updates, context=context)

        self._reader = threading.Thread(target=self._read, args=(deliver,), daemon=True)
        self._reader.start()

    def _read(self, deliver: Callable[[list[Update]], object]) -> None:
        assert self._process and self._process.stdout
        decode = msgspec.json.Decoder(list[Update]).decode
        with suppress(RuntimeError, msgspec.DecodeError):  # The loop has closed, or the worker died in mid-line.
            for line in self._process.stdout:
                deliver(decode(line))
        if not self._closing:
            self._errors.seek(0)
            last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            failures: list[Update] = [Response(ticket, msgspec.Raw(), _STOPPED) for ticket in list(self._waiting)]
            with suppress(RuntimeError):
                failures.append(Notice(f"{_STOPPED} {last_line}"))
                deliver(failures)

    def _deliver(self, on_updates: Callable[[list[Update]], None], updates: list[Update]) -> None:
        if self._closing:
            return
        on_updates(updates)
        for update in updates:
            if (
                isinstance(update, Response)
                and (waiter := self._waiting.pop(update.ticket, None))
                and not waiter.done()
            ):
                waiter.set_result(update)

    def _flush(self) -> None:
        if self._process and self._process.stdin:
            lines, self._unsent = self._unsent, []
            with suppress(OSError, ValueError):
                self._process.stdin.write(b"".join(lines))
                self._process.stdin.flush()

    def tell(self, method: str, *args: Json, ticket: int | None = None) -> None:
        self._unsent.append(encode(Request(method, list(args), ticket)) + b"\n")
        self._flush()

    async def ask(self, kind: Any, method: str, *args: Json) -> Any:
        """The method's result, as a `kind`. Raises StudioError."""
        if self._process and self._process.poll() is not None:
            raise StudioError(_STOPPED)
        ticket = next(self._tickets)
        waiter = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        self.tell(method, *args, ticket=ticket)
        response = await waiter
        if response.error is not None:
            raise StudioError(response.error)
        return msgspec.json.decode(response.value, type=kind)

    def close(self) -> None:
        """The worker leaves when its input ends."""
        self._closing = True
        if process := self._process:
            assert process.stdin and process.stdout
            with suppress(OSError):
                process.stdin.close()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._reader.join(1)
            process.stdout.close()
            self._errors.close()
            self._process = None
