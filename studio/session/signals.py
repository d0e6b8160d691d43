"""Runs a command's coroutine so that a signal ends it in good order."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def run_until_stopped(work: Coroutine[None, None, T]) -> T:
    """Raises KeyboardInterrupt once `work` has cleaned up after SIGINT, SIGTERM or SIGHUP.

    Each signal cancels it once, so a second one cuts short whatever it waits for while cleaning up.
    """

    async def guarded() -> T:
        task = asyncio.current_task()
        assert task
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            with suppress(AttributeError, NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), task.cancel)
        return await work

    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
