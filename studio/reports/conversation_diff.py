"""Two conversations side by side, from the first point where they differ."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from studio.domain.events import CallFailed, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.results import Trial
from studio.domain.values import as_text, dumps

Words = list[tuple[str, bool]]
"""Stretches of text, each with whether it changed."""
_MOST_WORDS = 1500
_CONTEXT = 300


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    turn: int | None
    role: str
    text: str


def entries(trial: Trial) -> list[TranscriptLine]:
    found = []
    for event in trial.events:
        match event:
            case TurnStarted():
                found.append(TranscriptLine(event.turn, "user", event.input))
            case ModelCall(purpose="step" | "finalization" | "format") if event.text:
                found.append(TranscriptLine(event.turn, "agent", event.text))
            case ToolCall():
                found.append(TranscriptLine(event.turn, "call", f"{event.name} {dumps(event.args)}"))
                found.append(TranscriptLine(event.turn, "result", event.error or as_text(event.result)))
            case TurnEnded() if event.note:
                found.append(TranscriptLine(event.turn, "stop", event.note))
            case CallFailed():
                found.append(TranscriptLine(event.turn, "error", event.message))
    found += [
        TranscriptLine(None, "check", f"{'✓' if each.passed else '✗'} {each.title} {each.score:.2f}")
        for each in trial.checks
    ]
    return found


def changed_pairs(old: Trial, new: Trial) -> tuple[int, list[tuple[TranscriptLine | None, TranscriptLine | None]]]:
    """How many entries are the same at the start, and the rest in pairs."""
    before, after = entries(old), entries(new)
    same = next((index for index, (left, right) in enumerate(zip_longest(before, after)) if left != right), len(after))
    before, after = before[same:], after[same:]
    old_shape, new_shape = ([(entry.turn, entry.role) for entry in side] for side in (before, after))
    pairs: list[tuple[TranscriptLine | None, TranscriptLine | None]] = []
    for tag, left, left_end, right, right_end in SequenceMatcher(
        None, old_shape, new_shape, autojunk=False
    ).get_opcodes():
        if tag == "equal":
            pairs += zip(before[left:left_end], after[right:right_end], strict=True)
        else:
            pairs += [(entry, None) for entry in before[left:left_end]]
            pairs += [(None, entry) for entry in after[right:right_end]]
    return same, pairs


def word_changes(old: str, new: str) -> tuple[Words, Words]:
    """Long texts are cut to the part around their first difference."""
    from os.path import commonprefix

    start = 0 if max(len(old), len(new)) < 10 * _CONTEXT else max(0, len(commonprefix([old, new])) - _CONTEXT)
    cut = [re.findall(r"[A-Za-z0-9À-ӿ]+|\s+|.", text[start : start + 20 * _MOST_WORDS]) for text in (old, new)]
    before, after = (["…"] * (start > 0) + words[:_MOST_WORDS] + ["…"] * (len(words) > _MOST_WORDS) for words in cut)
    left: Words = []
    right: Words = []
    for tag, first, first_end, second, second_end in SequenceMatcher(None, before, after).get_opcodes():
        left.append(("".join(before[first:first_end]), tag != "equal"))
        right.append(("".join(after[second:second_end]), tag != "equal"))
    return left, right
