"""Keeps a session in step with the disk.

File events make it quick, but they get lost: a queue overflows, a link is repointed, a mount sends none. So they are
only hints, and a sweep compares the disk with what the session read, at intervals and after any gap in the events.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import chain

from watchfiles import awatch

from studio.session.session import Session

_QUIET_MS = 4
_LONGEST_BURST_MS = 200
_LONGEST_LINK_CHAIN = 40
_REGROUP_SECONDS = 0.05
_PATHS_PER_SLICE = 100
# Some file systems keep times in steps of two seconds, so a second save within one step leaves the same stamp.
_SETTLED_NANOSECONDS = 2_500_000_000
_ABSENT = (0, 0, 0, 0)

Stamp = tuple[int, int, int, int]
_HALF_WRITTEN_SECONDS = 0.06
_POLL_SECONDS = 0.2
_SWEEP_SECONDS = 0.5
_IDLE_TO_BUSY = 50
"""Beside file events, sweeps take at most a fiftieth of a processor."""
_RESTART_SECONDS = 1.0
_PATHS_PER_COMPARISON = 200


class FileEvents:
    """Listens to folders one by one, never to whole trees, since a project may hold a huge node_modules."""

    def __init__(
        self, session: Session, on_paths: Callable[[set[str]], Awaitable[None]], on_gap: Callable[[], None]
    ) -> None:
        """`on_paths` gets the paths that had events. `on_gap` is called when events may have been missed."""
        self._session = session
        self._on_paths = on_paths
        self._on_gap = on_gap
        self._unplaced: list[str] = []
        self._parents: set[str] = set()
        self._real_folders: dict[str, str] = {}
        self._links: dict[str, set[str]] = {}
        """For a real path, the paths that lead to it through links."""
        self._folders: set[str] = set()
        self._must_regroup = asyncio.Event()
        self._start_over()
        session.files.on_new_path = self._on_new_path

    def _on_new_path(self, path: str) -> None:
        self._unplaced.append(path)
        self._must_regroup.set()

    def _start_over(self) -> None:
        """A folder that was replaced needs a new watch, and links may now lead elsewhere."""
        self._folders = set()
        self._real_folders = {}
        self._unplaced = list(self._session.files.paths)
        self._must_regroup.set()

    def _place(self, path: str) -> None:
        """Notes the folders whose events can mean a change to `path`."""
        step = path
        for _ in range(_LONGEST_LINK_CHAIN):
            folder, name = os.path.split(step)
            if folder not in self._real_folders:
                self._real_folders[folder] = os.path.realpath(folder)
            self._parents.add(folder)
            real = os.path.join(self._real_folders[folder], name)
            if real != path:
                self._links.setdefault(real, set()).add(path)
            try:
                target = os.readlink(real)
            except (OSError, ValueError):
                return
            step = os.path.normpath(os.path.join(self._real_folders[folder], target))

    def _wanted_folders(self) -> set[str]:
        while self._unplaced:
            self._place(self._unplaced.pop())
        session = self._session
        roots = tuple({found.root for found in session.fixtures.values()})
        globbed = {
            folder for folder in session.files.globbed_folders() if not any(root.startswith(folder) for root in roots)
        }
        folders: set[str] = set()
        for folder in session.case_list.discovery.listings.keys() | self._parents | globbed:
            # Parents see a folder appear, or be replaced.
            while folder not in folders:
                folders.add(folder)
                if os.path.isdir(folder) and (folder in roots or not folder.startswith(roots)):
                    break
                folder = os.path.dirname(folder)
        return {os.path.realpath(folder) for folder in folders if os.path.isdir(folder)}

    async def follow(self) -> None:
        """Runs until cancelled. Raises OSError or RuntimeError where the system gives no events."""
        listening: asyncio.Task[None] | None = None
        try:
            while True:
                self._must_regroup.clear()
                folders = self._wanted_folders()
                if folders != self._folders or not listening or listening.done():
                    self._folders = folders
                    previous = listening
                    listening = asyncio.create_task(self._listen(folders))
                    listening.add_done_callback(self._on_listening_ended)
                    if previous and not previous.cancel():
                        previous.result()
                await self._must_regroup.wait()
                await asyncio.sleep(_REGROUP_SECONDS)
        finally:
            if listening:
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

    def _on_listening_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._must_regroup.set()

    async def _listen(self, folders: set[str]) -> None:
        batches = awatch(
            *folders,
            watch_filter=None,
            recursive=False,
            debounce=_LONGEST_BURST_MS,
            step=_QUIET_MS,
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
            force_polling=False,  # Its own polling, the default under WSL, goes by whole seconds.
        )
        is_first = True
        with suppress(FileNotFoundError):  # A folder went away before it was watched.
            async for changes in batches:
                if is_first:
                    is_first = False
                    self._on_gap()
                if changes:
                    await self._report({path for _, path in changes})

    async def _report(self, real_paths: set[str]) -> None:
        paths = real_paths.union(*(self._links.get(path, ()) for path in real_paths))
        has_folders = any(path in self._folders or os.path.isdir(path) for path in real_paths)
        await self._on_paths(paths)
        if has_folders:
            self._start_over()
            return
        for path in paths:
            if self._session.files.knows(path) and os.path.islink(path):
                self._on_new_path(path)


def _stamp(path: str, now: int) -> Stamp | None:
    """What changes whenever the file does. None while the file is too new for that to hold."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _ABSENT
    if abs(now - max(status.st_mtime_ns, status.st_ctime_ns)) < _SETTLED_NANOSECONDS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Sweeper:
    def __init__(self) -> None:
        self.busy_seconds = 0.0
        """The processor time that the last sweep took."""
        self._stamps: dict[str, Stamp | None] = {}

    async def doubtful(self, paths: Iterable[str]) -> set[str]:
        """The paths that may have changed since the last sweep. It works in slices, so that no save waits for it."""
        paths = list(paths)
        doubtful = set()
        self.busy_seconds = 0.0
        for start in range(0, len(paths), _PATHS_PER_SLICE):
            began = time.thread_time()
            now = time.time_ns()
            for path in paths[start : start + _PATHS_PER_SLICE]:
                stamp = _stamp(path, now)
                if stamp is None or stamp != self._stamps.get(path):
                    doubtful.add(path)
                self._stamps[path] = stamp
            self.busy_seconds += time.thread_time() - began
            await asyncio.sleep(0)
        return doubtful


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
                    group.create_task(self._follow_commits())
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

    async def _follow_commits(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            if self._session.is_idle and self._session.follow_commits():
                self._session.listener.rebased()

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
