"""Where a value stands in its YAML text. Worked out on demand: keeping nodes would triple the time to load."""

from functools import lru_cache

import yaml
from yaml import MappingNode, Node, SequenceNode

from studio.domain.problems import KeyPath, StudioError
from studio.loading.yaml_values import parse_yaml


@lru_cache(maxsize=4)
def compose(text: str) -> Node | None:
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
    return next(filter(None, (child(base, key) for base in bases)), None)


def line_of(text: str, path: KeyPath) -> int:
    """The line of `path`. Keys that are not written out, as in shorthands, are passed over."""
    node, line = compose(text), 1
    for key in path:
        if node and (entry := child(node, key)):
            line, node = entry[0].start_mark.line + 1, entry[1]
    return line
