"""YAML as a person would write it: short things on one line, prose as blocks, lists indented."""

import re
from functools import lru_cache
from io import StringIO
from typing import Any

import yaml

from studio.domain.scalars import Bare, plain
from studio.domain.values import Json, dumps
from studio.loading.yaml_values import read_bare

_ONE_LINE = 88
_ALWAYS_BLOCK = {"turns", "inputs", "script", "patterns", "mockTools", "tools", "agent", "responses", "gates"}
_ALWAYS_BLOCK |= {"conversation"}  # A label's.
_KEYS_OF_BLOCK_ITEMS = {"input", "when", "response", "responses", "text", "toolCalls"}
_implicit_tag: Any = yaml.resolver.Resolver().resolve
_ODD_BREAKS = re.compile("[\r\x85\u2028\u2029]")
_ESCAPED_IN_QUOTES = re.compile('["\U00010000-\U0010ffff]')
_TEXT_TAG = "tag:yaml.org,2002:str"
_WORDS = re.compile("[A-Za-z0-9_]+(?:[ .'/-]{1,2}[A-Za-z0-9_]+)*")
_analyze_shape = lru_cache(maxsize=4096)(yaml.SafeDumper(StringIO(), allow_unicode=True).analyze_scalar)


@lru_cache(maxsize=4096)
def _analyze(text: str) -> Any:
    """The styles that a text may have. PyYAML looks at each character, so it gets one letter for a run of words."""
    shape = _analyze_shape(_WORDS.sub("a", text))
    return yaml.emitter.ScalarAnalysis(**vars(shape) | {"scalar": text})


class Anchored(dict[str, Json]):
    """A mapping that is written out where it first stands, and as an alias wherever it stands again."""

    def __init__(self, name: str, value: dict[str, Json]) -> None:
        super().__init__(value)
        self.node = _node(value, flow=None)
        vars(self.node)["anchor"] = name


class _LineMapping(dict[str, Json]):
    """A mapping that is written on one line, however long."""


class _LineList(list[Json]):
    """A list that is written on one line, however long."""


class _Written(str):
    """YAML that is ready, and goes out as it is."""


@lru_cache(maxsize=16384, typed=True)
def _flow_scalar(value: Json) -> str:
    node = _scalar(value)
    is_plain = node.style is None and node.tag == _implicit_tag(yaml.ScalarNode, node.value, (True, False))
    if is_plain and _analyze(node.value).allow_flow_plain:
        return str(node.value)
    return to_yaml(value, flow=True)


def _flow_text(value: Json) -> str:
    """What `to_yaml` gives with `flow`, but several times quicker for data that repeats its keys and values."""
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow_text, value)) + "]"
    if not isinstance(value, dict):
        return _flow_scalar(value) if value != 0 else dumps(value)  # The cache cannot tell 0.0 from -0.0.
    if any(len(key) > _ONE_LINE for key in value):  # A long key needs a form of its own.
        return to_yaml(dict(value), flow=True)
    return "{" + ", ".join([f"{_flow_scalar(key)}: {_flow_text(child)}" for key, child in value.items()]) + "}"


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


