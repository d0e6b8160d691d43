"""Finds the functions behind the tools of a hand-written loop in TypeScript or JavaScript."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from tree_sitter import Node

from studio.source_code.conventions import HOLDS_TOOLS, SCHEMA_KEYS, name_key
from studio.source_code.javascript import (
    IS_CODE,
    JavaScriptFile,
    bare,
    entries,
    field_text,
    names_in,
    source_at,
    text_of,
    walk,
)

_BODY_KEYS = ("execute", "run", "handler", "function", "func", "fn")
_NAMES = ("identifier", "shorthand_property_identifier", "member_expression")
_DEFINITIONS = ("variable_declarator", "function_declaration", "class_declaration", "method_definition", "pair")


class _ToolCode(NamedTuple):
    name: str
    code: Node
    """What runs for a tool of that name: an entry of a table, or a branch."""
    source: JavaScriptFile


def _is_a_frameworks(table: Node, source: JavaScriptFile) -> bool:
    """It is given to a library's function, as in `tool({name, parameters, execute})`."""
    call = table.parent and table.parent.parent
    maker = call and (field_text(call, "function") or field_text(call, "constructor"))
    specifier, _ = source.imports.get(maker or "", (".", ""))
    return "execute" in entries(table) and re.match(r"[./~#]|@/", specifier) is None


def _lists_all(table: Node) -> bool:
    return table.type == "object" and all(each.type != "spread_element" for each in table.children)


def _by_object(table: Node, source: JavaScriptFile) -> Iterator[_ToolCode]:
    found = entries(table)
    if "name" in found and found["name"].type == "string":
        if not _is_a_frameworks(table, source):
            yield from (_ToolCode(text_of(found["name"]), found[key], source) for key in _BODY_KEYS if key in found)
        return
    for name, value in found.items():
        inner = entries(value)
        yield _ToolCode(name, next((inner[key] for key in _BODY_KEYS if key in inner), value), source)


def _bindings(source: JavaScriptFile) -> Iterator[_ToolCode]:
    for node in source.nodes:
        if node.type == "object":
            yield from _by_object(node, source)
        elif node.type == "switch_case":
            yield _ToolCode(field_text(node, "value"), node, source)
        elif node.type in ("if_statement", "ternary_expression"):
            compared = re.search(r"""===?\s*["']([^"']+)["']""", field_text(node, "condition"))
            if compared and (branch := node.child_by_field_name("consequence")):
                yield _ToolCode(compared[1], branch, source)


def _tool_names(source: JavaScriptFile) -> Iterator[str]:
    """Those in schemas that are written by hand, and in a table that is named for holding tools."""
    for node in source.nodes:
        found = entries(node)
        if "name" in found and found["name"].type == "string" and not SCHEMA_KEYS.isdisjoint(found):
            if not _is_a_frameworks(node, source):
                yield text_of(found["name"])
        elif node.type == "variable_declarator" and HOLDS_TOOLS.fullmatch(field_text(node, "name")):
            table = node.child_by_field_name("value")
            yield from entries(bare(table)) if table else ()


