"""Starts the UI, and leaves the terminal and unsaved text in order however it ends."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from studio.domain.case_ids import ListedCase
from studio.domain.memory import collect_in_small_steps
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import visible
from studio.loading.discovery import discover, nothing_selected

_SIGNALLED = 130
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_TO_LEAVE = 3


def launch(settings: Settings) -> int:
    """Runs the UI until it ends, and gives the exit code."""
    fixtures = discover(settings.paths, settings.keyword).fixtures
    if not fixtures:
        raise nothing_selected(settings)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise StudioError("The studio needs a terminal. `studio run` works without one.")
    os.environ.setdefault("ESCDELAY", "25")  # By default, a key within 100 ms of Esc reads as Alt with that key.
    os.environ.setdefault("TEXTUAL_FPS", "500")  # At 60, a key pressed just after a repaint waits 16 ms for its own.
    from studio.ui.app import StudioApp

    variants: list[str | None] = [*settings.variants] or [None]
    app = StudioApp(settings, [ListedCase.whole(file, variant) for file in fixtures.values() for variant in variants])
    closing = threading.Lock()

    def rescue_and_close() -> Path | None:
        rescued = app.board.editor.rescue() if app.board.editor else None
        app.worker.close()
        return rescued

    def leave_by_force() -> None:
        if closing.acquire(blocking=False):
            rescue_and_close()
            os._exit(_SIGNALLED)

    def leave() -> None:
        """With its terminal gone, Textual can block for ever on the queue of what it has yet to write."""
        watchdog = threading.Timer(_SECONDS_TO_LEAVE, leave_by_force)
        watchdog.daemon = True
        watchdog.start()
        app.exit(None, _SIGNALLED)

    def leave_without_a_terminal() -> None:
        """Not every terminal that closes sends a signal, and Textual would then read it for ever at full speed."""
        if not os.isatty(0):
            leave()

    async def once_ready(pilot: object) -> None:
        collect_in_small_steps()
        app.set_interval(_SECONDS_BETWEEN_LOOKS, leave_without_a_terminal)

    async def run() -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            with suppress(AttributeError, NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), leave)
        await app.run_async(auto_pilot=once_ready)

    try:
        asyncio.run(run())
    finally:
        closing.acquire()
        if rescued := rescue_and_close():
            with suppress(OSError):
                print(visible(f"Your unsaved text is in {rescued}"), file=sys.stderr, flush=True)
    if app.return_code == _SIGNALLED:
        os._exit(_SIGNALLED)  # When its terminal has gone, Textual can leave a thread reading it for ever.
    return app.return_code or 0
