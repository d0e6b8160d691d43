"""Looking closer: details, requests, comparisons, history and help."""

from typing import ClassVar

from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.values import pretty
from studio.ui import themes
from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import COPY, DIFF, HELP, OPEN, PIN, Command, bindings
from studio.ui.messages import CommandChosen, CopyRequested, ThemeChosen
from studio.ui.panes.conversation import about_call
from studio.ui.screens.comparison import ComparisonRows
from studio.ui.screens.dialogs import Choice, numbered
from studio.ui.screens.help import HelpSheet
from studio.ui.screens.sheets import HistorySheet, Sheet, folding_hints, when
from studio.ui.screens.text_sheet import TextSheet
from studio.ui.view import ConversationView, Showing
from studio.worker import requests

COMMANDS = [
    OPEN,
    Command("request", "o", "request", "The step's exact request and reply"),
    DIFF,
    Command("diff_trials", "D", "diff trials", "A passing trial beside a failing one"),
    Command("history", "H", "history", "The fixture's earlier runs"),
    PIN,
    COPY,
    Command("theme", "ctrl+t", "theme", "Choose a theme"),
    HELP,
]


class InspectingCommands(BoardBase):
    """Most of these open a sheet over the board."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    def action_open(self) -> None:
        if self.active is self.overview:
            self.go_to_evidence()
        elif self.active is self.fixtures:
            self.activate(self.conversation if self.state.overview is None else self.overview)
        elif self.active is self.scores and isinstance(self.scores.current, int):
            self.scores.picked(self.scores.current)
            self.activate(self.conversation)
        elif detail := self.active.detail():
            self.app.push_screen(TextSheet(*detail, self.keys))

    def action_copy(self) -> None:
        if self.state.overview is not None:
            self.post_message(CommandChosen("hand_off"))
        elif detail := self.active.detail():
            self.post_message(CopyRequested(detail[1]))

    @flow
    async def action_request(self) -> None:
        step = self.state.view.step_at(self.state.event)
        if not step:
            raise StudioError("Select a step first.")
        if not step.request:
            raise StudioError("This reply is scripted, so no request was made.")
        sent, reply = await self.client.ask(requests.GetExchange(self.selected_case.key, step.request))
        about = about_call(step) if isinstance(step, ModelCall) else step.message
        if isinstance(step, ModelCall) and step.input_tokens is not None:
            about += f" · {step.input_tokens} tokens in, {step.output_tokens} out"
        parts = []
        for name, value in (("Request", sent), ("Reply", reply)):
            parts.append(f"{name}\n{pretty(value) if value else '(not in the store)'}")
        sheet = TextSheet(f"Turn {step.turn + 1}: request and reply", "\n\n".join(parts), self.keys, about)
        sheet.rows.open_at_newest_message()
        self.app.push_screen(sheet)

    def _compare(self, old: Trial | None, new: Trial | None, old_name: str, new_name: str) -> None:
        if not old or not new:
            raise StudioError("There is no other run of this fixture to compare with.")
        rows = ComparisonRows(old, new, (f"{old_name}: {old.verdict}", f"{new_name}: {new.verdict}"))
        self.app.push_screen(Sheet(f"{self.selected_case.key}: {rows.summary}", rows, folding_hints(self.keys)))

    @flow
    async def action_diff(self) -> None:
        trial = self.state.view.trial
        baseline, name = await self.client.ask(requests.GetBaseline(self.selected_case.key)) or (None, "")
        old = None
        if baseline and trial:
            old = baseline.trials[min(trial.index, len(baseline.trials) - 1)]
        self._compare(old, trial, name, self.state.view.label or "this run")

    def action_diff_trials(self) -> None:
        view = self.state.view
        trials = [view.trial, *view.shown.trials] if view.shown and view.trial else []
        passing = next((trial for trial in trials if trial.verdict == "passed"), None)
        failing = next((trial for trial in trials if trial.verdict != "passed"), None)
        if not passing or not failing:
            raise StudioError("This needs both a passing and a failing trial.")
        self._compare(passing, failing, f"trial {passing.index + 1}", f"trial {failing.index + 1}")

    @flow
    async def action_history(self) -> None:
        key = self.selected_case.key
        results = await self.client.ask(requests.ListPastResults(key))
        if not results:
            raise StudioError("This fixture has no stored run yet.")
        chosen = await self.app.push_screen_wait(HistorySheet(key, results, self.keys))
        if not chosen:
            return
        command, past = chosen
        if command is PIN:
            await self.client.ask(requests.Pin(key, past.run))
            self.say(f"Run {past.run} is the baseline of the fixtures that it ran. Others keep theirs.")
            return
        result = await self.client.ask(requests.GetPastResult(key, past.id))
        if command is DIFF:
            self._compare(result.telling_trial, self.state.view.trial, f"run {past.run}", "this run")
            return
        self.state.show(
            ConversationView(result, result, result.telling_trial, showing=Showing.EARLIER_RUN, run=past.run)
        )
        self.say(f"Showing run {past.run}, of {when(past)}. {self.keys.shown('back')} returns to the latest.")
        self.sync()

    @flow
    async def action_pin(self) -> None:
        await self.client.ask(requests.Pin(self.selected_case.key))
        self.say("The current results are the baseline now, here and for `studio diff`. Other fixtures keep theirs.")

    @flow
    async def action_theme(self) -> None:
        names = list(themes.theme_files())
        index = await self.app.push_screen_wait(Choice("Which theme?", numbered(names)))
        if index is not None:
            self.post_message(ThemeChosen(names[index]))

    def action_help(self) -> None:
        self.app.push_screen(HelpSheet(self.keys))
