"""Reads a judge's verdict. Anything doubtful is an error, never a score."""

import json
import re
from collections.abc import Iterator

from studio.domain.problems import StudioError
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


def _scored_objects(text: str, nested: bool) -> Iterator[tuple[dict[str, Json], int, int]]:
    """Each with where it starts and ends."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in re.finditer(r'\{\s*"', text) if "score" in text else ():
        if opening.start() < end and not nested:
            continue
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if "score" in found:
            if isinstance(found["score"], str) and _DECIMAL.fullmatch(found["score"]):
                found["score"] = float(found["score"])
            yield found, opening.start(), end


def _gist(verdict: dict[str, Json]) -> object:
    return identity([verdict["score"], verdict.get("reason")])


def _own_verdict(answer: str, judged_texts: list[str]) -> tuple[float, str]:
    """Raises ValueError with what the judge did wrong."""
    answer = _ESCAPE.sub(_mend_escape, answer)
    texts = [form for text in judged_texts for form in {text, text.replace('\\"', '"'), text.replace("'", '"')}]
    texts = [_ESCAPE.sub(_mend_escape, text) for text in texts]
    quotable = {_gist(found) for text in texts for found, _, _ in _scored_objects(text, nested=True)}
    objects = list(_scored_objects(answer, nested=False))
    if not (verdicts := [found for found, _, _ in objects if _gist(found) not in quotable]):
        raise ValueError("gave no score of its own")
    if any(all(not start <= key.start() < end for _, start, end in objects) for key in _SCORE_KEY.finditer(answer)):
        raise ValueError("gave a score that is not in valid JSON")
    score, reason = verdicts[-1]["score"], verdicts[-1].get("reason")
    if not is_number(score) or not 0 <= score <= 1:
        raise ValueError("gave a score that is not a number from 0 to 1")
    if not isinstance(reason, str) or not reason.strip():
        raise ValueError("gave no reason")
    others = [each["score"] for each in verdicts if "reason" in each]
    if any(other != score for other in (*others, *map(float, _STATED_SCORE.findall(answer, objects[-1][2])))):
        raise ValueError("gave several scores")
    return float(score), without_half_characters(reason.strip())


def read_verdict(reply: str, judged_texts: list[str]) -> tuple[float, str]:
    """The judge's own score and reason. Objects that it quotes from `judged_texts` do not count."""
    try:
        return _own_verdict(reply, judged_texts)
    except ValueError as fault:
        raise StudioError(
            f"the judge {fault}: {brief(reply, 200)}. Its reply is stored; a fresh run asks again"
        ) from None