class _Dumper(yaml.SafeDumper):
    """Indents lists under their key, and prefers blocks and double quotes for text."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def analyze_scalar(self, scalar: str) -> Any:
        return _analyze("word" if isinstance(scalar, _Written) else scalar)

    def process_scalar(self) -> None:
        event: Any = self.event
        if isinstance(event.value, _Written):
            self.write_indicator(event.value, need_whitespace=True)
            self.analysis = None
            self.style = None
        else:
            super().process_scalar()

    def write_plain(self, text: str, split: bool = True) -> None:
        """In one piece, since no line is ever folded."""
        self.write_indicator(text, need_whitespace=True)

    def prepare_tag(self, tag: str) -> str:
        """PyYAML escapes the tag of every key only to count its length, and all tags here are standard ones."""
        return tag.replace("tag:yaml.org,2002:", "!!")

    def generate_anchor(self, node: Any) -> str:
        return str(node.anchor)

    def choose_scalar_style(self) -> str:
        event: Any = self.event
        style: str = super().choose_scalar_style()
        # PyYAML gives up on a block when a line ends in a space, though YAML keeps it.
        if event.style == "|" and not self.flow_level and not self.simple_key_context:
            if event.value.replace("\n", "").isprintable():
                return "|"
            return style
        if style == "'" and ("\n" in event.value or not _ESCAPED_IN_QUOTES.search(event.value)):
            return '"'
        return style


def _scalar(value: Json) -> yaml.ScalarNode:
    """Makes the node of a scalar, quoting any text that would be read back as something else."""
    if not isinstance(value, str):
        text = value.text if isinstance(value, Bare) else dumps(value)
        tag: str = _implicit_tag(yaml.ScalarNode, text, (True, False))
        return yaml.ScalarNode(tag, text)
    style = None
    if _ODD_BREAKS.search(value) or value.endswith("\n\n") or value.isspace():
        style = '"'
    elif "\n" in value:
        style = "|"
    elif value == "<<" or not isinstance(read_bare(value), str):
        style = '"'
    return yaml.ScalarNode(_TEXT_TAG, value, style=style)


def _written(value: Json) -> yaml.Node:
    return yaml.ScalarNode(_TEXT_TAG, _Written(_flow_text(value)))


def _holds_anchor(value: Json) -> bool:
    if isinstance(value, dict):
        return isinstance(value, Anchored) or any(map(_holds_anchor, value.values()))
    return isinstance(value, list) and any(map(_holds_anchor, value))


def _node(value: Json, flow: bool | None) -> yaml.Node:
    """Makes the node of a value: on one line for `flow` True, as a block for False, and by its length for None."""
    if not isinstance(value, dict | list):
        return _scalar(value)
    if isinstance(value, Anchored):
        return value.node
    if isinstance(value, _LineMapping | _LineList):
        return _written(value)
    if flow is None:
        text = dumps(plain(value))
        flow = len(text) <= _ONE_LINE and "\\n" not in text
        if flow and not _holds_anchor(value):
            return _written(value)
    if isinstance(value, list):
        items = [_child_node(item, flow, _is_block_item(item)) for item in value]
        return yaml.SequenceNode("tag:yaml.org,2002:seq", items, flow_style=flow)
    pairs = [(_scalar(key), _child_node(child, flow, _is_block_entry(key, child))) for key, child in value.items()]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=flow)


def _child_node(value: Json, is_inside_flow: bool, prefers_block: bool) -> yaml.Node:
    if is_inside_flow:
        return _node(value, flow=True)
    if prefers_block:
        return _node(value, flow=False)
    return _node(value, flow=None)


def _is_block_entry(key: str, value: Json) -> bool:
    """Says whether a key's value reads best as a block. The commonest gate of an imported turn does not."""
    if key == "gates" and value == ["changedNothing"]:
        return False
    return key in _ALWAYS_BLOCK and bool(value)


def _is_block_item(item: Json) -> bool:
    """Says whether a list's item looks like a check, a turn, a pattern or a reply, which read best as blocks."""
    if not isinstance(item, dict):
        return False
    return len(item) == 1 or not _KEYS_OF_BLOCK_ITEMS.isdisjoint(item)


def to_yaml(value: Json, *, flow: bool = False) -> str:
    """Writes a mapping or a list as a block that ends in a newline. With `flow`, writes any value on one line."""
    if flow:
        # Inside a list, a scalar is quoted as one line needs it. The brackets then come off.
        return _serialize(_node([value], flow=True)).rstrip("\n")[1:-1]
    return _serialize(_node(value, flow=False))


def _serialize(node: yaml.Node) -> str:
    text: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=2**30)
    return text
