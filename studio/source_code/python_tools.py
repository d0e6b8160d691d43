"""Finds the `def` behind each tool in a project's Python."""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from studio.source_code.conventions import (
    HOLDS_TOOLS,
    MOST_FILES_REMEMBERED,
    SCHEMA_KEYS,
    WORD_OF_A_NAME,
    name_key,
    read_source,
    source_files,
)
from studio.source_code.python import Def, Meaning, PythonScope, Value, dotted_name, meanings, module_at
from studio.source_code.python_imports import tree_of

_MAKES_A_TOOL = re.compile(
    r"(^|\.)(tool|tool_plain|(function|beta|beta_async|add|register)_tool|(ai|kernel|register)_function"
    r"|register_for_llm|create_tool_from_function|(Structured|\w*Function)?Tool(\.from_(function|defaults))?)$"
)
_NAME_KEYWORDS = ("name", "name_override", "name_or_callable", "tool_name")
_BODY_KEYWORDS = ("func", "fn", "function", "coroutine", "async_fn", "f")
_BODY_METHODS = (("_run", "_arun"), ("forward",), ("run", "run_async"), ("execute",), ("__call__",))


class _ToolBodies(NamedTuple):
    name: str
    bodies: list[PythonScope]
    is_evident: bool = True
    """False for a table or a branch that only counts once its key is known to name a tool."""


def _text(node: ast.expr | None, scope: PythonScope) -> str | None:
    match meanings(node, scope) if node else []:
        case [Value(node=ast.Constant(value=str(text)))]:
            return text
    return None


def _bodies(node: ast.expr, scope: PythonScope, is_wrapped: bool = False) -> list[PythonScope]:
    """The functions that an expression stands for, or that its `lambda` or `partial` calls."""
    bodies = []
    for meaning in meanings(node, scope):
        match meaning:
            case PythonScope(node=ast.FunctionDef() | ast.AsyncFunctionDef()):
                bodies.append(meaning)
            case Value(node=ast.Lambda(body=ast.Call(func=inner))) if not is_wrapped:
                bodies += _bodies(inner, meaning.scope, is_wrapped=True)
            case Value(node=ast.Call(func=maker, args=[inner, *_])) if not is_wrapped:
                if dotted_name(maker, meaning.scope) == "functools.partial":
                    bodies += _bodies(inner, meaning.scope, is_wrapped=True)
    return bodies


def _makes_a_tool(node: ast.expr, scope: PythonScope) -> bool:
    name = dotted_name(node.func if isinstance(node, ast.Call) else node, scope)
    # The methods that CrewAI's project classes mark as `tool` only return one.
    return bool(_MAKES_A_TOOL.search(name)) and not name.startswith("crewai.project")


def _given_name(maker: ast.expr, scope: PythonScope, default: str | None) -> str | None:
    """None for a name that is computed."""
    if not isinstance(maker, ast.Call):
        return default
    for keyword in maker.keywords:
        if keyword.arg in _NAME_KEYWORDS:
            return _text(keyword.value, scope)
    if not maker.args or _bodies(maker.args[0], scope):
        return default
    first = _text(maker.args[0], scope)
    is_description = first and " " in first and _bodies(maker.func, scope)
    return default if is_description else first


def _tool_decorators(function: PythonScope) -> list[ast.expr]:
    if not isinstance(function.node, Def) or not function.parent:
        return []
    return [each for each in function.node.decorator_list if _makes_a_tool(each, function.parent)]


def _by_decorator(function: PythonScope) -> Iterator[_ToolBodies]:
    for decorator in _tool_decorators(function):
        if name := _given_name(decorator, function.parent or function, function.name):
            yield _ToolBodies(name, [function])


