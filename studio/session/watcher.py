"""Keeps a session in step with the disk.

File events make it quick, but they get lost: a queue overflows, a link is repointed, a mount sends none. So they are
only hints, and a sweep compares the disk with what the session read, at intervals and after any gap in the events.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import chain

from studio.session.file_events import FileEvents
from studio.session.session import Session
from studio.session.sweeper import Sweeper

_HALF_WRITTEN_SECONDS = 0.06
_POLL_SECONDS = 0.2
_SWEEP_SECONDS = 0.5
_IDLE_TO_BUSY = 50
"""Beside file events, sweeps take at most a fiftieth of a processor."""
_RESTART_SECONDS = 1.0
_PATHS_PER_COMPARISON = 200


def _is_empty_or_absent(path: str) -> bool:
    try:
        return os.stat(path).st_size == 0
    except (OSError, ValueError):
        return True


class Watcher:
    def __init__(self, session: Session, on_paths: Callable[[set[str]], None]) -> None:
        """`on_paths` gets paths that may have changed."""
        self._session = session
        self._on_paths = on_paths
        self._has_events = not session.settings.poll
        self._must_sweep = asyncio.Event()

    async def run(self) -> None:
        """Runs until cancelled. After a failure it says that it is not watching, and starts again."""
        listener = self._session.listener
        last_failure = ""
        while True:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._follow_events())
                    group.create_task(self._sweep_for_ever())
            except ExceptionGroup as failures:
                listener.watching_changed(False)
                failure = str(failures.exceptions[0])
                if failure != last_failure:
                    listener.notice(f"Watching has stopped, and is being started again: {failure}")
                last_failure = failure
            await asyncio.sleep(_RESTART_SECONDS)

    async def _follow_events(self) -> None:
        if not self._has_events:
            return
        try:
            await FileEvents(self._session, self._compare, self._must_sweep.set).follow()
        except (OSError, RuntimeError) as error:
            self._has_events = False
            self._session.listener.notice(f"The system gives no file events ({error}), so files are polled.")

    async def _sweep_for_ever(self) -> None:
        sweeper = Sweeper()
        await self._sweep(sweeper)
        self._session.listener.watching_changed(True)
        while True:
            pause = _POLL_SECONDS
            if self._has_events:
                pause = max(_SWEEP_SECONDS, sweeper.busy_seconds * _IDLE_TO_BUSY)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._must_sweep.wait()
            self._must_sweep.clear()
            await self._sweep(sweeper)

    async def _sweep(self, sweeper: Sweeper) -> None:
        session = self._session
        doubtful = list(await sweeper.doubtful(chain(session.files.paths, session.case_list.discovery.listings)))
        changed: set[str] = set()
        for start in range(0, len(doubtful), _PATHS_PER_COMPARISON):
            changed.update(filter(self._has_changed, doubtful[start : start + _PATHS_PER_COMPARISON]))
            await asyncio.sleep(0)
        await self._compare(changed)

    def _has_changed(self, path: str) -> bool:
        session = self._session
        if session.files.knows(path) and session.files.outdated_readers(path):
            return True
        return session.case_list.discovery.is_outdated_by(path)

    async def _compare(self, paths: set[str]) -> None:
        # An editor may have emptied or removed a file and not yet written it: running on that would waste calls.
        if any(self._session.files.knows(path) and _is_empty_or_absent(path) for path in paths):
            await asyncio.sleep(_HALF_WRITTEN_SECONDS)
        self._on_paths(paths)


@asynccontextmanager
async def watching(session: Session, on_paths: Callable[[set[str]], None]) -> AsyncIterator[asyncio.Task[None]]:
    task = asyncio.create_task(Watcher(session, on_paths).run())
    session.on_idle = lambda: on_paths(set())
    session.hosting.start_watching()
    try:
        yield task
    finally:
        session.on_idle = lambda: None
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
