"""What importing libraries ahead of the user's code takes for granted, and whether that code leaves it true.

The order cannot matter if that code asks for each of them, and has changed nothing that they use by the time it does.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from operator import is_
from typing import Any, NamedTuple

from ..modules import is_installed, is_standard, namespace_of

_ALL_VARIABLES = ""
"""Stands among the variables that were read, if a library has gone through them all."""
_STUDIOS_OWN = "STUDIO_OBSERVER"


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def _watch_variables(on_read: Callable[[str], None]) -> None:
    environment_class: Any = type(os.environ)
    read = environment_class.__getitem__
    go_through = environment_class.__iter__

    def note_and_read(environment: Any, name: Any) -> Any:
        if isinstance(name, str | bytes):
            on_read(os.fsdecode(name))
        return read(environment, name)

    def note_and_go_through(environment: Any) -> Any:
        on_read(_ALL_VARIABLES)
        return go_through(environment)

    environment_class.__getitem__ = note_and_read
    environment_class.__iter__ = note_and_go_through


class _Bindings(NamedTuple):
    """The public names of a module, and what they stood for."""

    namespace: dict[str, Any]
    names: tuple[str, ...]
    values: tuple[object, ...]

    @staticmethod
    def of(module: str) -> "_Bindings":
        """The standard library fills its other names as it is used, so only its functions and classes count."""
        namespace = namespace_of(module)
        public = {name: value for name, value in namespace.items() if not str(name).startswith("_")}
        if is_standard(module):
            public = {name: value for name, value in public.items() if callable(value)}
        return _Bindings(namespace, tuple(public), tuple(public.values()))

    def hold(self) -> bool:
        return all(map(is_, map(self.namespace.get, self.names), self.values))


class Premises:
    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._is_broken = False
        self._asked_for: set[str] = set()
        self._awaited: set[str] = set()
        """Loaded ahead because the user's code once asked for them, which it has yet to do in this process."""
        self._is_early = False
        """One of them is no part of the standard library."""
        self._read_early: set[str] = set()
        self._read_late: set[str] = set()
        self._reading: set[str] | None = None
        self._written: set[str] = set()
        self.environment: dict[str, str] = {}
        """As the libraries left it."""
        self._folder = ""
        self._top_modules: dict[str, object] = {}
        self._bindings: list[_Bindings] = []

    def _note_read(self, name: str) -> None:
        if self._reading is not None:
            self._reading.add(name)
        elif self._is_early and name in self._written:
            self._is_broken = True  # It would not have been set yet.

    @contextmanager
    def loading(self) -> Iterator[Callable[[bool], None]]:
        """Gives a function that says whether the next module is one that was needed late, in a turn."""
        if not self._folder:
            _watch_variables(self._note_read)
        self._is_early = False
        before = dict(os.environ)

        def set_late(is_late: bool) -> None:
            self._reading = self._read_late if is_late else self._read_early

        yield set_late
        self._reading = None
        self.environment = dict(os.environ)
        self._written |= {name for name, _ in self.environment.items() - before.items()}
        self._folder = _working_folder()
        self._watch_logging()

    def _watch_logging(self) -> None:
        """Only the first `basicConfig` counts, so the user's must not come after one that it would have preceded."""
        logging = namespace_of("logging")
        if not logging or not logging["root"].handlers:
            return
        configure = logging["basicConfig"]

        def note_and_configure(**keywords: Any) -> None:
            self._is_broken |= self._is_early
            configure(**keywords)

        logging["basicConfig"] = note_and_configure

    def remember(self, looked_for: Iterable[str], to_be_asked_for: Iterable[str]) -> None:
        self._top_modules |= {name: sys.modules.get(name) for name in looked_for if "." not in name}
        self._awaited |= set(to_be_asked_for) - self._asked_for
        self._is_early = not all(map(is_standard, self._awaited))
        if self._is_early:
            self._bindings = [_Bindings.of(module) for module in list(sys.modules)]

    def note_given(self, variables: dict[str, str]) -> None:
        """The studio sets these for the conversation. A new token in place of the first one changes nothing."""
        self._given = {name: value for name, value in variables.items() if name in self.environment}

    def note_request(self, names: list[str]) -> None:
        """The user's code is about to import these."""
        self._asked_for.update(names)
        if self._awaited.isdisjoint(names):
            return
        self._awaited.difference_update(names)
        if not self._is_early:
            return
        self._is_early = False  # The reads that follow are the studio's.
        is_unchanged = self._folder == _working_folder() and self._variables_hold(self._read_early)
        self._is_early = not all(map(is_standard, self._awaited))
        # Going through every module takes some milliseconds, so it is done once, at the last library.
        if not is_unchanged or not (self._is_early or self.are_bindings_unchanged()):
            self._is_broken = True

    def are_bindings_unchanged(self) -> bool:
        return all(each.hold() for each in self._bindings)

    def _variables_hold(self, read: set[str]) -> bool:
        if _ALL_VARIABLES in read:
            read = read.union(name for name in os.environ if not name.startswith("STUDIO_"))
        for name in read - {_ALL_VARIABLES, _STUDIOS_OWN}:
            before = self.environment.get(name)
            if os.environ.get(name) not in (before, self._given.get(name, before)):
                return False
        return True

    def _is_a_library_replaced(self) -> bool:
        if any(sys.modules.get(name) is not module for name, module in self._top_modules.items()):
            return True
        own_folders = [folder for folder in map(str, sys.path) if not is_installed(folder)]
        specs = [PathFinder.find_spec(name, own_folders) for name in self._top_modules]
        return any(spec and spec.has_location for spec in specs)

    def hold(self, has_started: bool, has_failed: bool) -> bool:
        """After a call. `has_started`: that call was the factory's, so the agent has made its imports."""
        if self._is_broken or not self._variables_hold(self._read_late):
            return False
        if has_started and self._awaited and not has_failed:
            return False
        return not ((has_started or has_failed) and self._is_a_library_replaced())