def _by_class(scope: PythonScope) -> Iterator[_ToolBodies]:
    if not isinstance(scope.node, ast.ClassDef):
        return
    if not any(name.endswith("Tool") for name in (scope.name, *(dotted_name(b, scope) for b in scope.node.bases))):
        return
    methods = {child.name: child for child in scope.children}
    written = [each for each in scope.names.get("name", []) if isinstance(each, ast.expr)]
    for node in methods["__init__"].nodes if "__init__" in methods else []:
        match node:
            case ast.Call(func=ast.Attribute(attr="__init__"), keywords=keywords):
                written += [each.value for each in keywords if each.arg == "name"]
            case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr="name")], value=value):
                written.append(value)
    groups = ([methods[name] for name in group if name in methods] for group in _BODY_METHODS)
    if written and (name := _text(written[-1], scope)):
        yield _ToolBodies(name, next(filter(None, groups), []))


def _by_maker(call: ast.Call, scope: PythonScope) -> Iterator[_ToolBodies]:
    """`Tool(name=…, func=…)`, and a decorator that is applied by hand, as in `tool("refund")(pay_back)`."""
    given = [*call.args[:2], *(each.value for each in call.keywords if each.arg in _BODY_KEYWORDS)]
    has_a_function = any(isinstance(node, ast.Name | ast.Attribute | ast.Lambda | ast.Call) for node in given)
    if not has_a_function or not _makes_a_tool(call.func, scope):
        return
    bodies = [body for node in given for body in _bodies(node, scope)]
    maker = call.func if isinstance(call.func, ast.Call) else call
    if name := _given_name(maker, scope, bodies[0].name if bodies else None):
        yield _ToolBodies(name, bodies)


def _by_table(table: ast.Dict, scope: PythonScope, is_evident: bool) -> Iterator[_ToolBodies]:
    keys = [_text(key, scope) for key in table.keys]
    if "name" in keys:  # It describes one tool, as in {"name": "refund", "function": pay_back}.
        name = _text(table.values[keys.index("name")], scope)
        bodies = [body for value in table.values for body in _bodies(value, scope)]
        if name and bodies:
            yield _ToolBodies(name, bodies, is_evident)
        return
    for key, value in zip(keys, table.values, strict=True):
        entries = value.values if isinstance(value, ast.Dict) else getattr(value, "elts", [value])
        bodies = [body for entry in entries for body in _bodies(entry, scope)] if key else []
        if key and (bodies or isinstance(value, ast.Lambda)):
            yield _ToolBodies(key, bodies, is_evident)


def _by_membership(tools: ast.expr, scope: PythonScope, seen: set[Meaning] | None = None) -> Iterator[_ToolBodies]:
    """What a list or a table of tools holds."""
    is_a_member = seen is not None
    seen = set() if seen is None else seen
    unseen = [each for each in meanings(tools, scope) if each not in seen]
    seen.update(unseen)
    for meaning in unseen:
        match meaning:
            case PythonScope(node=ast.FunctionDef() | ast.AsyncFunctionDef()) if is_a_member and not _tool_decorators(
                meaning
            ):
                yield _ToolBodies(meaning.name, [meaning])
            case Value(node=ast.Dict() as table):
                yield from _by_table(table, meaning.scope, is_evident=True)
            case Value(node=ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts)):
                for part in parts:
                    yield from _by_membership(part, meaning.scope, seen)
            case Value(node=ast.BinOp(left=left, right=right)):
                for part in (left, right):
                    yield from _by_membership(part, meaning.scope, seen)
            case Value(node=ast.Starred(value=part)):
                yield from _by_membership(part, meaning.scope, seen)


def _by_position(call: ast.Call, scope: PythonScope) -> Iterator[_ToolBodies]:
    """Tools that are passed without a keyword, to `bind_tools` or to a parameter of the project's own."""
    if isinstance(call.func, ast.Attribute) and call.func.attr == "bind_tools":
        yield from _by_membership(call.args[0], scope)
    if not any(any(_by_membership(argument, scope)) for argument in call.args):
        return  # So that most calls lead to no other file.
    for callee in _bodies(call.func, scope):
        parameters = [name for name in callee.parameters if name not in ("self", "cls")]
        for parameter, argument in zip(parameters, call.args, strict=False):
            if HOLDS_TOOLS.fullmatch(parameter):
                yield from _by_membership(argument, scope)


