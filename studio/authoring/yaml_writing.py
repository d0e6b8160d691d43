"""YAML as a person would write it: short things on one line, prose as blocks, lists indented."""

import re
from typing import Any

import yaml

from studio.domain.scalars import Bare, plain
from studio.domain.values import Json, dumps
from studio.loading.yaml_values import read_bare

_ONE_LINE = 88
_ALWAYS_BLOCK = {"turns", "inputs", "script", "patterns", "mockTools", "tools", "agent", "responses", "gates"}
_implicit_tag: Any = yaml.resolver.Resolver().resolve
_ODD_BREAKS = re.compile("[\r\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def choose_scalar_style(self) -> str:
        event: Any = self.event
        style: str = super().choose_scalar_style()
        # PyYAML gives up on a block when a line ends in a space, though YAML keeps it.
        if event.style == "|" and not self.flow_level and not self.simple_key_context:
            return "|" if event.value.replace("\n", "").isprintable() else style
        would_be_escaped = any(character == '"' or character > "\uffff" for character in event.value)
        return '"' if style == "'" and ("\n" in event.value or not would_be_escaped) else style


def _scalar(value: Json) -> yaml.Node:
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
    return yaml.ScalarNode("tag:yaml.org,2002:str", value, style=style)


def _node(value: Json, flow: bool | None) -> yaml.Node:
    """`flow` None: on one line if it is short."""
    if not isinstance(value, dict | list):
        return _scalar(value)
    if flow is None:
        text = dumps(plain(value))
        flow = len(text) <= _ONE_LINE and "\\n" not in text
    inner = True if flow else None
    if isinstance(value, list):
        return yaml.SequenceNode(
            "tag:yaml.org,2002:seq", [_node(item, inner or _item_style(item)) for item in value], flow_style=flow
        )
    pairs = [
        (_scalar(key), _node(child, inner or (False if key in _ALWAYS_BLOCK else None))) for key, child in value.items()
    ]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=flow)


def _item_style(item: Json) -> bool | None:
    is_ours = isinstance(item, dict) and item.keys() & {"input", "when", "response", "responses", "text", "toolCalls"}
    return False if is_ours or (isinstance(item, dict) and len(item) == 1) else None


def to_yaml(value: Json, *, flow: bool = False) -> str:
    """A mapping or a list as a block, ending in a newline; with `flow`, any value on one line."""
    node = _node([value] if flow else value, flow)
    text: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=2**30)
    return text.rstrip("\n")[1:-1] if flow else text
