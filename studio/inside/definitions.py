"""Replaces the functions that a suite names where they are defined, as their files are compiled.

That holds under any import name and in any child process. Lines, signatures and `inspect.getsource` do not change.
"""

from __future__ import annotations

import ast
import builtins
import importlib
import inspect
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from types import CodeType
from typing import Any, NamedTuple

from .files import is_same_file
from .patching import on_audit
from .scopes import DEFS, bindings_of, codes_in

_DECORATE = "__eval_studio_decorate__"
_REPLACE = "__eval_studio_replace__"
_OVERRIDES = "__eval_studio_overrides__"


class Definition(NamedTuple):
    tool: str
    module: str
    name: str
    """Dotted, for a method or a nested function."""
    path: str | None
    """None for a module outside the project."""
    is_def: bool
    """Otherwise the name stands for a partial, a callable object or the like, or nothing is known of it."""


def _replace(function: Any, tool: str) -> None:
    from . import functions, tools

    try:
        functions.replace_body(function, tool, renames=False)
    except functions.NotAFunction as error:
        tools.refuse(
            f"the `function` of the tool `{tool}` cannot be mocked, since {error}. Name the `def` that does its work"
        )


def _decorator(tool: str) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        _replace(function, tool)
        return function

    return decorate


def _class_decorator(methods: dict[str, list[str]]) -> Callable[[type], type]:
    from .functions import replace_overrides

    return partial(replace_overrides, methods=methods)


def _replace_value(tool: str, namespace: dict[str, Any], name: str) -> None:
    first, *rest = name.split(".")
    with suppress(AttributeError, KeyError):  # It is bound later, or `check_all` will say that it is missing.
        _replace(reduce(getattr, rest, namespace[first]), tool)


def _at_line_of(node: ast.AST, source: str) -> Any:
    (statement,) = ast.parse(source).body
    for each in ast.walk(statement):
        ast.copy_location(each, node)
    return statement


def _rewrite(tree: ast.Module, definition: Definition) -> None:
    """A `def` gets an innermost decorator. Any other value is replaced as soon as its name is bound."""
    found = bindings_of(tree, definition.name)
    defs = [node for node in found if isinstance(node, DEFS)]
    for node in defs:
        node.decorator_list.append(_at_line_of(node, f"{_DECORATE}({definition.tool!r})").value)
    if definition.is_def or (defs and definition.path is None):
        return
    first = definition.name.partition(".")[0]
    binding = [node for node in tree.body if bindings_of(ast.Module([node], []), first)] or tree.body[-1:]
    for statement in binding:
        call = f"{_REPLACE}({definition.tool!r}, globals(), {definition.name!r})"
        tree.body.insert(tree.body.index(statement) + 1, _at_line_of(statement, call))


def _rewrite_classes(tree: ast.Module, definitions: list[Definition]) -> None:
    """A class whose methods are named gets an innermost decorator, which sees to their overrides."""
    classes: dict[ast.ClassDef, dict[str, list[str]]] = {}
    for definition in definitions:
        owner, _, method = definition.name.rpartition(".")
        for node in bindings_of(tree, owner):
            if isinstance(node, ast.ClassDef):
                classes.setdefault(node, {}).setdefault(method, []).append(definition.tool)
    for node, methods in classes.items():
        node.decorator_list.append(_at_line_of(node, f"{_OVERRIDES}({methods!r})").value)


class Definitions:
    def __init__(self) -> None:
        self.all: list[Definition] = []
        self._found: set[Definition] = set()
        """Those whose `def` was rewritten in this process."""

    def start(self, definitions: list[Definition]) -> None:
        self.all = definitions
        if not definitions:
            return
        vars(builtins).update({_DECORATE: _decorator, _REPLACE: _replace_value, _OVERRIDES: _class_decorator})
        runpy.compile = self._compile_for_runpy  # type: ignore[attr-defined]
        on_audit(["cpython.run_file", "exec"], self._audit)

    def _in_file(self, path: str, module: str = "") -> list[Definition]:
        may_be_named = "-packages" not in path
        return [each for each in self.all if each.module == module or (may_be_named and is_same_file(path, each.path))]

    def compiled(self, path: str, module: str = "") -> CodeType | None:
        """None for a file in which nothing is named."""
        named = self._in_file(path, module)
        if not named:
            return None
        with open(path, "rb") as file:
            tree = ast.parse(file.read(), path)
        for definition in named:
            if any(isinstance(node, DEFS) for node in bindings_of(tree, definition.name)):
                self._found.add(definition)
            _rewrite(tree, definition)
        _rewrite_classes(tree, named)
        return compile(tree, path, "exec", dont_inherit=True)

    def _compile_for_runpy(self, source: bytes, path: str, mode: str) -> Any:
        """A spawned process of `multiprocessing` runs the main script in this way."""
        return self.compiled(path) or compile(source, path, mode, dont_inherit=True)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "cpython.run_file":
            self._run_script(args[0])
        elif event == "exec" and isinstance(args[0], CodeType):
            self._refuse_if_unchanged(args[0])

    def _run_script(self, path: str) -> None:
        """Python would compile its main script by itself, so this runs it and leaves."""
        if code := self.compiled(path):
            namespace = vars(sys.modules["__main__"])
            namespace.update(__file__=path, __cached__=None)
            exec(code, namespace)
            sys.exit()

    def _refuse_if_unchanged(self, code: CodeType) -> None:
        for definition in self._in_file(code.co_filename):
            codes = list(codes_in(code))
            name = definition.name.rpartition(".")[2]
            holds_it = any(each.co_name == name for each in codes) if definition.is_def else name in code.co_names
            if holds_it and not any({_DECORATE, _REPLACE}.intersection(each.co_names) for each in codes):
                from .tools import refuse

                refuse(
                    f"{code.co_filename} was compiled past Python's import system, so the body of "
                    f"`{definition.tool}` cannot be replaced. Import the file in the usual way"
                )

    def check_all(self) -> list[str]:
        """As a conversation starts: the tools that are sure to be replaced. It refuses any other."""
        from .tools import refuse

        for definition in self.all:
            module = sys.modules.get(definition.module)
            if not definition.is_def:
                module = importlib.import_module(definition.module)
            try:
                value: Any = reduce(getattr, definition.name.split("."), module)
            except AttributeError as error:
                if not definition.is_def and definition not in self._found:
                    refuse(f"the `function` of the tool `{definition.tool}` is missing: {error}")
                continue
            if not definition.is_def and (definition.path or definition not in self._found):
                _replace(value, definition.tool)
            # In a process that is used again, a cache around a tool would answer with another fixture's mock.
            inspect.unwrap(value, stop=_empty_cache)
        return [definition.tool for definition in self.all]


def _empty_cache(wrapper: Any) -> bool:
    if hasattr(wrapper, "cache_clear"):
        wrapper.cache_clear()
    return False
