"""Installed modules: which ones an agent imports, and importing them ahead of its code."""

import importlib
import json
import os
import sys
from typing import Any

from studio.agents.host.deferred_models import build_model
from studio.agents.host.modules import STUDIO, file_of, is_installed
from studio.agents.host.premises import Premises


def _stamp_of(path: str) -> str:
    """Asks the observer that is running, whose own look at a file does not count as the agent's."""
    return str(sys.modules["studio_observer.files"].stamp_of(path))


class Libraries:
    def __init__(self) -> None:
        self.are_preloaded = False
        self._asked_for: list[str] = []
        self.premises = Premises()
        self._is_loading = False
        folders = [folder + os.sep for folder in sys.path if is_installed(folder)]
        self._stamps = {folder: _stamp_of(folder) for folder in folders}
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        """As the first finder, it finds nothing, and notes the order in which modules are asked for."""
        self._asked_for.append(name)

    def take_new(self) -> list[str]:
        """The installed modules that were imported since the last time."""
        names, self._asked_for = self._asked_for, []
        return [name for name in names if is_installed(file_of(name))]

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "exec" or not self._is_loading:
            return
        path = getattr(args[0], "co_filename", "")
        if is_installed(path):
            self._stamps.setdefault(path, _stamp_of(path))
        elif os.path.isabs(path) and not path.startswith(STUDIO):
            os._exit(1)  # A library imports the user's code, perhaps as a plugin, so there can be no template.

    def load(self, names: list[str]) -> None:
        """Each is a module, or a model as `module:name`."""
        self._is_loading = True
        with self.premises.noting_variables():
            for name in names:
                if ":" in name:
                    build_model(name)
                else:
                    importlib.import_module(name)
        self._is_loading = False
        self.are_preloaded = True
        self.premises.remember(self._asked_for)
        self._asked_for = []
        self.note_files_read()

    def note_files_read(self) -> None:
        with open(json.loads(os.environ["STUDIO_OBSERVER"])["journal"], "rb") as notes:
            for kind, path, stamp in map(json.loads, notes):
                if kind == "read":
                    self._stamps.setdefault(path, stamp)

    def are_current(self) -> bool:
        """Whether the installed packages, and every file that this process has read, are as they were."""
        return all(_stamp_of(path) == stamp for path, stamp in self._stamps.items())
