"""Texts and conditions that fit what happened, and stay as near as they can to those that did not."""

import re
from difflib import SequenceMatcher

from studio.domain.conditions import Conditions, missed
from studio.domain.scalars import plain
from studio.domain.values import ABSENT, Json, is_number, lookup
from studio.editing.free_text import equal_to

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_WORD = re.compile(r"\S+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_PUNCTUATION = ".,;:!?()\"'*"
_LEAST_LIKENESS = 0.7
_MOST_WORDS = 16


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first.lower(), second.lower()).ratio()


def _phrases(text: str, length: int) -> list[str]:
    """Each run of so many words, as it is written."""
    words = list(_WORD.finditer(text))
    runs = zip(words, words[length - 1 :], strict=False)
    return [text[first.start() : last.end()].strip(_PUNCTUATION) for first, last in runs]


def _best_likeness(wanted: str, sentence: str, length: int) -> float:
    """That of its nearest phrase, so that a short sentence has no advantage."""
    return max(_likeness(wanted, phrase) for phrase in _phrases(sentence, length) or [sentence])


def _without_numbers(text: str) -> str:
    return _NUMBER.sub("0", text.lower())


def nearest_text(wanted: str, said: str) -> str:
    """The part of `said` that stands where `wanted` was expected. Empty if nothing was said."""
    length = max(1, len(wanted.split()))
    # A part of the old text would let the old answer pass too.
    phrases = [phrase for phrase in _phrases(said, length) if phrase.lower() not in wanted.lower()]
    with_other_numbers = {phrase for phrase in phrases if _without_numbers(phrase) == _without_numbers(wanted)}
    if len(with_other_numbers) == 1:
        return with_other_numbers.pop()
    nearest = max(phrases, key=lambda each: _likeness(wanted, each), default="")
    if length > 1 and _likeness(wanted, nearest) >= _LEAST_LIKENESS:
        return nearest
    sentences = _SENTENCE_END.split(said.strip())
    sentence = max(sentences, key=lambda each: _best_likeness(wanted, each, length))
    opening, *_ = _phrases(sentence, _MOST_WORDS) or [sentence]
    return opening.strip(f"{_PUNCTUATION}-# ")


def _moved_bounds(written: dict[str, Json], actual: float) -> dict[str, Json]:
    """A range that is widened just enough."""
    bounds = {}
    for name, bound in written.items():
        if name in ("gt", "gte") and actual <= plain(bound):
            bounds["gte"] = actual
        elif name in ("lt", "lte") and actual >= plain(bound):
            bounds["lte"] = actual
        else:
            bounds[name] = bound
    return bounds


def _condition_for(actual: Json, written: Json) -> Json:
    """A condition that `actual` meets, of the same kind as the written one where that can be."""
    if actual is None or actual is ABSENT:
        return {"isNull": True}
    tests = set(written) if isinstance(written, dict) else set()
    if tests == {"oneOf"}:
        return {"oneOf": [*written["oneOf"], actual]}
    if tests == {"sameItems"} and isinstance(actual, list):
        return {"sameItems": actual}
    if tests == {"contains"} and isinstance(actual, str):
        text = nearest_text(str(plain(written["contains"])), actual)
        if text:
            return {"contains": text}
    if tests and tests <= {"gt", "gte", "lt", "lte"} and is_number(actual):
        return _moved_bounds(written, actual)
    if tests == {"equals"}:
        return {"equals": actual}
    return equal_to(actual)


def conditions_met_by(value: Json, conditions: Conditions, written: Json) -> dict[str, Json]:
    """The written conditions, with those that `value` misses replaced."""
    rewritten: dict[str, Json] = {name: {"isNotNull": True} for name in conditions}  # What a list of names means.
    if isinstance(written, dict):
        rewritten = dict(written)
    for path in missed(conditions, value):
        rewritten[path] = _condition_for(lookup(value, path), rewritten.get(path))
    return rewritten
