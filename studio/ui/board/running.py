"""Running, cancelling, pausing and switching model."""

from typing import ClassVar

from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import Command, bindings
from studio.ui.state import CaseStatus
from studio.worker import requests

COMMANDS = [
    Command("run", "r", "run", "Run the fixture"),
    Command("run_all", "R", "run all", "Run every listed fixture"),
    Command("run_failed", "F", "run failed", "Run those that did not pass"),
    Command("run_fresh", "ctrl+r", "fresh", "Run the fixture, ignoring stored replies", works_while_typing=True),
    Command("run_all_fresh", "", "all fresh", "Run every listed fixture, ignoring stored replies"),
    Command("cancel", "x", "cancel", "Cancel what is running"),
    Command("pause", "p", "pause", "Pause or resume watching"),
    Command("model", "m", "model", "Switch model"),
]


class RunningCommands(BoardBase):
    """Each of these sends the worker one request."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    def _run_cases(self, cases: list[CaseStatus], cause: str, fresh: bool = False) -> None:
        if cases:
            self.client.tell(requests.Run([status.key for status in cases], cause, fresh))
        else:
            self.say("There is nothing to run.")

    def action_run(self) -> None:
        self._run_cases([self.selected_case], "run")

    def action_run_fresh(self) -> None:
        self._run_cases([self.selected_case], "fresh run", fresh=True)

    def action_run_all(self) -> None:
        self._run_cases(self.fixtures.listed, "run all")

    def action_run_all_fresh(self) -> None:
        self._run_cases(self.fixtures.listed, "fresh run of all", fresh=True)

    def action_run_failed(self) -> None:
        self._run_cases([status for status in self.fixtures.listed if status.needs_attention], "run failed")

    def action_cancel(self) -> None:
        self.client.tell(requests.Cancel())
        self.say("Cancelled. Requests already sent still finish into the store.")

    def action_pause(self) -> None:
        self.state.is_paused = not self.state.is_paused
        self.client.tell(requests.Pause(self.state.is_paused))
        self.sync()

    @flow
    async def action_model(self) -> None:
        question = "Which model should every suite use? Leave it empty for their own."
        chosen = await self.pick_model(question, self.state.model or "")
        if chosen is None:
            return
        model = chosen or None
        await self.client.ask(requests.SwitchModel(model))
        self.state.model = model
        self.client.settings.model = model
