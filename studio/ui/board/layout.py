"""The board's layout: which panes show, and which one has the keys."""

from typing import TYPE_CHECKING, Any, ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen
from textual.style import Style
from textual.widgets import Input

from studio.domain.text import visible
from studio.editing.saving import TextFile
from studio.ui.board.fitting import Rest, fit_column, fit_diagnosis, fit_tab
from studio.ui.keys import Keys
from studio.ui.panes.base import Pane
from studio.ui.panes.conversation import Conversation
from studio.ui.panes.fixtures import Fixtures
from studio.ui.panes.loop_guard import LoopGuard
from studio.ui.panes.mocks import Mocks
from studio.ui.panes.overview import Overview
from studio.ui.panes.scores import Scores
from studio.ui.panes.tool_calls import ToolCalls
from studio.ui.state import State
from studio.ui.widgets.bars import DiagnosisBar, Footer, FooterHints, MessageBar, StatusBar
from studio.worker.client import Client

if TYPE_CHECKING:
    from studio.ui.widgets.editor import Editor

_ROOMY_WIDTH = 140
_OVERVIEW_BESIDE_FIXTURES = 110
_ROOMY_HEIGHT = 30
_AROUND_A_NAME = 16
"""The columns of the fixtures pane that are not a name: borders, marks and the score."""