class ToolSearch:
    def __init__(self, root: str, sources: tuple[JavaScriptFile, ...]) -> None:
        self._sources = sources
        self._files = {source: os.path.relpath(source.path, root).replace(os.sep, "/") for source in sources}
        self._functions = {
            f"{self._files[source]}#{name}": node for source in sources for name, node in source.functions.items()
        }
        self._bindings = [binding for source in sources for binding in _bindings(source)]

    def _called(self, expression: str, source: JavaScriptFile) -> list[str]:
        """The functions that a name in this file may stand for."""
        first, *rest = expression.split(".")
        own = f"{self._files[source]}#{expression}"
        if own in self._functions:
            return [own]
        if not rest and first not in source.imports:
            return []
        endings = (f"#{rest[-1]}", f".{rest[-1]}") if rest else f"#{source.original(first)}"
        found = [each for each in self._functions if each.endswith(endings)]
        module = re.sub(r"^[@~#.]*(/\.\.)*/|\.[cm]?[jt]s$", "", source.imports.get(first, ("", ""))[0])
        return [each for each in found if re.search(rf"(^|/){re.escape(module)}[./]", each)] or found

    def _bodies(self, binding: _ToolCode) -> list[str]:
        name, code, source = binding
        if code.type in _NAMES:
            return self._called(text_of(code), source)
        passed_on = code.child_by_field_name("arguments")
        is_wrapped = passed_on and len(passed_on.named_children) == 1
        for each, function in source.functions.items():
            if function == code or (is_wrapped and function.parent == passed_on):
                return [f"{self._files[source]}#{each}"]
        if code.type == "object" or (passed_on and "execute" in names_in(code)):
            return []
        calls = [field_text(node, "function") for node in walk(code) if node.type == "call_expression"]
        called = list(dict.fromkeys(body for call in calls for body in self._called(call, source)))
        return [body for body in called if name_key(name) in name_key(body.rpartition("#")[2])]

    def bound_to(self, tool: str) -> list[str]:
        bodies = {body for each in self._bindings if each.name == tool for body in self._bodies(each)}
        if self._looks_up_by_name:
            bodies |= {each for each in self._functions if each.endswith((f"#{tool}", f".{tool}"))}
        return sorted(bodies)

    @cached_property
    def _looks_up_by_name(self) -> bool:
        """As `tools[call.name]` does, in a module or an instance, which no table lists."""
        values = [pair for source in self._sources for pair in source.values.items()]
        tables = {name for name, value in values if _lists_all(value)}
        return any(
            node.type == "subscript_expression"
            and re.search(r"(?i)name|tool|action", field_text(node, "index"))
            and field_text(node, "object") not in tables
            for source in self._sources
            for node in source.nodes
        )

    def _is_a_frameworks(self, reference: str) -> bool:
        """LangChain's `tool(function, options)` is named like a function in a wrapper."""
        call = (arguments := self._functions[reference].parent) and arguments.parent
        return call is not None and field_text(call, "function") == "tool"

    @cached_property
    def declared(self) -> dict[str, list[str]]:
        """Each name that these files evidently declare as a tool, with the `FILE#name` of the functions behind it."""
        names = dict.fromkeys(name for source in self._sources for name in _tool_names(source))
        found = {name: [body for body in self.bound_to(name) if not self._is_a_frameworks(body)] for name in names}
        return {name: bodies for name, bodies in found.items() if bodies}

    def propose(self, tool: str) -> str | None:
        """None unless just one function fits."""
        alike = [each for each in self._functions if name_key(re.split("[#.]", each)[-1]) == name_key(tool)]
        candidates = self.bound_to(tool) or alike
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _uses(self) -> dict[str, set[str]]:
        """For each name, those that occur in anything that is defined or imported under it."""
        uses: dict[str, set[str]] = {}
        for source in self._sources:
            for local in source.imports:
                uses.setdefault(local, set()).add(source.original(local))
            for node in source.nodes:
                if node.type == "export_specifier":
                    uses.setdefault(field_text(node, "alias"), set()).add(field_text(node, "name"))
                elif node.type in (*_DEFINITIONS, "public_field_definition", "assignment_expression"):
                    name = (
                        field_text(node, "name")
                        or field_text(node, "key")
                        or field_text(node, "left").rpartition(".")[2]
                    )
                    uses.setdefault(name, set()).update(names_in(node))
        return uses

    def runs_in_place_of(self, tool: str, function: str) -> str | None:
        """The function that the tool evidently runs, if that cannot lead to the one with this name."""
        bodies = self.bound_to(tool)
        if not bodies or any(body.endswith(f"#{function}") for body in bodies):
            return None
        code = [each.code for each in self._bindings if each.name == tool]
        reached = set().union(*map(names_in, [*code, *(self._functions[body] for body in bodies)]))
        waiting = list(reached)
        while waiting:
            new = self._uses.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        return None if function.rpartition(".")[2] in reached else bodies[0]


_search = lru_cache(maxsize=16)(ToolSearch)


def search_in(root: str, paths: Iterable[str]) -> ToolSearch:
    sources = [source_at(path) for path in sorted(paths) if IS_CODE.fullmatch(path)]
    return _search(root, tuple(source for source in sources if source.root.children))
