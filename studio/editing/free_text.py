"""Tells the arguments that a model words anew each time from those that must be just so. In doubt, they must."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from statistics import median

from studio.domain.problems import KeyPath
from studio.domain.schemas import Schema
from studio.domain.values import Json

_WORD_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
THINKING = frozenset(("think", "thinking", "thought", "thoughts", "scratchpad", "reflect", "reflection", "reasoning"))


def words_in(name: str) -> list[str]:
    """In lower case, whether the name is written in snake, kebab or camel case."""
    return [word.lower() for word in _WORD_OF_A_NAME.findall(name)]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


Place = tuple[str | None, ...]
"""Where an argument is. None stands for any item of a list."""

_EXACT_NAMES = word_set(
    "id ids code key token password name names address address1 street line city country location destination origin "
    "to from recipient date time day when amount price email phone path file url sql command cmd script expression "
    "formula regex pattern filter type status category option choice"
)
_PROSE_NAMES = word_set(
    "summary note notes comment comments message msg body text content description details explanation feedback "
    "subject question prompt instructions justification rationale context answer reply response memo"
)
_SEARCH_NAMES = word_set("query queries q search keywords")
# How many words a value usually has, before it is taken for free text.
_WORDS_IN_A_SEARCH = 2
_WORDS_IN_PROSE = 3
_WORDS_IN_A_REASON = 4  # A reason is often one of a few fixed phrases.
_WORDS_UNDER_ANY_NAME = 8
_LONGEST_CHOICE = 6
_USES_OF_A_CHOICE = 3
# Scripts that are written without spaces count a word for every two characters.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{1,2}|(?<!\S)[^\W\d_]+(?:['’-][^\W\d_]+)*(?![\w@/])")
_CODE = re.compile(
    r"(?is:^\s*(?:select\b.*\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from)\b)"  # SQL
    r"|^\s*[{\[<]"  # JSON or markup
    r"|\w\(.*\)\s*[:;{]"  # A program
    r"|\w:\w+ \w+:\w"  # Search operators
)
_FIXING_KEYWORDS = ("enum", "const", "format", "pattern")


def _place_of(path: KeyPath) -> Place:
    return tuple([None if isinstance(key, int) else key for key in path])


def leaves(value: Json, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Json]]:
    """Every scalar in a value, with its path."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from leaves(child, (*path, index))
    else:
        yield path, value


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def equal_to(value: Json) -> Json:
    """The condition that only this value meets. A bare mapping would be read as a condition."""
    return {"equals": value} if isinstance(value, dict) else value


def _count_words(text: str) -> int:
    """Numbers and ids are no words. Code has none, and nor has a name, in which all are capitalized."""
    words = _WORD.findall(text[:400])
    if _CODE.search(text[:400]) or all(word[0].isupper() for word in words):
        return 0
    return len(words)


def _is_fixed_by(schema: Schema, node: Json, place: Place) -> bool:
    """Whether the schema gives the text at this place a set of values or a form."""
    node = schema.resolve(node)
    for branch in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
        if _is_fixed_by(schema, branch, place):
            return True
    if not place:
        return any(keyword in node for keyword in _FIXING_KEYWORDS)
    inner = node.get("items") if place[0] is None else node.get("properties", {}).get(place[0])
    return inner is not None and _is_fixed_by(schema, inner, place[1:])


def _last_word(place: Place) -> str:
    names = [key for key in place if key is not None]
    words = [word for word in words_in(names[-1]) if not word.isdecimal()]
    return words[-1] if words else ""


def _words_needed(last_word: str) -> int:
    if last_word in _SEARCH_NAMES:
        return _WORDS_IN_A_SEARCH
    if last_word in _PROSE_NAMES:
        return _WORDS_IN_PROSE
    if last_word == "reason":
        return _WORDS_IN_A_REASON
    return _WORDS_UNDER_ANY_NAME


def _holds_prose(place: Place, values: list[str]) -> bool:
    last_word = _last_word(place)
    if last_word in THINKING:
        return True
    if last_word in _EXACT_NAMES:
        return False
    counts = [_count_words(value) for value in set(values)]
    is_a_choice = len(values) >= _USES_OF_A_CHOICE * len(counts) and max(counts) <= _LONGEST_CHOICE
    if is_a_choice and last_word not in _SEARCH_NAMES:
        return False
    return median(counts) >= _words_needed(last_word)


class FreeText:
    """The places in one tool's arguments that hold free text, judged by the arguments of all its recorded calls."""

    def __init__(self, arguments: Iterable[Json], schema: Schema | None) -> None:
        texts: defaultdict[Place, list[str]] = defaultdict(list)
        for args in arguments:
            for path, value in leaves(args):
                if isinstance(value, str) and value:
                    texts[_place_of(path)].append(value)
        self._schema = schema
        self.places = [place for place in texts if _holds_prose(place, texts[place]) and not self._is_fixed(place)]

    def _is_fixed(self, place: Place) -> bool:
        return self._schema is not None and _is_fixed_by(self._schema, self._schema.standard, place)

    def exclude(self, paths: Collection[str]) -> None:
        """Takes the text at these dotted paths for a value."""
        excluded = {tuple(None if key.isdecimal() else key for key in path.split(".")) for path in paths}
        self.places = [place for place in self.places if place not in excluded]

    def is_at(self, path: KeyPath, value: Json) -> bool:
        """Even in such a place, an id or a name that stands alone is no free text."""
        place = _place_of(path)
        if not isinstance(value, str) or place not in self.places:
            return False
        return _last_word(place) in THINKING or _count_words(value) >= _WORDS_IN_A_SEARCH

    def may_be_at(self, path: KeyPath, value: Json) -> bool:
        """Also where it is in doubt: a word or two under a name such as `query` or `note`."""
        place = _place_of(path)
        is_named_for_it = _last_word(place) in _SEARCH_NAMES | _PROSE_NAMES
        return self.is_at(path, value) or (isinstance(value, str) and is_named_for_it and not self._is_fixed(place))

    def split(self, args: dict[str, Json]) -> tuple[dict[str, Json], dict[str, str]]:
        """By dotted path: conditions for the values that must be just so, and the free texts."""
        exact: dict[str, Json] = {}
        free: dict[str, str] = {}

        def take(path: KeyPath, value: Json) -> None:
            name = dotted(path)
            if self.is_at(path, value):
                free[name] = value
            elif isinstance(value, dict) and any(child is not None for child in value.values()):
                for key, child in value.items():
                    take((*path, key), child)
            elif isinstance(value, list) and self.places and any(self.is_at(*leaf) for leaf in leaves(value, path)):
                for index, child in enumerate(value):
                    take((*path, index), child)
            elif value is not None:
                exact[name] = equal_to(value)

        for key, value in args.items():
            take((key,), value)
        return exact, free

    def conditions(self, args: dict[str, Json]) -> dict[str, Json]:
        """Conditions that name all these arguments, and that any wording of the free text meets."""
        exact, free = self.split(args)
        return exact | {path: {"isNotNull": True} for path in free}
