"""YAML text to JSON values, within limits, and the line of each value.

Built on the parser's events: PyYAML's own constructors guess dates and booleans, take duplicate keys in silence,
and bound neither nesting nor anchors. Lines are worked out on demand: keeping nodes would triple the time to load.
"""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingNode,
    MappingStartEvent,
    Node,
    ScalarEvent,
    SequenceNode,
    SequenceStartEvent,
)

from studio.domain import limits
from studio.domain.problems import KeyPath, Problem, StudioError
from studio.domain.scalars import Bare
from studio.domain.values import Json, too_deep

_WORDS: dict[str, Json] = {"": None, "true": True, "false": False}
_WORDS |= {text: Bare(None, text) for text in ("null", "Null", "NULL", "~")}
_WORDS |= {text: Bare(text.lower() == "true", text) for text in ("True", "TRUE", "False", "FALSE")}
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]+)?").fullmatch
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
_DEEPEST_TABLE = 2


def read_bare(text: str) -> Json:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "-.0123456789":
        return text
    match = _NUMBER(text)
    if not match:
        return text
    if text == "-0":
        return Bare(0, text)
    if not match.lastindex:  # It has neither a fraction nor an exponent.
        return int(text)
    number = float(text)
    if not math.isfinite(number):
        return text
    return Bare(number, text)


class _YamlRefusal(Exception):
    """YAML that parses but that the studio does not take, with its line."""

    def __init__(self, message: str, event: Any) -> None:
        super().__init__(message)
        self.line: int = event.start_mark.line + 1


class _Builder:
    """Builds one document's value, and counts its size as if every alias were written out."""

    def __init__(self, text: str) -> None:
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[Json, int, int] | None] = {}
        """Each anchor's value, and how many values and characters it holds. None while it is being built."""
        self._values = 0
        self._characters = 0
        self.item_lines: dict[int, list[int]] = {}

    def document(self) -> Json:
        self._next()
        start = self._next()
        if type(start) is not DocumentStartEvent:
            return None
        value = self._value(self._next(), 0)
        self._next()
        following = self._next()
        if type(following) is DocumentStartEvent:
            raise _YamlRefusal("a second YAML document starts here; a file holds one", following)
        if self._anchors and too_deep(value):
            raise _YamlRefusal(f"anchors nest values more than {limits.NESTING} levels deep", start)
        return value

    def _value(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event)
        if event.tag and (kind is not ScalarEvent or event.tag not in _STRING_TAGS):
            raise _YamlRefusal("YAML tags are not supported. Put text that starts with `!` in quotes", event)
        if anchor := event.anchor:
            self._anchors[anchor] = None
            values_before = self._values
            characters_before = self._characters
        self._values += 1
        if kind is ScalarEvent:
            value = event.value if event.style or event.tag else read_bare(event.value)
            self._characters += len(event.value)
        elif depth >= limits.NESTING:
            raise _YamlRefusal(f"values are nested more than {limits.NESTING} levels deep", event)
        elif self._values > limits.EXPANDED_VALUES:
            raise _YamlRefusal(f"the file holds more than {limits.EXPANDED_VALUES:,} values", event)
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._sequence(depth + 1)
        if anchor:
            self._anchors[anchor] = (value, self._values - values_before, self._characters - characters_before)
        return value

    def _alias(self, event: Any) -> Json:
        if event.anchor not in self._anchors:
            raise _YamlRefusal(
                f"no anchor `&{event.anchor}` comes before this. Put text that starts with `*` in quotes", event
            )
        anchored = self._anchors[event.anchor]
        if anchored is None:
            raise _YamlRefusal(f"the anchor `&{event.anchor}` refers to itself", event)
        value, values, characters = anchored
        self._values += values
        self._characters += characters
        if self._values > limits.EXPANDED_VALUES or self._characters > limits.EXPANDED_CHARACTERS:
            size = f"{limits.EXPANDED_VALUES:,} values or {limits.EXPANDED_CHARACTERS // 2**20} MB"
            raise _YamlRefusal(f"anchors expand past the limit of {size}", event)
        return value

    def _sequence(self, depth: int) -> list[Json]:
        items: list[Json] = []
        is_located = depth <= _DEEPEST_TABLE
        lines: list[int] = []
        if is_located:
            self.item_lines[id(items)] = lines
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if is_located:
                lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Json]:
        mapping: dict[str, Json] = {}
        inherited: dict[str, Json] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) in (MappingStartEvent, SequenceStartEvent, AliasEvent):
                raise _YamlRefusal("a key must be text. Put text that starts with `{` or `[` in quotes", event)
            key = event.value
            if event.anchor:
                self._value(event, depth)
            if key in mapping or (key == "<<" and inherited):
                raise _YamlRefusal(f"duplicate key `{key}`", event)
            self._characters += len(key)
            value = self._value(self._next(), depth)
            if key != "<<" or event.style:
                mapping[key] = value
                continue
            bases = value if isinstance(value, list) else [value]
            for base in bases:
                if not isinstance(base, dict):
                    raise _YamlRefusal("`<<` takes a mapping or a list of mappings", event)
                inherited |= {name: child for name, child in base.items() if name not in inherited}
        if inherited:
            return inherited | mapping
        return mapping


