"""Leaving the studio."""

from contextlib import suppress
from typing import ClassVar

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.ui.board.base import flow
from studio.ui.board.editing import EditingCommands
from studio.ui.commands import QUIT, bindings
from studio.worker import requests

COMMANDS = [
    QUIT,
]


class QuitCommand(EditingCommands):
    """Waits for the paid calls in flight, whose replies would be bought again. A second press leaves at once."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    @flow
    async def action_quit(self) -> None:
        if not await self.leave_editor():
            return
        if self.is_quitting:
            self.client.abandon()
            self.app.exit()
            return
        self.is_quitting = True
        with suppress(StudioError):  # The worker has stopped, so there is nothing to wait for.
            if calls := await self.client.ask(requests.StopRunning()):
                again = f"{self.keys.shown('quit')} again leaves at once"
                self.say(f"Waiting for {plural(calls, 'paid call')} to finish, to keep the replies; {again}.", "scored")
                self.key_queue.release()
                await self.client.ask(requests.FinishPaidCalls())
        self.app.exit()
