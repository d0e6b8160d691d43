"""Changes a library as soon as the user's code has imported it, and never before."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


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
    sys.meta_path.insert(0, _Finder(names, change))
