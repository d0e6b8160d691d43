"""`studio audit --instructions`."""

from collections import defaultdict
from collections.abc import Iterator

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.usage import Usage, total
from studio.domain.values import Json
from studio.features.instruction_audit.auditor import LineAuditor
from studio.features.instruction_audit.findings import AuditedLine, LineAudit
from studio.loading.discovery import nothing_selected
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.summary import names
from studio.reports.terminal import Printer, ReportFiles, notice, write_json
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped

_VERSION = 1
_TEXT_LENGTH = 100
_GROUPS = {
    False: Heading(
        "Untested. No fixture noticed when these were left out, which does not make them needless:", "yellow"
    ),
    None: Heading("Not known:", "magenta"),
    True: Heading("Tested:", "green"),
}


def _line_json(line: AuditedLine) -> Json:
    entry = {"file": line.file, "line": line.line, "text": line.text, "tested": line.tested}
    return entry | {"fixtures": line.fixtures, "backedUp": line.is_backed_up}


def _as_json(audits: list[LineAudit], usage: Usage) -> Json:
    return {
        "version": _VERSION,
        "modelCalls": {"live": usage.live, "replayed": usage.replayed},
        "conversations": sum(audit.conversations for audit in audits),
        "lines": [_line_json(line) for audit in audits for line in audit.lines],
        "allFixturesNamed": all(audit.has_all_fixtures for audit in audits),
        "notAudited": [{"id": key, "reason": why} for audit in audits for key, why in audit.left_out.items()],
        "errors": [{"id": key, "message": why} for audit in audits for key, why in audit.errors.items()],
    }


def _by_reason(reasons: dict[str, str]) -> Iterator[str]:
    keys_of = defaultdict(list)
    for key, reason in reasons.items():
        keys_of[reason].append(key)
    return (f"{names(keys)}: {reason}" for reason, keys in keys_of.items())


def _as_blocks(audit: LineAudit) -> Iterator[Block]:
    if audit.is_empty:
        yield Paragraph("No line could be audited.", "yellow")
    else:
        yield Paragraph(f"{audit.headline} · {plural(audit.conversations, 'conversation')}")
    for tested, heading in _GROUPS.items():
        lines = [line for line in audit.lines if line.tested is tested and not audit.is_empty]
        if lines:
            yield heading
        for line in lines:
            yield Item(f"{line.place}  {clip(line.text, _TEXT_LENGTH)}", indent=2)
            if line.fixtures:
                backed_up = ", but only once the lines that back it up are gone" if line.is_backed_up else ""
                yield Item(f"needed by {names(line.fixtures)}{backed_up}")
    if not audit.has_all_fixtures:
        yield Paragraph(
            "Other fixtures may need the tested lines too. Audit a few at a time to find all that each needs."
        )
    yield from (Paragraph(f"Left out: {text}", "yellow") for text in _by_reason(audit.left_out))
    yield from (Paragraph(f"! {text}", "magenta") for text in _by_reason(audit.errors))


class _Command(Listener):
    def __init__(self, settings: Settings, printer: Printer) -> None:
        self.session = Session(settings, self)
        self.usages: list[Usage] = []
        self._printer = printer

    def notice(self, text: str) -> None:
        notice(text)

    def finished(self, result: FixtureResult) -> None:
        self._show_progress(f"running the fixtures with all their lines, {self.session.waiting:,} to go")

    def _show_progress(self, text: str) -> None:
        self._printer.show_progress(lambda: text)

    async def _run_fixtures(self) -> None:
        """First from stored replies alone, so that it can say what is missing before it pays for that."""
        session = self.session
        batch = session.run_all("audit")
        batch.is_recorded = False
        batch.trials = 1
        batch.bill.run.offline = True
        await session.wait()
        needs_calls = [each.key for each in session.ordered_results() if session.settings.fresh or each.is_offline_miss]
        if needs_calls and not session.settings.offline:
            estimate = session.consent.estimate(dict.fromkeys(needs_calls, 1))
            notice(f"First {plural(len(needs_calls), 'fixture')} must run with all their lines. {estimate}")
            batch = session.run(needs_calls, "audit", fresh=session.settings.fresh)
            batch.is_recorded = False
            batch.trials = 1
            await session.wait()
        self.usages += [result.usage for result in session.ordered_results()]

    async def _audit(self, keys: list[str]) -> LineAudit:
        session = self.session
        auditor = LineAuditor(session, keys, self._show_progress)
        auditor.experiment.bill.run.fresh = session.settings.fresh
        await auditor.prepare()
        if not session.settings.offline and (plan := auditor.plan):
            notice(plan)
        self.usages.append(auditor.experiment.usage)
        return await auditor.run()

    async def run(self) -> list[LineAudit]:
        session = self.session
        try:
            session.discover()
            await self._run_fixtures()
            if not session.results:
                raise nothing_selected(session.settings)
            by_project = defaultdict(list)
            for result in session.ordered_results():
                by_project[session.cases[result.key].file.root].append(result.key)
            return [await self._audit(keys) for keys in by_project.values()]
        finally:
            await session.close()


def audit_instructions(settings: Settings, json_file: str | None) -> int:
    """Carries out `studio audit --instructions`, and returns its exit status."""
    printer = ReportFiles(json_file).prepare()
    command = _Command(settings, printer)
    try:
        audits = run_until_stopped(command.run())
    except KeyboardInterrupt:
        notice("Stopped. The replies so far are stored, and the same command goes on from them.")
        raise
    usage = total(command.usages)
    if json_file:
        write_json(json_file, _as_json(audits, usage))
    for audit in audits:
        printer.show(_as_blocks(audit))
    printer.say(f"Model calls: {usage.describe()}")
    return 2 if any(audit.errors for audit in audits) else 0
