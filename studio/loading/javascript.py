"""Reads and rewrites TypeScript and JavaScript. Every line stays where it is, so that errors name the right one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from studio.domain.problems import Invalid
from studio.domain.values import Json

_FUNCTIONS = {"function_declaration", "function_expression", "arrow_function", "method_definition"}
_GENERATORS = {"generator_function_declaration", "generator_function"}
_NAMING = {
    "variable_declarator": "name",
    "pair": "key",
    "public_field_definition": "name",
    "assignment_expression": "left",
}
_NOTED = """
[(identifier) (shorthand_property_identifier)] @used
(call_expression function: (import) @dynamic)
(meta_property) @meta
[(await_expression) (for_in_statement "await")] @awaits
"""


@cache
def _language(has_jsx: bool) -> Language:
    return Language(tree_sitter_typescript.language_tsx() if has_jsx else tree_sitter_typescript.language_typescript())


@cache
def _noted() -> Query:
    return Query(_language(False), _NOTED)


def parse(source: str, path: str = "") -> Node:
    return Parser(_language(path.endswith("x"))).parse(source.encode()).root_node


def text_of(node: Node | None) -> str:
    """Without the quotes of a string."""
    text = (node.text or b"").decode() if node else ""
    return text[1:-1] if node and node.type == "string" else text


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        found = waiting.pop()
        yield found
        waiting += reversed(found.named_children)


def _ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


class SourceEdits:
    def __init__(self, source: str) -> None:
        self._source = source.encode()
        self._edits: list[tuple[int, int, str]] = []

    def replace(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text + "\n" * self._source.count(b"\n", start, end)))

    def result(self) -> str:
        pieces = []
        position = 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._source[position:start].decode(), text]
            position = end
        return "".join(pieces) + self._source[position:].decode()


def _bound_by(pattern: Node | None) -> Iterator[str]:
    """The names that a parameter or a declaration binds."""
    if pattern is None:
        return
    if pattern.type in ("identifier", "shorthand_property_identifier_pattern", "type_identifier"):
        yield text_of(pattern)
    elif pattern.type == "pair_pattern":
        yield from _bound_by(pattern.child_by_field_name("value"))
    elif inner := next(filter(None, map(pattern.child_by_field_name, ("left", "name", "pattern"))), None):
        yield from _bound_by(inner)
    else:
        for child in pattern.named_children:
            yield from _bound_by(child)


@dataclass
class _HostImport:
    specifier: str
    line: int
    names: dict[str, str] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)
    exportsAll: bool = False


def imported_names(statement: Node) -> dict[str, str]:
    names = {}
    for node in walk(statement):
        if node.type == "import_specifier":
            name = node.child_by_field_name("name")
            names[text_of(node.child_by_field_name("alias") or name)] = text_of(name)
        elif node.type == "identifier" and node.parent and node.parent.type in ("import_clause", "namespace_import"):
            names[text_of(node)] = "default" if node.parent.type == "import_clause" else "*"
    return names


class _Module:
    """Takes `import` and `export` out of a module whose types have been taken out."""

    def __init__(self, code: str, drops_unused_imports: bool) -> None:
        root = parse(code)
        self._edits = SourceEdits(code)
        self._imports: list[_HostImport] = []
        self._exports: dict[str, str] = {}
        self._drops_unused_imports = drops_unused_imports
        noted = QueryCursor(_noted()).captures(root)
        uses = [(text_of(node), node.parent.type if node.parent else "") for node in noted.get("used", ())]
        self._passed_on = {name for name, parent in uses if parent == "export_specifier"}
        listing = ("export_specifier", "import_specifier", "import_clause", "namespace_import")
        self._used = {name for name, parent in uses if parent not in listing}
        self._awaits = any(
            not {each.type for each in _ancestors(node)} & (_FUNCTIONS | _GENERATORS)
            for node in noted.get("awaits", ())
        )
        metas = [node for node in noted.get("meta", ()) if text_of(node).startswith("import")]
        for node in (*noted.get("dynamic", ()), *metas):
            self._edits.replace(node.start_byte, node.end_byte, "__studio.meta" if node in metas else "__studio.import")
        statements = [each for each in root.children if each.type in ("import_statement", "export_statement")]
        self._is_module = bool(statements or metas or self._awaits)
        for statement in statements:
            if statement.type == "import_statement":
                self._take_import(statement)
            else:
                self._take_export(statement)

    def _source_of(self, statement: Node) -> _HostImport:
        return _HostImport(text_of(statement.child_by_field_name("source")), statement.start_point.row + 1)

    def _take_import(self, statement: Node) -> None:
        self._edits.replace(statement.start_byte, statement.end_byte, ";")
        found = self._source_of(statement)
        found.names = imported_names(statement)
        found.needed = [name for local, name in found.names.items() if local in self._used and name != "*"]
        has_a_clause = any(child.type == "import_clause" for child in statement.children)
        is_of_types = has_a_clause and not found.names.keys() & (self._used | self._passed_on)
        if not (is_of_types and self._drops_unused_imports):
            self._imports.append(found)

    def _take_export(self, statement: Node) -> None:
        is_default = any(child.type == "default" for child in statement.children)
        if declaration := statement.child_by_field_name("declaration"):
            self._edits.replace(statement.start_byte, declaration.start_byte, ";")
            self._exports |= {"default" if is_default else name: name for name in _bound_by(declaration)}
        elif value := statement.child_by_field_name("value"):
            self._edits.replace(statement.start_byte, value.start_byte, ";const __default = ")
            self._edits.replace(value.end_byte, value.end_byte, ";")
            self._exports["default"] = "__default"
        else:
            self._edits.replace(statement.start_byte, statement.end_byte, ";")
            self._take_export_list(statement)

    def _take_export_list(self, statement: Node) -> None:
        names = {}
        for node in walk(statement):
            if node.type == "export_specifier":
                name = node.child_by_field_name("name")
                names[text_of(node.child_by_field_name("alias") or name)] = text_of(name)
            elif node.type == "namespace_export":
                names[text_of(node.children[-1])] = "*"
        if not statement.child_by_field_name("source"):
            self._exports |= names
            return
        found = self._source_of(statement)
        found.exportsAll = any(child.type == "*" for child in statement.children)
        for exported, original in names.items():
            self._exports[exported] = f"__passed{len(self._exports)}"
            found.names[self._exports[exported]] = original
        if names or found.exportsAll:
            self._imports.append(found)

    def as_function(self) -> Json:
        code = self._edits.result()
        if not self._is_module:
            return {"isModule": False, "imports": [], "body": f"function(){{{code}\n}}"}
        # What was only a type is no longer there.
        getters = ",".join(
            f'{json.dumps(name)}:()=>typeof {local}==="undefined"?void 0:{local}'
            for name, local in self._exports.items()
        )
        head = f'{"async " * self._awaits}function*(){{"use strict";__studio.export({{{getters}}});yield;'
        return {"isModule": True, "imports": self._imports, "body": f"{head}{code}\n}}"}


def as_function(code: str, drops_unused_imports: bool) -> Json:
    """For `inside/node/modules.mjs`, which calls it for each copy of the module. TypeScript drops unused imports."""
    return _Module(code, drops_unused_imports).as_function()


def _own_name(node: Node) -> str:
    if node.type == "object" and node.parent and node.parent.type == "array":  # `[{name: "ship", run() {…}}]`
        names = [each.child_by_field_name("value") for each in node.named_children if _own_name(each) == "name"]
        return next((text_of(name) for name in names if name and name.type == "string"), "")
    if node.type in _NAMING:
        return text_of(node.child_by_field_name(_NAMING[node.type])).removeprefix("module.").removeprefix("exports.")
    if node.type in (
        "function_declaration",
        "generator_function_declaration",
        "method_definition",
        "class_declaration",
    ):
        return text_of(node.child_by_field_name("name"))
    return ""


def named_functions(root: Node) -> Iterator[tuple[str, Node]]:
    """Each function with its dotted name, such as `ship`, `Shop.ship` or `handlers.ship`.

    One that is passed to a wrapper, as in `const ship = withRetries(async () => …)`, has the name of the result.
    """
    for node in walk(root):
        if node.type not in _FUNCTIONS | _GENERATORS:
            continue
        holders = []
        for holder in (node, *_ancestors(node)):
            if _own_name(holder):
                holders.append(holder)
            elif not holders and holder != node and holder.type in _FUNCTIONS | {"statement_block"}:
                break  # It is a callback inside another function.
        if name := ".".join(map(_own_name, reversed(holders))).removeprefix("exports."):
            yield name, node


def _arguments_of(function: Node) -> str:
    """An object of its parameters, as source."""
    holder = function.child_by_field_name("parameters")
    parameters = holder.named_children if holder else [function.child_by_field_name("parameter")]
    entries = []
    for parameter in filter(None, parameters):
        pattern = parameter.child_by_field_name("pattern") or parameter
        for part in pattern.named_children if pattern.type == "object_pattern" else [pattern]:
            names = list(_bound_by(part)) if part.type != "comment" else []
            if part.type == "pair_pattern" and len(names) == 1:
                entries.append(f"{json.dumps(text_of(part.child_by_field_name('key')))}:{names[0]}")
            elif part.type == "rest_pattern" and pattern.type == "object_pattern":
                entries.append(f"...{names[0]}")
            else:
                entries += names
    is_destructured = any(each and text_of(each)[:1] == "{" for each in parameters)
    return f"{{args:{{{','.join(entries)}}}}}" if is_destructured else f"{{{','.join(entries)}}}"


def replace_bodies(source: str, path: str, tools: dict[str, str]) -> str:
    """Has each function ask the studio before its body runs. `tools` are by the function's name. Raises Invalid."""
    edits = SourceEdits(source)
    functions = list(named_functions(parse(source, path)))
    for name, tool in tools.items():
        found = [node for each, node in functions if each == name]
        if not found:
            known = ", ".join(dict.fromkeys(each for each, _ in functions)) or "none"
            raise Invalid(f"its file defines no function `{name}`. It has: {known[:300]}")
        if len(found) > 1:
            raise Invalid(
                f"its file has several functions that go by `{name}`. Give the tool's own a name, and name that"
            )
        (function,) = found
        body = function.child_by_field_name("body")
        keywords = {child.type for child in function.children}
        if body is None or "*" in keywords:
            raise Invalid(f"`{name}` is a generator, and a mock gives one result")
        is_async = "async" in keywords
        gives_a_promise = is_async or "Promise" in text_of(function.child_by_field_name("return_type"))
        call = f"__studio.answer({json.dumps(tool)},{json.dumps(gives_a_promise)},{_arguments_of(function)},"
        is_block = body.type == "statement_block"
        edits.replace(body.start_byte, body.start_byte, f"{'{return ' * is_block}{call}{'async' * is_async}()=>")
        edits.replace(body.end_byte, body.end_byte, ")" + "}" * is_block)
    return edits.result()
