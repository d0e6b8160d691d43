"""A project's Python source: its modules, classes and functions, and what the names in them stand for."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from studio.source_code.conventions import import_roots, read_source

Def = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(eq=False)
class PythonScope:
    """A module, a class or a function."""

    root: str
    path: str
    node: ast.Module | ast.ClassDef | Def
    parent: "PythonScope | None" = None
    names: "dict[str, list[PythonScope | ast.expr | Imported]]" = field(default_factory=dict)
    """What each name is bound to, in the order of the source. A parameter is bound to nothing."""
    nodes: list[ast.AST] = field(default_factory=list)
    """Its code, without the bodies of the scopes in it."""
    children: "list[PythonScope]" = field(default_factory=list)

    @property
    def name(self) -> str:
        return "" if isinstance(self.node, ast.Module) else self.node.name

    @property
    def module(self) -> str:
        folder = next((each for each in import_roots(self.root)[::-1] if self.path.startswith(each + os.sep)), "")
        return ".".join(Path(self.path.removeprefix(folder + os.sep)).with_suffix("").parts).removesuffix(".__init__")

    @property
    def reference(self) -> str:
        """As a suite names it: `module:Class.method`."""
        if self.parent is None:
            return f"{self.module}:"
        return self.parent.reference + ("." if self.parent.parent else "") + self.name

    @property
    def parameters(self) -> list[str]:
        if not isinstance(self.node, Def):
            return []
        arguments = self.node.args
        return [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]

    def callees(self) -> "list[PythonScope]":
        """The project's functions and classes that it calls."""
        calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        return [each for call in calls for each in meanings(call.func, self) if isinstance(each, PythonScope)]

    def walk(self) -> "Iterator[PythonScope]":
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Imported:
    """`level` counts the dots before a relative import."""

    dotted: str
    level: int = 0


@dataclass(frozen=True)
class Value:
    """An expression that is no name, and the scope in which it is written."""

    node: ast.expr
    scope: PythonScope


Meaning = PythonScope | Value | Imported
"""What is still `Imported` is a library's, or a folder of modules."""
_Known = dict[tuple[Meaning, str], list[Meaning]]
"""What one look-up has found so far, so that it follows each name once."""


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | Imported]]:
    match node:
        case ast.Import(names=aliases):
            for alias in aliases:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, Imported(alias.name if alias.asname else package)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            for alias in aliases:
                yield alias.asname or alias.name, Imported(f"{module or ''}.{alias.name}".strip(".*"), level)
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            yield name, value
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            yield name, value


def _fill(scope: PythonScope) -> PythonScope:
    scope.names = {name: [] for name in scope.parameters}
    pending: list[ast.AST] = list(reversed(scope.node.body))
    while pending:
        node = pending.pop()
        if isinstance(node, Def | ast.ClassDef):
            child = _fill(PythonScope(scope.root, scope.path, node, scope))
            scope.children.append(child)
            scope.names.setdefault(node.name, []).append(child)
            continue
        scope.nodes.append(node)
        for name, bound in _bindings(node):
            scope.names.setdefault(name, []).append(bound)
        pending += reversed(list(ast.iter_child_nodes(node)))
    return scope


