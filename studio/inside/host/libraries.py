"""Imports installed modules ahead of an agent's code."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..patching import on_audit
from .deferred_models import build_model
from .imports import ImportLog, Reason
from .modules import is_users
from .premises import Premises


@contextmanager
def without_collecting() -> Iterator[None]:
    """Imports leave little to collect, and a later collection in a fork would copy every page that it visits."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


class Libraries:
    def __init__(self) -> None:
        self.premises = Premises()
        self.log = ImportLog(self.premises.note_request)
        self.are_preloaded = False
        self.have_a_scratch_folder = False
        self._is_loading = False
        on_audit(["tempfile.mkdtemp", "exec"], self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._is_loading:
            return
        if event == "tempfile.mkdtemp":
            self.have_a_scratch_folder = True
        elif event == "exec" and is_users(getattr(args[0], "co_filename", "")):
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
        asked_for = [name for name, reason in libraries.items() if reason == "asked"]
        self.premises.remember(self.log.take_all(), asked_for)
