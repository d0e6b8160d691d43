"""YAML as a person would write it: short things on one line, prose as blocks, lists indented.

PyYAML's emitter in Python is too slow for an import, and that in C can neither indent lists nor keep emoji.
"""

import re
from functools import lru_cache
from typing import Any

import yaml

from studio.domain.scalars import Bare, plain
from studio.domain.values import Json, dumps, encode
from studio.loading.yaml_values import read_bare

_ONE_LINE = 88
_LONGEST_KEY = 122
"""A longer one is marked with `?`, since a parser looks only so far for a key's colon."""
_ALWAYS_BLOCK = {"turns", "inputs", "script", "patterns", "mockTools", "tools", "agent", "responses", "gates"}
_ALWAYS_BLOCK |= {"conversation"}  # A label's.
_KEYS_OF_BLOCK_ITEMS = {"input", "when", "response", "responses", "text", "toolCalls"}
_implicit_tag: Any = yaml.resolver.Resolver().resolve
_TEXT_TAG = "tag:yaml.org,2002:str"
_UNPRINTABLE = r"\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff\U0010ffff"
_NEEDS_AN_ESCAPE = re.compile(f"[{_UNPRINTABLE}]")
_ESCAPED_IN_QUOTES = re.compile(rf'[{_UNPRINTABLE}\n"\\\U00010000-\U0010ffff]')
_NICER_IN_SINGLE_QUOTES = re.compile('["\U00010000-\U0010ffff]')
_OPENS_AS_SYNTAX = re.compile(r"""[ #,\[\]{}&*!|>'"%@`]|[?:-]( |$)|---|\.\.\.""")
_SYNTAX_IN_A_LINE = re.compile(r"[,:?\[\]{}]")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")


class Anchored(dict[str, Json]):
    """A mapping that is written out where it first stands in a block, and as an alias wherever it stands again."""

    def __init__(self, name: str, value: dict[str, Json]) -> None:
        super().__init__(value)
        self.name = name


class _LineMapping(dict[str, Json]):
    """A mapping that is written on one line, however long."""


class _LineList(list[Json]):
    """A list that is written on one line, however long."""


def _on_one_line(value: Json) -> Json:
    if isinstance(value, dict):
        return _LineMapping(value)
    return _LineList(value) if isinstance(value, list) else value


