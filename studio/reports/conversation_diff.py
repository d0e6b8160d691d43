"""Two conversations side by side, line by line and word by word."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from os.path import commonprefix

from studio.domain.events import CallFailed, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.results import Trial
from studio.domain.values import dumps

Words = list[tuple[str, bool]]
"""Stretches of text, each with whether it changed."""
_MOST_WORDS = 1500
_CONTEXT = 300
_AROUND_CHANGE = 60


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    """One thing that was said, called or checked in a conversation."""

    turn: int | None
    role: str
    text: str
    event: int | None = field(default=None, compare=False)
    """The index of the message, reply or call that it shows."""


def transcript(trial: Trial) -> list[TranscriptLine]:
    """Lists the events of a trial that are worth comparing, and then its checks."""
    lines = []
    for index, event in enumerate(trial.events):
        match event:
            case TurnStarted():
                lines.append(TranscriptLine(event.turn, "user", event.input, index))
            case ModelCall(purpose="step" | "finalization" | "format") if event.text:
                lines.append(TranscriptLine(event.turn, "agent", event.text, index))
            case ToolCall():
                lines.append(TranscriptLine(event.turn, "call", f"{event.name} {dumps(event.args)}", index))
                result = event.outcome
                lines.append(TranscriptLine(event.turn, "result", event.error or result, index))
            case TurnEnded() if event.note:
                lines.append(TranscriptLine(event.turn, "stop", event.note))
            case CallFailed():
                lines.append(TranscriptLine(event.turn, "error", event.message))
    for check in trial.checks:
        mark = "✓" if check.passed else "✗"
        score = check.standing if check.labelled else f"{check.score:.2f}"
        lines.append(TranscriptLine(None, "check", f"{mark} {check.title} {score}"))
    return lines


Pair = tuple[TranscriptLine | None, TranscriptLine | None]


def _pair_by_role(before: list[TranscriptLine], after: list[TranscriptLine]) -> list[Pair]:
    old_shape = [(line.turn, line.role) for line in before]
    new_shape = [(line.turn, line.role) for line in after]
    matcher = SequenceMatcher(None, old_shape, new_shape, autojunk=False)
    pairs: list[Pair] = []
    for tag, left, left_end, right, right_end in matcher.get_opcodes():
        if tag == "equal":
            pairs += zip(before[left:left_end], after[right:right_end], strict=True)
        else:
            pairs += [(line, None) for line in before[left:left_end]]
            pairs += [(None, line) for line in after[right:right_end]]
    return pairs


def paired_lines(old: Trial, new: Trial) -> list[Pair]:
    """Pairs equal lines first, so that one call more does not shift the rest, and the others by turn and role."""
    before = transcript(old)
    after = transcript(new)
    pairs: list[Pair] = []
    for _, left, left_end, right, right_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        pairs += _pair_by_role(before[left:left_end], after[right:right_end])
    return pairs


def _words_from(text: str, start: int) -> list[str]:
    """Splits a limited stretch of the text into words, with an ellipsis wherever it was cut."""
    words = re.findall(r"[A-Za-z0-9À-ӿ]+|\s+|.", text[start : start + 20 * _MOST_WORDS])
    if len(words) > _MOST_WORDS:
        words = [*words[:_MOST_WORDS], "…"]
    if start > 0:
        words.insert(0, "…")
    return words


def word_changes(old: str, new: str) -> tuple[Words, Words]:
    """Marks the words that differ. Long texts are cut to the parts around their differences."""
    start = 0
    if max(len(old), len(new)) >= 10 * _CONTEXT:
        start = max(0, len(commonprefix([old, new])) - _CONTEXT)
    before = _words_from(old, start)
    after = _words_from(new, start)
    left: Words = []
    right: Words = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        is_changed = tag != "equal"
        old_text = "".join(before[old_start:old_end])
        new_text = "".join(after[new_start:new_end])
        if not is_changed and len(old_text) > 3 * _AROUND_CHANGE:
            old_text = f"{old_text[:_AROUND_CHANGE]} … {old_text[-_AROUND_CHANGE:]}"
            new_text = old_text
        left.append((old_text, is_changed))
        right.append((new_text, is_changed))
    return left, right
