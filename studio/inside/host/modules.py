"""Imports users' modules from source, and records which of the project's files they read."""

import importlib
import os
import sys
from collections.abc import Iterable
from functools import cache, reduce
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

STUDIO = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_NOT_SOURCE = {"site-packages", "node_modules", "__pycache__"}
_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), os.path.join(sys.base_prefix, "DLLs", ""))


def is_installed(path: str) -> bool:
    """An editable install is not: its files stay in the user's own folder."""
    if (path + os.sep).startswith(_STANDARD_LIBRARY):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


@cache
def is_users(path: str) -> bool:
    """Whether code is the user's, in the project or outside it."""
    return os.path.isabs(path) and not is_installed(path) and not path.startswith(STUDIO)


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def namespace_of(module: str) -> dict[str, Any]:
    """Empty for a module that is not loaded. It does not wake a lazy one."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(sys.modules[module], "__dict__")
    except (AttributeError, KeyError):
        return {}
    return namespace


def file_of(module: str) -> str:
    return str(namespace_of(module).get("__file__") or "")


def forget_users_modules(among: Iterable[str]) -> None:
    """Has the next import run them anew, from their files as they are by then. Installed modules stay as they are."""
    for name in list(filter(_is_users_module, among)):
        del sys.modules[name]
    importlib.invalidate_caches()


def _is_users_module(name: str) -> bool:
    """A package without `__init__.py` has only its folders to go by."""
    places = [file_of(name)] if file_of(name) else getattr(namespace_of(name).get("__path__"), "_path", ())
    return bool(places) and all(map(is_users, places))


def restore_surroundings(folder: str, variables: dict[str, str]) -> None:
    os.chdir(folder)
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


class _Studio:
    """As the last finder, it gives users' code `studio.api` where the studio is not installed."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return spec_from_file_location(name, f"{STUDIO}__init__.py") if name == "studio" else None


class ProjectModules:
    def __init__(self, root: str) -> None:
        self.root = root
        sys.path[:0] = [root, os.path.join(root, "src")]
        sys.meta_path.append(_Studio())

    def is_own(self, path: str) -> bool:
        if not path.startswith(self.root + os.sep) or path.startswith(STUDIO):
            return False
        return not any(part in _NOT_SOURCE or part[:1] == "." for part in path[len(self.root) :].split(os.sep))

    def places_for(self, module: str) -> list[str]:
        """Where a missing module could be created."""
        stems = [os.path.join(self.root, folder, *module.split(".")) for folder in ("", "src")]
        return [stem + ending for stem in stems for ending in (".py", f"{os.sep}__init__.py")]

    def resolve(self, module: str, name: str) -> Any:
        return reduce(getattr, filter(None, name.split(".")), self._import(module))

    def _import(self, module: str) -> ModuleType:
        if os.path.isabs(module):
            return self._import_file(module)
        return importlib.import_module(module)

    @staticmethod
    def _import_file(path: str) -> ModuleType:
        name = f"scorers_{os.path.basename(path).removesuffix('.py')}"
        if name not in sys.modules:
            spec = spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.path.append(os.path.dirname(path))
            sys.modules[name] = module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]
