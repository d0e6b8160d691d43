"""Running the user's own editor."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

from studio.domain.problems import StudioError

_LINE_AFTER_COLON = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "subl": [], "zed": [], "hx": []}


def editor_command(path: Path, line: int) -> list[str]:
    """The command that opens a file at a line, in $VISUAL or $EDITOR."""
    try:
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError as error:
        raise StudioError(f"Cannot read $VISUAL or $EDITOR: {error}") from None
    flags = _LINE_AFTER_COLON.get(Path(command[0]).stem)
    return [*command, f"+{line}", str(path)] if flags is None else [*command, *flags, f"{path}:{line}"]


def wait_through_interrupts(editor: subprocess.Popen[bytes]) -> None:
    """Ctrl+C is the editor's while it has the terminal."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        editor.wait()
    finally:
        signal.signal(signal.SIGINT, handler)
