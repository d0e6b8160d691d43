"""`studio run`, once or watching."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from studio.domain.results import FixtureResult, Verdict
from studio.domain.settings import Settings
from studio.features.history.latest import failed_keys
from studio.loading.discovery import in_order, nothing_selected
from studio.reports.blocks import as_markdown
from studio.reports.json_report import json_report
from studio.reports.run_report import RunReport
from studio.reports.summary import Skipped, describe_progress, what_changed
from studio.reports.terminal import ReportFiles, notice, reader_has_left, write_json, write_report
from studio.session.edits import edits_behind
from studio.session.listener import Listener
from studio.session.scheduler import Batch
from studio.session.session import Session
from studio.session.tasks import run_until_stopped

if TYPE_CHECKING:
    from studio.features.judges.findings import JudgeAudit
    from studio.features.judges.watching import Judges


class RunOptions(NamedTuple):
    watch: bool
    only_failed: bool
    with_means: bool


class _RunCommand(Listener):
    """Runs the selected fixtures and reports on them, once or again after each save."""

    def __init__(self, settings: Settings, files: ReportFiles, options: RunOptions) -> None:
        self.session = Session(settings, self, watching=options.watch)
        self._files = files
        self._options = options
        self._printer = files.prepare()
        self._has_reported = False
        self._reader_left = asyncio.Event()
        self._done = 0
        self._judges: Judges | None = None

    @property
    def _verdict(self) -> Verdict:
        """With --failed, it is good news that nothing had to run."""
        session = self.session
        has_nothing_to_do = self._options.only_failed and not session.results and not session.skipped
        return "passed" if has_nothing_to_do else session.verdict

    def notice(self, text: str) -> None:
        notice(text)

    def began(self, batch: Batch) -> None:
        if self._judges:
            self._judges.follow(batch)

    def _judged(self, news: list["JudgeAudit"]) -> None:
        from studio.features.judges.report import describe_judges

        self._printer.show(describe_judges(news, self.session.fixtures.values()))

    def queued(self, keys: list[str]) -> None:
        self._done = 0

    def finished(self, result: FixtureResult) -> None:
        self._done += 1
        if waiting := self.session.waiting:
            self._printer.show_progress(lambda: describe_progress(self._done, waiting, self.session.results.verdicts))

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

    def _report_of(self, results: list[FixtureResult]) -> RunReport:
        session = self.session
        roots = {}
        for result in results:
            case = session.cases.get(result.key)
            roots[result.key] = case.file.root if case else ""  # Its fixture may be gone.
        triages = {result.key: session.triage(result) for result in results}
        return RunReport(results, triages, roots, session.settings, partial(edits_behind, session))

    def _report(self, results: list[FixtureResult], save: Batch | None) -> None:
        """Prints the results and writes the reports. `save` is None for the first run."""
        session = self.session
        files = self._files
        printer = self._printer
        skipped = session.ordered_skipped()
        if files.json == "-":
            write_json("-", json_report(results, self._verdict, skipped))
        report = self._report_of(results)
        totals = report.totals(session.results.verdicts, self._verdict, skipped)
        if save:
            printer.say("\n" + what_changed(save.cause, save.results, save.before, save.edited, report.triages))
        elif results or skipped:
            printer.show([totals])
        else:
            printer.say("Nothing ran, since no fixture's latest result is a failure.")
        printer.show(report.causes())
        if self._options.with_means:
            printer.show(report.lowest_means())
        if not save:
            printer.show(report.suites_and_variants())
        elif session.settings.variants:
            printer.show(self._report_of(session.ordered_results()).suites_and_variants())
        printer.show(report.remarks(skipped, has_results=bool(session.results)))
        if save:
            printer.show([totals])
        elif not self._options.watch:
            printer.show(report.next_run(was_partial=self._options.only_failed))
        self._write_files(skipped)

    def _write_files(self, skipped: list[Skipped]) -> None:
        """Writes the reports that cover every fixture, which is all but JSON on standard output."""
        session = self.session
        files = self._files
        if files.json and files.json != "-":
            write_json(files.json, json_report(session.ordered_results(), self._verdict, skipped))
        if not files.junit and not files.markdown:
            return
        report = self._report_of(session.ordered_results())
        if files.junit:
            from studio.reports.junit import junit_report

            write_report(files.junit, junit_report(report.results, report.roots, skipped))
        if files.markdown:
            write_report(files.markdown, as_markdown(report.summary(skipped, self._options.with_means)).encode())

    async def _first_run(self) -> None:
        session = self.session
        only_failed = self._options.only_failed
        label = "studio run --failed" if only_failed else "studio run"
        for variant in session.settings.variants:
            label += f" --variant {variant}"
        if session.settings.model:
            label += f" --model {session.settings.model}"
        keys = await failed_keys(session) if only_failed else [case.key for case in session.case_list]
        session.run(keys, label, fresh=session.settings.fresh)
        await session.wait()
        if not session.results and not session.skipped and not only_failed:
            raise nothing_selected(session.settings)
        self._report(session.ordered_results(), None)
        self._has_reported = True

    async def run(self) -> int:
        session = self.session
        session.discover()
        try:
            if self._options.watch:
                from studio.features.judges.watching import Judges
                from studio.session.changes import rerun_affected
                from studio.session.watcher import watching

                self._judges = Judges(session, self._judged)
                async with watching(session, partial(rerun_affected, session)) as watcher:
                    await self._first_run()
                    await self._watch_while_read(watcher)
            else:
                await self._first_run()
        finally:
            await session.close()
        return {"passed": 0, "error": 2}.get(self._verdict, 1)


def run_fixtures(settings: Settings, files: ReportFiles, options: RunOptions) -> int:
    """Carries out `studio run`, and returns its exit status."""
    return run_until_stopped(_RunCommand(settings, files, options).run())
