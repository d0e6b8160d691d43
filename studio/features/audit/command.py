"""`studio audit`: a whole audit, as JSON and as blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.domain.values import Json
from studio.features.audit.findings import Audit, Harm, Survivor
from studio.features.audit.runner import AuditingRunner, Gaps, lacks_a_reply
from studio.loading.discovery import nothing_selected
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.summary import describe_progress, names
from studio.reports.terminal import Printer, ReportFiles, notice, write_json
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped

_VERSION = 1
_MOST_FIXTURES = 30
_MOST_SURVIVORS = 6
_MOST_NAMES = 10


@dataclass(slots=True)
class _AuditReport:
    audited: list[tuple[FixtureResult, Audit]]
    """Worst first."""
    not_audited: dict[str, str]
    """The verdict of each other case, or `skipped`."""
    errors: dict[str, str]
    gaps: dict[str, Gaps]
    """By suite."""

    @property
    def mutants(self) -> int:
        return sum(audit.mutants for _, audit in self.audited)

    @property
    def caught(self) -> int:
        return self.mutants - sum(len(audit.survivors) for _, audit in self.audited)


def _rank(audit: Audit) -> tuple[int, bool, int]:
    worst = audit.survivors[0].harm if audit.survivors else len(Harm)
    return worst, not audit.is_hollow, -sum(survivor.harm == worst for survivor in audit.survivors)


def _error_of(result: FixtureResult) -> str:
    if lacks_a_reply(result):
        return "it has no stored conversation, and an audit calls no model. Run it first, with `studio run`"
    return "; ".join(map(str, result.errors))


def _gather(session: Session, runner: AuditingRunner) -> _AuditReport:
    """The report of a session that has run."""
    gaps = {suite: runner.coverage[suite].gaps() for suite in sorted(runner.coverage)}
    report = _AuditReport([], {}, {}, gaps)
    for result in session.ordered_results():
        if result.key in runner.audits:
            report.audited.append((result, runner.audits[result.key]))
            continue
        report.not_audited[result.key] = result.verdict
        if result.verdict == "error":
            report.errors[result.key] = _error_of(result)
    report.not_audited |= {skipped.key: "skipped" for skipped in session.ordered_skipped()}
    report.audited.sort(key=lambda pair: _rank(pair[1]))
    return report


def _survivor_json(survivor: Survivor) -> Json:
    return {"kind": survivor.kind, "turnIndex": survivor.turn, "message": survivor.message, "matters": survivor.matters}


def _fixture_json(result: FixtureResult, audit: Audit) -> Json:
    entry = {
        "id": result.id,
        "mutants": audit.mutants,
        "survivors": [_survivor_json(survivor) for survivor in audit.survivors],
        "hollow": audit.is_hollow,
        "judgeOnly": audit.rests_on_judges,
    }
    if result.variant:
        entry["variant"] = result.variant
    return entry


def _as_json(report: _AuditReport) -> Json:
    return {
        "version": _VERSION,
        "mutants": report.mutants,
        "caught": report.caught,
        "fixtures": [_fixture_json(result, audit) for result, audit in report.audited],
        "notAudited": [{"id": key, "reason": reason} for key, reason in report.not_audited.items()],
        "errors": [{"id": key, "message": message} for key, message in report.errors.items()],
        "suites": report.gaps,
    }


def _weaknesses(result: FixtureResult, audit: Audit) -> Iterator[Block]:
    if audit.rests_on_judges:
        yield Paragraph(f"{result.key}  only a judge could defend it, and an audit asks none", "cyan")
        return
    heading = f"{result.key}  still passes {len(audit.survivors)} of {plural(audit.mutants, 'corruption')}"
    if audit.is_hollow:
        heading += "; an agent could pass it by doing nothing"
    is_grave = audit.is_hollow or audit.survivors[0].harm == Harm.ACTION
    yield Heading(heading, "red" if is_grave else "yellow")
    for survivor in audit.survivors[:_MOST_SURVIVORS]:
        yield Item(f"turn {survivor.turn + 1}  {survivor.kind:13}  {survivor.message}")
    if left_out := audit.survivors[_MOST_SURVIVORS:]:
        yield Item(f"… and {len(left_out)} more")


def _gaps(gaps: Gaps) -> Iterator[Block]:
    if gaps.uncalled_tools:
        yield Item(f"No fixture calls {names(gaps.uncalled_tools, _MOST_NAMES)}.")
    if gaps.untried_failures:
        yield Item(f"No fixture tries a failure of {names(gaps.untried_failures, _MOST_NAMES)}.")
    for pattern in gaps.unused_patterns[:_MOST_NAMES]:
        when = pattern.when or "any call"
        yield Item(f"Pattern {pattern.label} of {pattern.tool} ({when}) never fires, in {pattern.file}.")
    if left_out := gaps.unused_patterns[_MOST_NAMES:]:
        yield Item(f"… and {len(left_out):,} more patterns never fire.")


def _errors(errors: dict[str, str]) -> Iterator[Block]:
    by_message: dict[str, list[str]] = {}
    for key, message in errors.items():
        by_message.setdefault(message, []).append(key)
    for message, keys in by_message.items():
        yield Paragraph(f"! {names(keys)}: {message}", "magenta")


def _totals(report: _AuditReport) -> str:
    parts = [
        f"{plural(len(report.audited), 'fixture')} audited",
        f"{report.caught:,} of {plural(report.mutants, 'corruption')} caught",
    ]
    if hollow := sum(audit.is_hollow for _, audit in report.audited):
        parts.append(f"{hollow:,} hollow")
    if report.not_audited:
        parts.append(f"{len(report.not_audited):,} not audited (not passing, or skipped)")
    return " · ".join(parts)


def _as_blocks(report: _AuditReport) -> Iterator[Block]:
    weak = [(result, audit) for result, audit in report.audited if audit.survivors or audit.is_hollow]
    for result, audit in weak[:_MOST_FIXTURES]:
        yield from _weaknesses(result, audit)
    if left_out := weak[_MOST_FIXTURES:]:
        yield Paragraph(f"… and {len(left_out):,} more with survivors; --json has them all")
    for suite, gaps in report.gaps.items():
        if items := list(_gaps(gaps)):
            yield Heading(f"Not tried in {suite}:", "cyan")
            yield from items
    yield from _errors(report.errors)
    is_sound = report.audited and not weak and not report.errors
    yield Paragraph(_totals(report), "green" if is_sound else "yellow")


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
            self._printer.show_progress(lambda: describe_progress(done, waiting, session.results.verdicts))

    async def run(self) -> _AuditReport:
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
        return _gather(session, runner)


def audit_fixtures(settings: Settings, json_file: str | None) -> int:
    """Carries out `studio audit`, and returns its exit status."""
    printer = ReportFiles(json_file).prepare()
    report = run_until_stopped(_AuditCommand(settings, printer).run())
    if json_file:
        write_json(json_file, _as_json(report))
    printer.show(_as_blocks(report))
    return 2 if report.errors else 0
