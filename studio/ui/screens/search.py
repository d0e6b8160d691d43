"""The search across all fixtures: a line to type in, and the hits under it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input

from studio.domain.text import clip, plural
from studio.ui.screens.dialogs import Overlay
from studio.ui.searching import Hit, Search
from studio.ui.state import CaseStatus, decode_result
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_SLICE_SECONDS = 0.015
_PAUSE_SECONDS = 0.001
_LONGEST_NAME = 24
_ROOMY_WIDTH = 110
_NARROW_CONTEXT = 12


@dataclass
class SearchMemory:
    """The last search, which the screen opens on."""

    text: str = ""
    hit: Hit | None = None


class _Hits(RowList[Hit], can_focus=False):
    def draw(self, item: Hit, is_selected: bool) -> Sequence[Row]:
        name = item.key if len(item.key) <= _LONGEST_NAME else f"…{item.key[1 - _LONGEST_NAME :]}"
        lead = spans(f"{name:<{_LONGEST_NAME}} ", (f"{item.turn + 1:>2} {item.role:<7}", "accent"))
        before = item.before
        if self.size.width < _ROOMY_WIDTH and len(before) > _NARROW_CONTEXT:
            before = f"…{before[-_NARROW_CONTEXT:]}"
        elif item.tool and self.size.width >= _ROOMY_WIDTH:
            lead += spans((f"{item.tool} ", "tool"))
        body = spans((clip(before), "muted"), (item.found, "added"), (clip(item.after, 200), "muted"))
        return [Row(body, lead, lines=3 if is_selected else 1)]

    def opened(self, item: Hit) -> None:
        self.screen.dismiss(item)


class SearchScreen(Overlay[Hit]):
    """Gives the hit to go to. It is read in slices, so that the first hits show at once and keys keep working."""

    DEFAULT_CSS = "SearchScreen Input { height: 1; }"
    BINDINGS: ClassVar = [
        ("escape,ctrl+c", "leave"),
        *(Binding(key, f"move('{key}')", priority=True) for key in ("up", "down", "pageup", "pagedown")),
    ]

    def __init__(self, cases: list[CaseStatus], memory: SearchMemory) -> None:
        super().__init__()
        self._cases = cases
        self._memory = memory
        self._input = Input(memory.text, "what was said, called or returned", compact=True)
        self._hits = _Hits()
        self._hits.add_class("sheet")
        self._hits.border_subtitle = Content("↑↓ move · enter go there · esc close")
        self._hits.border_title = Content(f"Search in {plural(len(cases), 'fixture')}")
        self._searched = ""
        self._found: list[Hit] = []
        self._position = 0
        self._fixtures_with_hits = 0

    def compose(self) -> ComposeResult:
        yield self._input
        yield self._hits

    def _read_a_slice(self, search: Search) -> None:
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

    async def _read_on(self, search: Search) -> None:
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
            self.run_worker(self._read_on(Search(self._searched)), exclusive=True)

    @on(Input.Submitted)
    def _go(self, event: Input.Submitted) -> None:
        """Enter may come before the search has begun, or before its first hit."""
        event.stop()
        if event.value != self._searched:
            self._start(event.value)
        while not self._found and self._position < len(self._cases):
            self._read_a_slice(Search(self._searched))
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
