"""The app: starts the worker, feeds keys to the screens one at a time, and keeps the theme."""

from textual import events, on
from textual.app import App

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.ui import themes
from studio.ui.board import Board
from studio.ui.commands.auditing import AUDITING
from studio.ui.commands.changing import CHANGING
from studio.ui.commands.comparing import COMPARING
from studio.ui.commands.editing import EDITING
from studio.ui.commands.inspecting import INSPECTING, help_
from studio.ui.commands.labelling import LABELLING
from studio.ui.commands.moving import MOVING
from studio.ui.commands.running import RUNNING
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Keys
from studio.ui.messages import CopyRequested, ThemeChosen
from studio.ui.paying import PayQuestion
from studio.ui.state import ScreenState
from studio.ui.what_if.commands import TRYING
from studio.worker import updates
from studio.worker.client import Worker

COMMAND_GROUPS = [MOVING, CHANGING, EDITING, RUNNING, COMPARING, AUDITING, LABELLING, TRYING, INSPECTING]
_THEME_CHECK_SECONDS = 0.5


class StudioApp(App[None], inherit_bindings=False):
    """Makes what the screens share, and hands it down. Nothing below it imports it."""

    CSS_PATH = "app.tcss"
    TITLE = "eval studio"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, settings: Settings, cases: list[ListedCase]) -> None:
        super().__init__()
        self.state = ScreenState(cases)
        self.state.model = settings.model
        self.worker = Worker(settings)
        self.keys = Keys(COMMAND_GROUPS)
        self._key_queue = KeyQueue(self)
        self.board = Board(self.state, self.keys, self.worker, self._key_queue)
        self.pay_question = PayQuestion(self.board)
        try:
            palette = themes.load_palette(themes.remembered())
        except StudioError as error:
            palette = themes.bundled_palette(themes.DEFAULT)
            self.board.message.unread_errors.append(str(error))
        try:
            self.keys.load_users()
        except StudioError as error:
            self.board.message.unread_errors.append(str(error))
        self._use_palette(palette)

    def get_default_screen(self) -> Board:
        return self.board

    def on_mount(self) -> None:
        self.set_keymap(self.keys.keymap())
        self.board.sync()
        self.run_worker(self._key_queue.run(self._handle_input, self.pay_question.show_if_possible))
        self.screen_change_signal.subscribe(self, lambda screen: self.pay_question.show_if_possible())
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        """What can wait until the first frame is on screen."""
        self.worker.start(self._take_updates)
        self.set_interval(_THEME_CHECK_SECONDS, self._reload_theme)
        if self.board.message.unread_errors:
            self.board.say(" ".join(self.board.message.unread_errors), "error")

    def _take_updates(self, batch: list[updates.Update]) -> None:
        self.board.take_updates(batch)
        for update in batch:
            if isinstance(update, updates.Question):
                self.pay_question.ask(update.text)
            elif isinstance(update, updates.WorkerStopped):
                self.pay_question.ask(None)

    def on_unmount(self) -> None:
        self.worker.close()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._key_queue.put(event)
        else:
            await super().on_event(event)

    async def _handle_input(self, event: events.Event) -> events.Event:
        """Takes a key whose turn has come. Unless it is a command of the board, Textual finds what it does."""
        if isinstance(event, events.Key):
            self.pay_question.before_key(event)
            is_on_board = self.screen is self.board
            command = self.board.command_for(event) if is_on_board else None
            if command and command.run:
                self.board.run_command(command)
                return event
            if is_on_board and not command and not self.board.is_typing:
                self.board.point_to_menu(event.character)
            if not (is_on_board and self.board.is_typing):
                event = self.keys.as_bound(event)
        await super().on_event(event)
        return event

    def action_help(self) -> None:
        """For the sheets, which do not know the keys."""
        help_(self.board)

    @on(CopyRequested)
    def _copy(self, message: CopyRequested) -> None:
        self.copy_to_clipboard(message.text)
        self.board.say(f"Copied {plural(len(message.text), 'character')}.")

    @on(ThemeChosen)
    def _choose_theme(self, message: ThemeChosen) -> None:
        try:
            self._use_palette(themes.load_palette(message.name))
            if message.is_kept:
                themes.remember(message.name)
        except (StudioError, OSError) as error:
            self.board.say(str(error), "error")

    def _use_palette(self, palette: themes.Palette) -> None:
        self._palette_name = palette.name
        self._palette_stamp = themes.stamp(palette.name)
        theme = palette.textual_theme()
        theme.name = f"{palette.name} {len(self.available_themes)}"  # Only a new name makes Textual restyle.
        self.register_theme(theme)
        self.theme = theme.name
        if self.is_running:
            self.board.sync()
            self.board.workspace.restyle()

    def _reload_theme(self) -> None:
        stamp = themes.stamp(self._palette_name)
        if stamp == self._palette_stamp:
            return
        self._palette_stamp = stamp
        try:
            self._use_palette(themes.load_palette(self._palette_name))
        except StudioError as error:
            self.board.say(str(error), "error")