class Located(NamedTuple):
    """The value of a YAML text, and the lines of the items of each list that could be a table, by the list's `id`."""

    value: Json
    item_lines: dict[int, list[int]]


def parse_yaml(text: str, file: str) -> Json:
    """The value of a YAML text. Raises StudioError, with `file` and a line."""
    return parse_located(text, file).value


def parse_located(text: str, file: str) -> Located:
    try:
        builder = _Builder(text)
        return Located(builder.document(), builder.item_lines)
    except _YamlRefusal as refusal:
        problem = Problem(str(refusal), file, refusal.line)
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error, text, file)
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        problem = Problem("YAML does not allow a control character here. Escape it, in double quotes", file, line)
    raise StudioError(problem)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    """Rewords a syntax error for the common slips. PyYAML tells its errors apart only by their text."""
    lines = text.rstrip("\n").split("\n")
    line = error.problem_mark.line if error.problem_mark else 0
    start = error.context_mark.line if error.context_mark else line
    if line >= len(lines) or "simple key" in (error.context or ""):
        line = min(start, len(lines) - 1)
    indentation = re.match(r"[\s-]*", lines[line])
    if indentation and "\t" in indentation[0]:
        return Problem("a tab indents this line; YAML takes only spaces", file, line + 1)
    if indentation and "\xa0" in indentation[0]:
        return Problem("a no-break space indents this line; YAML takes only plain spaces", file, line + 1)
    for suspect in (line - 1, line):
        if re.match(r"[\s-]*\w+:\xa0", lines[suspect]):
            message = "a no-break space follows the colon; YAML takes only a plain space"
            return Problem(message, file, max(suspect, 0) + 1)
    message = f"not valid YAML: {error.problem}"
    if "Unicode character escape" in message:
        message += ". Write the character itself, or as \\U0001F600, not as a pair"
    elif error.context:
        message += f" {error.context}"
        if start != line:
            message += f" that starts on line {start + 1}"
    elif "mapping values" in message:
        message += ". Check the indentation, and put text that holds `: ` in quotes"
    return Problem(message, file, line + 1)


@lru_cache(maxsize=4)
def compose(text: str) -> Node | None:
    """The tree of nodes of a YAML text, or None if it is empty or not valid."""
    try:
        parse_yaml(text, "")  # The composer recurses in C, so the limits come first.
        node: Node | None = yaml.compose(text, yaml.CBaseLoader)
    except (StudioError, yaml.YAMLError):
        return None
    return node


def child(node: Node, key: str | int) -> tuple[Node, Node] | None:
    """The node that starts an entry (its key, or the item itself), and its value. Follows `<<`."""
    if isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    if not isinstance(node, MappingNode):
        return None
    entries = {name.value: (name, value) for name, value in node.value}
    if key in entries or "<<" not in entries:
        return entries.get(key)
    merged = entries["<<"][1]
    bases = merged.value if isinstance(merged, SequenceNode) else [merged]
    for base in bases:
        if inherited := child(base, key):
            return inherited
    return None


def line_of(text: str, path: KeyPath) -> int:
    """The line of `path`. Keys that are not written out, as in shorthands, are passed over."""
    node = compose(text)
    if node is None:
        return 1
    line = 1
    for key in path:
        if entry := child(node, key):
            start, node = entry
            line = start.start_mark.line + 1
    return line
