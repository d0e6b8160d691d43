"""Answers tool calls from a fixture's mocks, and records why."""

from collections import Counter
from typing import Protocol

from studio.domain.conditions import missed
from studio.domain.events import ToolCall
from studio.domain.mocks import Pattern, PlacedMock
from studio.domain.problems import SourceError, StudioError
from studio.domain.text import plural


class ToolAnswers(Protocol):
    """Whatever stands in for an agent's tools. It may take its time."""

    async def answer(self, call: ToolCall) -> bool:
        """Fills in the call's result or error. True if the fixture expects this very call, so that it is no repeat."""


class Mocks:
    """One conversation's mocks, with what is spent of them."""

    def __init__(self, mocks: dict[str, PlacedMock]) -> None:
        self._mocks = mocks
        self._executions: Counter[str] = Counter()
        self._matches: Counter[tuple[str, int]] = Counter()

    async def answer(self, call: ToolCall) -> bool:
        placed = self._mocks.get(call.name)
        if placed is None:
            call.error = f"{call.name} has no mock, so it cannot run"
            return False
        mock = placed.mock
        self._executions[call.name] += 1
        if mock.cap is not None and self._executions[call.name] > mock.cap:
            call.mock = "capped"
            call.error = f"{call.name} has reached its limit of {plural(mock.cap, 'call')}"
            return False
        call.mock = "default" if mock.form == "patterns" else "static"
        call.result = mock.default
        index = _first_match(call, placed)
        return index is not None and self._use_pattern(call, index, mock.patterns[index])

    def _use_pattern(self, call: ToolCall, index: int, pattern: Pattern) -> bool:
        """A spent pattern leaves the call with the default. True if a `responses` list answered."""
        used = self._matches[call.name, index]
        self._matches[call.name, index] += 1
        if pattern.uses is not None and used >= pattern.uses:
            return False
        call.mock = pattern.label or f"#{index + 1}"
        call.error = pattern.error
        call.result = pattern.responses[used] if pattern.responses else pattern.response
        return bool(pattern.responses)


def _first_match(call: ToolCall, placed: PlacedMock) -> int | None:
    """Also notes in the call why each pattern before it missed."""
    for index, pattern in enumerate(placed.mock.patterns):
        try:
            call.misses.append(missed(pattern.when, call.args))
        except StudioError as error:
            raise SourceError(str(error), placed.outline.source.at("patterns", index, "when")) from None
        if not call.misses[-1]:
            return index
    return None
