"""Where a value stands in its YAML text. Worked out on demand: keeping nodes would triple the time to load."""

from functools import lru_cache

import yaml
from yaml import MappingNode, Node, SequenceNode

from studio.domain.problems import KeyPath, StudioError
from studio.loading.yaml_values import parse_yaml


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
