"""A project's TypeScript and JavaScript source, read without running it: what a file imports, defines and exports."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache

from tree_sitter import Node

from studio.loading.javascript import imported_names, named_functions, parse, text_of, walk
from studio.loading.sources import read_source, source_files

IS_CODE = re.compile(r".*\.[cm]?[jt]sx?")
_IS_THE_APPS = re.compile(rf"(?!.*\.(test|spec|d|min)\.){IS_CODE.pattern}")
_WRAPPERS = ("as_expression", "satisfies_expression", "parenthesized_expression", "await_expression")


def node_files(root: str, holding: re.Pattern[bytes] | None = None) -> list[str]:
    return source_files(root, holding, _IS_THE_APPS)


def field(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def bare(node: Node) -> Node:
    """Without `await`, brackets and types."""
    while node.type in _WRAPPERS:
        node = node.named_children[0]
    return node


def entries(table: Node) -> dict[str, Node]:
    """Of an object literal. A method or a shorthand is its own value."""
    found = {}
    for node in table.named_children if table.type == "object" else ():
        if value := node.child_by_field_name("value"):
            found[field(node, "key")] = bare(value)
        elif node.type in ("method_definition", "shorthand_property_identifier"):
            found[field(node, "name") or text_of(node)] = node
    return found


def names_in(node: Node) -> set[str]:
    return {text_of(each) for each in walk(node) if each.type.endswith("identifier")}


def declarations(statement: Node) -> Iterator[tuple[str, Node]]:
    for node in (statement, *statement.named_children):
        if node.type == "variable_declarator" and (value := node.child_by_field_name("value")):
            yield field(node, "name"), bare(value)
        elif node.type in ("function_declaration", "class_declaration"):
            yield field(node, "name"), node


class Source:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.root = parse(text, path)
        self.imports: dict[str, tuple[str, str]] = {}
        """By local name: the specifier, and the name there."""
        self.values: dict[str, Node] = {}
        """What is defined at the top level."""
        self.exports: dict[str, str] = {}
        """The local name of each."""
        for statement in self.root.named_children:
            self._take(statement)

    def _take(self, statement: Node) -> None:
        if statement.type == "import_statement":
            specifier = field(statement, "source")
            self.imports |= {local: (specifier, name) for local, name in imported_names(statement).items()}
        elif statement.type == "export_statement":
            self._take_export(statement)
        elif statement.type == "expression_statement":
            self._take_common_js(statement.named_children[0])
        else:
            for name, value in declarations(statement):
                self._take_declaration(name, value)

    def _take_declaration(self, name: str, value: Node) -> None:
        required = re.fullmatch(r"""require\(["'](.+)["']\)""", text_of(value))
        if not required:
            self.values[name] = value
            return
        for original, alias in re.findall(r"([\w$]+)(?:\s*:\s*([\w$]+))?", name):
            self.imports[alias or original] = (required[1], original if name.startswith("{") else "*")

    def _export(self, name: str, value: Node) -> None:
        is_a_name = value.type.endswith("identifier")
        self.exports[name] = text_of(value) if is_a_name else name
        if not is_a_name:
            self.values[name] = value

    def _take_export(self, statement: Node) -> None:
        is_default = any(child.type == "default" for child in statement.children)
        if declaration := statement.child_by_field_name("declaration"):
            for name, value in declarations(declaration):
                self.values[name] = value
                self.exports["default" if is_default else name] = name
        elif given := statement.child_by_field_name("value"):
            self._export("default", bare(given))
        elif not field(statement, "source"):
            listed = [node for node in walk(statement) if node.type == "export_specifier"]
            self.exports |= {field(node, "alias") or field(node, "name"): field(node, "name") for node in listed}

    def _take_common_js(self, assignment: Node) -> None:
        holder = re.fullmatch(r"(?:module\.)?exports(?:\.([\w$]+))?", field(assignment, "left"))
        value = assignment.child_by_field_name("right")
        if holder and value:
            for name, each in (({holder[1]: value}) if holder[1] else entries(value) or {"default": value}).items():
                self._export(name, each)

    def original(self, local: str) -> str:
        """The name that an import has in its own file."""
        name = self.imports.get(local, ("", local))[1]
        return local if name in ("default", "*") else name

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk(self.root))

    @cached_property
    def functions(self) -> dict[str, Node]:
        """Those that a tool's `function` can name."""
        found = list(named_functions(self.root))
        counts = Counter(name for name, _ in found)
        return {
            name: node
            for name, node in found
            if counts[name] == 1 and re.fullmatch(r"[\w$.-]+", name) and all(each.type != "*" for each in node.children)
        }


@lru_cache(maxsize=1024)
def _parsed(path: str, data: bytes) -> Source:
    return Source(path, data.decode("utf-8-sig", "replace"))


def source_at(path: str) -> Source:
    return _parsed(path, read_source(path))
