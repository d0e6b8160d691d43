"""The real app and its real worker process, driven by Pilot."""

import asyncio
import time
from contextlib import asynccontextmanager

from studio.domain.case_ids import ListedCase
from studio.domain.settings import Settings
from studio.loading.discovery import discover
from studio.ui import paying
from studio.ui.app import StudioApp


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app, self.board, self.state = pilot, pilot.app, pilot.app.board, pilot.app.state

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    def pane(self, name):
        """A pane's text, with its wrapping undone."""
        widget = self.board.query_one(f"#{name}")
        return " ".join(" ".join(widget.render_line(y).text for y in range(widget.size.height)).split())

    @property
    def cursor_line(self):
        area = self.board.editor.area
        return area.document.get_line(area.cursor_location[0]).strip()

    async def read_the_question(self):
        """Waits until the question about paying is old enough for a letter to answer it."""
        question = self.app.pay_question
        await self.until(lambda: time.monotonic() - question._shown_at > paying._READING_SECONDS)

    async def until(self, holds, pause=0.005):
        deadline = time.monotonic() + 20
        while not holds():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(pause)

    async def sees(self, *texts):
        def shows_all():
            screen = self.screen
            return all(text in screen for text in texts)

        await self.until(shows_all, pause=0.03)  # Reading the screen takes time from the worker.

    async def press(self, *keys, sees=None):
        await self.pilot.press(*keys)
        await self.until(lambda: self.app._key_queue.is_idle or self.app.return_code is not None)
        if sees:
            await self.sees(sees)

    async def type(self, text):
        await self.press(*("enter" if character == "\n" else character for character in text))

    async def edit(self, *keys):
        await self.press(*keys or "i")
        await self.until(lambda: self.board.editor and self.board.editor.area.has_focus)

    async def validated(self):
        """Waits for the check that the editor makes after a pause in typing."""
        editor = self.board.editor
        await self.until(lambda: editor._validation and editor._validation._task.done())
        await self.pilot.pause()
        await self.until(lambda: all(worker.is_finished for worker in self.app.workers if worker.node is editor))
        await self.pilot.pause()

    async def select(self, key):
        self.board.selection.select(key)
        await self.pilot.pause()

    async def fitted(self):
        """Waits until the panes have the sizes that their content needs."""
        await self.until(lambda: not self.board.workspace.rest.is_waiting)
        await self.pilot.pause()

    async def settled(self):
        await self.until(lambda: not self.state.counts["queued"] and not self.state.counts["running"])
        await self.pilot.pause()


@asynccontextmanager
async def studio(size=(160, 45), settle=True, **options):
    settings = Settings(**options)
    app = StudioApp(settings, [ListedCase.whole(file) for file in discover(settings.paths).fixtures.values()])
    async with app.run_test(size=size) as pilot:
        driver = Driver(pilot)
        if settle:
            await driver.settled()
        yield driver
