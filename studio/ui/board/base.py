"""What every group of the board's commands builds on."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import wraps
from typing import TypeVar

from textual import events, on
from textual.widgets import Input

from studio.domain.problems import StudioError
from studio.ui.board.layout import BoardLayout
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Keys
from studio.ui.messages import CaseSelected, CommandChosen, CursorMoved, FolderSelected
from studio.ui.preferences import recent_models
from studio.ui.screens.model_prompt import ModelPrompt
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
        self.came_from_overview: str | None = None
        """The overview that Enter has left, and that `back` returns to."""

    @property
    def selected_case(self) -> CaseStatus:
        """Raises StudioError if there is none."""
        if not self.state.selected_case:
            raise StudioError("No fixture is selected.")
        return self.state.selected_case

    @property
    def cases_under_cursor(self) -> list[CaseStatus]:
        """Those of the overview's row, or of the folder, or else the selected one."""
        if self.active is self.overview and (keys := self.overview.chosen_keys):
            return [self.state.cases[key] for key in keys]
        if self.state.overview is not None:
            return self.fixtures.in_overview()
        return [self.selected_case]

    @property
    def chosen_cases(self) -> list[CaseStatus]:
        """What a command that can work on many cases works on."""
        return self.state.marked or self.cases_under_cursor

    def unmark(self) -> None:
        for status in self.state.marked:
            status.is_marked = False
        self.state.results_version += 1
        self.say("Nothing is marked.")
        self.sync()

    def open_overview(self, folder: str) -> None:
        self.show_overview(folder)
        self.activate(self.overview)
        self.follow_overview()

    def follow_overview(self) -> None:
        """Commands for one fixture go to the one under the overview's cursor, which moves as results come in."""
        keys = self.overview.chosen_keys
        if self.state.overview is not None and keys and self.state.selected != keys[0]:
            self.select(keys[0])

    def go_to_event(self, key: str, trial: int, event: int | None, check: int | None = None) -> None:
        """Shows one place of a case's latest result, with the keys in its conversation."""
        self.came_from_overview = self.state.overview
        self.fixtures.reveal(key)
        self.select(key)
        view = self.state.view
        if view.shown and view.trial and trial < len(view.shown.trials):
            self.state.show(replace(view, trial=view.shown.trials[trial]))
            if event is not None and event < len(self.state.view.events):
                self.state.move(event, check)
        self.activate(self.conversation)
        self.sync()

    def go_to_evidence(self) -> None:
        """From the overview's row to the place that shows its cause."""
        for key in self.overview.chosen_keys[:1]:
            latest = self.state.cases[key].latest
            assert latest and latest.triage.cause
            cause = latest.triage.cause
            self.go_to_event(key, cause.trial, cause.event, cause.check)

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
        return await self.app.push_screen_wait(ModelPrompt(question, current, recent_models(), known))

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
            self.came_from_overview = None
            self.select(message.key)

    @on(FolderSelected)
    def _select_folder(self, message: FolderSelected) -> None:
        self.show_overview(message.path)
        if message.path is not None and (members := self.fixtures.in_overview()):
            self.select(next(iter(self.overview.chosen_keys), members[0].key))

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
