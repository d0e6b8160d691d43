"""Finds a text in what was said, called and returned, across the latest results."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from studio.domain.events import CallFailed, Event, ModelCall, ToolCall, TurnStarted
from studio.domain.results import FixtureResult
from studio.domain.values import as_text, dumps

_BEFORE = 30
_AFTER = 200


class Hit(NamedTuple):
    """One place where the text stands, with what stands around it."""

    key: str
    trial: int
    event: int
    turn: int
    role: str
    before: str
    found: str
    after: str
    tool: str
    """Empty if the text is no tool's, or names the tool itself."""


def _texts(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case TurnStarted():
            yield "user", event.input
        case ModelCall() if event.is_the_agents:
            yield "agent", event.text
        case ToolCall():
            yield "call", f"{event.name} {dumps(event.args)}"
            if event.error or event.result is not None:
                yield "result", event.error or as_text(event.result)
        case CallFailed():
            yield "error", event.message


class Search:
    """One text, whatever its case."""

    def __init__(self, text: str) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)
        self._plainest_part = max(re.findall(r"[a-z0-9_]+", text.lower()), key=len, default="").encode()

    def may_be_in(self, encoded_result: bytes) -> bool:
        """Spares the decoding of most results: JSON spells letters and digits as they are."""
        return self._plainest_part in encoded_result.lower()

    def hits_in(self, result: FixtureResult) -> Iterator[Hit]:
        """What a later trial only repeats is left out."""
        seen: dict[tuple[int, str, str], int] = {}
        for trial in result.trials:
            for index, event in enumerate(trial.events):
                for role, text in _texts(event):
                    match = self._pattern.search(text)
                    if not match or seen.setdefault((event.turn, role, text), trial.index) != trial.index:
                        continue
                    before = text[max(0, match.start() - _BEFORE) : match.start()]
                    if match.start() > _BEFORE:
                        before = f"…{before}"
                    after = text[match.end() : match.end() + _AFTER]
                    tool = ""
                    if isinstance(event, ToolCall) and not f"{before}{match[0]}{after}".startswith(event.name):
                        tool = event.name
                    yield Hit(result.key, trial.index, index, event.turn, role, before, match[0], after, tool)
