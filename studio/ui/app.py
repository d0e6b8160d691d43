"""The app: starts the worker, feeds keys to the screens one at a time, and keeps the theme."""

from collections.abc import Mapping
from typing import ClassVar

from textual import events, on
from textual.actions import ActionParseResult
from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode

from studio.domain.case_ids import ListedCase
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.ui import themes
from studio.ui.board.screen import COMMAND_GROUPS, Board
from studio.ui.command_palette import BoardCommands
from studio.ui.key_queue import KeyQueue
from studio.ui.keys import Keys
from studio.ui.messages import CopyRequested, ThemeChosen
from studio.ui.state import State
from studio.worker.client import Client

_THEME_CHECK_SECONDS = 0.5


class StudioApp(App[None], inherit_bindings=False):
    """Makes what the screens share, and hands it down. Nothing below it imports it."""

    CSS_PATH = "app.tcss"
    TITLE = "eval studio"
    COMMANDS: ClassVar = {BoardCommands}
    BINDINGS: ClassVar = [Binding("ctrl+p", "command_palette", show=False)]

    def __init__(self, settings: Settings, cases: list[ListedCase]) -> None:
        super().__init__()
        self.state = State(cases)
        self.state.model = settings.model
        self.client = Client(settings)
        self.keys = Keys(COMMAND_GROUPS)
        self._key_queue = KeyQueue(self)
        self.board = Board(self.state, self.keys, self.client, self._key_queue)
        try:
            palette = themes.load_palette(themes.remembered())
        except StudioError as error:
            palette = themes.bundled_palette(themes.DEFAULT)
            self.board.unread_errors.append(str(error))
        try:
            self.keys.load_users()
        except StudioError as error:
            self.board.unread_errors.append(str(error))
        self._use_palette(palette)

    def get_default_screen(self) -> Board:
        return self.board

    def on_mount(self) -> None:
        self.set_keymap(self.keys.keymap())
        self.board.sync()
        self.run_worker(self._key_queue.run(self._handle_input, self.board.pay_question.show_if_possible))
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        """What can wait until the first frame is on screen."""
        self.client.start(self.board.take_updates)
        self.set_interval(_THEME_CHECK_SECONDS, self._reload_theme)
        if self.board.unread_errors:
            self.board.say(" ".join(self.board.unread_errors), "error")

    def on_unmount(self) -> None:
        self.client.close()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._key_queue.put(event)
        else:
            await super().on_event(event)

    async def _handle_input(self, event: events.Event) -> events.Event:
        """Gives Textual a key whose turn has come. It runs the key's binding, or passes it to the focused widget."""
        if isinstance(event, events.Key):
            self.board.pay_question.before_key(event)
            self.board.key_is_text = self.board.takes_as_text(event)
            if not self.board.key_is_text:
                event = self.keys.as_bound(event)
        await super().on_event(event)
        self.board.key_is_text = False
        return event

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """An action refuses by raising StudioError, whose text goes to the message line."""
        try:
            return await super().run_action(action, default_namespace, namespaces)
        except StudioError as error:
            self.board.say(str(error), "error")
            return True

    def action_help(self) -> None:
        """For the sheets, which do not know the keys."""
        self.board.action_help()

    @on(CopyRequested)
    def _copy(self, message: CopyRequested) -> None:
        self.copy_to_clipboard(message.text)
        self.board.say(f"Copied {plural(len(message.text), 'character')}.")

    @on(ThemeChosen)
    def _choose_theme(self, message: ThemeChosen) -> None:
        try:
            self._use_palette(themes.load_palette(message.name))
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
            self.board.restyle()

    def _reload_theme(self) -> None:
        stamp = themes.stamp(self._palette_name)
        if stamp == self._palette_stamp:
            return
        self._palette_stamp = stamp
        try:
            self._use_palette(themes.load_palette(self._palette_name))
        except StudioError as error:
            self.board.say(str(error), "error")