def one_line_for_each_item(value: Json) -> Json:
    """The same value, marked so that `to_yaml` gives bulky data few lines."""
    if isinstance(value, dict):
        return {key: _on_one_line(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_on_one_line(child) for child in value]
    return value


def _escape(match: re.Match[str]) -> str:
    if letter := yaml.emitter.Emitter.ESCAPE_REPLACEMENTS.get(match[0]):
        return f"\\{letter}"
    code = ord(match[0])
    if code <= 0xFF:
        return f"\\x{code:02X}"
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _can_stand_bare(text: str) -> bool:
    """Whether the studio, and any reader of YAML 1.1, would read the same text back."""
    if _OPENS_AS_SYNTAX.match(text) or text.endswith((" ", ":")) or ": " in text or " #" in text:
        return False
    return isinstance(read_bare(text), str) and _implicit_tag(yaml.ScalarNode, text, (True, False)) == _TEXT_TAG


def _text(text: str, is_in_flow: bool) -> str:
    """On one line, in quotes if it needs them."""
    if "\n" not in text and not text.isspace() and not _NEEDS_AN_ESCAPE.search(text):
        if _can_stand_bare(text) and not (is_in_flow and _SYNTAX_IN_A_LINE.search(text)):
            return text
        if _NICER_IN_SINGLE_QUOTES.search(text):
            return "'" + text.replace("'", "''") + "'"
    return '"' + _ESCAPED_IN_QUOTES.sub(_escape, text) + '"'


_short_text = lru_cache(maxsize=4096)(_text)
"""Keys and short values come again and again."""


def _suits_a_block(text: str) -> bool:
    if "\n" not in text or text.endswith("\n\n") or text.isspace():
        return False
    if text.replace("\n", "").isprintable():
        return True
    return not (text.endswith(" ") or " \n" in text or _NEEDS_AN_ESCAPE.search(text))


def _text_block(text: str, indent: str) -> str:
    header = "|2" if text.startswith((" ", "\n")) else "|"
    if not text.endswith("\n"):
        header += "-"
    lines = [indent + line if line else "" for line in text.removesuffix("\n").split("\n")]
    return "\n".join([header, *lines])


def _flow(value: Json) -> str:
    """Any value on one line."""
    if isinstance(value, str):
        return _short_text(value, True) if len(value) < _ONE_LINE else _text(value, True)
    if isinstance(value, dict):
        entries = []
        for key, child in value.items():
            if len(key) > _LONGEST_KEY:
                entries.append(f"? {_text(key, True)} : {_flow(child)}")
            else:
                entries.append(f"{_short_text(key, True)}: {_flow(child)}")
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return value.text if isinstance(value, Bare) else encode(value).decode()


def _is_block(value: Json, prefers_block: bool) -> bool:
    """Whether a mapping or a list gets a line for each item."""
    if not value or isinstance(value, _LineMapping | _LineList):
        return False
    if prefers_block:
        return True
    text = dumps(plain(value))
    return len(text) > _ONE_LINE or "\\n" in text


def _is_block_entry(key: str, value: Json) -> bool:
    """Says whether a key's value reads best as a block. The commonest gate of an imported turn does not."""
    return key in _ALWAYS_BLOCK and not (key == "gates" and value == ["changedNothing"])


def _is_block_item(item: Json) -> bool:
    """Says whether a list's item looks like a check, a turn, a pattern or a reply, which read best as blocks."""
    if not isinstance(item, dict):
        return False
    return len(item) == 1 or not _KEYS_OF_BLOCK_ITEMS.isdisjoint(item)


@lru_cache(maxsize=4096)
def _is_simple_key(key: str) -> bool:
    return 0 < len(key) <= _LONGEST_KEY and not _LINE_BREAK.search(key)


class _BlockWriter:
    """Writes one document. Its methods give text whose first line is not indented, and whose last has no end."""

    def __init__(self) -> None:
        self._anchors: set[str] = set()

    def block(self, value: Json, indent: str) -> str:
        inner = indent + "  "
        if isinstance(value, list):
            lines = ["-" + self._child(item, inner, _is_block_item(item), " ") for item in value]
        else:
            lines = [self._entry(key, child, indent, inner) for key, child in value.items()]
        return f"\n{indent}".join(lines)

    def _entry(self, key: str, value: Json, indent: str, inner: str) -> str:
        prefers_block = _is_block_entry(key, value)
        if _is_simple_key(key):
            return _short_text(key, False) + ":" + self._child(value, inner, prefers_block, "\n" + inner)
        return f"?{self._child(key, inner, False, ' ')}\n{indent}:{self._child(value, inner, prefers_block, ' ')}"

    def _child(self, value: Json, indent: str, prefers_block: bool, before_block: str) -> str:
        """What follows a key's colon or an item's dash."""
        if isinstance(value, str):
            return " " + (_text_block(value, indent) if _suits_a_block(value) else _text(value, False))
        if isinstance(value, Anchored):
            if value.name in self._anchors:
                return f" *{value.name}"
            self._anchors.add(value.name)
            return f" &{value.name}" + self._child(dict(value), indent, False, "\n" + indent)
        if isinstance(value, dict | list) and _is_block(value, prefers_block):
            return before_block + self.block(value, indent)
        return " " + _flow(value)


def to_yaml(value: Json, *, flow: bool = False) -> str:
    """Writes a mapping or a list as a block that ends in a newline. With `flow`, writes any value on one line."""
    if flow:
        return _flow(value)
    if isinstance(value, dict | list) and _is_block(value, prefers_block=True):
        return _BlockWriter().block(value, "") + "\n"
    return _flow(value) + "\n"
