"""The names that a TypeScript or JavaScript file exports, without running it."""

import re

from studio.loading.javascript import parse, text_of, walk

_COMMON_JS = re.compile(r"(?:module\.)?exports(?:\.([\w$]+))?")
_DEFINING = ("variable_declarator", "function_declaration")


def exported_names(source: str, path: str) -> dict[str, int]:
    """Each with its line."""
    names: dict[str, int] = {}
    for node in walk(parse(source, path)):
        found = []
        if node.type == "export_specifier":
            found = [text_of(node.child_by_field_name("alias") or node.child_by_field_name("name"))]
        elif node.type == "export_statement" and any(child.type == "default" for child in node.children):
            found = ["default"]
        elif node.type == "export_statement" and (declaration := node.child_by_field_name("declaration")):
            parts = [each for each in (declaration, *declaration.named_children) if each.type in _DEFINING]
            found = [text_of(each.child_by_field_name("name")) for each in parts]
        elif node.type == "assignment_expression" and (match := _COMMON_JS.fullmatch(text_of(node.children[0]))):
            members = node.children[-1].named_children if node.children[-1].type == "object" else []
            keys = [each.child_by_field_name("key") or each.child_by_field_name("name") or each for each in members]
            found = [match[1]] if match[1] else [text_of(key) for key in keys]
        names |= dict.fromkeys(found, node.start_point.row + 1)
    return names
