"""The ways in which the hook gets between users' code and Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_listeners: dict[str, list[Callable[[str, tuple[Any, ...]], None]]] = {}


def _tell_listeners(event: str, args: tuple[Any, ...]) -> None:
    for listener in _listeners.get(event, ()):
        listener(event, args)


def on_audit(events: Iterable[str], listener: Callable[[str, tuple[Any, ...]], None]) -> None:
    """All share one audit hook, since a framework's import raises tens of thousands of events."""
    if not _listeners:
        sys.addaudithook(_tell_listeners)
    for event in events:
        _listeners.setdefault(event, []).append(listener)


class Unbound:
    """Takes the place of a built-in function. Like that, it stays unbound in a class."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)


class _Finder:
    def __init__(self, names: Container[str], change: Callable[[str], None]) -> None:
        self._names = names
        self._change = change

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._names else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: ModuleType) -> None:
            execute(module)
            self._change(name)

        spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec


def after_import(names: Container[str], change: Callable[[str], None]) -> None:
    """Changes a library as soon as the user's code has imported it, and never before."""
    sys.meta_path.insert(0, _Finder(names, change))
