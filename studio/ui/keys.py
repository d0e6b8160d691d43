"""Every command with its keys. The bindings, the footer, the help and the palette all come from this table."""

from typing import NamedTuple

from studio.ui.preferences import ConfigFile, config_folder
from studio.ui.rows import Spans


class Command(NamedTuple):
    keys: str
    hint: str
    help: str


GROUPS: dict[str, dict[str, Command]] = {
    "moving": {
        "down": Command("j down", "down", "Next row"),
        "up": Command("k up", "up", "Previous row"),
        "top": Command("g home", "top", "First row"),
        "bottom": Command("G end", "bottom", "Last row"),
        "page_down": Command("pagedown ctrl+d", "page", "A page down"),
        "page_up": Command("pageup ctrl+u", "page", "A page up"),
        "next_failure": Command("n", "next failure", "Next fixture that did not pass"),
        "previous_failure": Command("N", "previous failure", "Previous fixture that did not pass"),
        "next_turn": Command("l right", "next turn", "Next turn"),
        "previous_turn": Command("h left", "previous turn", "Previous turn"),
        "next_step": Command(".", "next step", "Next step, from any pane"),
        "previous_step": Command(",", "previous step", "Previous step, from any pane"),
        "next_trial": Command("t", "trial", "Next trial"),
        "previous_trial": Command("T", "trial", "Previous trial"),
        "next_pane": Command("tab ]", "pane", "Next pane or tab; 1 to 6 go straight to one"),
        "previous_pane": Command("shift+tab [", "pane", "Previous pane or tab"),
        "fold": Command("space", "fold", "Fold or unfold the folder"),
        "filter": Command("/", "filter", "Filter by text, #tag or is:verdict"),
        "only_failing": Command("v", "failing", "Show only what did not pass, or all again"),
        "zoom": Command("+", "zoom", "Zoom the pane, or restore it"),
        "back": Command("escape", "close", "Close the editor; else leave a zoom, an earlier run or a filter"),
    },
    "inspecting": {
        "open": Command("enter", "open", "The row in full; on a score, jump to its evidence"),
        "request": Command("o", "request", "The step's exact request and reply"),
        "diff": Command("d", "diff", "This run beside the previous one"),
        "diff_trials": Command("D", "diff trials", "A passing trial beside a failing one"),
        "history": Command("H", "history", "The fixture's earlier runs"),
        "pin": Command("b", "baseline", "Pin the current results as the baseline"),
        "copy": Command("y", "copy", "Copy the row in full"),
        "theme": Command("ctrl+t", "theme", "Choose a theme"),
        "help": Command("?", "help", "All keys"),
    },
    "editing": {
        "edit": Command("i", "edit", "Edit here, at the line of what is selected"),
        "edit_outside": Command("e", "$EDITOR", "The same in $VISUAL or $EDITOR"),
        "edit_other": Command("ctrl+o I", "other file", "Edit the fixture, its suite or its instructions"),
        "save": Command("ctrl+s", "save and run", "Save, and rerun what depends on the file"),
        "fix": Command("f", "fix", "Draft the edit that answers what is selected"),
        "gate": Command("a", "add gate", "Draft a calledTool gate from the call"),
        "say": Command("s", "say next", "Try a next user message after this turn"),
        "create": Command("c", "create", "Create a fixture"),
        "duplicate": Command("C", "duplicate", "Duplicate the fixture"),
        "quit": Command("q ctrl+c ctrl+q", "quit", "Quit"),
    },
    "running": {
        "run": Command("r", "run", "Run the fixture"),
        "run_all": Command("R", "run all", "Run every listed fixture"),
        "run_failed": Command("F", "run failed", "Run those that did not pass"),
        "run_fresh": Command("ctrl+r", "fresh", "Run the fixture, ignoring stored replies"),
        "run_all_fresh": Command("", "all fresh", "Run every listed fixture, ignoring stored replies"),
        "cancel": Command("x", "cancel", "Cancel what is running"),
        "pause": Command("p", "pause", "Pause or resume watching"),
        "model": Command("m", "model", "Switch model"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


class Keys:
    def __init__(self) -> None:
        self.of = {name: command.keys.split() for name, command in COMMANDS.items()}
        self._commands = {key: name for name, keys in self.of.items() for key in keys}

    def load_users(self) -> None:
        """A key that the user takes is taken from its default command. Raises StudioError."""
        if not (path := config_folder() / "keys.yaml").exists():
            return
        file = ConfigFile(path)
        chosen: dict[str, list[str]] = {}
        for name, keys in file.read(list(COMMANDS)).items():
            if not isinstance(keys, str | int | list):
                raise file.error(f"`{name}` should be a key, such as `ctrl+g`, or a list of keys", name)
            chosen[name] = [str(key) for key in keys] if isinstance(keys, list) else str(keys).split()
        taken = {key for keys in chosen.values() for key in keys}
        self.of = {name: [key for key in keys if key not in taken] for name, keys in self.of.items()} | chosen
        self._commands = {key: name for name, keys in self.of.items() for key in keys}

    def command(self, key: str, character: str | None) -> str | None:
        return self._commands.get(key) or self._commands.get(character or "")

    def shown(self, name: str) -> str:
        return next(iter(self.of[name]), "ctrl+p").replace("escape", "esc")

    def hint(self, name: str) -> Spans:
        return (f" {self.shown(name)}", "accent"), (f" {COMMANDS[name].hint} ", "muted")
