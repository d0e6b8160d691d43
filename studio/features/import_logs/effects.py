"""Guesses whether a tool only reads. A wrong yes lets a harmful call pass, so in doubt the answer is no."""

import re

from studio.domain.messages import Call
from studio.editing.free_text import THINKING, word_set, words_in

_READING_VERBS = word_set(
    "get list search find lookup look fetch read retrieve query describe show view check count calculate calc compute "
    "estimate compare browse inspect preview is has grep glob ls think"
)
_READING_ANYWHERE = word_set("get lookup fetch retrieve search describe calculate calculator weather forecast")
_CHANGING_VERBS = word_set(
    "add append apply approve archive assign block book buy cancel change charge clear close commit confirm create "
    "delete deploy disable drop edit enable execute exec insert invite issue kill lock log mark merge modify move "
    "notify order pay place post publish purge push put record refund register reject remove rename replace reply "
    "reserve reset restart revoke run save say schedule sell send set share speak start stop store submit subscribe "
    "sync tell transfer unlock update upload upsert write"
)
_NEVER_NOUNS = word_set("add append cancel clear create delete insert modify remove rename replace save send upsert")
_OFTEN_NOUNS = word_set("book charge issue log order post record refund schedule store transfer")
_JOINING = word_set("and or then")
_NAMESPACE = re.compile(r".*(?:__|[./:])")
_WRITING_ARGUMENT = re.compile(
    r"(?is)\s*(?:insert\s+into|update\s+\S+\s+set|delete\s+from|(?:drop|alter|create|truncate)\s+table|mutation\s*\w*[({])"
    r"|(?:post|put|patch|delete)$"
)


def has_changing_verb(name: str) -> bool:
    return not _CHANGING_VERBS.isdisjoint(words_in(name))


def _is_named_for_reading(name: str) -> bool:
    words = words_in(_NAMESPACE.sub("", name))
    if not words or not _JOINING.isdisjoint(words) or not _NEVER_NOUNS.isdisjoint(words):
        return False
    if words[0] == "check" and not {"in", "out", "off"}.isdisjoint(words):
        return False
    if words[0] in _READING_VERBS:
        return True
    if words[-1] in ("get", "lookup", "search"):
        return _CHANGING_VERBS.intersection(words) <= _OFTEN_NOUNS
    if has_changing_verb(name):
        return False
    return "list" in words[:-1] or not (_READING_ANYWHERE | THINKING).isdisjoint(words)


def seems_read_only(name: str, calls: list[Call]) -> bool:
    """By its name, unless a call shows that it writes, as SQL or an HTTP method can."""
    if not _is_named_for_reading(name):
        return False
    for call in calls:
        if any(isinstance(value, str) and _WRITING_ARGUMENT.match(value) for value in call.args.values()):
            return False
    return True