def _by_branch(name: str, block: list[ast.stmt], scope: PythonScope) -> Iterator[_ToolBodies]:
    """`if name == "refund": …`. Of the functions that it calls, those that are named like the tool."""
    calls = [node for statement in block for node in ast.walk(statement) if isinstance(node, ast.Call)]
    called = [body for call in calls for body in _bodies(call.func, scope)]
    unpacking = [call for call in calls if any(keyword.arg is None for keyword in call.keywords)]
    bodies = [body for body in called if name_key(name) in name_key(body.name)]
    bodies = bodies or [body for call in unpacking for body in _bodies(call.func, scope)]
    if bodies:
        yield _ToolBodies(name, bodies, is_evident=False)


def _bindings(scope: PythonScope) -> Iterator[_ToolBodies]:
    yield from _by_decorator(scope)
    yield from _by_class(scope)
    for node in scope.nodes:
        match node:
            case ast.Call():
                yield from _by_maker(node, scope)
                if node.args:
                    yield from _by_position(node, scope)
            case ast.Dict():
                yield from _by_table(node, scope, is_evident=False)
            case (
                ast.keyword(arg=str(holder), value=value)
                | ast.Assign(targets=[ast.Name(id=holder) | ast.Attribute(attr=holder)], value=value)
                | ast.AnnAssign(target=ast.Name(id=holder), value=ast.expr() as value)
            ) if HOLDS_TOOLS.fullmatch(holder):
                yield from _by_membership(value, scope)
            case (
                ast.If(test=ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant(value=str(name))]), body=block)
                | ast.match_case(pattern=ast.MatchValue(value=ast.Constant(value=str(name))), body=block)
            ):
                yield from _by_branch(name, block, scope)


def _described_names(scope: PythonScope) -> Iterator[str | None]:
    """The names in tool schemas that are written by hand."""
    for node in scope.nodes:
        if isinstance(node, ast.Dict):
            entries = {getattr(key, "value", None): value for key, value in zip(node.keys, node.values, strict=True)}
            if not SCHEMA_KEYS.isdisjoint(entries):
                yield _text(entries.get("name"), scope)


def _scopes(paths: Iterable[str], root: str) -> list[PythonScope]:
    modules = [module_at(os.path.join(root, path), root) for path in paths if path.endswith(".py")]
    return [scope for module in modules for scope in module.walk()]


def tool_definitions(paths: Iterable[str], root: str) -> dict[str, list[str]]:
    """Each name that these files evidently declare as a tool, with the `module:qualname` of the `def`s behind it.

    The names are as the source writes them, so compare them by `name_key`. One whose `def` is not found is left out.
    """
    scopes = _scopes(paths, root)
    bindings = [binding for scope in scopes for binding in _bindings(scope)]
    tools = {name for scope in scopes for name in _described_names(scope)}
    tools |= {binding.name for binding in bindings if binding.is_evident}
    found: dict[str, set[str]] = {}
    for name, bodies, _ in bindings:
        if name in tools and bodies:
            found.setdefault(name, set()).update(body.reference for body in bodies)
    return {name: sorted(references) for name, references in found.items()}


def _takes(function: PythonScope, parameters: Collection[str]) -> bool:
    return isinstance(function.node, Def) and bool(function.node.args.kwarg or {*parameters} <= {*function.parameters})


def _summary(function: PythonScope) -> str:
    return (ast.get_docstring(function.node) or "").partition("\n")[0].strip()


def _narrowed(candidates: list[PythonScope], keep: Callable[[PythonScope], object]) -> list[PythonScope]:
    return [each for each in candidates if keep(each)] or candidates


