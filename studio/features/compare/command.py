"""`studio compare`."""

from studio.domain.settings import Settings
from studio.features.compare import report
from studio.features.compare.comparison import Comparer, Comparison
from studio.features.compare.sides import Sides
from studio.loading.discovery import nothing_selected
from studio.reports.blocks import as_markdown
from studio.reports.terminal import Printer, ReportFiles, notice, write_json, write_report
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped

_SCREENING = "screening"


class _CompareCommand(Listener):
    """Compares two sides, and shows how far it has come."""

    def __init__(self, settings: Settings, printer: Printer) -> None:
        self._session = Session(settings, self)
        self._printer = printer
        self._stage = _SCREENING

    def notice(self, text: str) -> None:
        notice(text)

    def spent(self) -> None:
        self._printer.show_progress(lambda: f"{self._stage}  {self._session.consent.budget.usage.describe_briefly()}")

    def _progressed(self, stage: str, done: int, total: int) -> None:
        if stage == _SCREENING and done == total:
            # The next report comes only once a flip is settled, which takes many trials.
            self._stage = "confirming flips"
            return
        self._stage = f"{stage} {done}/{total}"
        self.spent()

    async def run(self, base_name: str, head_name: str | None) -> Comparison:
        session = self._session
        session.discover()
        if not session.fixtures:
            raise nothing_selected(session.settings)
        try:
            async with Sides(session, "compare") as sides:
                sides.experiment.bill.run.fresh = session.settings.fresh
                base = await sides.named(base_name)
                head = await sides.named(head_name) if head_name else sides.working_tree
                return await Comparer(sides, base, head, self._progressed).run()
        finally:
            await session.close()


def compare_sides(settings: Settings, base: str, head: str | None, files: ReportFiles) -> int:
    """Carries out `studio compare`, and returns its exit status."""
    printer = files.prepare()
    comparison = run_until_stopped(_CompareCommand(settings, printer).run(base, head))
    printer.show(report.for_terminal(comparison))
    if files.json:
        write_json(files.json, report.json_report(comparison))
    if files.markdown:
        write_report(files.markdown, as_markdown(report.for_pull_request(comparison)).encode())
    return report.exit_status(comparison)
