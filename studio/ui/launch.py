"""Starts the UI, and leaves the terminal and unsaved text in order however it ends."""

import asyncio
import gc
import signal
import sys
from contextlib import suppress

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import visible
from studio.loading.discovery import discover, nothing_selected


def launch(settings: Settings) -> int:
    if not (fixtures := discover(settings.paths, settings.keyword).fixtures):
        raise nothing_selected(settings)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise StudioError("The studio needs a terminal. `studio run` works without one.")
    gc.set_threshold(50_000)
    from studio.ui.app import StudioApp

    app = StudioApp(settings, list(fixtures.values()))

    def rescue_unsaved() -> None:
        if app.board.editor and (path := app.board.editor.rescue()):
            app.board.editor.file, farewells[:] = None, [visible(f"Your unsaved text is in {path}")]

    def on_signal() -> None:
        rescue_unsaved()
        app.exit(return_code=130)

    async def run() -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            with suppress(AttributeError, NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), on_signal)
        await app.run_async()

    farewells: list[str] = []
    try:
        asyncio.run(run())
    finally:
        rescue_unsaved()
        app.client.close()
    with suppress(OSError):
        sys.stderr.writelines(f"{line}\n" for line in farewells)
    return app.return_code or 0
