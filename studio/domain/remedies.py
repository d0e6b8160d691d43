"""Which edit to a mock answers a call or a loop. The diagnosis names it, and the editor drafts it."""

from typing import Literal

from studio.domain.events import ToolCall, Turn
from studio.domain.results import MockOutline

Remedy = Literal["addMock", "addPattern", "raiseCap", "markOnce", "addResponses"]


def remedy_for_call(call: ToolCall, mocks: dict[str, MockOutline]) -> Remedy | None:
    """For a call that the mocks had no answer of its own for."""
    if call.rejected or call.passthrough or call.unanswered or call.blocked:
        return None
    if call.mock is None:
        return "addMock"
    if call.mock == "capped":
        return "raiseCap"
    if call.mock != "default":
        return None
    patterns = mocks[call.name].patterns
    if patterns and call.matched_pattern is not None and patterns[call.matched_pattern].is_error:
        return None  # An `error` cannot become the first of a list of responses.
    return "addPattern"


def answered_repeats(turn: Turn, trip: ToolCall) -> list[ToolCall]:
    """The calls of a loop before the one that tripped the guard."""
    return [call for call in turn.calls.values() if not call.unanswered and call.signature == trip.signature]


def remedy_for_loop(turn: Turn, trip: ToolCall, mocks: dict[str, MockOutline]) -> Remedy | None:
    """None where no other answer could have ended the loop."""
    repeats = answered_repeats(turn, trip)
    last = repeats[-1]
    if last.influence != "calls" or repeats[0].step == trip.step:
        return None
    if last.mock == "static":
        return "addResponses"
    if last.answering_pattern is not None:
        pattern = (mocks[last.name].patterns or [])[last.answering_pattern]
        if pattern.uses is not None:
            return None
        if not pattern.equals_default and trip.max_repeats > 1:
            return "markOnce"
        if pattern.is_error:
            return None
        return "addResponses"
    if last.matched_pattern is not None:
        return None
    return remedy_for_call(last, mocks)
