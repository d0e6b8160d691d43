"""`studio history` and `studio diff`."""

import os
import time
from functools import cached_property
from pathlib import Path

import msgspec

from studio.cli.printing import Printer
from studio.domain.problems import StudioError
from studio.loading.discovery import project_root
from studio.reports.json_report import json_report
from studio.reports.run_diff import Report, RunDiff, read_report
from studio.store.database import Database, store_folder
from studio.store.history import History

_printer = Printer(to_stderr=False)
_EVERY_RUN = -1


class _Runs:
    @cached_property
    def history(self) -> History:
        """Opened on demand: two reports compare without a store."""
        root = str(project_root(Path.cwd()))
        if not store_folder(root).exists():
            raise StudioError("This project has no runs yet. `studio run` makes one.")
        return History(Database(root, Printer(to_stderr=True).say))

    def id_of(self, name: str) -> int:
        runs = self.history.runs(_EVERY_RUN if name.isdecimal() else 2)
        by_name = {"latest": runs[:1], "previous": runs[1:2], "baseline": [run for run in runs if run.pinned]}
        if not (found := by_name.get(name, [run for run in runs if str(run.id) == name])):
            raise StudioError(f"No run or report `{name}`. `studio history` lists the runs.")
        return found[0].id

    def report(self, name: str) -> Report:
        if os.path.isfile(name) or name.endswith(".json"):
            return read_report(name)
        return msgspec.convert(json_report(self.history.results_of(self.id_of(name)), "passed"), Report)


def show_history(pin: str | None, unpin: bool, count: int) -> None:
    runs = _Runs()
    if (pin or unpin) and not runs.history.pin(runs.id_of(pin) if pin else None):
        raise StudioError("The baseline was not changed.")
    for run in runs.history.runs(count):
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started))
        _printer.say(
            f"{run.id:>5}  {when}  {f'{run.passed}/{run.fixtures}':>9} passed  {run.label}{'  ★ baseline' * run.pinned}"
        )


def compare(old: str | None, new: str) -> int:
    runs = _Runs()
    old = old or ("baseline" if any(run.pinned for run in runs.history.runs(1)) else "previous")
    difference = RunDiff.between(runs.report(old), runs.report(new))
    if not difference.pairs:
        raise StudioError(f"`{old}` and `{new}` have no fixture in common.")
    _printer.say(f"{old} → {new}")
    for line in difference.lines():
        _printer.say(line, {"broke": "red", "fixed": "green"}.get(line[:5]))
    return int(difference.regressed)
