"""What a shell command writes to: its lines, a progress line, report files, and pipes that their reader may leave."""

import io
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from studio.domain.text import clip, visible
from studio.domain.values import encode
from studio.reports.blocks import Report, as_lines

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_CLEAR = "\r\x1b[K"
_USUAL_COLUMNS = 80


class _Pipe(io.FileIO):
    """Drops what nobody reads, so that a command still does its work and exits with its own status."""

    reader_has_left = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.reader_has_left = True
            return memoryview(data).nbytes


_pipes: list[_Pipe] = []


def _guarded(stream: TextIO) -> TextIO:
    """Returns a stream to the same place on which a write cannot fail."""
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
        return stream
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    _pipes.append(pipe)
    return io.TextIOWrapper(io.BufferedWriter(pipe), stream.encoding, "backslashreplace", line_buffering=True)


def guard_output() -> None:
    """After this, neither a closed pipe nor a character that the encoding lacks can fail a write."""
    sys.stdout = _guarded(sys.stdout)
    sys.stderr = _guarded(sys.stderr)


def reader_has_left() -> bool:
    return any(pipe.reader_has_left for pipe in _pipes)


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


class Printer:
    """Prints lines with their control characters made visible, and keeps a progress line out of their way."""

    def __init__(self, to_stderr: bool = False) -> None:
        self._to_stderr = to_stderr
        self._interactive = sys.stderr.isatty()
        self._progress_at = time.monotonic()

    def say(self, text: str, colour: str | None = None) -> None:
        progress_line.clear()
        line = visible(text)
        if colour and not os.environ.get("NO_COLOR"):
            line = click.style(line, fg=colour)
        click.echo(line, err=self._to_stderr)

    def show(self, report: Report) -> None:
        for line, colour in as_lines(report):
            self.say(line, colour)

    def show_progress(self, describe: Callable[[], str]) -> None:
        """Redraws the progress line on a terminal. A log gets a new line, and far less often."""
        interval = 0.1 if self._interactive else 10
        if time.monotonic() - self._progress_at < interval:
            return
        self._progress_at = time.monotonic()
        line = describe()
        if self._interactive:
            progress_line.draw(line)
        else:
            click.echo(line, err=True)


def notice(text: str) -> None:
    """Says something beside a command's output."""
    Printer(to_stderr=True).say(text, "yellow")


@dataclass
class ReportFiles:
    """Where each report goes: to a path, to standard output for `-`, or nowhere for None."""

    json: str | None
    junit: str | None = None
    markdown: str | None = None

    @property
    def targets(self) -> list[str]:
        return [target for target in (self.json, self.junit, self.markdown) if target]

    def prepare(self) -> Printer:
        """Gives the printer for all else. A report that cannot be written should stop a run before it pays."""
        if self.targets.count("-") > 1:
            raise click.UsageError("Only one report can go to standard output.")
        for file in self.targets:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
        return Printer(to_stderr="-" in self.targets)


def write_report(file: str, data: bytes) -> None:
    if file == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        with suppress(BrokenPipeError):  # It may be /dev/stdout.
            Path(file).write_bytes(data)


def write_json(file: str, report: object) -> None:
    write_report(file, encode(report) + b"\n")
