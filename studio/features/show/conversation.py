"""One trial as lines: what was said and called, and which mock answered."""

from collections.abc import Iterator

from studio.domain.events import CallFailed, ModelCall, RequestRef, ToolCall
from studio.domain.results import MockOutline, Trial
from studio.domain.text import clip
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.conversation_diff import transcript
from studio.reports.summary import file_and_line

_LONGEST = 2000
_LONGEST_RESULT = 400
"""A result is in the mock's file, and whole in the next request."""
_MOST_MISSES = 3
_MARGIN = 8


def requests_of(trial: Trial) -> list[RequestRef]:
    return [event.request for event in trial.events if isinstance(event, ModelCall | CallFailed) and event.request]


def _answerer(call: ToolCall, outline: MockOutline | None, root: str) -> str:
    if call.rejected:
        return "rejected"
    if call.passthrough:
        return "the real tool"
    if call.mock is None:
        return "no mock" if call.error else "not run"
    if outline is None:
        return call.mock
    source = outline.source
    if call.answering_pattern is not None:
        return f"pattern {call.mock}, {file_and_line(source.at('patterns', call.answering_pattern), root)}"
    if call.mock == "default":
        source = source.at("default")
    return f"{call.mock} mock, {file_and_line(source, root)}"


def _misses(call: ToolCall, outline: MockOutline | None) -> Iterator[str]:
    """Why each pattern left the call to `default`."""
    if call.mock != "default" or not outline or not outline.patterns:
        return
    for pattern, paths in zip(outline.patterns[:_MOST_MISSES], call.misses, strict=False):
        wants = ", ".join(f"{path} {pattern.conditions.get(path, '')}".rstrip() for path in paths)
        yield f"pattern {pattern.label} wants {wants}" if wants else f"pattern {pattern.label} is spent"


def describe_conversation(trial: Trial, mocks: dict[str, MockOutline], root: str) -> Iterator[Block]:
    """Without its checks and errors. Turns are numbered if there are several."""
    lines = [line for line in transcript(trial) if line.turn is not None and line.role != "error"]
    turn = None if any(line.turn for line in lines) else 0
    for line in lines:
        if line.turn is not None and line.turn != turn:
            turn = line.turn
            yield Heading(f"turn {turn + 1}", "cyan")
        call = None if line.event is None else trial.events[line.event]
        if line.role == "result" and isinstance(call, ToolCall):
            outline = mocks.get(call.name)
            role = "error" if call.error else "result"
            yield Paragraph(f"{role:{_MARGIN}}{clip(line.text, _LONGEST_RESULT)}  [{_answerer(call, outline, root)}]")
            if trial.verdict != "passed":
                yield from (Item(miss, indent=_MARGIN) for miss in _misses(call, outline))
        else:
            yield Paragraph(f"{line.role:{_MARGIN}}{clip(line.text, _LONGEST)}")
