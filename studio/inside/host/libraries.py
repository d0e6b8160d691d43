"""Imports installed modules ahead of an agent's code, and knows when they have changed on disk."""

import importlib
import json
import os
import sys
from typing import Any

from ..files import stamp_of
from .deferred_models import build_model
from .imports import ImportLog, Reason
from .modules import is_installed, is_users
from .premises import Premises


class Libraries:
    def __init__(self) -> None:
        self.premises = Premises()
        self.log = ImportLog(self.premises.note_request)
        self.are_preloaded = False
        self.have_a_scratch_folder = False
        self._is_loading = False
        folders = [folder + os.sep for folder in sys.path if is_installed(folder)]
        self._stamps = {folder: stamp_of(folder) for folder in folders}
        sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._is_loading:
            return
        if event == "tempfile.mkdtemp":
            self.have_a_scratch_folder = True
        if event != "exec":
            return
        path = getattr(args[0], "co_filename", "")
        if is_installed(path):
            self._stamps.setdefault(path, stamp_of(path))
        elif is_users(path):
            os._exit(1)  # A library imports the user's code, perhaps as a plugin, so there can be no template.

    def load(self, libraries: dict[str, Reason]) -> None:
        """Each is a module, or a model as `module:name`."""
        self._is_loading = True
        with self.premises.loading() as set_late:
            for name, reason in libraries.items():
                set_late(reason == "late")
                if ":" in name:
                    build_model(name)
                else:
                    importlib.import_module(name)
        self._is_loading = False
        self.are_preloaded = True
        self.note_files_read()
        asked_for = [name for name, reason in libraries.items() if reason == "asked"]
        self.premises.remember(self.log.take_all(), asked_for)

    def note_files_read(self) -> None:
        with open(json.loads(os.environ["STUDIO_OBSERVER"])["journal"], "rb") as notes:
            for kind, path, stamp in map(json.loads, notes):
                if kind == "read":
                    self._stamps.setdefault(path, stamp)

    def are_current(self) -> bool:
        """Whether the installed packages, and every file that this process has read, are as they were."""
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())
