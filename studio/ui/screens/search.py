"""The search across all fixtures: a line to type in, and the hits under it."""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input

from studio.domain.events import CallFailed, Event, ModelCall, ToolCall, TurnStarted
from studio.domain.results import FixtureResult
from studio.domain.text import clip, plural
from studio.domain.values import as_text, dumps
from studio.ui.screens.dialogs import Overlay
from studio.ui.state import CaseStatus, decode_result
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_BEFORE = 30
_AFTER = 200
_SLICE_SECONDS = 0.015
_PAUSE_SECONDS = 0.001
_SHORTEST_NAME = 24
_ROOMY_WIDTH = 110
_NARROW_CONTEXT = 12


class SearchResult(NamedTuple):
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


class _Searcher:
    """One text, whatever its case."""

    def __init__(self, text: str) -> None:
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)
        self._plainest_part = max(re.findall(r"[a-z0-9_]+", text.lower()), key=len, default="").encode()

    def may_be_in(self, encoded_result: bytes) -> bool:
        """Spares the decoding of most results: JSON spells letters and digits as they are."""
        return self._plainest_part in encoded_result.lower()

    def hits_in(self, result: FixtureResult) -> Iterator[SearchResult]:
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
                    yield SearchResult(result.key, trial.index, index, event.turn, role, before, match[0], after, tool)


@dataclass
class SearchMemory:
    """The last search, which the screen opens on."""

    text: str = ""
    hit: SearchResult | None = None


class _SearchResults(RowList[SearchResult], can_focus=False):
    longest_name = 0

    def draw(self, item: SearchResult, is_selected: bool) -> Sequence[Row]:
        room = max(_SHORTEST_NAME, min(self.longest_name, self.size.width // 3))
        name = item.key if len(item.key) <= room else f"…{item.key[1 - room :]}"
        lead = spans(f"{name:<{room}} ", (f"{item.turn + 1:>2} {item.role:<7}", "accent"))
        before = item.before
        if self.size.width < _ROOMY_WIDTH and len(before) > _NARROW_CONTEXT:
            before = f"…{before[-_NARROW_CONTEXT:]}"
        elif item.tool and self.size.width >= _ROOMY_WIDTH:
            lead += spans((f"{item.tool} ", "tool"))
        body = spans((clip(before), "muted"), (item.found, "added"), (clip(item.after, 200), "muted"))
        return [Row(body, lead, lines=3 if is_selected else 1)]

    def opened(self, item: SearchResult) -> None:
        self.screen.dismiss(item)


class SearchScreen(Overlay[SearchResult]):
    """Gives the hit to go to. It is read in slices, so that the first hits show at once and keys keep working."""

    BINDINGS: ClassVar = [
        ("escape,ctrl+c", "leave"),
        *(Binding(key, f"move('{key}')", priority=True) for key in ("up", "down", "pageup", "pagedown")),
    ]

    def __init__(self, cases: list[CaseStatus], memory: SearchMemory) -> None:
        super().__init__()
        self._cases = cases
        self._memory = memory
        self._input = Input(memory.text, "what was said, called or returned", compact=True)
        self._hits = _SearchResults()
        self._hits.longest_name = max((len(status.key) for status in cases), default=0)
        self._hits.add_class("sheet")
        self._hits.border_subtitle = Content("↑↓ move · enter go there · esc close")
        self._hits.border_title = Content(f"Search {plural(len(cases), 'fixture')}")
        self._searched = ""
        self._found: list[SearchResult] = []
        self._position = 0
        self._fixtures_with_hits = 0

    def compose(self) -> ComposeResult:
        yield self._input
        yield self._hits

    def _read_a_slice(self, search: _Searcher) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        while self._position < len(self._cases) and time.monotonic() < deadline:
            finished = self._cases[self._position].last_loaded
            self._position += 1
            if finished and search.may_be_in(bytes(finished.result)):
                hits = list(search.hits_in(decode_result(finished)))
                self._found += hits
                if hits:
                    self._fixtures_with_hits += 1

    def _show(self) -> None:
        is_done = self._position == len(self._cases)
        title = f"{plural(len(self._found), 'hit')} in {self._fixtures_with_hits:,} of {len(self._cases):,} fixtures"
        self._hits.border_title = Content(title if is_done else f"{title} so far")
        self._hits.empty = "Nothing was found." if is_done and self._searched else ""
        index = self._hits.index or 0
        if self._memory.hit in self._found:
            index = self._found.index(self._memory.hit)
            self._memory.hit = None
        self._hits.show(self._found, index)

    def _start(self, text: str) -> None:
        self._searched = text
        if text != self._memory.text:
            self._memory.hit = None
        self._memory.text = text
        self._found = []
        self._position = 0 if text else len(self._cases)
        self._fixtures_with_hits = 0
        self._hits.index = None

    async def _read_on(self, search: _Searcher) -> None:
        shown = None
        while self._position < len(self._cases):
            await asyncio.sleep(_PAUSE_SECONDS)
            self._read_a_slice(search)
            if len(self._found) != shown:
                shown = len(self._found)
                self._show()
        self._show()

    @on(Input.Changed)
    def _search(self, event: Input.Changed) -> None:
        event.stop()
        if self._input.value != self._searched:
            self._start(self._input.value)
            self.run_worker(self._read_on(_Searcher(self._searched)), exclusive=True)

    @on(Input.Submitted)
    def _go(self, event: Input.Submitted) -> None:
        """Enter may come before the search has begun, or before its first hit."""
        event.stop()
        if event.value != self._searched:
            self._start(event.value)
        while not self._found and self._position < len(self._cases):
            self._read_a_slice(_Searcher(self._searched))
        self._show()
        if self._hits.current:
            self._memory.hit = self._hits.current
            self.close(self._hits.current)

    def action_move(self, key: str) -> None:
        moves = {
            "up": self._hits.action_up,
            "down": self._hits.action_down,
            "pageup": self._hits.action_page_up,
            "pagedown": self._hits.action_page_down,
        }
        moves[key]()
