"""The main screen: which panes show, which has the keys, what is selected, and how the worker's updates come in."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen
from textual.style import Style
from textual.widgets import Input

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.text import clip, plural, visible
from studio.editing.drafts import Saved
from studio.editing.saving import TextFile
from studio.features.blame.report import Blamed
from studio.ui.filtering import TRAITS, matches, unknown_term
from studio.ui.fitting import Rest, fit_column, fit_diagnosis, fit_tab
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Command, Keys
from studio.ui.messages import CaseSelected, CommandChosen, CursorMoved, FolderSelected
from studio.ui.panes.base import Pane
from studio.ui.panes.conversation import ConversationPane
from studio.ui.panes.fixtures import Fixtures
from studio.ui.panes.loop_guard import LoopGuard
from studio.ui.panes.mocks import MocksPane
from studio.ui.panes.overview import CausesPane
from studio.ui.panes.scores import Scores
from studio.ui.panes.suite import AuditPane, RunsPane
from studio.ui.panes.tool_calls import ToolCalls
from studio.ui.preferences import recent_models
from studio.ui.screens.dialogs import ModelPrompt, Overlay
from studio.ui.screens.search import SearchMemory
from studio.ui.state import CaseStatus, ScreenState
from studio.ui.widgets.bars import DiagnosisBar, Footer, FooterHints, MessageBar, StatusBar
from studio.worker import updates
from studio.worker.client import Worker

if TYPE_CHECKING:
    from studio.ui.widgets.editor import Editor

T = TypeVar("T")
_ROOMY_WIDTH = 140
_OVERVIEW_BESIDE_FIXTURES = 110
_ROOMY_HEIGHT = 30
_AROUND_A_NAME = 16
"""The columns of the fixtures pane that are not a name: borders, marks and the score."""


class Change(NamedTuple):
    """Something that the studio did, and can take back."""

    name: str
    what: Saved | updates.Pins


class Board(Screen[None], inherit_bindings=False):
    """The panes, the bars, the editor and the filter. Where there is little room, the side panes are tabs."""

    AUTO_FOCUS: ClassVar = "#fixtures"
    BINDINGS: ClassVar = [Binding(str(number), f"pane({number})") for number in range(1, 10)]

    def __init__(self, state: ScreenState, keys: Keys, worker: Worker, key_queue: KeyQueue) -> None:
        super().__init__(id="board")
        self.state = state
        self.keys = keys
        self.worker = worker
        self.backend = worker.backend
        self.key_queue = key_queue
        self.unread_errors: list[str] = []
        """They stay on the message line through the end of the run that they came with."""
        self.awaited_path: str | None = None
        """The fixture in the editor, new or gone for now, to select as soon as it is listed."""
        self.came_from_overview: str | None = None
        """The overview that Enter has left, and that `back` returns to."""
        self.is_quitting = False
        self.changes: list[Change] = []
        """Those that can be undone, the newest last."""
        self.undone: list[Change] = []
        self._announcement_is_all = False
        self._announcement = ""
        """It stays on the message line, before what the run that it causes comes to."""
        self.unsent_message = ""
        """The last message that was tried and not kept, which is offered again."""
        self.answering_model = ""
        """The last model that answered in place of a script."""
        self.last_search = SearchMemory()
        self.unseen_blame: Blamed | None = None
        """A finding that came while the user was busy, or that has files left to revert."""
        self.fixtures = Fixtures(state, "fixtures")
        self.conversation = ConversationPane(state, "conversation")
        self.tool_calls = ToolCalls(state, "tool-calls")
        self.mocks = MocksPane(state, "mocks")
        self.scores = Scores(state, "scores")
        self._tabs: list[Pane[Any]] = [self.tool_calls, self.mocks, LoopGuard(state, "loop-guard"), self.scores]
        self.panes: list[Pane[Any]] = [self.fixtures, self.conversation, *self._tabs]
        self.causes = CausesPane(state, "causes", self.fixtures.in_overview)
        self.audit = AuditPane(state, "audit", self.fixtures.in_overview)
        self.runs = RunsPane(state, "runs", self.fixtures.in_overview, self.backend.runs)
        self._suite_tabs: list[Pane[Any]] = [self.causes, self.audit, self.runs]
        self.suite_tab: Pane[Any] = self.causes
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
        self._main = Container(*self._suite_tabs, self._results, id="main")
        self._work = Container(self.fixtures, self._main, id="work")

    def compose(self) -> ComposeResult:
        self.place_panes()
        yield from self._top_bars
        yield self._work
        yield self.message
        yield self._footer

    def on_screen_resume(self) -> None:
        self.sync()

    def on_resize(self) -> None:
        self._diagnosis.styles.height = None  # It wraps anew.
        self.place_panes()

    def sync(self) -> None:
        """Brings the screen up to date with the state."""
        for pane in (*self.panes, *self._suite_tabs):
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
            fit_tab(tabs[0], self._side, self.conversation, self._results.size.height)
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
        for pane in (*self.panes, *self._suite_tabs):
            pane.redraw()
        if self.editor:
            self.editor.area.use_styles(self.message.painter.styles)

    def _hints(self) -> FooterHints:
        if self.is_typing and self.is_filtering:
            return FooterHints(("back",))
        if self.is_typing:
            return FooterHints(("save", "back", "edit_other"))
        names = ["cancel", *(["save", "back"] if self.is_editing else []), *self.active.hints, "undo"]
        offered = [name for name in names if self.keys.commands[name].applies(self)]
        return FooterHints(("menu", *offered), ("help", "quit"))

    @property
    def is_editing(self) -> bool:
        return bool(self.editor and self.editor.file)

    @property
    def is_filtering(self) -> bool:
        return self._filter is not None

    @property
    def is_typing(self) -> bool:
        return self.focused is not None and not isinstance(self.focused, Pane)

    @property
    def _numbered(self) -> list[Pane[Any]]:
        """The panes that the selection has, in the order of their digits."""
        return self.panes if self.state.overview is None else [self.fixtures, *self._suite_tabs]

    def _title(self, pane: Pane[Any], tabs: list[Pane[Any]]) -> Content:
        def label(each: Pane[Any]) -> Content:
            number = self._numbered.index(each) + 1
            text = Content(f"{number} {each.name_on_screen}")
            if pane not in tabs:
                return text
            style = Style(bold=True, reverse=True) if each is pane else Style()
            return text.stylize(style + Style.from_meta({"@click": f"screen.pane({number})"}))

        return Content("  ").join(map(label, tabs if pane in tabs else [pane]))

    def _set_titles(self) -> None:
        if self.state.overview is not None:
            scope = Content(visible(f" ─ {self._scope_name}"))
            self.suite_tab.border_title = self._title(self.suite_tab, self._suite_tabs) + scope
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
        for pane in (*self.panes, *self._suite_tabs):
            pane.display = pane in shown
        self._set_titles()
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
        self._work.set_classes([name for name, holds in flags.items() if holds])
        self._fit_fixtures()
        self.call_after_refresh(self._fit_panes)

    def activate(self, pane: Pane[Any]) -> None:
        leaves_overview = self.state.overview is not None and pane not in self._numbered
        if leaves_overview:
            self.state.overview = None
            self.state.instructions = None
        was_in_suite_tab = self.active in self._suite_tabs
        self.active = pane
        if pane in self._tabs:
            self._tab = pane
        if pane in self._suite_tabs:
            self.suite_tab = pane
        if not pane.display or pane in self._suite_tabs or was_in_suite_tab:
            self.place_panes()
        self.set_focus(pane if pane.display else self.fixtures)
        self._rest.note_change(pane)
        if leaves_overview or pane in self._suite_tabs:
            self.sync()
            self.follow_overview()

    def show_overview(self, folder: str | None, instructions: str | None = None) -> None:
        """Puts a folder's causes, audit and runs in the place of the conversation, or with None, takes them away."""
        if (folder, instructions) == (self.state.overview, self.state.instructions):
            return
        self.state.overview = folder
        self.state.instructions = instructions
        if self.active not in self._numbered:
            self.active = self.fixtures
            if not self.is_typing:
                self.set_focus(self.fixtures)
        self.place_panes()
        self.sync()

    def action_pane(self, number: int) -> None:
        if number <= len(self._numbered):
            self.activate(self._numbered[number - 1])

    def cycle(self, direction: int) -> None:
        """The editor comes after the list."""
        stops: list[Pane[Any] | None] = [*self._numbered]
        if self.is_editing:
            stops.insert(1, None)
        here = None if self.is_editing and self.is_typing else self.active
        if stop := stops[(stops.index(here) + direction) % len(stops)]:
            self.activate(stop)
        else:
            self.focus_editor()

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

        listed = self.state.cases[key].case.file
        is_shared = (
            file.data is not None and str(file.path) != listed.path and self.state.cases[key].case.id.row is None
        )
        if is_shared and (self.state.overview is not None or file.path.suffix not in (".yaml", ".yml")):
            self.suite_tab = self.causes
            self.show_overview(self.state.overview or listed.id.partition("/")[0], self.state.instructions)
        elif not is_shared:
            self.show_overview(None)
        if self.editor is None:
            self.editor = Editor(self.worker)
            await self._main.mount(self.editor, before=0)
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

    @property
    def selected_case(self) -> CaseStatus:
        """Raises StudioError if there is none."""
        if not self.state.selected_case:
            raise StudioError("No fixture is selected.")
        return self.state.selected_case

    @property
    def _keys_in_suite_tab(self) -> list[str]:
        return self.audit.chosen_keys if self.suite_tab is self.audit else self.causes.chosen_keys

    @property
    def selection_name(self) -> str:
        """What a command would work on."""
        if not self.state.selected_case:
            return "No fixture"
        if marked := self.state.marked:
            return f"{len(marked):,} marked"
        cases = self.cases_under_cursor
        if len(cases) == 1:
            return cases[0].key
        return f"{plural(len(cases), 'fixture')} of {self._scope_name}"

    @property
    def _scope_name(self) -> str:
        name = self.state.overview or "all suites"
        return f"{name}, filtered by “{clip(self.fixtures.query_text, 30)}”" if self.fixtures.query_text else name

    @property
    def cases_under_cursor(self) -> list[CaseStatus]:
        """Those of the overview's row, or of the folder, or else the selected one."""
        if self.active in (self.causes, self.audit) and (keys := self._keys_in_suite_tab):
            return [self.state.cases[key] for key in keys]
        if self.state.overview is not None:
            return self.fixtures.in_overview()
        return [self.selected_case]

    @property
    def chosen_cases(self) -> list[CaseStatus]:
        """What a command that can work on many cases works on."""
        return self.state.marked or self.cases_under_cursor

    @property
    def chosen_keys(self) -> list[str]:
        return [status.key for status in self.chosen_cases]

    def unmark(self) -> None:
        for status in self.state.marked:
            status.is_marked = False
        self.state.results_version += 1
        self.say("Nothing is marked.")
        self.sync()

    def open_overview(self, folder: str) -> None:
        self.show_overview(folder)
        self.activate(self.suite_tab)
        self.follow_overview()

    def follow_overview(self) -> None:
        """Commands for one fixture go to the one under the overview's cursor, which moves as results come in."""
        keys = self._keys_in_suite_tab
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
        for key in self.causes.chosen_keys[:1]:
            latest = self.state.cases[key].latest
            assert latest and latest.triage.cause
            cause = latest.triage.cause
            self.go_to_event(key, cause.trial, cause.event, cause.check)

    def say(self, text: str, style: str = "muted") -> None:
        """Puts a text on the message line."""
        self.message.say(text, style)

    @contextmanager
    def announcing(self, text: str, *, is_all: bool = False) -> Iterator[None]:
        """For a change that reruns cases. What they come to is said after this text, unless that `is_all`."""
        self._announcement = text
        self._announcement_is_all = is_all
        try:
            yield
        except BaseException:
            self._announcement = ""
            raise
        if self._announcement:
            self.say(f"{text}.", "plain")

    def _say_after_announcement(self, summary: str) -> None:
        if self._announcement and self._announcement_is_all:
            summary = ""
        self.say(" · ".join(filter(None, [self._announcement, summary])), "plain")

    def point_to_menu(self, character: str | None) -> None:
        """For a key that does nothing by itself, but is an entry's letter."""
        for command in self.keys.commands.values():
            if character and command.letter == character and command.applies(self):
                self.say(f"That is in a menu. Press {self.keys.shown(command.name)}: {command.words(self)}", "plain")
                return

    def remember(self, change: Change) -> None:
        self.changes.append(change)
        self.undone.clear()

    def select(self, key: str | None) -> None:
        self.state.select(key)
        self.worker.tell(self.backend.focus(key))
        self.sync()

    def move_cursor(self, event: int | None, check: int | None = None) -> None:
        self.state.move(event, check)
        self.sync()

    async def pick_model(self, question: str, current: str) -> str | None:
        known = await self.backend.models(self.selected_case.key)
        return await self.ask(ModelPrompt(question, current, recent_models(), known))

    async def pick_answering_model(self, question: str) -> str | None:
        model = await self.pick_model(question, self.answering_model)
        if model is not None:
            self.answering_model = model
        return model

    def command_for(self, event: events.Key) -> Command | None:
        """None for a key that belongs to the editor or the filter, whatever command it has."""
        if not self.is_typing:
            return self.keys.command_for(self.keys.as_bound(event))
        if event.is_printable or (event.key == "ctrl+c" and self._has_text_to_copy):
            return None
        command = self.keys.command_for(event)
        return command if command and command.works_while_typing else None

    @property
    def _has_text_to_copy(self) -> bool:
        if isinstance(self.focused, Input):
            return bool(self.focused.selected_text)
        return bool(self.editor and self.editor.area.selected_text)

    @on(CaseSelected)
    def _select_case(self, message: CaseSelected) -> None:
        if message.key in self.state.cases:  # An update may have removed it since the message was posted.
            self.came_from_overview = None
            self.select(message.key)

    @on(FolderSelected)
    def _select_folder(self, message: FolderSelected) -> None:
        self.show_overview(message.path, message.instructions)
        if message.path is not None and (members := self.fixtures.in_overview()):
            self.select(next(iter(self._keys_in_suite_tab), members[0].key))

    @on(CursorMoved)
    def _follow_cursor(self, message: CursorMoved) -> None:
        if message.view is self.state.view:  # An update may have replaced it since the message was posted.
            self.move_cursor(message.event, message.check)

    @on(CommandChosen)
    def _run_chosen(self, message: CommandChosen) -> None:
        self.run_command(self.keys.commands[message.name])

    def run_command(self, command: Command) -> None:
        """A command refuses by raising StudioError. One that waits goes on beside the UI, and keys wait for it."""

        async def finish(waiting: Awaitable[None]) -> None:
            with self._saying_refusals():
                await waiting

        self._announcement = ""
        if self.active is self.causes:
            self.causes.stay()
        with self._saying_refusals():
            if command.run and (waiting := command.run(self)):
                self.key_queue.hold_for(finish(waiting))

    @contextmanager
    def _saying_refusals(self) -> Iterator[None]:
        try:
            yield
        except (StudioError, OSError) as error:
            self.say(str(error), "error")

    async def ask(self, overlay: Overlay[T]) -> T | None:
        """Shows a dialog or a sheet until the user leaves it."""
        self.key_queue.renew()
        return await self.app.push_screen_wait(overlay)

    def take_updates(self, batch: list[updates.Update]) -> None:
        """Applies the worker's updates to the state, and draws once."""
        selected_before = self.state.selected_case
        for update in batch:
            self.state.apply(update)
            match update:
                case updates.Settled():
                    if not self.unread_errors and not self.is_quitting:
                        self._say_after_announcement(update.summary)
                    self._announcement = ""
                    self.unread_errors = []
                case updates.Notice():
                    self.unread_errors = [update.text]
                    self.say(update.text, "error")
                case updates.WorkerStopped():
                    self._prepare_next_worker(update.reason)
                case updates.Working():
                    self.say(f"{update.text} · {self.keys.shown('cancel')} cancels", "accent")
                case updates.Listed():
                    self._follow_edited_fixture(selected_before, update.cases)
        if self.state.selected_case is not selected_before:
            self.worker.tell(self.backend.focus(self.state.selected))
        self.sync()
        self.follow_overview()

    def _prepare_next_worker(self, reason: str) -> None:
        """What is told now waits for the next worker."""
        self.unread_errors = [f"The process that runs evals {reason}, and was started again."]
        self.say(f"The process that runs evals {reason}. It is being started again.", "error")
        self.worker.tell(self.backend.focus(self.state.selected))
        self.worker.tell(self.backend.pause(self.state.is_paused))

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
            self.place_panes()

    def apply_filter(self, query: str) -> None:
        self.fixtures.query_text = query.strip()
        self._set_titles()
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

    @on(Input.Submitted, "#filter")
    def _keep_filter(self, event: Input.Submitted) -> None:
        if self.is_filtering:
            self.apply_filter(event.value)
            self.end_filtering()

    @on(Input.Changed, "#filter")
    def _filter_as_typed(self, event: Input.Changed) -> None:
        if self.is_filtering:
            self.apply_filter(event.value)

    def find_in_conversation(self, text: str) -> None:
        """Highlights a text, and shows its first hit from the cursor on. An empty text ends the highlighting."""
        self.conversation.sync()
        self.conversation.find(text)
