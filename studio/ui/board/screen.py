"""The board, put together from its groups of commands, and how it takes the worker's updates."""

from textual import events, on

from studio.domain.case_ids import ListedCase
from studio.ui.board import (
    blaming,
    bulk_edits,
    drafting,
    editing,
    finding,
    forking,
    inspecting,
    moving,
    quitting,
    running,
    triaging,
    variants,
)
from studio.ui.board.paying import PayQuestion
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Keys
from studio.ui.state import CaseStatus, State
from studio.ui.widgets.row_list import MOVES
from studio.worker import requests, updates
from studio.worker.client import Client

COMMAND_GROUPS = {
    "Moving": [*MOVES, *moving.COMMANDS],
    "Inspecting": [*inspecting.COMMANDS, *finding.COMMANDS, *variants.COMMANDS],
    "Triage": [*triaging.COMMANDS, *blaming.COMMANDS, *bulk_edits.COMMANDS],
    "Editing": [*editing.COMMANDS, *drafting.COMMANDS, *quitting.COMMANDS],
    "Forking": forking.COMMANDS,
    "Running": running.COMMANDS,
}
"""Every command that users can give keys to, as the help lists them."""


class Board(
    moving.MovingCommands,
    inspecting.InspectingCommands,
    forking.ForkingCommands,
    blaming.BlamingCommands,
    quitting.QuitCommand,
    running.RunningCommands,
    triaging.TriagingCommands,
    bulk_edits.BulkCommands,
    variants.VariantCommands,
):
    """The main screen. Textual gathers its bindings from the classes that it is made of."""

    def __init__(self, state: State, keys: Keys, client: Client, key_queue: KeyQueue) -> None:
        super().__init__(state, keys, client, key_queue)
        self.pay_question = PayQuestion(self)
        self.unread_errors: list[str] = []
        """They stay on the message line through the end of the run that they came with."""

    @on(events.ScreenResume)
    def _catch_up(self) -> None:
        self.sync()
        self.pay_question.show_if_possible()

    def take_updates(self, batch: list[updates.Update]) -> None:
        """Applies the worker's updates to the state, and draws once."""
        selected_before = self.state.selected_case
        for update in batch:
            self.state.apply(update)
            match update:
                case updates.Settled():
                    if not self.unread_errors and not self.is_quitting:
                        self.say(update.summary, "plain")
                    self.unread_errors = []
                case updates.Notice():
                    self.unread_errors = [update.text]
                    self.say(update.text, "error")
                case updates.WorkerStopped():
                    self._prepare_next_worker(update.reason)
                case updates.Question():
                    self.pay_question.ask(update.text)
                case updates.Blaming() | updates.Blamed():
                    self.take_blame(update)
                case updates.Listed():
                    self._follow_edited_fixture(selected_before, update.cases)
        if self.state.selected_case is not selected_before:
            self.client.tell(requests.Focus(self.state.selected))
        self.sync()
        self.follow_overview()

    def _prepare_next_worker(self, reason: str) -> None:
        """What is told now waits for the next worker."""
        self.unread_errors = [f"The process that runs evals {reason}, and was started again."]
        self.say(f"The process that runs evals {reason}. It is being started again.", "error")
        self.pay_question.ask(None)
        self.client.tell(requests.Focus(self.state.selected))
        self.client.tell(requests.Pause(self.state.is_paused))

    def _follow_edited_fixture(self, selected_before: CaseStatus | None, cases: list[ListedCase]) -> None:
        """Selects the fixture in the editor once it is listed, whether it is new or was gone for a while."""
        if selected_before and self.is_editing and selected_before.key not in self.state.cases:
            self.awaited_path = selected_before.case.file.path
        key = next((case.key for case in cases if case.file.path == self.awaited_path), None)
        if key:
            self.awaited_path = None
            self.state.select(key)
            if self.editor:
                self.editor.key = key
