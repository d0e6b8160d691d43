"""Finding a text in rows, and showing each hit in its place."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from textual.strip import Strip

from studio.domain.text import plural
from studio.ui.widgets.rows import Painter, Row, Spans

HIT = "hit"
CURRENT_HIT = "current_hit"
"""Names of styles. Each has its name as a key of its `meta`, by which it is found again in strips."""
_CONTEXT = 30


class Searchable(Protocol):
    """What the find bar works on."""

    search: "Search"

    def find(self, text: str) -> None:
        """Highlights a text, and goes to its first hit from the cursor on. An empty text ends the search."""

    def go_to_hit(self, direction: int) -> None:
        """Goes to the next hit, or with -1 to the previous one."""


class Hit(NamedTuple):
    """Where a hit starts: in which item or line, in which of an item's rows, and at which character."""

    item: int
    row: int
    start: int


class Search:
    """A text, its hits in order, and the one that the user is on. Case is ignored."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.hits: list[Hit] = []
        self.position: int | None = None
        self._pattern = re.compile(re.escape(text), re.IGNORECASE)

    @property
    def current(self) -> Hit | None:
        return None if self.position is None else self.hits[self.position]

    def starts_in(self, text: str) -> Iterator[int]:
        if self.text:
            for match in self._pattern.finditer(text):
                yield match.start()

    def occurs_in(self, text: str) -> bool:
        return next(self.starts_in(text), None) is not None

    def add_hits(self, item: int, texts: Sequence[str]) -> None:
        for row, text in enumerate(texts):
            self.hits += [Hit(item, row, start) for start in self.starts_in(text)]

    def choose_from(self, place: Hit) -> None:
        """Takes the first hit at or after a place, going round at the end."""
        if self.hits:
            self.position = next((number for number, hit in enumerate(self.hits) if hit >= place), 0)

    def step(self, direction: int) -> None:
        if self.position is not None:
            self.position = (self.position + direction) % len(self.hits)

    def describe(self) -> str:
        if not self.hits:
            return "no hits"
        if self.position is None:
            return plural(len(self.hits), "hit")
        return f"{self.position + 1:,} of {len(self.hits):,}"


def searched_text(row: Row) -> str:
    if not row.is_searched:
        return ""
    return "".join(text for text, _ in row.body)


def _between(body: Spans, start: int, end: int) -> Spans:
    pieces = []
    offset = 0
    for text, style in body:
        if piece := text[max(0, start - offset) : max(0, end - offset)]:
            pieces.append((piece, style))
        offset += len(text)
    return tuple(pieces)


def _highlighted(row: Row, search: Search, current: int | None, start: int, end: int) -> Spans:
    """A stretch of the row's body, with the styles of its hits."""
    text = searched_text(row)
    pieces: Spans = ()
    done = start
    for hit in search.starts_in(text[:end]):
        if hit >= start:
            pieces += _between(row.body, done, hit)
            done = hit + len(search.text)
            pieces += ((text[hit:done], CURRENT_HIT if hit == current else HIT),)
    return pieces + _between(row.body, done, end)


def letters_in_style(strip: Strip, name: str) -> int:
    """How many characters, other than spaces, a strip shows in the style of a hit."""
    shown = [segment.text for segment in strip if segment.style and name in segment.style.meta]
    return len("".join(shown).replace(" ", ""))


def with_hits(row: Row, search: Search, current: int | None, painter: Painter, width: int) -> Row:
    """Highlights a row. Where clipping would hide the `current` hit, or else the first, it starts just before that."""
    text = searched_text(row)
    wanted = current
    if wanted is None:
        wanted = next(search.starts_in(text), None)
    if wanted is None:
        return row
    most = 2 * width * row.lines
    whole = row._replace(body=_highlighted(row, search, current, 0, most))
    style = HIT if current is None else CURRENT_HIT
    shown = sum(letters_in_style(strip, style) for strip in painter.lay_out(whole, width, "normal"))
    if not wanted or shown >= len(search.text.replace(" ", "")):
        return whole
    context = min(_CONTEXT, width * row.lines // 8)
    start = max(0, wanted - context, text.rfind("\n", 0, wanted) + 1)
    return row._replace(body=(("…", "muted"), *_highlighted(row, search, current, start, start + most)))