class BoardLayout(Screen[None], inherit_bindings=False):
    """The panes, the bars, the editor and the filter. Where there is little room, the side panes are tabs."""

    AUTO_FOCUS: ClassVar = "#fixtures"
    BINDINGS: ClassVar = [Binding(str(number), f"pane({number})") for number in range(1, 10)]

    def __init__(self, state: State, keys: Keys, client: Client) -> None:
        super().__init__(id="board")
        self.state = state
        self.keys = keys
        self.client = client
        self.fixtures = Fixtures(state, "fixtures")
        self.conversation = Conversation(state, "conversation")
        self.tool_calls = ToolCalls(state, "tool-calls")
        self.mocks = Mocks(state, "mocks")
        self.scores = Scores(state, "scores")
        self._tabs: list[Pane[Any]] = [self.tool_calls, self.mocks, LoopGuard(state, "loop-guard"), self.scores]
        self.panes: list[Pane[Any]] = [self.fixtures, self.conversation, *self._tabs]
        self.overview = Overview(state, "overview", self.fixtures.in_overview)
        self.active: Pane[Any] = self.fixtures
        self.message = MessageBar("message")
        self.editor: Editor | None = None
        self.is_zoomed = False
        self._tab: Pane[Any] = self.scores
        self._filter: Input | None = None
        self._footer = Footer(keys, self._hints)
        self._diagnosis = DiagnosisBar(state, keys)
        self._top_bars = (StatusBar(state), self._diagnosis)
        self._rest = Rest(self, self._fit_panes)
        self._measured_list = -1
        self._longest_name = 0
        self._side = Container(*self._tabs, id="side")
        self._results = Container(self.conversation, self._side, id="results")
        self._work = Container(self.fixtures, self.overview, self._results, id="work")

    def compose(self) -> ComposeResult:
        self.place_panes()
        yield from self._top_bars
        yield self._work
        yield self.message
        yield self._footer

    def on_resize(self) -> None:
        self._diagnosis.styles.height = None  # It wraps anew.
        self.place_panes()

    def sync(self) -> None:
        """Brings the screen up to date with the state."""
        for pane in (*self.panes, self.overview):
            pane.sync()
        for bar in (*self._top_bars, self.message, self._footer):
            bar.redraw()
        self._rest.note_change((self.state.selected, self.state.event, self.state.check))

    def _fit_panes(self) -> None:
        if self._diagnosis.display:
            fit_diagnosis(self._diagnosis, self.size.height)
        tabs = [pane for pane in self._tabs if pane.display and pane.size.width]
        if len(tabs) > 1:
            fit_column(tabs, self._results.size.height)
        elif tabs and self.conversation.display:
            fit_tab(tabs[0], self._side, self._results.size.height)
        self._fit_fixtures()

    def _fit_fixtures(self) -> None:
        if self._measured_list != self.state.list_version:
            self._measured_list = self.state.list_version
            self._longest_name = max((len(key.rpartition("/")[2]) for key in self.state.cases), default=0)
        is_alone = self._work.has_class("alone")
        self.fixtures.styles.max_width = None if is_alone else max(26, self._longest_name + _AROUND_A_NAME)

    def restyle(self) -> None:
        """Draws everything again, in a new theme."""
        self.sync()
        for pane in (*self.panes, self.overview):
            pane.redraw()
        if self.editor:
            self.editor.area.use_styles(self.message.painter.styles)

    def _hints(self) -> FooterHints:
        if self.is_typing and self.is_filtering:
            return FooterHints(("back",))
        if self.is_typing:
            return FooterHints(("save", "back", "edit_other"))
        names = []
        if self.state.counts["running"] or self.state.counts["queued"]:
            names.append("cancel")
        if self.client.settings.variants:
            names.append("grid")
        if self.is_editing:
            names += ["save", "back"]
        names += filter(self.active.offers, self.active.hints)
        return FooterHints(tuple(names), ("help", "quit"))

    @property
    def is_editing(self) -> bool:
        return bool(self.editor and self.editor.file)

    @property
    def is_filtering(self) -> bool:
        return self._filter is not None

    @property
    def is_typing(self) -> bool:
        return self.focused is not None and not isinstance(self.focused, Pane)

    def _title(self, pane: Pane[Any], has_tabs: bool) -> Content:
        def label(each: Pane[Any]) -> Content:
            number = self.panes.index(each) + 1
            text = Content(f"{number} {each.name_on_screen}")
            if not has_tabs:
                return text
            style = Style(bold=True, reverse=True) if each is pane else Style()
            return text.stylize(style + Style.from_meta({"@click": f"screen.pane({number})"}))

        return Content("  ").join(map(label, self._tabs if has_tabs else [pane]))

    def _panes_to_show(self, is_small: bool) -> list[Pane[Any]]:
        if self.is_editing and is_small:
            return [self.conversation if self.active is self.conversation else self._tab]
        if self.is_editing:
            return [self.conversation, self._tab]
        if self.is_zoomed or (self.active is self.overview and self.app.size.width < _OVERVIEW_BESIDE_FIXTURES):
            return [self.active]
        if self.state.overview is not None:
            return [self.fixtures, self.overview]
        if is_small:
            return [self.fixtures, self.conversation, self._tab]
        return self.panes

    def place_panes(self) -> None:
        """Shows the panes that there is room for."""
        is_small = self.app.size.width < _ROOMY_WIDTH or self.app.size.height < _ROOMY_HEIGHT
        is_editing = self.is_editing
        shown = self._panes_to_show(is_small)
        for pane in self.panes:
            pane.display = pane in shown
            pane.border_title = self._title(pane, pane in self._tabs and shown is not self.panes)
        self.overview.display = self.overview in shown
        self.overview.border_title = Content(visible(f"Overview of {self.state.overview or 'all fixtures'}"))
        self._diagnosis.display = self.overview not in shown
        self._side.display = any(pane in shown for pane in self._tabs)
        self._results.display = self.conversation in shown or self._side.display
        if shown is self.panes or self.conversation not in shown:
            self._side.styles.height = None
        self.conversation.set_transcript(self.is_zoomed and shown == [self.conversation])
        if self.editor:
            self.editor.display = is_editing
        flags = {"small": is_small, "editing": is_editing, "stacked": shown is not self.panes, "alone": len(shown) == 1}
        self._work.set_classes([name for name, holds in flags.items() if holds])
        self._fit_fixtures()
        self.call_after_refresh(self._fit_panes)

    def activate(self, pane: Pane[Any]) -> None:
        if pane is self.fixtures and self.is_editing:
            self.focus_editor()
            return
        leaves_overview = self.state.overview is not None and pane not in (self.fixtures, self.overview)
        if leaves_overview:
            self.state.overview = None
        self.active = pane
        if pane in self._tabs:
            self._tab = pane
        if not pane.display or pane is self.overview:
            self.place_panes()
        self.set_focus(pane)
        self._rest.note_change(pane)
        if leaves_overview:
            self.sync()

    def show_overview(self, folder: str | None) -> None:
        """Puts a folder's overview in the place of the conversation, or with None, takes it away."""
        if folder == self.state.overview:
            return
        self.state.overview = folder
        if folder is None and self.active is self.overview:
            self.activate(self.fixtures)
        self.place_panes()
        self.sync()

    def action_pane(self, number: int) -> None:
        if number <= len(self.panes):
            self.activate(self.panes[number - 1])

    def cycle(self, direction: int) -> None:
        if self.state.overview is not None:
            self.activate(self.fixtures if self.active is self.overview else self.overview)
            return
        position = 0 if self.is_typing else self.panes.index(self.active)
        self.activate(self.panes[(position + direction) % len(self.panes)])

    @on(events.DescendantFocus)
    def _follow_focus(self) -> None:
        if self._filter and self._filter.is_mounted and self.focused is not self._filter:
            self._filter.remove()
            self._filter = None
        if isinstance(self.focused, Pane):
            self.active = self.focused
        self._footer.redraw()

    async def open_editor(self, file: TextFile, key: str) -> "Editor":
        from studio.ui.widgets.editor import Editor  # Its widgets take a while to import.

        self.show_overview(None)
        if self.editor is None:
            self.editor = Editor(self.client)
            await self._work.mount(self.editor, before=0)
        try:
            self.editor.load(file, key)
        finally:
            self.place_panes()
        return self.editor

    def focus_editor(self) -> None:
        assert self.editor
        self.set_focus(self.editor.area)

    def close_editor(self) -> None:
        if self.editor and self.is_editing:
            self.editor.file = None
            self.set_focus(None)
            self.place_panes()
            self.activate(self.active)

    async def ask_for_filter(self) -> None:
        if self._filter is None:
            hint = "text in the id, #tag, is:failing, is:broke, is:fixed, is:changed, is:flaky, is:hollow"
            self._filter = Input(self.fixtures.query_text, hint, compact=True, select_on_focus=False, id="filter")
            await self.mount(self._filter, before=self.message)
        self.set_focus(self._filter)

    def end_filtering(self) -> None:
        if self._filter:
            self.activate(self.fixtures)
            self._filter.remove()
            self._filter = None
