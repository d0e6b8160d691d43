"""Reads a judge's verdict. Anything doubtful is an error, never a score."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from studio.domain.problems import UnusableReply
from studio.domain.text import without_half_characters
from studio.domain.values import Json, brief, identity, is_number

_SCORE_KEY = re.compile(r"""["']score["']\s*:\s*["']?[\d.]""")
_STATED_SCORE = re.compile(r"(?i)score\W{0,4}(?:is|of)?\s*(\d*\.?\d+)")
_DECIMAL = re.compile(r"\s*\d*\.?\d+\s*")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]|(.))', re.DOTALL)


def _mend_escape(escape: re.Match[str]) -> str:
    """Models escape marks as Markdown does, and leave the backslash of a path or a pattern bare."""
    stray = escape[1]
    if stray is None:
        return escape[0]
    if stray.isalnum():
        return "\\" + escape[0]
    return stray


class _ScoredObject(NamedTuple):
    """A JSON object that has a `score`, with where it starts and ends in its text."""

    fields: dict[str, Json]
    start: int
    end: int


def _scored_objects(text: str, nested: bool) -> Iterator[_ScoredObject]:
    """Finds them among other text. With `nested`, it also looks inside other objects."""
    if "score" not in text:
        return
    decoder = json.JSONDecoder(strict=False)
    end = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end and not nested:
            continue
        try:
            fields, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if "score" in fields:
            if isinstance(fields["score"], str) and _DECIMAL.fullmatch(fields["score"]):
                fields["score"] = float(fields["score"])
            yield _ScoredObject(fields, opening.start(), end)


def _gist(verdict: dict[str, Json]) -> object:
    """What two verdicts share when one is a quotation of the other."""
    return identity([verdict["score"], verdict.get("reason")])


def _quotable_gists(judged_texts: list[str]) -> set[object]:
    """The verdicts that stand in the judged texts, however a judge might respell their quotes."""
    gists: set[object] = set()
    for text in judged_texts:
        for spelling in {text, text.replace('\\"', '"'), text.replace("'", '"')}:
            mended = _ESCAPE.sub(_mend_escape, spelling)
            gists.update(_gist(scored.fields) for scored in _scored_objects(mended, nested=True))
    return gists


def _own_verdict(answer: str, judged_texts: list[str]) -> tuple[float, str]:
    """Raises ValueError with what the judge did wrong."""
    answer = _ESCAPE.sub(_mend_escape, answer)
    quotable = _quotable_gists(judged_texts)
    objects = list(_scored_objects(answer, nested=False))
    verdicts = [scored.fields for scored in objects if _gist(scored.fields) not in quotable]
    if not verdicts:
        raise ValueError("gave no score of its own")
    for key in _SCORE_KEY.finditer(answer):
        if not any(scored.start <= key.start() < scored.end for scored in objects):
            raise ValueError("gave a score that is not in valid JSON")
    score = verdicts[-1]["score"]
    reason = verdicts[-1].get("reason")
    if not is_number(score) or not 0 <= score <= 1:
        raise ValueError("gave a score that is not a number from 0 to 1")
    if not isinstance(reason, str) or not reason.strip():
        raise ValueError("gave no reason")
    others = [each["score"] for each in verdicts if "reason" in each]
    others += [float(stated) for stated in _STATED_SCORE.findall(answer, objects[-1].end)]
    if any(other != score for other in others):
        raise ValueError("gave several scores")
    return float(score), without_half_characters(reason.strip())


def read_verdict(reply: str, judged_texts: list[str]) -> tuple[float, str]:
    """The judge's own score and reason. Objects that it quotes from `judged_texts` do not count."""
    try:
        return _own_verdict(reply, judged_texts)
    except ValueError as fault:
        raise UnusableReply(f"the judge {fault}: {brief(reply, 200)}") from None
