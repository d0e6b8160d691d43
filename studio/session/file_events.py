"""The system's file events, for the files that a session read and the folders that hold its fixtures."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from watchfiles import awatch

from studio.session.session import Session

_QUIET_MS = 4
_LONGEST_BURST_MS = 200
_LONGEST_LINK_CHAIN = 40
_REGROUP_SECONDS = 0.05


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
