"""What may be typed next in a fixture, a suite.yaml or a studio.yaml, going by its schema and by those of the tools."""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from studio.checks.registry import CHECKS
from studio.domain.problems import StudioError
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.domain.values import Json, as_text
from studio.editing.yaml_writing import to_yaml
from studio.features.scaffold.editor_schemas import editor_schema
from studio.loading.discovery import PROJECT_FILE, SUITE_FILE
from studio.session.current import load_file, private_loader
from studio.session.session import Session

Slot = Literal["line", "item", "value", "flow key", "flow item"]
"""Where a word starts: on a line of its own, or after `- `, `key: `, `{` or `[`."""
Completion = tuple[str, str, str]
"""A name, the text to insert and a description. A class would make the UI import this module."""

_KINDS = {SUITE_FILE: "suite", PROJECT_FILE: "studio"}
_BLANK_FIXTURE = "input: Hello\nscript: [{text: Hello}]\n"
_DEEPEST_FIELD = 3
_CALL = r"(trajectory|madeCalls)(/calls)?/-"
_TOOL_NAME = re.compile(
    rf".*/((calledTool|didNotCall|toolCalls/-|{_CALL})(/name)?|toolOrder(/names)?/-|passthrough/-)",
)
_TOOL_KEYS = re.compile(r"/mockTools|/(agent|variants/[^/]+)/tools")
_CONDITIONS = re.compile(rf"/mockTools/[^/]+/patterns/-/(when|closestTo)|.*/(mustIncludeParams|{_CALL}/args)")
_RESULT = re.compile(r"/mockTools/[^/]+(/default|/response|/patterns/-/(response|responses/-|template))?")


class _Node(NamedTuple):
    """A part of a schema. `root` is what its references point into."""

    root: Schema
    part: Json


@cache
def _file_schema(kind: str) -> Schema:
    return Schema(editor_schema(kind))


def _whole(schema: Schema | None) -> list[_Node]:
    return [_Node(schema, schema.standard)] if schema else []


def _forms(nodes: Sequence[_Node]) -> list[_Node]:
    """Every branch that a value may take, each once, since a schema may refer to itself."""
    found: dict[int, _Node] = {}
    waiting = list(nodes)
    while waiting:
        root, part = waiting.pop(0)
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = _Node(root, part)
            branches = [each for word in ("allOf", "anyOf", "oneOf") for each in part.get(word, ())]
            waiting[:0] = [_Node(root, each) for each in (root.resolve(part), *branches)]
    return list(found.values())


def _below(nodes: Sequence[_Node], step: str) -> list[_Node]:
    if step == "-":
        return [_Node(root, form.get("items")) for root, form in _forms(nodes)]
    return [
        _Node(root, form.get("properties", {}).get(step, form.get("additionalProperties")))
        for root, form in _forms(nodes)
    ]


def _keys(nodes: Sequence[_Node]) -> list[str]:
    return list(dict.fromkeys(key for _, form in _forms(nodes) for key in form.get("properties", ())))


def _values(nodes: Sequence[_Node]) -> Iterator[tuple[Json, str]]:
    """The values that are listed, each with its description."""
    for _, form in _forms(nodes):
        if "const" in form:
            yield form["const"], form.get("description", "")
        listed = form.get("enum", [True, False] if form.get("type") == "boolean" else [])
        if listed == [True, False, "yes", "no"]:
            listed = [True, False]
        yield from ((value, "") for value in listed)


def _description(nodes: Sequence[_Node]) -> str:
    return next((text for _, form in _forms(nodes) if (text := form.get("description"))), "")


def _field_description(nodes: Sequence[_Node]) -> str:
    """A tool's field that has none is described by its values or its type."""
    values = ", ".join(as_text(value) for value, _ in _values(nodes))
    types = [form["type"] for _, form in _forms(nodes) if isinstance(form.get("type"), str)]
    return _description(nodes) or values or " or ".join(types)


def _fields(nodes: Sequence[_Node], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, list[_Node]]]:
    """By the dotted paths that conditions take."""
    for key in _keys(nodes):
        field = _below(nodes, key)
        yield prefix + key, field
        if depth < _DEEPEST_FIELD:
            yield from _fields(field, f"{prefix}{key}.", depth + 1)


def _one_of(descriptions: dict[str, str]) -> Json:
    return {"anyOf": [{"const": name, "description": text} for name, text in descriptions.items()]}


