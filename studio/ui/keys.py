"""What a command is, and which keys it has once the user's `keys.yaml` is applied."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from textual import events
from textual.binding import Binding, BindingType

from studio.ui.preferences import ConfigFile, config_folder

Run = TypeVar("Run", bound=Callable[[Any], Awaitable[None] | None])


def textual_key(key: str) -> str:
    """Textual's name for a key as users write it: `question_mark` for `?`."""
    if key == ",":
        return "comma"
    if len(key) != 1 or key.isspace():
        return key.replace(",", "comma")  # To Textual, a comma separates keys.
    (binding,) = Binding.make_bindings([Binding(key, "")])
    return binding.key


Applies = Callable[[Any], bool]
Words = Callable[[Any], str]


def _always(board: object) -> bool:
    return True


@dataclass(frozen=True)
class Command:
    """The one source of a key, a footer entry, a line of help and an entry in a menu. Its functions take the board."""

    name: str
    """As in `keys.yaml`. On a list or a sheet, `action_NAME` carries it out."""
    keys: str
    """The default keys, as users write them, with spaces between."""
    hint: str
    help: str
    works_while_typing: bool = False
    run: Callable[[Any], Awaitable[None] | None] | None = None
    under: str = ""
    """The command whose menu lists it."""
    letter: str = ""
    """Its key in that menu, if it has none of its own."""
    applies: Applies = _always
    """Whether the menu and the footer offer it."""
    own_words: Words | None = None

    def words(self, board: object) -> str:
        return self.own_words(board) if self.own_words else self.help

    def key_list(self, keys: Iterable[str]) -> str:
        """Keys as Textual takes them. It has no binding without a key, so one that nobody can press stands in."""
        return ",".join(keys) or f"no_key_for_{self.name}"

    def binding(self, action: str | None = None) -> Binding:
        """It has priority, so that its action has run before the next key is looked at."""
        keys = self.key_list(map(textual_key, self.keys.split()))
        return Binding(keys, action or self.name, self.hint, priority=True, tooltip=self.help, id=self.name)


def bindings(commands: Iterable[Command]) -> list[BindingType]:
    return [command.binding() for command in commands]


class CommandGroup:
    """Commands that the help lists together. Each is named after its function."""

    def __init__(self, title: str, commands: Iterable[Command] = ()) -> None:
        self.title = title
        self.commands = list(commands)

    def _adding(self, command: Command) -> Callable[[Run], Run]:
        def add(run: Run) -> Run:
            self.commands.append(replace(command, name=run.__name__.removesuffix("_"), run=run))
            return run

        return add

    def command(
        self,
        keys: str,
        hint: str,
        help: str,
        under: str = "",
        applies: Applies = _always,
        words: Words | None = None,
        *,
        works_while_typing: bool = False,
    ) -> Callable[[Run], Run]:
        """One with a key of its own."""
        return self._adding(Command("", keys, hint, help, works_while_typing, None, under, "", applies, words))

    def entry(
        self,
        letter: str,
        hint: str,
        help: str,
        under: str = "menu",
        applies: Applies = _always,
        words: Words | None = None,
    ) -> Callable[[Run], Run]:
        """One that is reached through a menu, unless `keys.yaml` gives it a key."""
        return self._adding(Command("", "", hint, help, False, None, under, letter, applies, words))

    def carries_out(
        self, shared: Command, under: str = "", applies: Applies = _always, words: Words | None = None
    ) -> Callable[[Run], Run]:
        return self._adding(replace(shared, under=under, applies=applies, own_words=words))


# Sheets have these too, and carry them out themselves.
BACK = Command(
    "back",
    "escape",
    "close",
    "Close the editor; else leave a zoom, an earlier run, marks or a filter",
    works_while_typing=True,
)
OPEN = Command("open", "enter", "open", "The row in full; on a score, jump to its evidence")
COPY = Command("copy", "y", "copy", "Copy the row in full; in the list, the failure as Markdown")
FIND = Command(
    "find", "/ ctrl+f", "find", "Find: filter the list, or find a text where you are", works_while_typing=True
)
HELP = Command("help", "?", "help", "All keys")
QUIT = Command("quit", "q ctrl+c ctrl+q", "quit", "Quit", works_while_typing=True)


class Keys:
    """Gives Textual its keymap, and the footer, the help and the menus the keys to show."""

    def __init__(self, groups: Sequence[CommandGroup]) -> None:
        self.groups = groups
        self.commands = {command.name: command for group in groups for command in group.commands}
        self.of = {name: command.keys.split() for name, command in self.commands.items()}
        """Each command's keys, as users write them."""
        self._by_key = self._index()

    def _index(self) -> dict[str, Command]:
        return {textual_key(key): self.commands[name] for name, keys in self.of.items() for key in keys}

    def load_users(self) -> None:
        """A key that the user takes is taken from its default command. Raises StudioError."""
        path = config_folder() / "keys.yaml"
        if not path.exists():
            return
        file = ConfigFile(path)
        chosen: dict[str, list[str]] = {}
        for name, keys in file.read(list(self.commands)).items():
            if isinstance(keys, list):
                chosen[name] = [str(key) for key in keys]
            elif isinstance(keys, str | int):
                chosen[name] = str(keys).split()
            else:
                raise file.error(f"`{name}` should be a key, such as `ctrl+g`, or a list of keys", name)
        taken = {textual_key(key) for keys in chosen.values() for key in keys}
        for name, defaults in self.of.items():
            self.of[name] = chosen.get(name, [key for key in defaults if textual_key(key) not in taken])
        self._by_key = self._index()

    def keymap(self) -> dict[str, str]:
        """Only what differs from the defaults, since Textual applies all of it at every key press."""
        keymap = {}
        for name, command in self.commands.items():
            keys = command.key_list(key for key, owner in self._by_key.items() if owner is command)
            if keys != command.binding().key:
                keymap[name] = keys
        return keymap

    def as_bound(self, event: events.Key) -> events.Key:
        """Some terminals report `?` as `shift+slash`. A key that has no command goes by its character."""
        if event.key in self._by_key or not event.character:
            return event
        key = textual_key(event.character)
        return events.Key(key, event.character) if key in self._by_key else event

    def command_for(self, event: events.Key) -> Command | None:
        return self._by_key.get(event.key)

    def in_menu(self, command: Command) -> str:
        return command.letter or next(iter(self.of[command.name]), command.keys.split()[0])

    def shown(self, name: str) -> str:
        """The key to name for a command, or the keys that lead to it through the menus."""
        command = self.commands[name]
        if self.of[name]:
            return self.of[name][0].replace("escape", "esc")
        return f"{self.shown(command.under)} {self.in_menu(command)}" if command.under else "no key"
