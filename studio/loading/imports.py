"""Which project files a module of the user's imports, read from its source and without running it."""

import ast
import os
from functools import lru_cache

from studio.domain.problems import StudioError
from studio.loading.files import Dependent, FileTracker


def import_roots(root: str) -> list[str]:
    return [root, os.path.join(root, "src")]


@lru_cache(maxsize=512)
def _statements(source: str) -> tuple[tuple[tuple[int, str], ...], frozenset[str]]:
    """The (level, dotted name) of every import, and the names that the top level defines."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return (), frozenset()
    imported: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [(node.level, f"{node.module or ''}.{alias.name}".strip(".*")) for alias in node.names]
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    assigned = [target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
    return tuple(imported), frozenset(defined | {target.id for target in assigned if isinstance(target, ast.Name)})


def defined_names(source: str) -> frozenset[str]:
    return _statements(source)[1]


def _candidates(folder: str, dotted: str) -> list[str]:
    paths = []
    for part in filter(None, dotted.split(".")):
        folder = os.path.join(folder, part)
        paths += [f"{folder}.py", os.path.join(folder, "__init__.py")]
        if not os.path.isdir(folder):
            break
    return paths


def depend_on_module(module: str, files: FileTracker, reader: Dependent) -> dict[str, int | None]:
    """Records every file that importing `module` reads, or would read if it were there, and gives their digests.

    `module` is a dotted name or a file's path.
    """
    folders = import_roots(reader.root)
    if os.path.isabs(module):
        folders.append(os.path.dirname(module))
        pending = [module]
    else:
        pending = [path for folder in folders for path in _candidates(folder, module)]
    digests: dict[str, int | None] = {}
    while pending:
        if (path := pending.pop()) in digests:
            continue
        digests[path] = files.depend_on(path, reader)
        try:
            imported = _statements(files.read(path, reader))[0]
        except StudioError:
            continue
        for level, dotted in imported:
            package = os.path.normpath(os.path.join(path, *[".."] * level))
            pending += [found for folder in ([package] if level else folders) for found in _candidates(folder, dotted)]
    return digests
