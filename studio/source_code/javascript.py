"""A project's TypeScript and JavaScript source: its syntax trees, and what a file imports, defines and exports."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from studio.source_code.conventions import MOST_FILES_REMEMBERED, read_source, source_files

FUNCTIONS = {"function_declaration", "function_expression", "arrow_function", "method_definition"}
GENERATORS = {"generator_function_declaration", "generator_function"}
_NAMING = {
    "variable_declarator": "name",
    "pair": "key",
    "public_field_definition": "name",
    "assignment_expression": "left",
}

IS_CODE = re.compile(r".*\.[cm]?[jt]sx?")
_IS_THE_APPS = re.compile(rf"(?!.*\.(test|spec|d|min)\.){IS_CODE.pattern}")
_WRAPPERS = ("as_expression", "satisfies_expression", "parenthesized_expression", "await_expression")

_COMMON_JS = re.compile(r"(?:module\.)?exports(?:\.([\w$]+))?")
_DEFINING = ("variable_declarator", "function_declaration")


@cache
def language(has_jsx: bool) -> Language:
    return Language(tree_sitter_typescript.language_tsx() if has_jsx else tree_sitter_typescript.language_typescript())


def parse(source: str, path: str = "") -> Node:
    return Parser(language(path.endswith("x"))).parse(source.encode()).root_node


def text_of(node: Node | None) -> str:
    """Without the quotes of a string."""
    text = (node.text or b"").decode() if node else ""
    return text[1:-1] if node and node.type == "string" else text


def field_text(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        found = waiting.pop()
        yield found
        waiting += reversed(found.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def imported_names(statement: Node) -> dict[str, str]:
    names = {}
    for node in walk(statement):
        if node.type == "import_specifier":
            name = node.child_by_field_name("name")
            names[text_of(node.child_by_field_name("alias") or name)] = text_of(name)
        elif node.type == "identifier" and node.parent and node.parent.type in ("import_clause", "namespace_import"):
            names[text_of(node)] = "default" if node.parent.type == "import_clause" else "*"
    return names


def _own_name(node: Node) -> str:
    if node.type == "object" and node.parent and node.parent.type == "array":  # `[{name: "ship", run() {…}}]`
        names = [each.child_by_field_name("value") for each in node.named_children if _own_name(each) == "name"]
        return next((text_of(name) for name in names if name and name.type == "string"), "")
    if node.type in _NAMING:
        return field_text(node, _NAMING[node.type]).removeprefix("module.").removeprefix("exports.")
    if node.type in (
        "function_declaration",
        "generator_function_declaration",
        "method_definition",
        "class_declaration",
    ):
        return field_text(node, "name")
    return ""


def named_functions(root: Node) -> Iterator[tuple[str, Node]]:
    """Each function with its dotted name, such as `ship`, `Shop.ship` or `handlers.ship`.

    One that is passed to a wrapper, as in `const ship = withRetries(async () => …)`, has the name of the result.
    """
    for node in walk(root):
        if node.type not in FUNCTIONS | GENERATORS:
            continue
        holders = []
        for holder in (node, *ancestors(node)):
            if _own_name(holder):
                holders.append(holder)
            elif not holders and holder != node and holder.type in FUNCTIONS | {"statement_block"}:
                break  # It is a callback inside another function.
        if name := ".".join(map(_own_name, reversed(holders))).removeprefix("exports."):
            yield name, node


def node_files(root: str, holding: re.Pattern[bytes] | None = None) -> list[str]:
    return source_files(root, holding, _IS_THE_APPS)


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
            found[field_text(node, "key")] = bare(value)
        elif node.type in ("method_definition", "shorthand_property_identifier"):
            found[field_text(node, "name") or text_of(node)] = node
    return found


def names_in(node: Node) -> set[str]:
    return {text_of(each) for each in walk(node) if each.type.endswith("identifier")}


def declarations(statement: Node) -> Iterator[tuple[str, Node]]:
    for node in (statement, *statement.named_children):
        if node.type == "variable_declarator" and (value := node.child_by_field_name("value")):
            yield field_text(node, "name"), bare(value)
        elif node.type in ("function_declaration", "class_declaration"):
            yield field_text(node, "name"), node


class JavaScriptFile:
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
            specifier = field_text(statement, "source")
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
        elif not field_text(statement, "source"):
            listed = [node for node in walk(statement) if node.type == "export_specifier"]
            self.exports |= {
                field_text(node, "alias") or field_text(node, "name"): field_text(node, "name") for node in listed
            }

    def _take_common_js(self, assignment: Node) -> None:
        holder = _COMMON_JS.fullmatch(field_text(assignment, "left"))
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
def _parsed(path: str, data: bytes) -> JavaScriptFile:
    return JavaScriptFile(path, data.decode("utf-8-sig", "replace"))


def source_at(path: str) -> JavaScriptFile:
    return _parsed(path, read_source(path))


@lru_cache(maxsize=MOST_FILES_REMEMBERED)
def exported_names(source: str, path: str) -> dict[str, int]:
    """Each with its line. Unlike `JavaScriptFile.exports`, it has those that are passed on, and no classes."""
    names: dict[str, int] = {}
    for node in walk(parse(source, path)):
        found = []
        if node.type == "export_specifier":
            found = [text_of(node.child_by_field_name("alias") or node.child_by_field_name("name"))]
        elif node.type == "export_statement" and any(child.type == "default" for child in node.children):
            found = ["default"]
        elif node.type == "export_statement" and (declaration := node.child_by_field_name("declaration")):
            parts = [each for each in (declaration, *declaration.named_children) if each.type in _DEFINING]
            found = [field_text(each, "name") for each in parts]
        elif node.type == "assignment_expression" and (match := _COMMON_JS.fullmatch(text_of(node.children[0]))):
            members = node.children[-1].named_children if node.children[-1].type == "object" else []
            keys = [each.child_by_field_name("key") or each.child_by_field_name("name") or each for each in members]
            found = [match[1]] if match[1] else [text_of(key) for key in keys]
        names |= dict.fromkeys(found, node.start_point.row + 1)
    return names
