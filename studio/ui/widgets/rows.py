"""Rows of styled text, laid out as strips. All outside text in a list reaches the screen through here."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from studio.domain.text import visible

Spans = tuple[tuple[str, str], ...]
"""Pieces of text, each with the name of its style in the theme."""
_console = Console(width=1000)


class Row(NamedTuple):
    """Text that wraps to at most `lines` lines."""

    body: Spans
    lead: Spans = ()
    """Before the first line; later lines hang under its end."""
    tail: Spans = ()
    """At the right edge of the first line."""
    lines: int = 1
    is_searched: bool = True
    """False for what the studio itself says about a row."""


def spans(*pieces: str | tuple[str, str]) -> Spans:
    return tuple((piece, "plain") if isinstance(piece, str) else piece for piece in pieces if piece and piece[0])


class Painter:
    """Lays rows out in a theme's styles, and remembers the recent ones."""

    def __init__(self, styles: Mapping[str, Style]) -> None:
        self.styles = styles
        self.lay_out = lru_cache(maxsize=2000)(self._lay_out)

    def _strip(self, pieces: Spans, base: Style) -> Strip:
        return Strip([Segment(visible(text).replace("\n", " "), base + self.styles[name]) for text, name in pieces])

    def _fit(self, strip: Strip, width: int, base: Style, is_cut: bool = False) -> Strip:
        if width > 0 and (is_cut or strip.cell_length > width):
            strip = strip.crop(0, width - 1) + Strip([Segment("…", base + self.styles["muted"])])
        return strip.adjust_cell_length(max(0, width), base)

    def _wrap(self, body: Spans, width: int, lines: int, base: Style) -> list[Strip]:
        if (
            lines == 1
            or width < 4
            or (sum(cell_len(text) for text, _ in body) <= width and all(text.isprintable() for text, _ in body))
        ):
            return [self._strip(body, base)]
        text = Text(style=base)
        for piece, name in body:
            text.append(visible(piece), self.styles[name])
        wrapped = text.wrap(_console, width)[: lines + 1]  # One more shows that it is cut.
        return [Strip(Segment.apply_style(line.render(_console), base)) for line in wrapped]

    def _lay_out(self, row: Row, width: int, background: str) -> list[Strip]:
        base = self.styles["plain"] + self.styles[background]
        lead = self._strip(row.lead, base)
        tail = self._strip(row.tail, base)
        if tail.cell_length > (width - lead.cell_length) * 0.6:
            tail = self._fit(tail, int(max(0, width - lead.cell_length) * 0.6), base)
        room = width - lead.cell_length - tail.cell_length
        most = 2 * max(room, 1) * row.lines
        wrapped = self._wrap(tuple((text[:most], name) for text, name in row.body), room, row.lines, base)
        is_cut = len(wrapped) > row.lines or any(len(text) > most for text, _ in row.body)
        kept = wrapped[: row.lines] or [Strip([])]
        strips = []
        for number, line in enumerate(kept):
            fitted = self._fit(line, room, base, is_cut and number == len(kept) - 1)
            parts = [Strip.blank(lead.cell_length, base), fitted] if number else [lead, fitted, tail]
            strips.append(Strip.join(parts).adjust_cell_length(width, base))
        return strips
