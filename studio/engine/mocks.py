"""Answers tool calls from a fixture's mocks, and records why."""

import re
from collections import Counter
from typing import Protocol

from studio.domain.conditions import missed
from studio.domain.events import ToolCall, Turn
from studio.domain.mocks import Pattern, PlacedMock, error_in
from studio.domain.problems import SourceError, StudioError
from studio.domain.templates import fill_template
from studio.domain.text import plural
from studio.domain.values import lookup

_WORD = re.compile(r"\w+")


class ToolAnswers(Protocol):
    """Whatever stands in for an agent's tools. It may take its time."""

    async def answer(self, call: ToolCall) -> bool:
        """Fills in the call's result or error. True if the fixture expects this very call, so that it is no repeat."""


class StatefulAnswers(ToolAnswers, Protocol):
    """An environment."""

    async def note_joined_state(self, turns: list[Turn], folder: str | None) -> None:
        """Gives the last turn the state that the calls of all the turns lead to, from a fresh start."""


def limit_error(tool: str, cap: int) -> str:
    return f"{tool} has reached its limit of {plural(cap, 'call')}"


class Mocks:
    """One conversation's mocks, with what is spent of them."""

    def __init__(self, mocks: dict[str, PlacedMock]) -> None:
        self.environment: StatefulAnswers | None = None
        """It answers the tools that have no mock."""
        self._mocks = mocks
        self._executions: Counter[str] = Counter()
        self._matches: Counter[tuple[str, int]] = Counter()

    async def answer(self, call: ToolCall) -> bool:
        placed = self._mocks.get(call.name)
        if placed is None and self.environment:
            return await self.environment.answer(call)
        if placed is None:
            call.error = f"{call.name} has no mock, so it cannot run"
            return False
        mock = placed.mock
        self._executions[call.name] += 1
        if mock.cap is not None and self._executions[call.name] > mock.cap:
            call.mock = "capped"
            call.error = limit_error(call.name, mock.cap)
            return False
        call.mock = "default" if mock.form == "patterns" else "static"
        call.result = mock.default
        index = _first_match(call, placed)
        is_expected_again = index is not None and self._use_pattern(call, index, mock.patterns[index])
        if raised := error_in(call.result):
            call.result = None
            call.error, call.error_type = raised
        return is_expected_again

    def _use_pattern(self, call: ToolCall, index: int, pattern: Pattern) -> bool:
        """A spent pattern leaves the call with the default. True if a `responses` list answered."""
        used = self._matches[call.name, index]
        self._matches[call.name, index] += 1
        if pattern.uses is not None and used >= pattern.uses:
            return False
        call.mock = pattern.label or f"#{index + 1}"
        call.error = pattern.error
        call.result = pattern.response
        if pattern.template is not None:
            call.result = fill_template(pattern.template, call.args)
        if pattern.responses:
            call.result = pattern.responses[min(used, len(pattern.responses) - 1)]
        return used < len(pattern.responses)


def _misses(call: ToolCall, placed: PlacedMock, index: int) -> list[str]:
    try:
        return missed(placed.mock.patterns[index].when, call.args)
    except StudioError as error:
        raise SourceError(str(error), placed.outline.source.at("patterns", index, "when")) from None


def _closeness(call: ToolCall, pattern: Pattern) -> float:
    """How alike the call's free text and the pattern's are, word by word."""
    wanted = " ".join(pattern.closest_to.values())
    given = " ".join(str(lookup(call.args, path)) for path in pattern.closest_to)
    if given == wanted:
        return 2
    wanted_words = set(_WORD.findall(wanted.casefold()))
    given_words = set(_WORD.findall(given.casefold()))
    return len(wanted_words & given_words) / max(1, len(wanted_words | given_words))


def _has_closer_rival(call: ToolCall, placed: PlacedMock, index: int) -> bool:
    patterns = placed.mock.patterns
    closeness = _closeness(call, patterns[index])
    for later in range(index + 1, len(patterns)):
        is_rival = patterns[later].closest_to and not _misses(call, placed, later)
        if is_rival and _closeness(call, patterns[later]) > closeness:
            return True
    return False


def _first_match(call: ToolCall, placed: PlacedMock) -> int | None:
    """Also notes in the call why each pattern before it missed."""
    for index, pattern in enumerate(placed.mock.patterns):
        misses = _misses(call, placed, index)
        if not misses and pattern.closest_to and _has_closer_rival(call, placed, index):
            misses = list(pattern.closest_to)
        call.misses.append(misses)
        if not call.misses[-1]:
            return index
    return None
