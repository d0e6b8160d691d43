"""The progress line, on a terminal."""

import sys

from tests.support.terminal import Terminal

PROGRAM = """
import time
from studio.cli.main import commands
from studio.reports.terminal import Printer
from studio.domain.problems import StudioError

@commands.command()
def work():
    printer = Printer(to_stderr=False)
    time.monotonic = iter(range(10**9, 10**10)).__next__
    printer.show_progress(lambda: "x" * 200)
    Printer(to_stderr=True).say("a notice")
    printer.show_progress(lambda: "working")
    raise StudioError("it failed")

commands(["work"])
"""


def test_it_fits_the_terminal_and_gives_way_to_a_notice_and_an_error(tmp_path):
    with Terminal([sys.executable, "-c", PROGRAM], tmp_path) as terminal:
        lines = terminal.read_to_end().decode().splitlines()
    shown = [line.removeprefix("\x1b[K") for line in lines if line]
    assert shown == ["x" * 158 + "…", "a notice", "working", "Error: it failed"]
