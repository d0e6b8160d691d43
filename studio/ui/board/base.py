"""What every group of the board's commands builds on."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import TypeVar

from textual import events, on
from textual.widgets import Input

from studio.domain.problems import StudioError
from studio.ui.board.layout import BoardLayout
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Keys
from studio.ui.messages import CaseSelected, CommandChosen, CursorMoved
from studio.ui.screens.dialogs import Prompt
from studio.ui.state import CaseStatus, State
from studio.worker import requests
from studio.worker.client import Client


class BoardBase(BoardLayout):
    """Turns the widgets' messages into changes of state, and keeps typed text from running as commands."""

    def __init__(self, state: State, keys: Keys, client: Client, key_queue: KeyQueue) -> None:
        super().__init__(state, keys, client)
        self.key_queue = key_queue
        self.key_is_text = False
        """True while Textual looks up the bindings of a key that belongs to the editor or the filter."""
        self.awaited_path: str | None = None
        """The fixture in the editor, new or gone for now, to select as soon as it is listed."""
        self.is_quitting = False

    @property
    def selected_case(self) -> CaseStatus:
        """Raises StudioError if there is none."""
        if not self.state.selected_case:
            raise StudioError("No fixture is selected.")
        return self.state.selected_case

    def say(self, text: str, style: str = "muted") -> None:
        """Puts a text on the message line."""
        self.message.say(text, style)

    def select(self, key: str | None) -> None:
        self.state.select(key)
        self.client.tell(requests.Focus(key))
        self.sync()

    def move_cursor(self, event: int | None, check: int | None = None) -> None:
        self.state.move(event, check)
        self.sync()

    async def pick_model(self, question: str, current: str) -> str | None:
        known = await self.client.ask(requests.ListModels(self.selected_case.key))
        prompt = Prompt(f"{question}\nAs provider:name. Known: {' '.join(known)}", current, known)
        return await self.app.push_screen_wait(prompt)

    def takes_as_text(self, event: events.Key) -> bool:
        """Whether a key belongs to the editor or the filter, whatever command it has."""
        if not self.is_typing or self.app.screen is not self:
            return False
        if event.is_printable or (event.key == "ctrl+c" and self._has_text_to_copy):
            return True
        command = self.keys.command_for(event)
        return not (command and command.works_while_typing)

    @property
    def _has_text_to_copy(self) -> bool:
        if isinstance(self.focused, Input):
            return bool(self.focused.selected_text)
        return bool(self.editor and self.editor.area.selected_text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.key_is_text

    @on(CaseSelected)
    def _select_case(self, message: CaseSelected) -> None:
        if message.key in self.state.cases:  # An update may have removed it since the message was posted.
            self.select(message.key)

    @on(CursorMoved)
    def _follow_cursor(self, message: CursorMoved) -> None:
        if message.view is self.state.view:  # An update may have replaced it since the message was posted.
            self.move_cursor(message.event, message.check)

    @on(CommandChosen)
    async def _run_command(self, message: CommandChosen) -> None:
        await self.run_action(message.name)


Group = TypeVar("Group", bound=BoardBase)


def flow(action: Callable[[Group], Awaitable[None]]) -> Callable[[Group], None]:
    """Marks an action that waits, for a dialog or for the worker. It goes on beside the UI, and keys wait for it."""

    async def finish(board: Group) -> None:
        try:
            await action(board)
        except (StudioError, OSError) as error:
            board.say(str(error), "error")

    @wraps(action)
    def start(board: Group) -> None:
        board.key_queue.hold_for(finish(board))

    return start
