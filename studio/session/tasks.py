"""Running coroutines side by side, in the background or until a signal, so that each ends in good order."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from studio.domain.problems import StudioError

T = TypeVar("T")


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs all at once. If one raises, the others have ended before the error goes on."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            _cancel_once(task)
        await asyncio.gather(*tasks, return_exceptions=True)


def _cancel_once(task: asyncio.Task[Any]) -> None:
    if not task.cancelling():  # A second cancellation would cut its cleaning up short.
        task.cancel()


class Background:
    """Tasks that go on beside the session's batches, and are stopped together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_busy(self) -> bool:
        return any(not task.cancelling() for task in self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def result_of(self, work: Coroutine[Any, Any, T], if_stopped: str) -> T:
        """Raises StudioError, with the text `if_stopped`, if it is stopped first."""
        task = self.start(work)
        await asyncio.wait([task])
        if task.cancelled():
            raise StudioError(if_stopped)
        return task.result()

    def stop(self) -> None:
        for task in self._tasks:
            _cancel_once(task)

    async def wait_for_stopped(self) -> None:
        """Until those that were stopped have cleaned up."""
        if stopped := [task for task in self._tasks if task.cancelling()]:
            await asyncio.wait(stopped)

    async def close(self) -> None:
        self.stop()
        await self.wait_for_stopped()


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
