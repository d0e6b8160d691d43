"""What a command is, and the few that several screens share. The rest are declared beside their actions."""

from collections.abc import Iterable
from dataclasses import dataclass

from textual.binding import Binding, BindingType


def textual_key(key: str) -> str:
    """Textual's name for a key as users write it: `question_mark` for `?`."""
    if key == ",":
        return "comma"
    if len(key) != 1 or key.isspace():
        return key.replace(",", "comma")  # To Textual, a comma separates keys.
    (binding,) = Binding.make_bindings([Binding(key, "")])
    return binding.key


@dataclass(frozen=True)
class Command:
    """The one source of a binding, a footer entry, a line of help and an entry in the command palette."""

    name: str
    """As in `keys.yaml`. It is also the binding's id, and `action_NAME` carries it out."""
    keys: str
    """The default keys, as users write them, with spaces between."""
    hint: str
    help: str
    works_while_typing: bool = False

    def key_list(self, keys: Iterable[str]) -> str:
        """Keys as Textual takes them. It has no binding without a key, so one that nobody can press stands in."""
        return ",".join(keys) or f"no_key_for_{self.name}"

    def binding(self, action: str | None = None) -> Binding:
        """It has priority, so that its action has run before the next key is looked at."""
        keys = self.key_list(map(textual_key, self.keys.split()))
        return Binding(keys, action or self.name, self.hint, priority=True, tooltip=self.help, id=self.name)


def bindings(commands: Iterable[Command]) -> list[BindingType]:
    return [command.binding() for command in commands]


BACK = Command(
    "back",
    "escape",
    "close",
    "Close the editor; else leave a zoom, an earlier run, marks, the overview or a filter",
    works_while_typing=True,
)
OPEN = Command("open", "enter", "open", "The row in full; on a score, jump to its evidence")
DIFF = Command("diff", "d", "diff", "This run beside the baseline")
GRID = Command("grid", "V", "grid", "The variants side by side; choose variants or models to run")
PIN = Command("pin", "b", "baseline", "Pin the current results as the baseline")
COPY = Command("copy", "y", "copy", "Copy the row in full")
FIND = Command("find", "ctrl+f", "find", "Find in the conversation, a sheet or the editor", works_while_typing=True)
HELP = Command("help", "?", "help", "All keys")
QUIT = Command("quit", "q ctrl+c ctrl+q", "quit", "Quit", works_while_typing=True)