@lru_cache(maxsize=4096)
def _parse(source: bytes, path: str, root: str) -> PythonScope:
    try:
        return _fill(PythonScope(root, path, ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return PythonScope(root, path, ast.Module([], []))


def module_at(path: str, root: str) -> PythonScope:
    """Empty for a file that does not parse."""
    return _parse(read_source(path), path, root)


def _imported(name: Imported, importer: PythonScope, known: _Known) -> list[Meaning]:
    above = [str(folder) for folder in Path(importer.path).parents]
    folders = [*import_roots(importer.root), *(each for each in above if each.startswith(importer.root + os.sep))]
    if name.level:
        folders = above[name.level - 1 : name.level]
    parts = name.dotted.split(".")
    for folder in folders:
        for count in (len(parts), len(parts) - 1):
            stem = os.path.join(folder, *parts[:count])
            paths = [stem + ".py"] if count else []
            if count or name.level:
                paths.append(os.path.join(stem, "__init__.py"))
            for path in filter(os.path.isfile, paths):
                module = module_at(path, importer.root)
                if count == len(parts):
                    return [module]
                if found := member(module, parts[-1], known):
                    return found
    return [name]


def _class_of(value: Value, known: _Known) -> list[Meaning]:
    maker = value.node.func if isinstance(value.node, ast.Call) else None
    if maker is None or not getattr(maker, "id", getattr(maker, "attr", "")).lstrip("_")[:1].isupper():
        return []
    return [each for each in meanings(maker, value.scope, known) if isinstance(each, PythonScope) and _is_class(each)]


def _bound_in(scope: PythonScope, name: str, known: _Known) -> Iterator[Meaning]:
    for bound in scope.names.get(name, []):
        if isinstance(bound, PythonScope):
            yield bound
        elif isinstance(bound, Imported):
            yield from _imported(bound, scope, known)
        else:
            yield from meanings(bound, scope, known)
    if name not in scope.names and name != "*":
        for module in member(scope, "*", known):
            yield from member(module, name, known)


def member(owner: Meaning, name: str, known: _Known | None = None) -> list[Meaning]:
    """What `owner.name` may stand for."""
    known = {} if known is None else known
    if (owner, name) not in known:
        known[owner, name] = []  # For a name that is defined by itself.
        if isinstance(owner, PythonScope):
            known[owner, name] = list(dict.fromkeys(_bound_in(owner, name, known)))
        elif isinstance(owner, Value):
            known[owner, name] = [each for kind in _class_of(owner, known) for each in member(kind, name, known)]
    return known[owner, name]


def _named(name: str, scope: PythonScope, known: _Known) -> list[Meaning]:
    holder = scope
    while holder.parent and (name not in holder.names or (holder is not scope and _is_class(holder))):
        holder = holder.parent
    if name in ("self", "cls") and holder.parent and _is_class(holder.parent):
        return [holder.parent]
    return member(holder, name, known)


def _is_class(scope: PythonScope) -> bool:
    return isinstance(scope.node, ast.ClassDef)


def meanings(node: ast.expr, scope: PythonScope, known: _Known | None = None) -> list[Meaning]:
    """What an expression may stand for, through assignments and imports. Empty where the source does not say."""
    known = {} if known is None else known
    if isinstance(node, ast.Name):
        return _named(node.id, scope, known)
    if not isinstance(node, ast.Attribute):
        return [Value(node, scope)]
    found: list[Meaning] = []
    for owner in meanings(node.value, scope, known):
        if isinstance(owner, Imported):
            found += _imported(Imported(f"{owner.dotted}.{node.attr}".strip("."), owner.level), scope, known)
        elif inside := member(owner, node.attr, known):
            found += inside
        elif isinstance(owner, PythonScope) and owner.parent is None:
            found += _imported(Imported(f"{owner.module}.{node.attr}"), scope, known)
    return found


def named_by(reference: str, root: str) -> list[Meaning]:
    """What `module:qualname` may stand for. With no name after the colon, it is the module."""
    module, _, name = reference.partition(":")
    found = _imported(Imported(module), module_at(os.path.join(root, ""), root), {})
    for part in filter(None, name.split(".")):
        found = [each for owner in found for each in member(owner, part)]
    return found


def dotted_name(node: ast.expr, scope: PythonScope) -> str:
    """A library's own name for what is imported from it, such as `agents.Agent`. Otherwise the name as written."""
    if isinstance(node, ast.Subscript):
        return dotted_name(node.value, scope)
    if not isinstance(node, ast.Name | ast.Attribute):
        return ""
    return next((each.dotted for each in meanings(node, scope) if isinstance(each, Imported)), ast.unparse(node))
