"""Walks a module's scopes, and finds what a dotted name stands for in them. The loader reads it too."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import CodeType

DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*DEFS, ast.ClassDef)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """Those that run in it, also under `if`, `try` and `with`."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, (*_SCOPES, ast.expr)):
            yield from _statements(node)


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, _SCOPES):
        return [statement.name]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return [alias.asname or alias.name for alias in statement.names]
    if isinstance(statement, ast.Assign) or (isinstance(statement, ast.AnnAssign) and statement.value):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        return [name.id for name in names if isinstance(name.ctx, ast.Store)]
    return []


def bindings_of(scope: ast.AST, name: str) -> list[ast.stmt]:
    """The statements that bind a name such as `refund`, `Shop.refund` or `build.refund`."""
    first, _, rest = name.partition(".")
    found = [statement for statement in _statements(scope) if first in _bound_by(statement)]
    if not rest:
        return found
    return [inner for outer in found if isinstance(outer, _SCOPES) for inner in bindings_of(outer, rest)]
