"""`studio history` and `studio diff`."""

import os
import re
import time
from contextlib import closing
from functools import cached_property
from pathlib import Path

from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, PastRun
from studio.domain.text import plural
from studio.features.history.diff import Retired, RunDiff, retired_failures
from studio.loading.discovery import in_order, project_root
from studio.loading.tables import table_of
from studio.reports.json_report import ReportedFixture, read_report, reported_fixture
from studio.reports.terminal import Printer
from studio.session.baselines import StoredBaselines
from studio.session.last_commit import LastCommit
from studio.store.database import Database, store_folder
from studio.store.history import History

_printer = Printer()


class _RunFinder:
    """Finds the results that a name on the command line stands for."""

    def __init__(self) -> None:
        self._root = project_root(Path.cwd())

    @cached_property
    def history(self) -> History:
        """Opened on demand: two reports compare without a store."""
        if not store_folder(str(self._root)).exists():
            raise StudioError("This project has no runs yet. `studio run` makes one.")
        return History(Database(str(self._root), Printer(to_stderr=True).say))

    @cached_property
    def latest(self) -> dict[str, int]:
        return {key: result_id for key, result_id in self.history.latest().items() if key not in self._vacated}

    @cached_property
    def previous(self) -> dict[str, int]:
        return self.history.previous() | {key: self._newest[key][0] for key in self._vacated}

    @cached_property
    def _newest(self) -> dict[str, tuple[int, FixtureResult]]:
        stored = {key: (each, self.history.result(each)) for key, each in self.history.latest().items()}
        return {key: (result_id, result) for key, (result_id, result) in stored.items() if result}

    @cached_property
    def _vacated(self) -> set[str]:
        """The last numbers of a table that has shrunk. Their rows are gone, or have other numbers now."""
        rows = [result for _, result in self._newest.values() if result.row_hash]
        tables = {file: table_of(str(self._root / file), str(self._root)) for file in {row.file for row in rows}}
        vacated = set()
        for row in rows:
            row_id = row.id.partition(f"{Path(row.file).stem}[")[2].removesuffix("]")
            if (table := tables[row.file]) and row_id not in table.rows:
                vacated.add(row.key)
        return vacated

    @cached_property
    def _deleted(self) -> set[str]:
        """Fixtures whose file is gone. They never run again, so their last change would count for ever."""
        results = [result for _, result in self._newest.values()]
        return {result.key for result in results if not os.path.lexists(self._root / result.file)}

    def present(self, ids: dict[str, int]) -> dict[str, int]:
        """Leaves out the fixtures whose file has been deleted."""
        return {fixture: result_id for fixture, result_id in ids.items() if fixture not in self._deleted}

    def retired(self) -> list[Retired]:
        """Failures that no longer run. One that is not pinned is listed until a later run is."""
        pins = self.history.baseline()
        last_pin = max(pins.values(), default=0)
        newest = [result for key, (each, result) in self._newest.items() if each > last_pin or key in pins]
        return list(retired_failures(newest, self._root))

    def named(self, name: str) -> dict[str, int]:
        """Returns the id of each fixture's result, for a run's number, `latest`, `previous` or `baseline`."""
        ids = {}
        if name == "latest":
            ids = self.present(self.latest)
        elif name == "previous":
            ids = self.present(self.previous)
        elif name == "baseline":
            ids = self.present(self.history.baseline())
        elif re.fullmatch("[0-9]{1,18}", name):
            ids = self.history.in_run(int(name))
        if not ids:
            raise StudioError(f"No run or report `{name}`. `studio history` lists the runs.")
        return ids

    def fixtures_of(self, ids: dict[str, int]) -> list[ReportedFixture]:
        results = [self.history.result(ids[fixture]) for fixture in sorted(ids, key=in_order)]
        return [reported_fixture(result) for result in results if result]

    def _baselines(self) -> list[ReportedFixture]:
        """Where a fixture's latest result is its own baseline, the one before stands in."""
        ids = self.present(self.history.baseline())
        found = []
        with closing(LastCommit(str(self._root))) as commit:
            for key in self.named("latest").keys() - ids.keys():
                _, now = self._newest.get(key, (None, None))
                agent = self.history.agents.find(now.agent) if now else None
                baseline = now and StoredBaselines(self.history, commit, agent.model if agent else None).of(now).result
                if baseline and baseline is not now:
                    found.append(baseline)
                elif key in self.previous:
                    ids[key] = self.previous[key]
        ids |= self.present({key: self.previous[key] for key in self._vacated - ids.keys()})
        found += filter(None, map(self.history.result, ids.values()))
        if not found:
            raise StudioError("No fixture has an earlier result to compare with. `studio history` lists the runs.")
        return [reported_fixture(result) for result in sorted(found, key=lambda result: in_order(result.key))]

    def fixtures(self, name: str) -> list[ReportedFixture]:
        """The fixtures of a report file, or else of the stored results that the name stands for."""
        if os.path.isfile(name) or name.endswith(".json"):
            return read_report(name).fixtures
        if name == "baseline":
            return self._baselines()
        return self.fixtures_of(self.named(name))


def _describe(run: PastRun) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started))
    share = f"{run.passed}/{run.fixtures}"
    line = f"{run.id:>5}  {when}  {share:>9} passed  {run.label}"
    if run.is_trimmed:
        line += "  (partly pruned)"
    if run.pinned == run.fixtures:
        line += "  ★ baseline"
    elif run.pinned:
        line += f"  ★ baseline of {plural(run.pinned, 'fixture')}"
    return line


def show_history(pin: str | None, unpin: bool, count: int) -> None:
    """Changes the baseline if that is asked for, and then lists the latest runs."""
    runs = _RunFinder()
    if pin or unpin:
        chosen = runs.named(pin) if pin else {}
        if not runs.history.pin_stored(chosen.values(), unpin_others=unpin):
            raise StudioError("The baseline was not changed.")
    for run in runs.history.runs(count):
        _printer.say(_describe(run))


def show_diff(old: str | None, new: str) -> int:
    """Prints the difference between two runs. Returns 1 if a fixture broke, and else 0."""
    runs = _RunFinder()
    old = old or "baseline"
    before = runs.fixtures(old)
    difference = RunDiff(before, runs.fixtures(new), runs.retired() if new == "latest" else ())
    if not difference.pairs:
        raise StudioError(f"`{old}` and `{new}` have no fixture in common.")
    _printer.say(f"{old} → {new}")
    _printer.show(difference.blocks())
    return int(difference.has_broken)
