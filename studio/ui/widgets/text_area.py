"""The text widgets: one for any source text, and the editor's own, which indents and completes."""

import re
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Location, Selection

from studio.ui.widgets.completions import CompletionList, TypingPlace, indent_of, place_at
from studio.ui.widgets.hits import CURRENT_HIT, HIT, Hit, Search
from studio.ui.widgets.rows import Painter

if TYPE_CHECKING:
    from studio.features.completion import Completion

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
_YAML_LINE = re.compile(r"""(?P<dashes> *(- +)*)(?P<key>("[^"]*"|'[^']*'|[^"'#\[{].*?):( +|$))?(?P<value>.*)""")
_OPENS_BLOCK = re.compile(r"(&\S+ *)?([|>][-+\d]*|[\[{])? *(#.*)?")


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
        self._centred_at_width = 0
        self._centred_on: Location | None = None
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
        self._centred_on = self.cursor_location
        row = self.wrapped_document.location_to_offset(self.cursor_location).y
        self.scroll_to(y=max(0, row - self.size.height // 2), animate=False)

    def on_resize(self) -> None:
        if self.size.width != self._centred_at_width or self.cursor_location == self._centred_on:
            self._centred_at_width = self.size.width
            self.centre_cursor()  # Lines wrap anew, and the layout settles in steps after the file is loaded.
        else:  # Notes come and go below the text as one types, which must not make it jump.
            self.call_after_refresh(self.scroll_cursor_visible)

    def watch_show_vertical_scrollbar(self) -> None:
        self.vertical_scrollbar.position = self.scroll_y  # Textual does not move one that is hidden.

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


class CodeArea(SourceArea):
    """Indents as one types, and in YAML lists what may come next. The list is drawn over the text."""

    BINDINGS: ClassVar = [
        Binding("ctrl+home", "cursor_top"),
        Binding("ctrl+end", "cursor_bottom"),
        Binding("ctrl+shift+home", "cursor_top(True)"),
        Binding("ctrl+shift+end", "cursor_bottom(True)"),
        Binding("alt+left", "cursor_word_left"),
        Binding("alt+right", "cursor_word_right"),
        Binding("alt+shift+left", "cursor_word_left(True)"),
        Binding("alt+shift+right", "cursor_word_right(True)"),
        Binding("ctrl+@,ctrl+space", "complete"),
    ]

    def __init__(self, ask: "Callable[[TypingPlace], Awaitable[list[Completion]]]") -> None:
        self._ask = ask
        self._is_yaml = False
        self._padding: Selection | None = None
        """Spaces that the editor has just put before the cursor. A typed space replaces them."""
        self._blank_row: int | None = None
        """A line that holds nothing but indentation from the editor."""
        self._place: TypingPlace | None = None
        self._offered: list[Completion] | None = None
        """For `_place`, once the worker has answered."""
        self._typed: str | None = None
        """The word to complete, until the text changes or the cursor moves."""
        self._list: CompletionList | None = None
        self._list_strips: dict[int, tuple[int, Strip]] = {}
        self.gutter_mark: Callable[[str], Segment | None] = lambda text: None
        """What stands beside a line with this text."""
        super().__init__()

    def use_styles(self, styles: Mapping[str, Style]) -> None:
        self._painter = Painter(styles)
        super().use_styles(styles)

    @property
    def text(self) -> str:
        """Without the indentation of a line that is still blank, so that a save leaves none behind."""
        if self._blank_row is None:
            return self.document.text
        lines = list(self.document.lines)
        lines[self._blank_row] = ""
        return self.document.newline.join(lines)

    @text.setter
    def text(self, value: str) -> None:
        self.load_text(value)

    def load_source(self, text: str, language: str | None) -> None:
        self._forget_typing()
        super().load_source(text, language)
        self._is_yaml = language == "yaml"
        if self._is_yaml:  # The worker's first answer is the slow one.
            self._ask_about(TypingPlace((), "line", frozenset(), ""))

    def _forget_typing(self) -> None:
        self._padding = None
        self._blank_row = None
        self.close_completions()

    def edit(self, edit: Edit) -> EditResult:
        self._forget_typing()
        self._centred_on = None
        return super().edit(edit)

    def undo(self) -> None:
        self._forget_typing()
        super().undo()

    def redo(self) -> None:
        self.close_completions()
        super().redo()

    def watch_selection(self) -> None:
        self._padding = None
        self.close_completions()
        row = self._blank_row
        if row is not None and row != self.cursor_location[0]:
            self.delete((row, 0), (row, len(self.document[row])))

    def on_blur(self) -> None:
        self.close_completions()

    def on_key(self, event: events.Key) -> None:
        key = event.key
        if self._list and key in ("up", "down"):
            self._list.move(1 if key == "down" else -1)
            self.refresh()
        elif self._list and (key == "tab" or (key == "enter" and self._list.was_moved_in)):
            self._take(self._list)
        elif key == "tab" and self._typed and self._offered is None:
            pass  # It was meant for the list that is on its way.
        elif key in ("tab", "shift+tab"):
            self._shift_lines(self.indent_width if key == "tab" else -self.indent_width)
        elif key == "enter":
            self._break_line()
        elif key == "backspace":
            self._erase()
        elif event.is_printable and event.character:
            replaced = self._padding if event.character == " " and self._padding else self.selection
            self.replace(event.character, *replaced, maintain_selection_offset=False)
            self._complete()
        else:
            return
        event.stop()
        event.prevent_default()

    def action_cursor_top(self, select: bool = False) -> None:
        self.move_cursor((0, 0), select=select)

    def action_cursor_bottom(self, select: bool = False) -> None:
        self.move_cursor(self.document.end, select=select)

    def get_cursor_line_start_location(self, smart_home: bool = False) -> Location:
        """TextArea passes over the first non-blank of a line that wraps, and from within the indentation."""
        row, column = super().get_cursor_line_start_location()
        first = indent_of(self.document[row])
        return row, first if smart_home and column == 0 and self.cursor_location[1] != first else column

    def _indent_after(self, row: int, before: str) -> str:
        """The indentation of the line that follows `before`."""
        indent = before[: indent_of(before)]
        if not self._is_yaml or not place_at([*self.document.lines[:row], indent], row, len(indent)):
            return indent
        line = _YAML_LINE.fullmatch(before)
        assert line
        opens = _OPENS_BLOCK.fullmatch(line["value"])
        if line["key"]:
            return " " * (len(line["dashes"]) + (self.indent_width if opens else 0))
        return indent + " " * (self.indent_width if opens and opens[2] else 0)

    def _break_line(self) -> None:
        (row, column), end = sorted(self._padding or self.selection)
        before = self.document[row][: self.cursor_location[1] if self._padding else column]
        indent = self._indent_after(row, before)
        self.replace(f"\n{indent}", (row, column if before.strip() else 0), end, maintain_selection_offset=False)
        self._padding = Selection((row + 1, 0), self.cursor_location)
        self._note_if_blank()
        self._complete()

    def _note_if_blank(self) -> None:
        row = self.cursor_location[0]
        if self.selection.is_empty and self.document[row].isspace():
            self._blank_row = row

    def _erase(self) -> None:
        row, column = self.cursor_location
        if self.selection.is_empty and column and not self.document[row][:column].strip(" "):
            self.delete((row, (column - 1) // self.indent_width * self.indent_width), (row, column))
            self._note_if_blank()
        else:
            was_completing = self._typed
            self.action_delete_left()
            if was_completing:
                self._complete()

    def _shift_lines(self, columns: int) -> None:
        """Indents or outdents every line that the selection reaches into, as one edit."""
        selection = self.selection
        (top, _), (bottom, end_column) = sorted(selection)
        if bottom > top and not end_column:
            bottom -= 1
        old = self.document.lines[top : bottom + 1]
        if columns > 0:
            new = [" " * columns + line if line or top == bottom else line for line in old]
        else:
            new = [line[min(-columns, indent_of(line)) :] for line in old]

        def shifted(row: int, column: int) -> Location:
            if row > bottom or not (column or selection.is_empty):
                return row, column
            return row, max(0, column + len(new[row - top]) - len(old[row - top]))

        if new != old:
            self.replace("\n".join(new), (top, 0), (bottom, len(old[-1])))
            self.selection = Selection(shifted(*selection.start), shifted(*selection.end))
            self._note_if_blank()

    def action_complete(self) -> None:
        self._complete(is_asked_for=True)

    def _complete(self, is_asked_for: bool = False) -> None:
        found = place_at(self.document.lines, *self.cursor_location) if self._is_yaml else None
        if not found or not self.selection.is_empty:
            return
        place, typed = found
        if place != self._place:
            self._ask_about(place)
        if typed or place.slot != "line" or is_asked_for:  # On a blank line, tab and the arrows have other work.
            self._typed = typed
            self._show_list()

    def _ask_about(self, place: TypingPlace) -> None:
        async def ask() -> None:
            offered = await self._ask(place)
            if place == self._place:
                self._offered = offered
                self._show_list()

        self._place = place
        self._offered = None
        self.run_worker(ask(), group="completions", exclusive=True)

    def _show_list(self) -> None:
        if self._typed is not None and self._offered:
            fitting = CompletionList(self._offered, self._typed)
            self._list = fitting if fitting.entries else None
            self.refresh()

    def close_completions(self) -> bool:
        """Says whether a list was open."""
        was_open = self._list is not None
        self._typed = None
        self._list = None
        if was_open:
            self.refresh()
        return was_open

    def _take(self, completions: CompletionList) -> None:
        row, column = self.cursor_location
        text = self._masked(completions.chosen_text)
        self.replace(text, (row, column - len(completions.typed)), (row, column), maintain_selection_offset=False)
        if text.endswith(" "):
            self._padding = Selection(self.get_cursor_left_location(), self.cursor_location)
            self._complete()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._list_strips = {}
        if self._list:
            cursor = self.cursor_screen_offset - self.content_region.offset
            room = self.scrollable_content_region.size
            if room.contains_point(cursor):
                self._list_strips = self._list.lay_out(self._painter, cursor, room)
        return super().render_lines(crop)

    def _with_gutter_mark(self, line: Strip, y: int) -> Strip:
        y += self.scroll_offset.y
        if y >= self.wrapped_document.height:
            return line
        row, _ = self.wrapped_document.offset_to_location(Offset(0, y))
        mark = self.gutter_mark(self.document[row].strip())
        if not mark:
            return line
        left = self.gutter_width - 2
        return Strip.join([line.crop(0, left), Strip([mark]).apply_style(self.rich_style), line.crop(left + 1)])

    def render_line(self, y: int) -> Strip:
        line = self._with_gutter_mark(super().render_line(y), y)
        if y not in self._list_strips:
            return line
        left, strip = self._list_strips[y]
        return Strip.join([line.crop_extend(0, left, self.rich_style), strip, line.crop(left + strip.cell_length)])
