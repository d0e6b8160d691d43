"""The text widget of the editor."""

import re
from collections.abc import Mapping
from itertools import chain

from rich.style import Style
from rich.text import Text
from textual.widgets import TextArea
from textual.widgets.text_area import TextAreaTheme

# TextArea would send these to the terminal, or take them for line ends and save them as newlines.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_SYNTAX = {
    "yaml.field": "accent",
    "json.label": "accent",
    "string": "plain",
    "number": "scored",
    "boolean": "scored",
    "constant.builtin": "scored",
    "comment": "muted",
    "type": "tool",
    "heading": "accent",
    "list.marker": "tool",
    "text.literal": "passed",
    "link.uri": "tool",
    "punctuation.delimiter": "muted",
    "punctuation.bracket": "muted",
    "punctuation.special": "muted",
}


class SourceArea(TextArea):
    def __init__(self) -> None:
        self._stand_ins: dict[int, int] = {}
        self._marks: dict[int, Style] = {}
        super().__init__(show_line_numbers=True, tab_behavior="indent", soft_wrap=True, compact=True)
        self.indent_width = 2
        self.cursor_blink = False

    def use_styles(self, styles: Mapping[str, Style]) -> None:
        theme = TextAreaTheme(
            f"studio-{id(styles)}", syntax_styles={key: styles[name] for key, name in _SYNTAX.items()}
        )
        self.register_theme(theme)
        self.theme = theme.name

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
        self._stand_ins, self._marks = {}, {}
        self.load_text("")
        self.language = language
        self.load_text(self._masked(text))

    def replace_source(self, text: str) -> None:
        """As one edit, which undo takes back."""
        cursor = self.cursor_location
        self.history.checkpoint()
        self.replace(self._masked(text), (0, 0), self.document.end)
        self.history.checkpoint()
        self.move_cursor(cursor)

    def mark_lines(self, marks: dict[int, Style]) -> None:
        if marks != self._marks:
            self._marks = marks
            self.notify_style_update()
            self.refresh()

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        if line_index in self._marks:
            line.stylize(self._marks[line_index], len(line.plain) - len(line.plain.lstrip()))
        return line
