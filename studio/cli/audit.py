"""`studio audit`: would the fixtures notice an agent that went wrong?"""

from msgspec.structs import replace

from studio.cli.printing import Printer, notice
from studio.cli.run import ReportFiles, write_json
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.features.audit.report import AuditReport, as_blocks, as_json, gather
from studio.features.audit.runner import AuditingRunner
from studio.loading.discovery import nothing_selected
from studio.reports.summary import describe_progress
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.signals import run_until_stopped


class _AuditCommand(Listener):
    """Replays the selected fixtures offline, audits those that pass, and keeps no history."""

    def __init__(self, settings: Settings, printer: Printer) -> None:
        self._session = Session(replace(settings, offline=True), self)
        self._printer = printer

    def notice(self, text: str) -> None:
        notice(text)

    def finished(self, result: FixtureResult) -> None:
        session = self._session
        done = len(session.results)
        left_out = len(session.skipped) + len(session.untagged)
        if waiting := len(session.cases) - done - left_out:
            self._printer.show_progress(lambda: describe_progress(done, waiting, session.verdicts))

    async def run(self) -> AuditReport:
        session = self._session
        runner = AuditingRunner(session)
        session.runner = runner
        try:
            session.discover()
            session.run_all("audit").is_recorded = False
            await session.wait()
        finally:
            await session.close()
        if not session.results and not session.skipped:
            raise nothing_selected(session.settings)
        return gather(session, runner)


def audit_fixtures(settings: Settings, json_file: str | None) -> int:
    """Carries out `studio audit`, and returns its exit status."""
    printer = ReportFiles(json_file).prepare()
    report = run_until_stopped(_AuditCommand(settings, printer).run())
    if json_file:
        write_json(json_file, as_json(report))
    printer.show(as_blocks(report))
    return 2 if report.errors else 0
