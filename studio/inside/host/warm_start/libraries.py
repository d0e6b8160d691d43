"""Learns which installed modules an agent imports, and on whose request, and imports them ahead of its code."""

import builtins
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from types import ModuleType
from typing import Any, Literal

from ...patching import on_audit
from ..modules import file_of, is_installed, is_users, namespace_of
from .premises import Premises

Reason = Literal["asked", "needed", "late"]
"""The user's code asked for it as the agent started, or a library needed it then, or a library needed it in a turn."""


def _with_its_packages(module: str) -> Iterator[str]:
    """For `a.b.c`, these are `a`, `a.b` and `a.b.c`."""
    return accumulate(module.split("."), "{}.{}".format)


class _ImportLog:
    def __init__(self, on_request: Callable[[list[str]], None]) -> None:
        """`on_request` hears the modules that an import in the user's code may name, before it runs."""
        self.is_in_a_turn = False
        self._on_request = on_request
        self._looked_for: dict[str, Reason] = {}
        self._of_a_turn: set[str] = set()
        """The packages that the user's code imported in a turn. Another conversation may do without them."""
        self._statement = builtins.__import__
        self._function = importlib.import_module
        builtins.__import__ = self._import_statement
        importlib.import_module = self._import_function
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        """As the first finder, it finds nothing, and notes the order in which modules are looked for."""
        self._looked_for[name] = "late" if self.is_in_a_turn else "needed"

    @contextmanager
    def _request(self, name: str, members: Sequence[str]) -> Iterator[None]:
        names = [*_with_its_packages(name), *(f"{name}.{member}" for member in members)]
        self._on_request(names)
        new_names = [each for each in names if each not in sys.modules]
        earlier = set(self._looked_for) if self.is_in_a_turn else set()
        try:
            yield
        finally:
            if self.is_in_a_turn:
                self._of_a_turn.update(self._looked_for.keys() - earlier)
            else:
                self._looked_for.update(dict.fromkeys(new_names, "asked"))

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level or not is_users(sys._getframe(1).f_code.co_filename):
            return self._statement(name, globals, locals, fromlist, level)
        with self._request(name, fromlist or ()):
            return self._statement(name, globals, locals, fromlist, level)

    def _import_function(self, name: str, package: str | None = None) -> ModuleType:
        if not is_users(sys._getframe(1).f_code.co_filename):
            return self._function(name, package)
        with self._request(name, ()):
            return self._function(name, package)

    @property
    def is_importing(self) -> bool:
        specs = [namespace_of(name).get("__spec__") for name in list(self._looked_for)]
        return any(getattr(spec, "_initializing", False) for spec in specs)

    def take_all(self) -> dict[str, Reason]:
        """Those that were looked for since the last time, found or not."""
        taken, self._looked_for = self._looked_for, {}
        return taken

    def take_libraries(self) -> dict[str, Reason]:
        """Those among them that another conversation can be given."""
        return {
            name: reason
            for name, reason in list(self.take_all().items())
            if is_installed(file_of(name)) and self._of_a_turn.isdisjoint(_with_its_packages(name))
        }


def _descendants(model: type) -> Iterator[Any]:
    children: list[type] = type.__subclasses__(model)
    for child in children:
        yield child
        yield from _descendants(child)


def _is_deferred_and_installed(model: Any) -> bool:
    module = model.__module__
    has_a_name = model is namespace_of(module).get(model.__qualname__)
    return has_a_name and bool(model.model_config.get("defer_build")) and is_installed(file_of(module))


def built_models() -> list[str]:
    """Those of installed packages, as `module:name`."""
    base = namespace_of("pydantic.main").get("BaseModel")
    if base is None:
        return []
    built = [model for model in _descendants(base) if getattr(model, "__pydantic_complete__", False)]
    return [f"{model.__module__}:{model.__name__}" for model in built if _is_deferred_and_installed(model)]


def build_model(reference: str) -> None:
    module, name = reference.split(":")
    if module in sys.modules:
        getattr(sys.modules[module], name).model_rebuild(raise_errors=False)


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
        self.log = _ImportLog(self.premises.note_request)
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
            os._exit(1)  # A library imports the user's code, perhaps as a plugin, so there can be no preloader.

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