def _conditions(fields: dict[str, list[_Node]]) -> Json:
    """The schema of conditions on these fields, or of a list of their names."""
    descriptions = {name: _field_description(field) for name, field in fields.items()}
    properties = {}
    for name, field in fields.items():
        values = {"enum": [value for value, _ in _values(field)]}
        operators = {"equals": values, "not": values, "oneOf": {"items": values}}
        properties[name] = values | {"description": descriptions[name], "properties": operators}
    return {"properties": properties, "items": _one_of(descriptions)}


def _from_tools(root: Schema, path: str, tools: dict[str, Tool], tool: Tool) -> list[_Node]:
    """What the tools add to the file's own schema at `path`. `tool` is the one that this part of the file is about."""
    if _TOOL_NAME.fullmatch(path):
        return [_Node(root, _one_of({name: each.description for name, each in tools.items()}))]
    if _TOOL_KEYS.fullmatch(path):
        return [_Node(root, {"properties": {name: {"description": each.description} for name, each in tools.items()}})]
    if _CONDITIONS.fullmatch(path):
        conditions = _conditions(dict(_fields(_whole(tool.input_schema))))
        if not path.endswith("/mustIncludeParams"):
            del conditions["items"]
        return [_Node(root, conditions)]
    if _RESULT.fullmatch(path):
        return _whole(tool.output_schema)
    if path == "/script/-/toolCalls/-/args":
        return _whole(tool.input_schema)
    if path == "/script/-/when":
        results = [field for name, each in tools.items() for field in _fields(_whole(each.output_schema), f"{name}.")]
        return [_Node(root, {"properties": _conditions(dict(results))["properties"]})]
    return []


def _written(value: Json) -> str:
    return to_yaml(value, flow=True).strip()


def _completions(nodes: Sequence[_Node], slot: Slot, taken: Collection[str]) -> list[Completion]:
    keys = _keys(nodes)
    if slot == "line" and not keys and (items := _below(nodes, "-")):
        return [(name, f"- {text}", about) for name, text, about in _completions(items, "item", ())]
    if CHECKS.keys() <= set(keys) and CHECKS.keys() & taken:  # An entry holds one check.
        keys = [key for key in keys if key not in CHECKS]
    found: dict[str, Completion] = {}
    if slot != "value":
        brace = "{" if slot == "flow item" else ""
        for key in keys:
            if key not in taken:
                found[key] = key, f"{brace}{_written(key)}: ", _description(_below(nodes, key))
    if slot in ("item", "value", "flow item"):
        for value, about in _values(nodes):
            name = as_text(value)
            found[name] = name, _written(value), found[name][2] if name in found else about
    return list(found.values())


class Completing:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._declared: dict[str, dict[str, Tool]] = {}
        """By suite: its tools when it last loaded."""
        self._loaded_for: object = None
        self._loading = asyncio.Lock()

    async def at(
        self, key: str, file: str, path: Sequence[str], slot: Slot, taken: Collection[str], named: str
    ) -> list[Completion]:
        """`path` has `-` for an item of a list. `taken` are the keys beside the word, `named` the nearest `name`."""
        case = self._session.cases.get(key)
        is_fixture = "fixtures" in Path(file).parts or (case and case.file.path == file)
        kind = _KINDS.get(Path(file).name, "fixture" if is_fixture else None)
        if not kind:
            return []
        tools = await self._tools(key) if case else {}
        if len(path) > 1 and path[0] == "mockTools":
            named = path[1]
        root = _file_schema(kind)
        nodes = _whole(root)
        walked = ""
        for step in path:
            walked += "/" + step.replace("/", " ")
            nodes = _from_tools(root, walked, tools, tools.get(named, Tool(named))) + _below(nodes, step)
        return _completions(nodes, slot, taken)

    async def _tools(self, key: str) -> dict[str, Tool]:
        """Those of the case's suite, and those that the agent's own code offered in any of its fixtures."""
        session = self._session
        file = session.cases[key].file
        async with self._loading:
            latest = key, session.results.get(key)  # A change to the suite brings a new result.
            if latest != self._loaded_for:
                self._loaded_for = latest
                # The fixture itself may be broken, which is often why it is being edited.
                async with private_loader(session, {file.path: _BLANK_FIXTURE}, variants=[]) as loader:
                    with suppress(StudioError, IndexError):
                        self._declared[file.suite] = (await load_file(loader, file))[0].suite.tools
        offered: dict[str, Tool] = {}
        for other, offer in session.runner.offers.items():
            if other in session.cases and session.cases[other].file.suite == file.suite:
                offered |= offer.tools
        tools = offered | self._declared.get(file.suite, {})
        for name, tool in offered.items():
            declared = tools[name]
            description = declared.description or tool.description
            tools[name] = Tool(name, description, tool.input_schema or declared.input_schema, declared.output_schema)
        return tools
