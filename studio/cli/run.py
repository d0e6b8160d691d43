"""`studio run`, once or watching."""

import asyncio
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from studio.cli.pipes import reader_has_left
from studio.cli.printing import Printer
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.triage import Triage
from studio.domain.values import encode
from studio.loading.discovery import in_order, nothing_selected
from studio.reports.json_report import json_report
from studio.reports.skipped import Skipped, describe_skipped
from studio.reports.summary import what_changed
from studio.session.batch import Batch
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.signals import run_until_stopped


@dataclass
class ReportFiles:
    """Where each report goes: to a path, to standard output for `-`, or nowhere for None."""

    json: str | None
    junit: str | None
    markdown: str | None

    @property
    def targets(self) -> list[str]:
        return [target for target in (self.json, self.junit, self.markdown) if target]

    def prepare(self) -> None:
        """A report that cannot be written should stop the run before it pays for anything."""
        if self.targets.count("-") > 1:
            raise click.UsageError("Only one report can go to standard output.")
        for file in self.targets:
            Path(file).parent.mkdir(parents=True, exist_ok=True)


def write_report(file: str, data: bytes) -> None:
    if file == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        with suppress(BrokenPipeError):  # It may be /dev/stdout.
            Path(file).write_bytes(data)


class _RunCommand(Listener):
    """Runs the selected fixtures and reports on them, once or again after each save."""

    def __init__(self, settings: Settings, files: ReportFiles, watch: bool) -> None:
        self.session = Session(settings, self, watching=watch)
        self._files = files
        self._watch = watch
        self._printer = Printer(to_stderr="-" in files.targets)
        self._has_reported = False
        self._reader_left = asyncio.Event()
        self._done = 0

    def notice(self, text: str) -> None:
        Printer(to_stderr=True).say(text, "yellow")

    def queued(self, ids: list[str]) -> None:
        self._done = 0

    def finished(self, result: FixtureResult) -> None:
        self._done += 1
        self._printer.progress(self._done, self.session.waiting, self.session.verdicts)

    def settled(self, batch: Batch) -> None:
        if self._has_reported and (batch.results or batch.removed):
            try:
                self._report(sorted(batch.results.values(), key=lambda result: in_order(result.key)), batch)
            except OSError as error:
                self.notice(f"Cannot write a report: {error}")
            self._stop_if_reader_left()

    def _stop_if_reader_left(self) -> None:
        """Watching ends with its reader, as in `studio run --watch | head`."""
        if reader_has_left():
            self._reader_left.set()

    async def _watch_while_read(self, watcher: asyncio.Task[None]) -> None:
        self._printer.say("Watching for saves. Ctrl+C stops.")
        self._stop_if_reader_left()
        reader_left = asyncio.create_task(self._reader_left.wait())
        done, _ = await asyncio.wait([watcher, reader_left], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    def _roots(self, results: list[FixtureResult]) -> dict[str, str]:
        """Returns each fixture's project root, which is empty for a fixture that is gone."""
        roots = {}
        for result in results:
            case = self.session.cases.get(result.key)
            roots[result.key] = case.file.root if case else ""
        return roots

    def _triages(self, results: list[FixtureResult]) -> dict[str, Triage]:
        return {result.key: self.session.triage(result) for result in results}

    def _report(self, results: list[FixtureResult], save: Batch | None) -> None:
        """Prints the results and writes the reports. `save` is None for the first run."""
        session = self.session
        files = self._files
        printer = self._printer
        skipped = session.ordered_skipped()
        if files.json == "-":
            write_report("-", encode(json_report(results, session.verdict, skipped)) + b"\n")
        triages = self._triages(results)
        if save:
            printer.say("\n" + what_changed(save.cause, save.results, save.before, triages))
        printer.causes(results, triages, self._roots(results))
        if not save:
            printer.means(results)
            printer.suites_and_variants(results, triages)
        elif session.settings.variants:
            everything = session.ordered_results()
            printer.suites_and_variants(everything, self._triages(everything))
        for line in describe_skipped(skipped):
            printer.say(line)
        if skipped and not session.results:
            printer.say("Every fixture is skipped, so nothing was tested.", "magenta")
        printer.totals(results, session.verdicts, session.verdict, len(skipped))
        if files.junit or files.markdown or files.json not in (None, "-"):
            self._write_files(session.ordered_results(), skipped)

    def _write_files(self, results: list[FixtureResult], skipped: list[Skipped]) -> None:
        """Writes the reports that cover every fixture, which is all but JSON on standard output."""
        from studio.reports.junit import junit_report
        from studio.reports.markdown import markdown_report

        if self._files.json and self._files.json != "-":
            write_report(self._files.json, encode(json_report(results, self.session.verdict, skipped)) + b"\n")
        if self._files.junit:
            write_report(self._files.junit, junit_report(results, self._roots(results), skipped))
        if self._files.markdown:
            report = markdown_report(
                results, self._triages(results), self._roots(results), self.session.settings, skipped
            )
            write_report(self._files.markdown, report.encode())

    async def _first_run(self) -> None:
        session = self.session
        label = "studio run"
        for variant in session.settings.variants:
            label += f" --variant {variant}"
        if session.settings.model:
            label += f" --model {session.settings.model}"
        session.run_all(label, fresh=session.settings.fresh)
        await session.wait()
        if not session.results and not session.skipped:
            raise nothing_selected(session.settings)
        self._report(session.ordered_results(), None)
        self._has_reported = True

    async def run(self) -> int:
        session = self.session
        session.discover()
        try:
            if self._watch:
                from studio.session.changes import rerun_affected
                from studio.session.watcher import watching

                async with watching(session, partial(rerun_affected, session)) as watcher:
                    await self._first_run()
                    await self._watch_while_read(watcher)
            else:
                await self._first_run()
        finally:
            await session.close()
        return {"passed": 0, "error": 2}.get(session.verdict, 1)


def run_fixtures(settings: Settings, files: ReportFiles, watch: bool) -> int:
    """Carries out `studio run`, and returns its exit status."""
    files.prepare()
    return run_until_stopped(_RunCommand(settings, files, watch).run())
