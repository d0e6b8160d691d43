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


def refuse_stale_function(definition: Definition, paths: list[str], references: References) -> None:
    """Raises Invalid if the code uses the named `def` nowhere, and gives its tool's name to another."""
    name = definition.name.rpartition(".")[2]
    word = re.compile(rf"\b{re.escape(name)}\b")
    for path in paths:
        source = references.files.read(path, references.dependent)
        if word.search(source) and _is_used(name, source):
            return
    rivals = references.suite.tools_in_source().get(definition.tool, [])
    if rivals and not any(rival.endswith(f":{definition.name}") for rival in rivals):
        raise Invalid(
            f"nothing uses `{definition.name}`, and the tool `{definition.tool}` runs `{rivals[0]}`. Name that"
        )


@lru_cache(maxsize=256)
def _is_used(name: str, source: str) -> bool:
    try:
        nodes = ast.walk(_parse(source))
    except (SyntaxError, ValueError):
        return True
    return any(
        name in (getattr(node, "id", None), getattr(node, "attr", None)) or _renames(node, name) for node in nodes
    )


def _renames(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.alias) and node.name == name and node.asname is not None
