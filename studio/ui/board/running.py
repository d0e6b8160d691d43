"""Running, cancelling, pausing and switching model."""

import re
from typing import ClassVar

from studio.domain import limits
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import Command, bindings
from studio.ui.preferences import remember_model
from studio.ui.screens.dialogs import Prompt
from studio.ui.state import CaseStatus
from studio.worker import requests

_TRIALS_STEP = 5
COMMANDS = [
    Command("run", "r", "run", "Run the fixture, or those that are marked"),
    Command("more_trials", "K", "trials", "Run the same with more trials"),
    Command("confirm", "Z", "confirm", "Confirm the flips against the baseline with further trials"),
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

    def _run_cases(self, cases: list[CaseStatus], cause: str, fresh: bool = False, trials: int | None = None) -> None:
        if cases:
            self.client.tell(requests.Run([status.key for status in cases], cause, fresh, trials))
        else:
            self.say("There is nothing to run.")

    def action_run(self) -> None:
        self._run_cases(self.chosen_cases, "run")

    @flow
    async def action_more_trials(self) -> None:
        cases = self.chosen_cases
        shown = self.state.view.shown
        suggested = len(shown.trials if shown else ()) // _TRIALS_STEP * _TRIALS_STEP + _TRIALS_STEP
        question = f"How many trials in all, for {plural(len(cases), 'fixture')}? Those that are stored replay."
        answer = await self.app.push_screen_wait(Prompt(question, str(suggested)))
        if answer is None:
            return
        if not re.fullmatch("[0-9]{1,9}", answer) or not 1 <= int(answer) <= limits.TRIALS:
            raise StudioError(f"The number of trials should be from 1 to {limits.TRIALS:,}.")
        self._run_cases(cases, plural(int(answer), "trial"), trials=int(answer))

    def action_confirm(self) -> None:
        self.client.tell(requests.Confirm())

    def action_run_fresh(self) -> None:
        self._run_cases(self.chosen_cases, "fresh run", fresh=True)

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
        self.sync()
        if model:
            remember_model(model)
