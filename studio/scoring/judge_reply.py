"""Reads a judge's verdict. Anything doubtful is an error, never a score."""

import json
import re
from collections.abc import Iterator

from studio.domain.problems import StudioError
from studio.domain.values import Json, brief, identity, is_number


def _objects_with_a_score(text: str) -> Iterator[dict[str, Json]]:
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if "score" in found:
            yield found


def read_verdict(reply: str, judged_texts: list[str]) -> tuple[float, str]:
    """The judge's own score and reason. Objects that it quotes from `judged_texts` do not count."""
    answer = re.sub(r"(?s)\A\s*<(think|thinking)>.*?(</\1>|\Z)", "", reply)
    quotable = {identity(found) for text in judged_texts for found in _objects_with_a_score(text)}
    verdicts = [found for found in _objects_with_a_score(answer) if identity(found) not in quotable]
    if not verdicts:
        fault = "gave no score of its own"
    elif not is_number(score := verdicts[-1]["score"]) or not 0 <= score <= 1:
        fault = "gave a score that is not a number from 0 to 1"
    elif not isinstance(reason := verdicts[-1].get("reason"), str) or not reason.strip():
        fault = "gave no reason"
    elif any("reason" in other and other["score"] != score for other in verdicts):
        fault = "gave several scores"
    else:
        return float(score), reason.strip().encode(errors="replace").decode()
    raise StudioError(f"the judge {fault}: {brief(reply, 200)}. Its reply is stored; a fresh run asks again")
