"""Hands keys to the app one at a time.

Textual sends each key to whatever has the focus at that instant. Typed fast, the text after `i` would run as commands
while the editor opens, and a `ctrl+s` could overtake the letters before it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.events import Event

_PATIENCE_SECONDS = 1.0


class KeyQueue:
    """Holds each key until the one before it has had its whole effect."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._flows = 0
        self._patient_until = 0.0
        self._unhandled = 0

    @property
    def is_idle(self) -> bool:
        return not self._unhandled

    def put(self, event: Event) -> None:
        self._unhandled += 1
        self._events.put_nowait(event)

    def hold_for(self, flow: Coroutine[Any, Any, None]) -> None:
        """Keys wait until `flow` ends or opens a dialog, but not for long: it may be waiting for a model."""

        async def counted() -> None:
            try:
                await flow
            finally:
                self._flows -= 1

        self._flows += 1
        self._patient_until = time.monotonic() + _PATIENCE_SECONDS
        self._app.run_worker(counted())

    def renew(self) -> None:
        """For a flow that has used the time up on an import, and is about to open its dialog."""
        self._patient_until = time.monotonic() + _PATIENCE_SECONDS

    @contextmanager
    def released(self) -> Iterator[None]:
        """For a flow that goes on waiting, and needs no key to wait with it."""
        self._flows -= 1
        try:
            yield
        finally:
            self._flows += 1
            self.renew()

    @property
    def _is_busy(self) -> bool:
        screen = self._app.screen
        if screen.is_modal:
            return screen.focused is None
        return self._flows > 0

    async def _until_ready(self) -> None:
        while time.monotonic() < self._patient_until and self._is_busy:
            await asyncio.sleep(0.002)

    async def _wait_until_handled(self, event: Event) -> None:
        """Follows a key from the focused widget up to the app, or a command's messages to the screen."""
        screen = self._app.screen
        if screen.is_modal:  # It may not have taken the focus yet.
            self._patient_until = time.monotonic() + _PATIENCE_SECONDS
        nodes: list[DOMNode] = [screen]
        if event.is_forwarded:
            nodes = (screen.focused or screen).ancestors_with_self
        for node in nodes:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                waiting = asyncio.create_task(reached.wait())
                await asyncio.wait([waiting], timeout=0.2)
                waiting.cancel()

    async def run(self, handle: Callable[[Event], Awaitable[Event]], on_idle: Callable[[], None]) -> None:
        """`handle` gives a key to Textual, and returns the event that it gave."""
        while True:
            event = await self._events.get()
            await self._until_ready()
            handed_over = await handle(event)
            await self._wait_until_handled(handed_over)
            await self._until_ready()
            self._unhandled -= 1
            if self.is_idle:
                on_idle()
