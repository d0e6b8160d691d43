"""The app: wires keys and the worker's news to the state and the screen."""

import asyncio
from collections.abc import Awaitable, Iterable
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.session import protocol
from studio.session.client import Client
from studio.ui import themes
from studio.ui.board import Board
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import COMMANDS, GROUPS, Keys
from studio.ui.paying import PayQuestion
from studio.ui.row_list import MOVES
from studio.ui.rows import Painter
from studio.ui.state import Entry, State

_WHILE_TYPING = ("save", "back", "edit_other", "run_fresh", "quit")
_THEME_CHECK_SECONDS = 0.5


class StudioApp(App[None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    TITLE = "eval studio"
    BINDINGS: ClassVar = [Binding("ctrl+p", "command_palette", show=False)]

    def __init__(self, settings: Settings, cases: list[ListedCase]) -> None:
        super().__init__()
        self.state = State(cases)
        self.state.model = settings.model
        self.client = Client(settings)
        self.keys = Keys()
        self.board = Board(self.state)
        self.pay_question = PayQuestion(self)
        self._key_queue = KeyQueue(self, self._handle_key, self.pay_question.show_if_possible)
        self.awaited_path: str | None = None
        """The fixture in the editor, new or gone for now, to select as soon as it is listed."""
        self.is_quitting = False
        self.trial_model = self.unsent_message = ""
        self._unread_errors: list[str] = []
        """They stay on the message line through the end of the run that they came with."""
        self._theme_stamp: object = None
        try:
            look = themes.load_look(themes.remembered())
        except StudioError as error:
            look = themes.bundled_look(themes.DEFAULT)
            self._unread_errors.append(str(error))
        try:
            self.keys.load_users()
        except StudioError as error:
            self._unread_errors.append(str(error))
        self.use_look(look)

    def get_default_screen(self) -> Board:
        return self.board

    def on_mount(self) -> None:
        self.sync()
        self.run_worker(self._key_queue.run())
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self.client.start(self._on_updates)
        self.set_interval(_THEME_CHECK_SECONDS, self._reload_theme)
        if self._unread_errors:
            self.say(" ".join(self._unread_errors), "error")

    def on_unmount(self) -> None:
        self.client.close()

    def use_look(self, look: themes.Look) -> None:
        self.painter = Painter(look.styles())
        self._look_name, self._theme_stamp = look.name, themes.stamp(look.name)
        theme = look.textual_theme()
        theme.name = f"{look.name} {len(self.available_themes)}"  # Only a new name makes Textual restyle.
        self.register_theme(theme)
        self.theme = theme.name
        if self.is_running:
            self.sync()
            for pane in self.board.panes:
                pane.redraw()
            if self.board.editor:
                self.board.editor.area.use_styles(self.painter.styles)

    def _reload_theme(self) -> None:
        if (stamp := themes.stamp(self._look_name)) != self._theme_stamp:
            self._theme_stamp = stamp
            try:
                self.use_look(themes.load_look(self._look_name))
            except StudioError as error:
                self.say(str(error), "error")

    @property
    def entry(self) -> Entry:
        if not self.state.entry:
            raise StudioError("No fixture is selected.")
        return self.state.entry

    @property
    def hints(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Commands for the footer: those that may be cut off, and those that always show."""
        board = self.board
        if board.is_typing:
            return ("back",) if board.is_filtering else ("save", "back", "edit_other"), ()
        is_running = self.state.counts["running"] + self.state.counts["queued"] > 0
        return ("cancel",) * is_running + ("save", "back") * board.is_editing + board.active.hints, ("help", "quit")

    def release_keys(self) -> None:
        """For a command that goes on waiting, and needs no key to wait with it."""
        self._key_queue.release()

    def sync(self) -> None:
        self.board.sync()

    def say(self, text: str, style: str = "muted") -> None:
        self.board.message.say(text, style)

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(text)
        self.say(f"Copied {plural(len(text), 'character')}.")

    def select(self, fixture: str | None) -> None:
        self.state.select(fixture)
        self.client.tell("focus", fixture)
        self.sync()

    def move(self, event: int | None, check: int | None = None) -> None:
        self.state.move(event, check)
        self.sync()

    def _on_updates(self, updates: list[protocol.Update]) -> None:
        selected, entry = self.state.selected, self.state.entry
        for update in updates:
            self.state.apply(update)
            if isinstance(update, protocol.Settled):
                if not self._unread_errors and not self.is_quitting:
                    self.say(update.summary, "plain")
                self._unread_errors = []
            elif isinstance(update, protocol.Notice):
                self._unread_errors = [update.text]
                self.say(update.text, "error")
            elif isinstance(update, protocol.WorkerStopped):
                self._on_worker_stopped(update.reason)
            elif isinstance(update, protocol.Question):
                self.pay_question.ask(update.text)
            elif isinstance(update, protocol.Listed):
                if entry and self.board.is_editing and selected not in self.state.entries:
                    self.awaited_path = entry.case.file.path
                self._select_awaited(update.cases)
        if self.state.selected != selected:
            self.client.tell("focus", self.state.selected)
        self.sync()

    def _on_worker_stopped(self, reason: str) -> None:
        """What is told now waits for the next worker."""
        self._unread_errors = [f"The process that runs evals {reason}, and was started again."]
        self.say(f"The process that runs evals {reason}. It is being started again.", "error")
        self.pay_question.ask(None)
        self.client.tell("focus", self.state.selected)
        self.client.tell("pause", self.state.is_paused)

    def _select_awaited(self, cases: list[ListedCase]) -> None:
        if new := next((case.key for case in cases if case.file.path == self.awaited_path), None):
            self.awaited_path = None
            self.state.select(new)
            if self.board.editor:
                self.board.editor.fixture = new

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._key_queue.put(event)
        else:
            await super().on_event(event)

    async def _handle_key(self, event: events.Event) -> None:
        board = self.board
        if isinstance(event, events.Key):
            self.pay_question.before_key(event)
        if isinstance(event, events.Key) and self.screen is board:
            command = self.keys.command(event.key, event.character)
            if board.is_typing:
                copies = event.key == "ctrl+c" and bool(getattr(board.focused, "selected_text", None))
                command = command if command in _WHILE_TYPING and not event.is_printable and not copies else None
            elif not command and event.key in ("1", "2", "3", "4", "5", "6"):
                return board.action_pane(int(event.key))
            if command:
                return self.start(command)
        await super().on_event(event)
        return await self._key_queue.wait_until_handled()

    def start(self, command: str) -> None:
        """Carries out a command. One that waits, for a dialog or for the worker, goes on beside the UI."""
        if command in MOVES:
            self.board.active.move(command)
            return
        group = next(name for name, commands in GROUPS.items() if command in commands)
        try:
            waiting = getattr(import_module(f"studio.ui.flows.{group}"), command)(self)
        except StudioError as error:
            self.say(str(error), "error")
        else:
            if asyncio.iscoroutine(waiting):
                self._key_queue.hold_for(self._finish(waiting))

    async def _finish(self, flow: Awaitable[object]) -> None:
        try:
            await flow
        except (StudioError, OSError) as error:
            self.say(str(error), "error")

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, command in COMMANDS.items():
            if name not in MOVES and screen is self.board:
                yield SystemCommand(
                    command.help, " ".join(self.keys.of[name]).replace("[", "\\["), partial(self.start, name)
                )
