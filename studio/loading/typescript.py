"""Writes out the TypeScript that is more than types, and JSX, since Node can only take types out."""

import html
import json
import re

from tree_sitter import Node

from studio.loading.javascript import SourceEdits, parse, text_of, walk

_MODIFIERS = ("accessibility_modifier", "readonly", "override_modifier")


def _write_enum(node: Node, edits: SourceEdits) -> None:
    """Each member is a constant too, since a later one may name it."""
    name = text_of(node.child_by_field_name("name"))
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


def _write_parameter_properties(constructor: Node, edits: SourceEdits) -> None:
    parameters = constructor.child_by_field_name("parameters")
    body = constructor.child_by_field_name("body")
    assert parameters and body
    assignments = ""
    for parameter in parameters.named_children:
        modifiers = [child for child in parameter.children if child.type in _MODIFIERS]
        for modifier in modifiers:
            edits.replace(modifier.start_byte, modifier.end_byte, "")
        if modifiers:
            name = text_of(parameter.child_by_field_name("pattern"))
            assignments += f";this.{name} = {name};"
    ends_of_super = (each.end_byte for each in body.named_children if re.match(r"super\s*\(", text_of(each)))
    position = next(ends_of_super, body.start_byte + 1)
    edits.replace(position, position, assignments)


def _jsx_text(text: str) -> str:
    """Space around a line's end is dropped."""
    lines = re.split(r"[ \t]*\r?\n\s*", text)
    return html.unescape(" ".join(filter(None, lines)))


def _write_expression(container: Node, edits: SourceEdits, before: str = "") -> None:
    is_empty = all(child.type == "comment" for child in container.named_children)
    edits.replace(container.start_byte, container.start_byte + 1, "" if is_empty else before)
    edits.replace(container.end_byte - 1, container.end_byte, "")


def _write_opening(tag: Node, edits: SourceEdits) -> None:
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


def _write_children(element: Node, edits: SourceEdits) -> None:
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
    edits = SourceEdits(source)
    for node in walk(parse(source, path)):
        if node.type == "enum_declaration" and not (node.parent and node.parent.type == "ambient_declaration"):
            _write_enum(node, edits)
        elif node.type == "method_definition" and text_of(node.child_by_field_name("name")) == "constructor":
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
