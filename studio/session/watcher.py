"""Notices changes to the files that a session read, and to the folders that hold its fixtures."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from watchfiles import awatch

from studio.session.session import Session

_QUIET_MS = 4
_LONGEST_LINK_CHAIN = 40
_LONGEST_BURST_MS = 200
_POLL_SECONDS = 0.2
_HALF_WRITTEN_SECONDS = 0.06
_REGROUP_SECONDS = 0.05

Stamp = tuple[int, int, int] | None


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class Watcher:
    """Watches folders one by one, never whole trees, since a project may hold a huge node_modules."""

    def __init__(self, session: Session, on_change: Callable[[set[str], bool], None]) -> None:
        """`on_change` gets paths that may have changed, and whether files may have come or gone."""
        self._session, self._on_change = session, on_change
        self._unplaced: list[str] = list(session.files.paths)
        self._parents: set[str] = set()
        self._real_folders: dict[str, str] = {}
        self._links: dict[str, set[str]] = {}
        self._stamps: dict[str, Stamp] = {}
        self._folders: set[str] = set()
        self._outdated = asyncio.Event()
        session.files.on_new_path = self._on_new_path

    def _on_new_path(self, path: str) -> None:
        self._unplaced.append(path)
        self._outdated.set()

    def _place(self, path: str) -> None:
        """Notes the folders whose events can mean a change to `path`."""
        step = path
        for _ in range(_LONGEST_LINK_CHAIN):
            folder, name = os.path.split(step)
            if folder not in self._real_folders:
                self._real_folders[folder] = os.path.realpath(folder)
            self._parents.add(folder)
            if (real := os.path.join(self._real_folders[folder], name)) != path:
                self._links.setdefault(real, set()).add(path)
            if not os.path.islink(real):
                return
            step = os.path.normpath(os.path.join(self._real_folders[folder], os.readlink(real)))

    def _wanted_folders(self) -> set[str]:
        while self._unplaced:
            self._place(self._unplaced.pop())
        session = self._session
        roots = tuple({found.root for found in session.fixtures.values()})
        folders: set[str] = set()
        globbed = {
            folder for folder in session.files.globbed_folders() if not any(root.startswith(folder) for root in roots)
        }
        for folder in session.discovery.folders | self._parents | globbed:
            # Parents see a folder appear, or be replaced.
            while folder not in folders:
                exists = os.path.isdir(folder)
                folders.add(folder)
                if exists and (folder in roots or not folder.startswith(roots)):
                    break
                folder = os.path.dirname(folder)
        return {os.path.realpath(folder) for folder in folders if os.path.isdir(folder)}

    def rescan(self) -> None:
        """Finds what no event reported."""
        stamps = {path: _stamp(path) for path in self._session.files.paths}
        changed = {path for path, stamp in stamps.items() if self._stamps.get(path, ()) != stamp}
        self._stamps = stamps
        self._on_change(changed, True)

    async def run(self) -> None:
        if not self._session.settings.poll:
            try:
                await self._follow_events()
            except (OSError, RuntimeError) as error:
                self._session.listener.notice(f"The system gives no file events ({error}), so files are polled.")
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self.rescan()

    async def _follow_events(self) -> None:
        listening: asyncio.Task[None] | None = None
        try:
            while True:
                self._outdated.clear()
                if (folders := self._wanted_folders()) != self._folders or not listening or listening.done():
                    self._folders, previous = folders, listening
                    listening = asyncio.create_task(self._listen(folders))
                    listening.add_done_callback(lambda task: None if task.cancelled() else self._outdated.set())
                    if previous and not previous.cancel():
                        previous.result()
                await self._outdated.wait()
                await asyncio.sleep(_REGROUP_SECONDS)
        finally:
            if listening:
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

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
        )
        is_first = True
        with suppress(FileNotFoundError):  # A folder went away before it was watched.
            async for changes in batches:
                if is_first:
                    is_first = False
                    self.rescan()
                if changes:
                    await self._report({path for _, path in changes})

    async def _report(self, real_paths: set[str]) -> None:
        files = self._session.files
        paths = real_paths.union(*(self._links.get(path, ()) for path in real_paths))
        known = {path for path in paths if files.knows(path)}
        # An editor may have emptied or removed the file and not yet written it: running on that would waste calls.
        if any(not (_stamp(path) or (0, 0))[1] for path in known):
            await asyncio.sleep(_HALF_WRITTEN_SECONDS)
        if any(path in self._folders or os.path.isdir(path) for path in real_paths):
            self._folders, self._real_folders = set(), {}  # A replaced folder needs a new watch.
            self._unplaced = list(files.paths)
            self._outdated.set()
            self.rescan()
            return
        for path in known:
            if os.path.islink(path):
                self._on_new_path(path)
        self._on_change(paths, False)


@asynccontextmanager
async def watching(session: Session, on_change: Callable[[set[str], bool], None]) -> AsyncIterator[asyncio.Task[None]]:
    task = asyncio.create_task(Watcher(session, on_change).run())
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
