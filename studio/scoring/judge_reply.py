"""Reads a judge's verdict. Anything doubtful is an error, never a score."""

import json
import re
from collections.abc import Iterator

from studio.domain.problems import StudioError
from studio.domain.values import Json, brief, identity, is_number

_STATED_SCORE = re.compile(r"(?i)score\W{0,4}(?:is|of)?\s*(\d*\.?\d+)")


def _scored_objects(text: str, nested: bool) -> Iterator[tuple[dict[str, Json], int]]:
    """Each with where it ends."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in re.finditer(r'\{\s*"', text) if "score" in text else ():
        if opening.start() < end and not nested:
            continue
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if "score" in found:
            yield found, end


def _gist(verdict: dict[str, Json]) -> object:
    return identity([verdict["score"], verdict.get("reason")])


def read_verdict(reply: str, judged_texts: list[str]) -> tuple[float, str]:
    """The judge's own score and reason. Objects that it quotes from `judged_texts` do not count."""
    answer = re.sub(r"(?s)\A\s*<(think|thinking)>.*?(</\1>|\Z)", "", reply)
    texts = [form for text in judged_texts for form in {text, text.replace('\\"', '"')}]
    quotable = {_gist(found) for text in texts for found, _ in _scored_objects(text, nested=True)}
    objects = list(_scored_objects(answer, nested=False))
    verdicts = [found for found, _ in objects if _gist(found) not in quotable]
    afterthoughts = _STATED_SCORE.findall(answer, objects[-1][1]) if objects else []
    if not verdicts:
        fault = "gave no score of its own"
    elif not is_number(score := verdicts[-1]["score"]) or not 0 <= score <= 1:
        fault = "gave a score that is not a number from 0 to 1"
    elif not isinstance(reason := verdicts[-1].get("reason"), str) or not reason.strip():
        fault = "gave no reason"
    elif any("reason" in other and other["score"] != score for other in verdicts) or {*map(float, afterthoughts)} - {
        score
    }:
        fault = "gave several scores"
    else:
        return float(score), reason.strip().encode(errors="replace").decode()
    raise StudioError(f"the judge {fault}: {brief(reply, 200)}. Its reply is stored; a fresh run asks again")
