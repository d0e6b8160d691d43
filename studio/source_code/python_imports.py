"""Follows the imports of the user's Python: to the files that a module reads, and to where a function is defined."""

import ast
import os
from collections.abc import Callable
from functools import lru_cache
from importlib.util import resolve_name
from typing import NamedTuple

from studio.domain.problems import StudioError
from studio.inside.definitions import Definition
from studio.inside.scopes import DEFS, bindings_of
from studio.source_code.conventions import MOST_FILES_REMEMBERED, import_roots
from studio.source_code.python import Imported

_MOST_ALIASES = 10


class _ModuleOutline(NamedTuple):
    """What a module imports anywhere, and the names that its top level defines."""

    imports: tuple[Imported, ...]
    names: frozenset[str]


@lru_cache(maxsize=64)
def tree_of(source: str) -> ast.Module:
    """Raises SyntaxError, ValueError or RecursionError."""
    return ast.parse(source)


def _statements(tree: ast.Module) -> list[ast.AST]:
    """As `ast.walk`, without the expressions, which are most of a tree."""
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return nodes


@lru_cache(maxsize=MOST_FILES_REMEMBERED)
def _outline(source: str) -> _ModuleOutline:
    """Empty for source that does not parse."""
    try:
        tree = tree_of(source)
    except (SyntaxError, ValueError, RecursionError):
        return _ModuleOutline((), frozenset())
    imports: list[Imported] = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            imports += [Imported(alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports += [Imported(f"{module}.{alias.name}".strip(".*"), node.level) for alias in node.names]
    names = set()
    for node in tree.body:
        if isinstance(node, DEFS):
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


def read_imports(module: str, root: str, read: Callable[[str], str]) -> None:
    """Calls `read` once for every file that importing `module` reads, or would read if it were there.

    `module` is a dotted name or a file's path. `read` gives a file's text, or raises StudioError.
    """
    folders = import_roots(root)
    if os.path.isabs(module):
        folders.append(os.path.dirname(module))
        pending = [module]
    else:
        pending = [path for folder in folders for path in _candidates(folder, module)]
    seen = set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        try:
            imports = _outline(read(path)).imports
        except StudioError:
            continue
        for each in imports:
            searched = folders
            if each.level:
                searched = [os.path.normpath(os.path.join(path, *[".."] * each.level))]
            for folder in searched:
                pending += _candidates(folder, each.dotted)


def path_of_module(module: str, root: str) -> str | None:
    stems = [os.path.join(folder, *module.split(".")) for folder in import_roots(root)]
    paths = [path for stem in stems for path in (os.path.join(stem, "__init__.py"), f"{stem}.py")]
    return next(filter(os.path.isfile, paths), None)


def _origin(statement: ast.stmt, module: str, name: str, path: str) -> tuple[str, str] | None:
    """The module and the name that an import or a plain alias stands for."""
    first, dot, rest = name.partition(".")
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name):
        return module, statement.value.id + dot + rest
    if not isinstance(statement, ast.ImportFrom):
        return None
    package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
    source = resolve_name("." * statement.level + (statement.module or ""), package)
    imported = next(alias.name for alias in statement.names if first == (alias.asname or alias.name))
    return source, imported + dot + rest


def definitions_of(
    tool: str, module: str, name: str, root: str, read: Callable[[str], str], depth: int = 0
) -> list[Definition]:
    """Each `def` that a tool's `function` stands for. What only running the module can tell is left to that."""
    path = path_of_module(module, root)
    left_to_the_import = Definition(tool, module, name, path, is_def=False)
    if path is None:
        return [left_to_the_import]
    try:
        tree = tree_of(read(path))
        statements = bindings_of(tree, name.partition(".")[0])
        origins = [origin for each in statements if (origin := _origin(each, module, name, path))]
    except (ImportError, StudioError, SyntaxError, ValueError):  # The project's Python may be newer, and will say.
        return [left_to_the_import]
    if depth > _MOST_ALIASES:
        return [left_to_the_import]
    found = [each for origin in origins for each in definitions_of(tool, *origin, root, read, depth + 1)]
    if any(isinstance(each, DEFS) for each in bindings_of(tree, name)):
        return [*found, left_to_the_import._replace(is_def=True)]
    if found and all(each.is_def for each in found):
        return found
    return [left_to_the_import]
