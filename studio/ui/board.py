"""The main screen: it holds the parts that commands work on, runs commands, and takes in the worker's updates."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Input

from studio.domain.case_ids import ListedCase
from studio.editing.drafts import Saved
from studio.editing.saving import TextFile
from studio.features.blame.report import Blamed
from studio.ui.filtering import TRAITS, matches, unknown_term
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Command, Keys
from studio.ui.messages import CaseSelected, CommandChosen, CursorMoved, FolderSelected
from studio.ui.panes.base import Pane
from studio.ui.panes.conversation import ConversationPane
from studio.ui.panes.fixtures import Fixtures
from studio.ui.panes.instructions import InstructionsPane
from studio.ui.panes.judges import JudgedRow
from studio.ui.panes.loop_guard import LoopGuard
from studio.ui.panes.mocks import MocksPane
from studio.ui.panes.overview import CausesPane
from studio.ui.panes.scores import Scores
from studio.ui.panes.suite import AuditPane, RunsPane
from studio.ui.panes.tool_calls import ToolCalls
from studio.ui.preferences import recent_models
from studio.ui.screens.dialogs import ModelPrompt, Overlay
from studio.ui.screens.search import SearchMemory
from studio.ui.selection import Selection
from studio.ui.state import CaseStatus, ScreenState
from studio.ui.widgets.bars import DiagnosisBar, Footer, FooterHints, StatusBar
from studio.ui.widgets.filter_line import FilterLine
from studio.ui.widgets.message_bar import MessageBar
from studio.ui.workspace import Workspace
from studio.worker import updates
from studio.worker.client import Worker

if TYPE_CHECKING:
    from studio.ui.widgets.editor import Editor

T = TypeVar("T")


class Change(NamedTuple):
    """Something that the studio did, and can take back."""

    name: str
    what: Saved | updates.Pins


class Board(Screen[None], inherit_bindings=False):
    """The panes in their workspace, between the bars."""

    AUTO_FOCUS: ClassVar = "#fixtures"
    BINDINGS: ClassVar = [Binding(str(number), f"pane({number})") for number in range(1, 10)]

    def __init__(self, state: ScreenState, keys: Keys, worker: Worker, key_queue: KeyQueue) -> None:
        super().__init__(id="board")
        self.state = state
        self.keys = keys
        self.worker = worker
        self.backend = worker.backend
        self.key_queue = key_queue
        self.awaited_path: str | None = None
        """The fixture in the editor, new or gone for now, to select as soon as it is listed."""
        self.is_quitting = False
        self.changes: list[Change] = []
        """Those that can be undone, the newest last."""
        self.undone: list[Change] = []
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
        self.causes = CausesPane(state, "causes", self.fixtures.in_overview)
        self.audit = AuditPane(state, "audit", self.fixtures.in_overview, self.backend.judges.audit)
        self.runs = RunsPane(state, "runs", self.fixtures.in_overview, self.backend.runs)
        self.instructions = InstructionsPane(state, "instructions", self.backend.text_of)
        tabs: list[Pane[Any]] = [self.tool_calls, self.mocks, LoopGuard(state, "loop-guard"), self.scores]
        suite_tabs: list[Pane[Any]] = [self.causes, self.audit, self.runs, self.instructions]
        self._status = StatusBar(state)
        self._diagnosis = DiagnosisBar(state, keys)
        self.workspace = Workspace(self.fixtures, self.conversation, tabs, suite_tabs, self._diagnosis)
        self.selection = Selection(self.workspace, self.causes, self.audit, worker, self.sync)
        self.filter = FilterLine(self.apply_filter, lambda: self.selection.activate(self.fixtures))
        self.message = MessageBar()
        self._footer = Footer(keys, self._hints)

    def compose(self) -> ComposeResult:
        self.workspace.place_panes()
        yield from (self._status, self._diagnosis, self.workspace, self.filter, self.message, self._footer)

    def on_screen_resume(self) -> None:
        self.sync()

    def on_resize(self) -> None:
        self._diagnosis.styles.height = None  # It wraps anew.
        self.workspace.place_panes()

    def sync(self) -> None:
        """Brings the screen up to date with the state."""
        self.workspace.sync()
        for bar in (self._status, self._diagnosis, self.message, self._footer):
            bar.redraw()

    @property
    def active(self) -> Pane[Any]:
        return self.workspace.active

    @property
    def editor(self) -> "Editor | None":
        return self.workspace.editor

    @property
    def is_typing(self) -> bool:
        return self.workspace.is_typing

    @property
    def selected_case(self) -> CaseStatus:
        return self.state.required_case

    def _hints(self) -> FooterHints:
        if self.is_typing and self.filter.display:
            return FooterHints(("back",))
        if self.is_typing:
            return FooterHints(("save", "back", "edit_other"))
        way_back = [] if self.fixtures.display else ["back"]
        names = ["cancel", *(["save", "back"] if self.workspace.is_editing else way_back), *self.active.hints, "undo"]
        offered = [name for name in names if self.keys.commands[name].applies(self)]
        return FooterHints(("menu", *offered), ("help", "quit"))

    def action_pane(self, number: int) -> None:
        if number <= len(self.workspace.numbered):
            self.selection.activate(self.workspace.numbered[number - 1])

    @on(events.DescendantFocus)
    def _follow_focus(self) -> None:
        if self.focused is not self.filter:
            self.filter.display = False
        if isinstance(self.focused, Pane):
            self.workspace.active = self.focused
        self._footer.redraw()

    async def open_editor(self, file: TextFile, key: str) -> "Editor":
        if self.active is self.audit and isinstance(self.audit.current, JudgedRow):
            return await self.workspace.open_editor(
                self.worker, self.keys, file, key
            )  # A rubric is edited beside its errors.
        listed = self.state.cases[key].case.file
        is_shared = (
            file.data is not None and str(file.path) != listed.path and self.state.cases[key].case.id.row is None
        )
        if is_shared and (self.state.overview is not None or file.path.suffix not in (".yaml", ".yml")):
            self.workspace.suite_tab = self.causes
            self.selection.show_overview(self.state.overview or listed.id.partition("/")[0], self.state.instructions)
        elif not is_shared:
            self.selection.show_overview(None)
        return await self.workspace.open_editor(self.worker, self.keys, file, key)

    def focus_editor(self) -> None:
        assert self.editor
        self.set_focus(self.editor.area)

    def close_editor(self) -> None:
        if self.editor and self.workspace.is_editing:
            self.editor.file = None
            self.set_focus(None)
            self.workspace.place_panes()
            self.selection.activate(self.active)

    def say(self, text: str, style: str = "muted") -> None:
        """Puts a text on the message line."""
        self.message.say(text, style)

    def point_to_menu(self, character: str | None) -> None:
        """For a key that does nothing by itself, but is an entry's letter."""
        for command in self.keys.commands.values():
            if character and command.letter == character and command.applies(self):
                self.message.hint(f"That is in a menu. Press {self.keys.shown(command.name)}: {command.words(self)}")
                return

    def remember(self, change: Change) -> None:
        self.changes.append(change)
        self.undone.clear()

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
            self.selection.came_from_overview = None
            self.selection.select(message.key)

    @on(FolderSelected)
    def _select_folder(self, message: FolderSelected) -> None:
        self.selection.select_folder(message.path, message.instructions)

    @on(CursorMoved)
    def _follow_cursor(self, message: CursorMoved) -> None:
        if message.view is self.state.view:  # An update may have replaced it since the message was posted.
            self.selection.move_cursor(message.event, message.check)

    @on(CommandChosen)
    def _run_chosen(self, message: CommandChosen) -> None:
        self.run_command(self.keys.commands[message.name])

    def run_command(self, command: Command) -> None:
        """A command refuses by raising StudioError. One that waits goes on beside the UI, and keys wait for it."""

        async def finish(waiting: Awaitable[None]) -> None:
            with self.message.saying_refusals():
                await waiting

        self.message.begin_command()
        if self.active is self.causes:
            self.causes.stay()
        with self.message.saying_refusals():
            if command.run and (waiting := command.run(self)):
                self.key_queue.hold_for(finish(waiting))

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
                case updates.Settled() if not self.is_quitting:
                    self.message.end_run(update.summary)
                case updates.Notice():
                    self.message.unread_errors = [update.text]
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
        self.selection.follow_overview()

    def _prepare_next_worker(self, reason: str) -> None:
        """What is told now waits for the next worker."""
        self.message.unread_errors = [f"The process that runs evals {reason}, and was started again."]
        self.say(f"The process that runs evals {reason}. It is being started again.", "error")
        self.worker.tell(self.backend.focus(self.state.selected))
        self.worker.tell(self.backend.pause(self.state.is_paused))

    def _follow_edited_fixture(self, selected_before: CaseStatus | None, cases: list[ListedCase]) -> None:
        """Selects the fixture in the editor once it is listed, whether it is new or was gone for a while."""
        if selected_before and self.workspace.is_editing and selected_before.key not in self.state.cases:
            self.awaited_path = selected_before.case.file.path
        key = next((case.key for case in cases if case.file.path == self.awaited_path), None)
        if key:
            self.awaited_path = None
            self.state.select(key)
            if self.editor:
                self.editor.key = key
            self.workspace.place_panes()

    def apply_filter(self, query: str) -> None:
        self.fixtures.query_text = query.strip()
        self.workspace.set_titles()
        self.message.begin_command()
        selected = self.state.selected_case
        if term := unknown_term(query):
            self.say(f"`{term}` is unknown. After `is:` comes one of {', '.join(TRAITS)}.", "error")
        elif selected and not matches(selected, query):
            first = next((status for status in self.state.cases.values() if matches(status, query)), None)
            if first:
                self.selection.select(first.key)
            else:
                search = self.keys.shown("search")
                self.message.hint(
                    f"No fixture matches; the selected one stays listed. {search} searches conversations."
                )
        self.sync()

    def find_in_conversation(self, text: str) -> None:
        """Highlights a text, and shows its first hit from the cursor on. An empty text ends the highlighting."""
        self.conversation.sync()
        self.conversation.find(text)
