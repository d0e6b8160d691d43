"""Working on many fixtures at once: the overview, search, sorting, marks and the hand-off."""

from typing import ClassVar

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.ui.board.base import flow
from studio.ui.board.finding import FindingCommands
from studio.ui.commands import Command, bindings
from studio.ui.filtering import ORDERS
from studio.ui.messages import CopyRequested
from studio.ui.screens.search import SearchMemory, SearchScreen
from studio.worker import requests

COMMANDS = [
    Command("overview", "O", "overview", "What changed since the baseline, by cause"),
    Command("search", "S", "search", "Search all conversations"),
    Command("sort", "z", "sort", "Sort by name, verdict, score, cost or latency"),
    Command("mark", "M", "mark", "Mark or unmark the fixture, folder or group"),
    Command("hand_off", "Y", "hand off", "Copy the failure as Markdown, for a teammate"),
]


class TriagingCommands(FindingCommands):
    """Commands of other groups act on the marks too, through `chosen_cases`."""

    BINDINGS: ClassVar = bindings(COMMANDS)
    _last_search: SearchMemory | None = None

    def action_overview(self) -> None:
        if self.is_editing:
            raise StudioError(f"Close the editor first, with {self.keys.shown('back')}.")
        if self.active is self.overview:
            self.show_overview(None)
        else:
            self.open_overview(self.state.overview or "")

    @flow
    async def action_search(self) -> None:
        self._last_search = self._last_search or SearchMemory()
        cases = list(self.state.cases.values())
        hit = await self.app.push_screen_wait(SearchScreen(cases, self._last_search))
        if hit and hit.key in self.state.cases:
            self.go_to_event(hit.key, hit.trial, hit.event)
            self.find_in_conversation(hit.found)

    def action_sort(self) -> None:
        order = ORDERS[(ORDERS.index(self.fixtures.order) + 1) % len(ORDERS)]
        self.fixtures.order = order
        self.say(f"Sorted by {order}.")
        self.sync()

    def action_mark(self) -> None:
        cases = self.cases_under_cursor
        is_marking = not all(status.is_marked for status in cases)
        for status in cases:
            status.is_marked = is_marking
        self.state.results_version += 1
        if count := len(self.state.marked):
            names = ("run", "more_trials", "accept", "tag", "skip", "hand_off")
            offers = [
                f"{self.keys.shown(name)} {self.keys.commands[name].hint}" for name in names if name in self.keys.of
            ]
            self.say(f"{plural(count, 'fixture')} marked: {', '.join(offers)}. {self.keys.shown('back')} unmarks.")
        else:
            self.say("Nothing is marked.")
        self.sync()

    @flow
    async def action_hand_off(self) -> None:
        text = await self.client.ask(requests.GetHandoff([status.key for status in self.chosen_cases]))
        self.post_message(CopyRequested(text))