def propose(
    root: str, name: str, description: str, parameters: Collection[str], paths: Iterable[str] | None = None
) -> str | None:
    """The `module:qualname` of a tool's `def`, or None unless just one fits.

    `parameters` are the names in the tool's schema. `paths` narrows the search, as to the files that an agent read.
    """
    key = name_key(name)
    spelt = r"[\W_]*".join(map(re.escape, WORD_OF_A_NAME.findall(name)))
    first_line = re.escape(description.strip().partition("\n")[0])
    mention = re.compile("|".join(filter(None, [spelt, first_line])).encode(), re.IGNORECASE)
    paths = source_files(root) if paths is None else paths
    scopes = _scopes([path for path in paths if mention.search(read_source(os.path.join(root, path)))], root)
    bindings = [binding for scope in scopes for binding in _bindings(scope)]
    own = [binding for binding in bindings if name_key(binding.name) == key]
    candidates = list(dict.fromkeys(body for binding in own for body in binding.bodies))
    if not own:
        of_others = {body for binding in bindings if binding.is_evident for body in binding.bodies}
        fitting = [scope for scope in scopes if _takes(scope, parameters) and scope not in of_others]
        candidates = [scope for scope in fitting if name_key(scope.name) == key]
        candidates = candidates or [scope for scope in fitting if _summary(scope) and _summary(scope) == description]
    # An `_arun` that only hands on to `_run` is replaced with it.
    twins = {each for each in candidates if each.name == "_run"}
    candidates = _narrowed(candidates, lambda each: twins.isdisjoint(each.callees()))
    if len({each.parent for each in candidates if each.name in _BODY_METHODS[0]}) != 1:
        candidates = _narrowed(candidates, lambda each: _takes(each, parameters))
        candidates = _narrowed(candidates, lambda each: _summary(each) and _summary(each) in description)
    references = {each.reference for each in candidates}
    return references.pop() if len(references) == 1 else None


def _uses(scope: ast.AST, inside: str | None = None) -> Iterator[tuple[str, str | None]]:
    """Each name that is used, with the function that calls it. That is None where the name is passed on as a value."""
    for node in ast.iter_child_nodes(scope):
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.alias) and node.asname:
            yield node.name, None
        elif name:
            yield name, inside if isinstance(scope, ast.Call) and node is scope.func else None
        yield from _uses(node, node.name if isinstance(node, Def) else inside)


@lru_cache(maxsize=MOST_FILES_REMEMBERED)
def _uses_in(source: str) -> frozenset[tuple[str, str | None]]:
    return frozenset(_uses(tree_of(source)))


def _may_be_reached(name: str, start: str, sources: Collection[str]) -> bool:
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


def _may_mean(node: ast.AST, scope: PythonScope, function: PythonScope) -> bool:
    match node:
        case ast.alias(name=function.name, asname=str()):
            return True
        case ast.Name(id=function.name) | ast.Attribute(attr=function.name):
            found = meanings(node, scope)
            return not found or function in found
    return False


def _is_left_behind(root: str, path: str, name: str, sources: dict[str, str]) -> bool:
    """Whether each use of a function's name stands for another function, as after a copy to another module."""
    functions = [each for each in module_at(path, root).children if each.name == name]
    if len(functions) != 1 or getattr(functions[0].node, "decorator_list", None):
        return False
    scopes = _scopes([each for each, text in sources.items() if name in text], root)
    return not any(_may_mean(node, scope, functions[0]) for scope in scopes for node in scope.nodes)


def runs_in_place_of(root: str, tool: str, path: str, function: str, sources: dict[str, str]) -> str | None:
    """The `def` that the source gives the tool's name to, if that cannot lead to `function`. `sources` are by path."""
    name = function.rpartition(".")[2]
    is_left_behind = _is_left_behind(root, path, function, sources)
    if not is_left_behind and _may_be_reached(name, "", sources.values()):
        return None
    rival = propose(root, tool, "", (), sources)
    if rival is None or rival == f"{module_at(path, root).module}:{function}":
        return None
    if is_left_behind or not _may_be_reached(name, re.split("[:.]", rival)[-1], sources.values()):
        return rival
    return None
