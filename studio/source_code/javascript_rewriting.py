"""Rewrites TypeScript and JavaScript for the Node host, and keeps every line in its place, for the sake of errors.

A module becomes a function, and a tool's body asks the studio first. Node can only take types out, so the TypeScript
that is more than types is written out, and so is JSX.
"""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from tree_sitter import Node, Query, QueryCursor

from studio.domain.problems import Invalid
from studio.domain.values import Json
from studio.source_code.javascript import (
    FUNCTIONS,
    GENERATORS,
    ancestors,
    field_text,
    imported_names,
    language,
    named_functions,
    parse,
    text_of,
    walk,
)

_NOTED = """
[(identifier) (shorthand_property_identifier)] @used
(call_expression function: (import) @dynamic)
(meta_property) @meta
[(await_expression) (for_in_statement "await")] @awaits
"""

_MODIFIERS = ("accessibility_modifier", "readonly", "override_modifier")


@cache
def _noted() -> Query:
    return Query(language(False), _NOTED)


class _SourceEdits:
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


class _Module:
    """Takes `import` and `export` out of a module whose types have been taken out."""

    def __init__(self, code: str, drops_unused_imports: bool) -> None:
        root = parse(code)
        self._edits = _SourceEdits(code)
        self._imports: list[_HostImport] = []
        self._exports: dict[str, str] = {}
        self._drops_unused_imports = drops_unused_imports
        noted = QueryCursor(_noted()).captures(root)
        uses = [(text_of(node), node.parent.type if node.parent else "") for node in noted.get("used", ())]
        self._passed_on = {name for name, parent in uses if parent == "export_specifier"}
        listing = ("export_specifier", "import_specifier", "import_clause", "namespace_import")
        self._used = {name for name, parent in uses if parent not in listing}
        self._awaits = any(
            not {each.type for each in ancestors(node)} & (FUNCTIONS | GENERATORS) for node in noted.get("awaits", ())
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
        return _HostImport(field_text(statement, "source"), statement.start_point.row + 1)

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
                entries.append(f"{json.dumps(field_text(part, 'key'))}:{names[0]}")
            elif part.type == "rest_pattern" and pattern.type == "object_pattern":
                entries.append(f"...{names[0]}")
            else:
                entries += names
    is_destructured = any(each and text_of(each)[:1] == "{" for each in parameters)
    return f"{{args:{{{','.join(entries)}}}}}" if is_destructured else f"{{{','.join(entries)}}}"


def replace_bodies(source: str, path: str, tools: dict[str, str]) -> str:
    """Has each function ask the studio before its body runs. `tools` are by the function's name. Raises Invalid."""
    edits = _SourceEdits(source)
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
        gives_a_promise = is_async or "Promise" in field_text(function, "return_type")
        call = f"__studio.answer({json.dumps(tool)},{json.dumps(gives_a_promise)},{_arguments_of(function)},"
        is_block = body.type == "statement_block"
        edits.replace(body.start_byte, body.start_byte, f"{'{return ' * is_block}{call}{'async' * is_async}()=>")
        edits.replace(body.end_byte, body.end_byte, ")" + "}" * is_block)
    return edits.result()


def _write_enum(node: Node, edits: _SourceEdits) -> None:
    """Each member is a constant too, since a later one may name it."""
    name = field_text(node, "name")
    body = node.child_by_field_name("body")
    assert body
    statements = []
    for member in (each for each in body.named_children if each.type != "comment"):
        key = text_of(member.child_by_field_name("name") or member)
        value = member.child_by_field_name("value")
        written = (value.text or b"").decode().replace("\n", " ") if value else "__last + 1"
        statements.append(f"__last = {name}[{json.dumps(key)}] = {written}")
        statements.append(f'if (typeof __last === "number") {name}[__last] = {json.dumps(key)}')
        if key.isidentifier() and re.search(rf"\b{key}\b", text_of(body)[member.end_byte - body.start_byte :]):
            statements.append(f"const {key} = __last")
    code = f"var {name} = (({name}, __last = -1) => {{ {'; '.join(statements)}; return {name} }})({{}});"
    edits.replace(node.start_byte, node.end_byte, code)


def _write_parameter_properties(constructor: Node, edits: _SourceEdits) -> None:
    parameters = constructor.child_by_field_name("parameters")
    body = constructor.child_by_field_name("body")
    assert parameters and body
    assignments = ""
    for parameter in parameters.named_children:
        modifiers = [child for child in parameter.children if child.type in _MODIFIERS]
        for modifier in modifiers:
            edits.replace(modifier.start_byte, modifier.end_byte, "")
        if modifiers:
            name = field_text(parameter, "pattern")
            assignments += f";this.{name} = {name};"
    ends_of_super = (each.end_byte for each in body.named_children if re.match(r"super\s*\(", text_of(each)))
    position = next(ends_of_super, body.start_byte + 1)
    edits.replace(position, position, assignments)


def _jsx_text(text: str) -> str:
    """Space around a line's end is dropped."""
    lines = re.split(r"[ \t]*\r?\n\s*", text)
    return html.unescape(" ".join(filter(None, lines)))


def _write_expression(container: Node, edits: _SourceEdits, before: str = "") -> None:
    is_empty = all(child.type == "comment" for child in container.named_children)
    edits.replace(container.start_byte, container.start_byte + 1, "" if is_empty else before)
    edits.replace(container.end_byte - 1, container.end_byte, "")


def _write_opening(tag: Node, edits: _SourceEdits) -> None:
    name = tag.child_by_field_name("name")
    kind = text_of(name) or "null"
    if name and kind[0].islower() and "." not in kind:
        kind = json.dumps(kind)
    edits.replace(tag.start_byte, name.end_byte if name else tag.start_byte + 1, f"__studio.jsx({kind}, {{")
    for attribute in tag.children_by_field_name("attribute"):
        key, *value = attribute.named_children or [attribute]
        if attribute.type == "jsx_expression":
            _write_expression(attribute, edits)
        elif not value or value[0].type == "string":
            written = json.dumps(html.unescape(text_of(value[0]))) if value else "true"
            edits.replace(attribute.start_byte, attribute.end_byte, f"{json.dumps(text_of(key))}: {written}")
        else:
            edits.replace(attribute.start_byte, value[0].start_byte, f"{json.dumps(text_of(key))}: ")
            if value[0].type == "jsx_expression":
                _write_expression(value[0], edits)
        edits.replace(attribute.end_byte, attribute.end_byte, ",")
    closes = tag.type == "jsx_self_closing_element"
    edits.replace(tag.children[-1].start_byte, tag.end_byte, "})" if closes else "}")


def _write_children(element: Node, edits: _SourceEdits) -> None:
    opening, *children, closing = element.children
    source = element.text or b""
    position = opening.end_byte
    for child in (*(each for each in children if each.type not in ("jsx_text", "html_character_reference")), closing):
        text = _jsx_text(source[position - element.start_byte : child.start_byte - element.start_byte].decode())
        separator = "," * (child.type in ("jsx_element", "jsx_self_closing_element"))
        edits.replace(position, child.start_byte, f",{json.dumps(text)}" * bool(text) + separator)
        if child.type == "jsx_expression":
            _write_expression(child, edits, ",")
        position = child.end_byte
    edits.replace(closing.start_byte, closing.end_byte, ")")


def with_types_only(source: str, path: str) -> str:
    """What is left of TypeScript can be taken out without a change to what runs."""
    edits = _SourceEdits(source)
    for node in walk(parse(source, path)):
        if node.type == "enum_declaration" and not (node.parent and node.parent.type == "ambient_declaration"):
            _write_enum(node, edits)
        elif node.type == "method_definition" and field_text(node, "name") == "constructor":
            _write_parameter_properties(node, edits)
        elif node.type == "import_require_clause" and node.parent:
            edits.replace(node.parent.start_byte, node.start_byte, "const ")
        elif node.type == "export_statement" and node.children[1].type == "=":
            edits.replace(node.start_byte, node.children[1].start_byte, "module.exports ")
        elif node.type in ("jsx_opening_element", "jsx_self_closing_element"):
            _write_opening(node, edits)
        elif node.type == "jsx_element":
            _write_children(node, edits)
    return edits.result()
