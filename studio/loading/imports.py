"""Which project files a module of the user's imports, read from its source and without running it."""

import ast
import os
from functools import lru_cache
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.loading.files import Dependent, FileTracker


def import_roots(root: str) -> list[str]:
    """The folders in which a project's modules and files are looked up."""
    return [root, os.path.join(root, "src")]


class _Import(NamedTuple):
    """One imported name. `level` counts the dots before a relative import."""

    level: int
    dotted_name: str


class _ModuleOutline(NamedTuple):
    """What a module imports anywhere, and the names that its top level defines."""

    imports: tuple[_Import, ...]
    names: frozenset[str]


@lru_cache(maxsize=512)
def _outline(source: str) -> _ModuleOutline:
    """Empty for source that does not parse."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return _ModuleOutline((), frozenset())
    imports: list[_Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [_Import(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports += [_Import(node.level, f"{module}.{alias.name}".strip(".*")) for alias in node.names]
    names = set()
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return _ModuleOutline(tuple(imports), frozenset(names))


def defined_names(source: str) -> frozenset[str]:
    """The functions and variables of a module's top level."""
    return _outline(source).names


def _candidates(folder: str, dotted: str) -> list[str]:
    """The files that importing a dotted name from this folder could read."""
    paths = []
    for part in filter(None, dotted.split(".")):
        folder = os.path.join(folder, part)
        paths += [f"{folder}.py", os.path.join(folder, "__init__.py")]
        if not os.path.isdir(folder):
            break
    return paths


def depend_on_module(module: str, files: FileTracker, dependent: Dependent) -> dict[str, int | None]:
    """Records every file that importing `module` reads, or would read if it were there, and gives their digests.

    `module` is a dotted name or a file's path.
    """
    folders = import_roots(dependent.root)
    if os.path.isabs(module):
        folders.append(os.path.dirname(module))
        pending = [module]
    else:
        pending = [path for folder in folders for path in _candidates(folder, module)]
    digests: dict[str, int | None] = {}
    while pending:
        path = pending.pop()
        if path in digests:
            continue
        digests[path] = files.depend_on(path, dependent)
        try:
            imports = _outline(files.read(path, dependent)).imports
        except StudioError:
            continue
        for level, dotted_name in imports:
            searched = folders
            if level:
                searched = [os.path.normpath(os.path.join(path, *[".."] * level))]
            for folder in searched:
                pending += _candidates(folder, dotted_name)
    return digests
