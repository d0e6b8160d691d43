"""A program that outlives the studio, to end the processes that it leaves. A kill gives the studio no time for that.

It reads `+ID` for each process group that starts and `-ID` for each that has ended, until the studio has gone.
"""

import os
import signal
import sys
from contextlib import suppress


def _end_marked(mark: bytes) -> None:
    """Those that left their group, as an MCP server does. Only Linux shows them."""
    with suppress(FileNotFoundError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as variables:
                if mark in variables.read().split(b"\0"):
                    os.kill(int(pid), signal.SIGKILL)


def _reap(mark: bytes) -> None:
    groups = set()
    for line in sys.stdin:
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    _end_marked(mark)


if __name__ == "__main__":
    _reap(sys.argv[1].encode())
