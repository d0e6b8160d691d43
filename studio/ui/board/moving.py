"""Moving between fixtures, turns, trials and panes, and filtering the fixtures."""

from bisect import bisect_right
from dataclasses import replace
from typing import ClassVar

from textual import on
from textual.geometry import clamp
from textual.widgets import Input

from studio.ui.board.base import flow
from studio.ui.board.editing import EditingCommands
from studio.ui.board.finding import FindingCommands
from studio.ui.commands import BACK, Command, bindings
from studio.ui.filtering import TRAITS, matches, unknown_term
from studio.ui.view import Showing

_FAILING = "is:failing"
COMMANDS = [
    Command("next_failure", "n", "next failure", "Next fixture that did not pass"),
    Command("previous_failure", "N", "previous failure", "Previous fixture that did not pass"),
    Command("next_turn", "l right", "next turn", "Next turn"),
    Command("previous_turn", "h left", "previous turn", "Previous turn"),
    Command("next_step", ".", "next step", "Next step, from any pane"),
    Command("previous_step", ",", "previous step", "Previous step, from any pane"),
    Command("next_trial", "t", "trial", "Next trial"),
    Command("previous_trial", "T", "trial", "Previous trial"),
    Command("next_pane", "tab ]", "pane", "Next pane or tab; 1 to 6 go straight to one"),
    Command("previous_pane", "shift+tab [", "pane", "Previous pane or tab"),
    Command("fold", "space", "fold", "Fold or unfold the folder or group"),
    Command("filter", "/", "filter", "Filter by text, #tag or is:verdict"),
    Command("only_failing", "v", "failing", "Show only what did not pass, or all again"),
    Command("zoom", "+", "zoom", "Zoom the pane, or restore it"),
    BACK,
]


class MovingCommands(EditingCommands, FindingCommands):
    """These work from any pane. The moves between rows belong to the RowList in focus."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    async def _go_to_failure(self, direction: int) -> None:
        cases = self.fixtures.listed[::direction]
        position = next((index for index, status in enumerate(cases) if status is self.state.selected_case), -1)
        from_here = cases[position + 1 :] + cases[: position + 1]
        target = next((status for status in from_here if status.needs_attention), None)
        if target is None:
            self.say("Nothing has failed.")
        elif await self.leave_editor():
            self.show_overview(None)
            self.fixtures.reveal(target.key)
            self.select(target.key)

    @flow
    async def action_next_failure(self) -> None:
        await self._go_to_failure(1)

    @flow
    async def action_previous_failure(self) -> None:
        await self._go_to_failure(-1)

    def _go_to_turn(self, direction: int) -> None:
        view = self.state.view
        if turn := view.turn_at(self.state.event):
            index = clamp(turn.index + direction, 0, len(view.turns) - 1)
            self.move_cursor(view.turns[index].first_event)

    def action_next_turn(self) -> None:
        self._go_to_turn(1)

    def action_previous_turn(self) -> None:
        self._go_to_turn(-1)

    def _go_to_step(self, direction: int) -> None:
        if stops := self.state.view.stops:
            position = bisect_right(stops, self.state.event or 0) - 1
            self.move_cursor(stops[clamp(position + direction, 0, len(stops) - 1)])

    def action_next_step(self) -> None:
        self._go_to_step(1)

    def action_previous_step(self) -> None:
        self._go_to_step(-1)

    def _go_to_trial(self, direction: int) -> None:
        view = self.state.view
        if not view.shown or not view.trial or len(view.shown.trials) < 2:
            self.say("This fixture has one trial. Set `trials`, or pass --trials.")
            return
        trials = view.shown.trials
        self.state.show(replace(view, trial=trials[(view.trial.index + direction) % len(trials)]))
        self.sync()

    def action_next_trial(self) -> None:
        self._go_to_trial(1)

    def action_previous_trial(self) -> None:
        self._go_to_trial(-1)

    def action_next_pane(self) -> None:
        self.cycle(1)

    def action_previous_pane(self) -> None:
        self.cycle(-1)

    def action_fold(self) -> None:
        if self.active is self.overview:
            self.overview.toggle_fold()
        else:
            self.fixtures.toggle_fold()

    def action_zoom(self) -> None:
        self.is_zoomed = not self.is_zoomed
        self.place_panes()

    @flow
    async def action_filter(self) -> None:
        if self.active is self.conversation:
            self.action_find()
        else:
            await self.ask_for_filter()

    @on(Input.Changed, "#filter")
    def _filter_as_typed(self, event: Input.Changed) -> None:
        if self.is_filtering:
            self._apply_filter(event.value)

    @on(Input.Submitted, "#filter")
    def _keep_filter(self, event: Input.Submitted) -> None:
        if self.is_filtering:
            self._apply_filter(event.value)
            self.end_filtering()

    def _apply_filter(self, query: str) -> None:
        self.fixtures.query_text = query.strip()
        selected = self.state.selected_case
        if term := unknown_term(query):
            self.say(f"`{term}` is unknown. After `is:` comes one of {', '.join(TRAITS)}.", "error")
        elif selected and not matches(selected, query):
            first = next((status for status in self.state.cases.values() if matches(status, query)), None)
            if first:
                self.select(first.key)
            else:
                search = self.keys.shown("search")
                self.say(f"No fixture matches; the selected one stays listed. {search} searches in conversations.")
        self.sync()

    def action_only_failing(self) -> None:
        words = self.fixtures.query_text.split()
        if _FAILING in words:
            words = [word for word in words if word != _FAILING]
        else:
            words.append(_FAILING)
        self._apply_filter(" ".join(words))

    @flow
    async def action_back(self) -> None:
        if self.is_filtering:
            self.end_filtering()
            self._apply_filter("")
        elif self.is_editing:
            await self.leave_editor()
        elif self.active is self.conversation and self.conversation.search.text:
            self.find_in_conversation("")
        elif self.is_zoomed:
            self.action_zoom()
        elif self.state.view.showing in (Showing.EARLIER_RUN, Showing.TRIED_MESSAGE):
            self.select(self.state.selected)
        elif self.came_from_overview is not None and self.active not in (self.fixtures, self.overview):
            self.open_overview(self.came_from_overview)
            self.came_from_overview = None
        elif self.active in (self.fixtures, self.overview) and self.state.marked:
            self.unmark()
        elif self.state.overview == "":
            self.show_overview(None)
        elif self.active is not self.fixtures:
            self.activate(self.fixtures)
        else:
            self._apply_filter("")
