"""Logs that have one message in each record, and name the thread or the parent of each.

With parents, one file holds sub-agents and abandoned branches too.
"""

from dataclasses import dataclass, field

from studio.features.import_logs.formats import adk
from studio.features.import_logs.formats.accounting import account_for
from studio.features.import_logs.formats.entries import Entry, LoggedChat, Remark, Result, Unreadable, attempt, first
from studio.features.import_logs.formats.messages import is_message, read_message
from studio.features.import_logs.formats.records import Place

_THREADS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "threadId")
_IDS = ("uuid", "messageId", "message_id", "id")
_PARENTS = (
    *("parentUuid", "logicalParentUuid", "parent_uuid", "parentMessageId", "parent_message_id"),
    *("parentId", "parent_id"),
)


@dataclass
class _MessageTree:
    """The lines of one agent, each with the position of its parent. The first has none."""

    places: list[Place] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)


def _is_tree(places: list[Place]) -> bool:
    if not all(isinstance(place.value, dict) for place in places):
        return False
    ids = {str(first(place.value, *_IDS) or "") for place in places} - {""}
    return any(str(first(place.value, *_PARENTS)) in ids for place in places)


def _trees(places: list[Place]) -> list[_MessageTree]:
    """A line without a known parent follows the one before it, unless it starts a sub-agent."""
    main = _MessageTree()
    trees = [main]
    seen: dict[str, tuple[_MessageTree, int]] = {}
    for place in places:
        line = place.value
        if not is_message(line) and first(line, *_IDS) is None:
            continue
        tree, parent = seen.get(str(first(line, *_PARENTS)), (main, len(main.places) - 1))
        if line.get("isSidechain") and tree is main:
            tree = _MessageTree()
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


def _main_line(tree: _MessageTree) -> list[Entry]:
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


def _read_in_order(places: list[Place], name: str) -> LoggedChat:
    log = LoggedChat(places[0], name)
    for place in places:
        if place.record.fault:
            raise Unreadable(f"one of its messages is not valid JSON: {place.record.fault}", place)
        if adk.is_old_turn(place.value):
            log.entries += adk.read_old_turn(place)
        else:
            log.entries += read_message(place)
    account_for(log, places)
    return log


def _read_thread(places: list[Place], name: str) -> list[LoggedChat | Unreadable]:
    """A tree gives the main line of the agent, and that of each sub-agent."""
    if not _is_tree(places):
        return [attempt(lambda _: _read_in_order(places, name), places[0])]
    try:
        return [LoggedChat(entries[0].place, name, entries) for entries in map(_main_line, _trees(places)) if entries]
    except Unreadable as error:
        return [error]


def read_threads(places: list[Place]) -> list[LoggedChat | Unreadable] | None:
    """One conversation, or one for each thread that the records name. None if no record is a message."""
    if not any(is_message(place.value) or adk.is_old_turn(place.value) for place in places):
        return None
    named = [first(place.value, *_THREADS) if isinstance(place.value, dict) else None for place in places]
    name = next(filter(None, named), "")
    threads: dict[str, list[Place]] = {}
    for place, own_name in zip(places, named, strict=True):
        name = own_name or name
        threads.setdefault(str(name), []).append(place)
    if len(threads) == 1:
        return _read_thread(places, "")
    return [log for name, members in threads.items() for log in _read_thread(members, name)]
