"""The panes and the editor: which of them show, how large they are, and which has the keys."""

from typing import TYPE_CHECKING, Any

from textual.containers import Container
from textual.content import Content
from textual.style import Style

from studio.domain.text import visible
from studio.editing.saving import TextFile
from studio.ui.fitting import Rest, fit_column, fit_diagnosis, fit_tab
from studio.ui.keys import Keys
from studio.ui.panes.base import Pane
from studio.ui.panes.conversation import ConversationPane
from studio.ui.panes.fixtures import Fixtures
from studio.ui.widgets.bars import DiagnosisBar
from studio.worker.client import Worker

if TYPE_CHECKING:
    from studio.ui.widgets.editor import Editor

_ROOMY_WIDTH = 140
_OVERVIEW_BESIDE_FIXTURES = 110
_ROOMY_HEIGHT = 30
_AROUND_A_NAME = 16
"""The columns of the fixtures pane that are not a name: borders, marks and the score."""


class Workspace(Container):
    """Where there is little room, the side panes are tabs. Those of a suite always are.

    The last of those is the text of the instructions, which only their own row has.
    """

    def __init__(
        self,
        fixtures: Fixtures,
        conversation: ConversationPane,
        tabs: list[Pane[Any]],
        suite_tabs: list[Pane[Any]],
        diagnosis: DiagnosisBar,
    ) -> None:
        self._side = Container(*tabs, id="side")
        self._results = Container(conversation, self._side, id="results")
        self._main = Container(*suite_tabs, self._results, id="main")
        super().__init__(fixtures, self._main, id="work")
        self.state = fixtures.state
        self.fixtures = fixtures
        self.conversation = conversation
        self._tabs = tabs
        self.suite_tabs = suite_tabs
        self._diagnosis = diagnosis
        self.panes: list[Pane[Any]] = [fixtures, conversation, *tabs]
        self.active: Pane[Any] = fixtures
        self._tab = tabs[-1]
        self.suite_tab = suite_tabs[0]
        self.editor: Editor | None = None
        self.is_zoomed = False
        self.rest = Rest(self, self._fit_panes)
        self._measured_list = -1
        self._longest_name = 0

    def sync(self) -> None:
        for pane in (*self.panes, *self.suite_tabs):
            pane.sync()
        if self.editor:
            self.editor.sync()
        self.rest.note_change((self.state.selected, self.state.event, self.state.check))

    def restyle(self) -> None:
        for pane in (*self.panes, *self.suite_tabs):
            pane.redraw()
        if self.editor:
            self.editor.area.use_styles(self.fixtures.painter.styles)

    @property
    def is_editing(self) -> bool:
        return bool(self.editor and self.editor.file)

    @property
    def is_typing(self) -> bool:
        return self.screen.focused is not None and not isinstance(self.screen.focused, Pane)

    @property
    def numbered(self) -> list[Pane[Any]]:
        """The panes that the selection has, in the order of their digits."""
        if self.state.overview is None:
            return self.panes
        return [self.fixtures, *(self.suite_tabs if self.state.instructions else self.suite_tabs[:-1])]

    def _fit_panes(self) -> None:
        if self._diagnosis.display:
            fit_diagnosis(self._diagnosis, self.screen.size.height)
        tabs = [pane for pane in self._tabs if pane.display and pane.size.width]
        if len(tabs) > 1:
            fit_column(tabs, self._results.size.height)
        elif tabs and self.conversation.display:
            fit_tab(tabs[0], self._side, self.conversation, self._results.size.height)
        self._fit_fixtures()

    def _fit_fixtures(self) -> None:
        if self._measured_list != self.state.list_version:
            self._measured_list = self.state.list_version
            self._longest_name = max((len(key.rpartition("/")[2]) for key in self.state.cases), default=0)
        is_alone = self.has_class("alone")
        self.fixtures.styles.max_width = None if is_alone else max(26, self._longest_name + _AROUND_A_NAME)

    def _title(self, pane: Pane[Any], tabs: list[Pane[Any]]) -> Content:
        def label(each: Pane[Any]) -> Content:
            number = self.numbered.index(each) + 1
            text = Content(f"{number} {each.name_on_screen}")
            if pane not in tabs:
                return text
            style = Style(bold=True, reverse=True) if each is pane else Style()
            return text.stylize(style + Style.from_meta({"@click": f"screen.pane({number})"}))

        return Content("  ").join(map(label, tabs if pane in tabs else [pane]))

    def set_titles(self) -> None:
        if self.state.overview is not None:
            scope = Content(visible(f" ─ {self.fixtures.scope_name}"))
            self.suite_tab.border_title = self._title(self.suite_tab, self.numbered[1:]) + scope
            return
        tabs = [] if all(pane.display for pane in self._tabs) else self._tabs
        for pane in self.panes:
            pane.border_title = self._title(pane, tabs)

    @property
    def _is_drafting_a_new_file(self) -> bool:
        return bool(self.editor and self.editor.file and self.editor.file.data is None)

    def _panes_to_show(self, is_small: bool) -> list[Pane[Any]]:
        if self._is_drafting_a_new_file:
            return [self.fixtures]  # Any results would be another fixture's.
        if self.is_zoomed and not self.is_editing:
            return [self.active]
        if self.state.overview is not None:
            is_narrow = self.app.size.width < _OVERVIEW_BESIDE_FIXTURES and not self.is_editing
            return [self.suite_tab] if is_narrow and self.active is self.suite_tab else [self.fixtures, self.suite_tab]
        if self.is_editing and is_small:
            return [self.fixtures, self.conversation if self.active is self.conversation else self._tab]
        if self.is_editing or is_small:
            return [self.fixtures, self.conversation, self._tab]
        return self.panes

    def place_panes(self) -> None:
        """Shows the panes that there is room for."""
        is_small = self.app.size.width < _ROOMY_WIDTH or self.app.size.height < _ROOMY_HEIGHT
        is_editing = self.is_editing
        shown = self._panes_to_show(is_small)
        for pane in (*self.panes, *self.suite_tabs):
            pane.display = pane in shown
        self.set_titles()
        self._diagnosis.display = self.state.overview is None and not self._is_drafting_a_new_file
        self._side.display = any(pane in shown for pane in self._tabs)
        self._results.display = self.conversation in shown or self._side.display
        self._main.display = is_editing or shown != [self.fixtures]
        if shown is self.panes or self.conversation not in shown:
            self._side.styles.height = None
        self.conversation.set_transcript(self.is_zoomed and shown == [self.conversation])
        if self.editor:
            self.editor.display = is_editing
        flags = {
            "small": is_small,
            "editing": is_editing,
            "stacked": shown is not self.panes,
            "alone": len(shown) == 1 and not is_editing,
            "one-pane": self.conversation not in shown,
        }
        self.set_classes([name for name, holds in flags.items() if holds])
        self._fit_fixtures()
        self.call_after_refresh(self._fit_panes)

    def activate(self, pane: Pane[Any]) -> None:
        was_in_suite_tab = self.active in self.suite_tabs
        self.active = pane
        if pane in self._tabs:
            self._tab = pane
        if pane in self.suite_tabs:
            self.suite_tab = pane
        if not pane.display or pane in self.suite_tabs or was_in_suite_tab:
            self.place_panes()
        self.screen.set_focus(pane if pane.display else self.fixtures)
        self.rest.note_change(pane)

    def follow_selection(self) -> None:
        """Instructions show their text in place of the causes. If the active pane goes, the list gets the keys."""
        causes, *_, text = self.suite_tabs
        if self.suite_tab in (causes, text):
            self.suite_tab = text if self.state.instructions and not self.is_editing else causes
        if self.active not in (self.panes if self.state.overview is None else (self.fixtures, self.suite_tab)):
            self.active = self.fixtures
            if not self.is_typing:
                self.screen.set_focus(self.fixtures)
        self.place_panes()

    async def open_editor(self, worker: Worker, keys: Keys, file: TextFile, key: str) -> "Editor":
        from studio.ui.widgets.editor import Editor  # Its widgets take a while to import.

        if self.editor is None:
            self.editor = Editor(worker, self.state, keys)
            await self._main.mount(self.editor, before=0)
        try:
            self.editor.load(file, key)
        finally:
            self.place_panes()
        return self.editor
