"""Finds where the `function` of a tool is defined, from the source and without running it."""

import ast
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import resolve_name

from studio.domain.problems import Invalid, StudioError
from studio.domain.suite import PythonName
from studio.inside.definitions import Definition
from studio.inside.scopes import DEFS, bindings_of
from studio.loading.imports import import_roots
from studio.loading.references import References
from studio.loading.tool_search import propose

_MOST_ALIASES = 10


@lru_cache(maxsize=64)
def _parse(source: str) -> ast.Module:
    return ast.parse(source)


def _path_of(module: str, root: str) -> str | None:
    stems = [os.path.join(folder, *module.split(".")) for folder in import_roots(root)]
    paths = [path for stem in stems for path in (os.path.join(stem, "__init__.py"), f"{stem}.py")]
    return next(filter(os.path.isfile, paths), None)


def _origin(statement: ast.stmt, target: PythonName, path: str) -> PythonName | None:
    """What an import or a plain alias stands for."""
    first, dot, rest = target.name.partition(".")
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name):
        return PythonName(target.module, statement.value.id + dot + rest)
    if not isinstance(statement, ast.ImportFrom):
        return None
    package = target.module if path.endswith("__init__.py") else target.module.rpartition(".")[0]
    module = resolve_name("." * statement.level + (statement.module or ""), package)
    imported = next(alias.name for alias in statement.names if first == (alias.asname or alias.name))
    return PythonName(module, imported + dot + rest)


def definitions_of(tool: str, target: PythonName, references: References, depth: int = 0) -> Iterator[Definition]:
    """Each `def` that the name stands for. What only running the module can tell is left to that."""
    path = _path_of(target.module, references.dependent.root)
    left_to_the_import = Definition(tool, target.module, target.name, path, is_def=False)
    try:
        tree = _parse(references.files.read(path, references.dependent)) if path else None
        outer = bindings_of(tree, target.name.partition(".")[0]) if tree else []
        origins = [origin for each in outer if path and (origin := _origin(each, target, path))]
    except (ImportError, StudioError, SyntaxError, ValueError):  # The project's Python may be newer, and will say.
        tree = None
    if tree is None or depth > _MOST_ALIASES:
        yield left_to_the_import
        return
    found = [definition for origin in origins for definition in definitions_of(tool, origin, references, depth + 1)]
    if any(isinstance(each, DEFS) for each in bindings_of(tree, target.name)):
        found.append(left_to_the_import._replace(is_def=True))
    elif not found or not all(each.is_def for each in found):
        found = [left_to_the_import]
    yield from found


def _uses(scope: ast.AST, inside: str | None = None) -> Iterator[tuple[str, str | None]]:
    """Each name that is used, with the function that calls it. That is None where the name is passed on as a value."""
    for node in ast.iter_child_nodes(scope):
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.alias) and node.asname:
            yield node.name, None
        elif name:
            yield name, inside if isinstance(scope, ast.Call) and node is scope.func else None
        yield from _uses(node, node.name if isinstance(node, DEFS) else inside)


@lru_cache(maxsize=512)
def _uses_in(source: str) -> frozenset[tuple[str, str | None]]:
    return frozenset(_uses(_parse(source)))


def _may_be_reached(name: str, start: str, sources: list[str]) -> bool:
    """Whether the function `start` may come to call the function `name`."""
    reaching = [name]
    for each in reaching:
        try:
            callers = {by for source in sources if each in source for used, by in _uses_in(source) if used == each}
        except (SyntaxError, ValueError, RecursionError):
            return True
        if each == start or each.startswith("__") or None in callers:
            return True
        reaching += [caller for caller in callers if caller and caller not in reaching]
    return False


def refuse_stale_function(definition: Definition, paths: list[str], references: References) -> None:
    """Raises Invalid if the source gives the tool's name to another `def`, which cannot lead to the named one."""
    name = definition.name.rpartition(".")[2]
    sources = [references.files.read(path, references.dependent) for path in paths]
    if _may_be_reached(name, "", sources):
        return
    rival = propose(references.dependent.root, definition.tool, "", (), paths)
    if rival is None or rival.endswith(f":{definition.name}"):
        return
    rivals_name = re.split("[:.]", rival)[-1]
    if rivals_name != name and not _may_be_reached(name, rivals_name, sources):
        raise Invalid(
            f"the tool `{definition.tool}` runs `{rival}`, which does not call `{definition.name}`. Name that"
        )
