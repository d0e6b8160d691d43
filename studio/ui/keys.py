"""Which keys each command has, once the user's `keys.yaml` is applied."""

from collections.abc import Mapping, Sequence

from textual import events

from studio.ui.commands import Command, textual_key
from studio.ui.preferences import ConfigFile, config_folder


class Keys:
    """Gives Textual its keymap, and the footer, the help and the palette the keys to show."""

    def __init__(self, groups: Mapping[str, Sequence[Command]]) -> None:
        self.groups = groups
        self.commands = {command.name: command for group in groups.values() for command in group}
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

    def shown(self, name: str) -> str:
        """The key to name for a command. One without a key is found in the command palette."""
        return next(iter(self.of[name]), "ctrl+p").replace("escape", "esc")
