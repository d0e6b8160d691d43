"""The text widget of the editor."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from rich.style import Style
from rich.text import Text
from textual.widgets import TextArea
from textual.widgets.text_area import Selection

from studio.ui.widgets.hits import CURRENT_HIT, HIT, Hit, Search

# TextArea would send these to the terminal, or take them for line ends and save them as newlines.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_TOKEN_STYLES = {
    Token.Name.Tag: "accent",
    Token.Comment: "muted",
    Token.Punctuation: "muted",
    Token.Name.Label: "tool",
    Token.Name.Variable: "tool",
    Token.Literal.String: "passed",
    Token.Generic.Heading: "accent",
    Token.Generic.Subheading: "accent",
    Token.Generic.Strong: "strong",
    Token.Keyword: "tool",
}
_LONGEST_HIGHLIGHTED = 2000
_MOST_LINES_WRAPPED = 1000
_LONGEST_WRAPPED = 10_000  # TextArea cuts up the whole line anew for each of its rows that it draws.


@lru_cache(maxsize=1000)
def _highlights(lexer: Lexer, line: str) -> list[tuple[str, int, int]]:
    """Line by line, as lines come into view: parsing a long file at each letter is too slow."""
    found = []
    for start, kind, text in lexer.get_tokens_unprocessed(line[:_LONGEST_HIGHLIGHTED] + "\n"):
        if name := next((name for parent, name in _TOKEN_STYLES.items() if kind[: len(parent)] == parent), None):
            found.append((name, start, start + len(text)))
    return found


class SourceArea(TextArea):
    """Highlights source text, and carries control characters through an edit unchanged."""

    def __init__(self) -> None:
        self._stand_ins: dict[int, int] = {}
        self._marks: dict[int, Style] = {}
        self._lexer: Lexer | None = None
        self._palette: Mapping[str, Style] = {}
        self.search = Search()
        super().__init__(show_line_numbers=True, tab_behavior="indent", compact=True)
        self.indent_width = 2
        self.cursor_blink = False

    def use_styles(self, styles: Mapping[str, Style]) -> None:
        self._palette = styles
        self.notify_style_update()
        self.refresh()

    def _masked(self, text: str) -> str:
        """Puts a printable character, one that the text does not use, in place of each unsafe one."""
        for code in {ord(character) for character in _UNSAFE.findall(text)} - self._stand_ins.keys():
            candidates = chain([0x2400 + code] if code < 0x20 else [], range(0xF0000, 0xFFFFE))
            self._stand_ins[code] = next(
                each for each in candidates if chr(each) not in text and each not in self._stand_ins.values()
            )
        return text.translate(self._stand_ins) if self._stand_ins else text

    @property
    def source(self) -> str:
        originals = {stand_in: code for code, stand_in in self._stand_ins.items()}
        return self.text.translate(originals) if originals else self.text

    def load_source(self, text: str, language: str | None) -> None:
        self._stand_ins = {}
        self._marks = {}
        self.load_text("")
        self._lexer = get_lexer_by_name(language) if language else None
        lines = text.split("\n")
        self.soft_wrap = len(lines) <= _MOST_LINES_WRAPPED and max(map(len, lines)) <= _LONGEST_WRAPPED
        self.load_text(self._masked(text))

    def replace_source(self, text: str) -> None:
        """As one edit, which undo takes back."""
        cursor = self.cursor_location
        self.history.checkpoint()
        self.replace(self._masked(text), (0, 0), self.document.end)
        self.history.checkpoint()
        self.move_cursor(cursor)

    def centre_cursor(self) -> None:
        self.call_after_refresh(self._scroll_to_centre)

    def _scroll_to_centre(self) -> None:
        row = self.wrapped_document.location_to_offset(self.cursor_location).y
        self.scroll_to(y=max(0, row - self.size.height // 2), animate=False)

    def on_resize(self) -> None:
        self.centre_cursor()  # Lines wrap anew, and the first layout comes after the file is loaded.

    def mark_lines(self, marks: dict[int, Style]) -> None:
        if marks != self._marks:
            self._marks = marks
            self.notify_style_update()
            self.refresh()

    def find(self, text: str) -> None:
        self.search = Search(text)
        if text:
            for number, line in enumerate(self.document.lines):
                self.search.add_hits(number, [line])
        row, column = self.cursor_location
        self.search.choose_from(Hit(row, 0, column))
        self._show_hit()

    def go_to_hit(self, direction: int) -> None:
        self.search.step(direction)
        self._show_hit()

    def _show_hit(self) -> None:
        """The hit is not selected, so that a letter typed next cannot replace it."""
        if hit := self.search.current:
            self.selection = Selection.cursor((hit.item, hit.start))
            self.centre_cursor()
        self.notify_style_update()
        self.refresh()

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for name, start, end in _highlights(self._lexer, line.plain) if self._lexer else ():
            line.stylize(self._palette[name], start, end)
        if line_index in self._marks:
            line.stylize(self._marks[line_index], len(line.plain) - len(line.plain.lstrip()))
        for start in self.search.starts_in(line.plain):
            name = CURRENT_HIT if self.search.current == Hit(line_index, 0, start) else HIT
            line.stylize(self._palette[name], start, start + len(self.search.text))
        return line
