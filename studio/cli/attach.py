"""`studio attach`."""

import sys
from pathlib import Path

import click

from studio.domain.values import encode
from studio.features.attach.steps import Attacher
from studio.loading.discovery import project_root
from studio.reports.terminal import Printer, write_report


class _ShellPrompter(Printer):
    """With `--json` it agrees to nothing, and with `--yes` to everything. Otherwise it asks, in a terminal."""

    def __init__(self, confirmed: bool, json_file: str | None) -> None:
        super().__init__(to_stderr=json_file == "-")
        self._confirmed = confirmed and not json_file
        self._can_ask = sys.stdin.isatty() and not json_file and not confirmed

    def agrees(self, question: str) -> bool:
        return self._confirmed or (self._can_ask and click.confirm(question, default=True))

    def choose(self, question: str, names: list[str]) -> int | None:
        if not self._can_ask:
            return None
        for number, name in enumerate(names, 1):
            self.say(f"  {number}. {name}")
        return int(click.prompt(question, default=1, type=click.IntRange(1, len(names)))) - 1


def attach_agent(wanted: str | None, confirmed: bool, json_file: str | None) -> int:
    """Carries out `studio attach`, and returns its exit status."""
    attacher = Attacher(project_root(Path.cwd()), _ShellPrompter(confirmed, json_file))
    if json_file:
        write_report(json_file, encode(attacher.describe(wanted)) + b"\n")
        return 0
    return 0 if attacher.attach(wanted) else 1
