"""Logs whose messages name their parents, so that one file holds sub-agents and abandoned branches too."""

from dataclasses import dataclass, field

from studio.features.import_logs.formats.entries import Entry, Remark, Result, first
from studio.features.import_logs.formats.messages import is_message, read_message
from studio.features.import_logs.formats.records import Place

_IDS = ("uuid", "messageId", "message_id", "id")
_PARENTS = (
    *("parentUuid", "logicalParentUuid", "parent_uuid", "parentMessageId", "parent_message_id"),
    *("parentId", "parent_id"),
)


@dataclass
class _Tree:
    """The lines of one agent, each with the position of its parent. The first has none."""

    places: list[Place] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)


def is_tree(places: list[Place]) -> bool:
    if not all(isinstance(place.value, dict) for place in places):
        return False
    ids = {str(first(place.value, *_IDS) or "") for place in places} - {""}
    return any(str(first(place.value, *_PARENTS)) in ids for place in places)


def _trees(places: list[Place]) -> list[_Tree]:
    """A line without a known parent follows the one before it, unless it starts a sub-agent."""
    main = _Tree()
    trees = [main]
    seen: dict[str, tuple[_Tree, int]] = {}
    for place in places:
        line = place.value
        if not is_message(line) and first(line, *_IDS) is None:
            continue
        tree, parent = seen.get(str(first(line, *_PARENTS)), (main, len(main.places) - 1))
        if line.get("isSidechain") and tree is main:
            tree = _Tree()
            parent = -1
            trees.append(tree)
        if own_id := first(line, *_IDS):
            seen[str(own_id)] = (tree, len(tree.places))
        tree.places.append(place)
        tree.parents.append(parent)
    return trees


def _reply_id(place: Place) -> object:
    message = place.value.get("message")
    return message.get("id") if isinstance(message, dict) else None


def _is_only_results(entries: list[Entry]) -> bool:
    return bool(entries) and all(isinstance(piece, Result) for entry in entries for piece in entry.pieces)


def _main_line(tree: _Tree) -> list[Entry]:
    """What leads to the last message. Parallel calls and their results hang beside that line, and belong to it."""
    messages = [position for position, place in enumerate(tree.places) if is_message(place.value)]
    kept = set()
    position = messages[-1] if messages else -1
    while position >= 0:
        kept.add(position)
        position = tree.parents[position]
    replies = {_reply_id(tree.places[position]) for position in kept} - {None}
    entries = []
    for position in messages:
        place = tree.places[position]
        own = read_message(place)
        if _reply_id(place) in replies or (tree.parents[position] in kept and _is_only_results(own)):
            kept.add(position)
        if position not in kept:
            own = [Entry("tool", [Remark("left out a message on a branch that was abandoned")], place)]
        elif place.value.get("isMeta"):
            own = [Entry("tool", [Remark("left out a message that the program wrote in the user's name")], place)]
        entries += own
    return entries


def read_tree(places: list[Place]) -> list[list[Entry]]:
    """The main line of the agent, and of each sub-agent. Raises Unreadable."""
    return [entries for tree in _trees(places) if (entries := _main_line(tree))]
