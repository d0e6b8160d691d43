"""Answers tool calls from a fixture's mocks, and records why."""

from collections import Counter

from studio.domain.conditions import missed
from studio.domain.events import ToolCall
from studio.domain.mocks import PlacedMock
from studio.domain.problems import SourceError, StudioError
from studio.domain.text import plural


class Mocks:
    """One conversation's mocks, with what is spent of them."""

    def __init__(self, mocks: dict[str, PlacedMock]) -> None:
        self._mocks = mocks
        self._executions: Counter[str] = Counter()
        self._matches: Counter[tuple[str, int]] = Counter()

    def answer(self, call: ToolCall) -> bool:
        """Fills in the call's outcome, and says whether it came from a `responses` list."""
        if (placed := self._mocks.get(call.name)) is None:
            call.error = f"{call.name} has no mock, so it cannot run"
            return False
        mock = placed.mock
        self._executions[call.name] += 1
        if mock.cap is not None and self._executions[call.name] > mock.cap:
            call.mock, call.error = "capped", f"{call.name} has reached its limit of {plural(mock.cap, 'call')}"
            return False
        call.mock, call.result = "default" if mock.form == "patterns" else "static", mock.default
        for index, pattern in enumerate(mock.patterns):
            try:
                call.misses.append(missed(pattern.when, call.args))
            except StudioError as error:
                raise SourceError(str(error), placed.outline.source.at("patterns", index, "when")) from None
            if call.misses[-1]:
                continue
            used = self._matches[call.name, index]
            self._matches[call.name, index] += 1
            if pattern.uses is None or used < pattern.uses:
                call.mock, call.error = pattern.label or f"#{index + 1}", pattern.error
                call.result = pattern.responses[used] if pattern.responses else pattern.response
                return bool(pattern.responses)
            break
        return False
