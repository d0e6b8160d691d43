"""The line of a terminal that is redrawn while a command works."""

import os
import sys

import click

from studio.domain.text import clip, visible

_CLEAR = "\r\x1b[K"
_USUAL_COLUMNS = 80


class _ProgressLine:
    """Whatever else writes to the terminal clears it first."""

    def __init__(self) -> None:
        self._is_shown = False

    def draw(self, text: str) -> None:
        """It is cut to the terminal's width, since a line that wraps cannot be redrawn."""
        self._is_shown = True
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
        line = clip(visible(text), columns - 1)
        click.echo(_CLEAR + line, nl=False, err=True)

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            click.echo(_CLEAR, nl=False, err=True)


progress_line = _ProgressLine()
