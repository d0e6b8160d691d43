"""Standard output and error that outlive their reader, as in `studio run | head`."""

import io
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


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
