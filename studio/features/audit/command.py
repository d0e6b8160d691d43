"""`studio audit`: a whole audit, as JSON and as blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.domain.values import Json
from studio.editing.yaml_writing import to_yaml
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
_MOST_REMEDIES = 15
_MOST_FILES = 5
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
    gates: dict[str, dict[int, Json]]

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
    report = _AuditReport([], {}, {}, gaps, runner.gates)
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


@dataclass(slots=True)
class _Remedy:
    """What to do, in which fixtures, and the worst survivor that it would catch."""

    words: str
    example: Survivor
    files: dict[str, None] = field(default_factory=dict)
    survivors: int = 0


def _remedy_for(survivor: Survivor, result: FixtureResult, audit: Audit, gates: dict[int, Json]) -> str:
    if audit.rests_on_judges and not gates.get(survivor.mutant):
        return "Only a judge could defend these, and an audit asks none"
    if not survivor.matters:
        return "Left to a judge, or harmless"
    if survivor.mutant not in gates:
        return "Audit again once the gates above are in"
    if gates[survivor.mutant] is None:
        return "No simple gate will do, so write a check by hand"
    where = f" of turn {survivor.turn + 1}" if result.turn_count > 1 else ""
    if result.id.endswith("]"):
        where += ", writing {{column}} in place of any value that comes from the row"
    return f"Add `- {to_yaml(gates[survivor.mutant], flow=True)}` to the gates{where}"


def _remedies(report: _AuditReport) -> list[_Remedy]:
    """The most harmful first, and then the most common."""
    remedies: dict[str, _Remedy] = {}
    for result, audit in report.audited:
        for survivor in audit.survivors:
            words = _remedy_for(survivor, result, audit, report.gates[result.key])
            remedy = remedies.setdefault(words, _Remedy(words, survivor))
            remedy.files[result.key if result.id.endswith("]") else result.file] = None
            remedy.survivors += 1
    return sorted(remedies.values(), key=lambda remedy: (remedy.example.harm, -len(remedy.files)))


def _describe_remedy(remedy: _Remedy) -> Iterator[Block]:
    yield Heading(f"{remedy.words}:", "red" if remedy.example.harm == Harm.ACTION else "yellow")
    yield Item(names(list(remedy.files), _MOST_FILES))
    more = f" (and {remedy.survivors - 1:,} more)" if remedy.survivors > 1 else ""
    yield Item(f"Unnoticed: {remedy.example.message}{more}")


def _gaps(gaps: Gaps) -> Iterator[str]:
    if gaps.uncalled_tools:
        yield f"No fixture calls {names(gaps.uncalled_tools, _MOST_NAMES)}."
    if gaps.untried_failures:
        yield f"No fixture tries a failure of {names(gaps.untried_failures, _MOST_NAMES)}."
    for pattern in gaps.unused_patterns[:_MOST_NAMES]:
        when = pattern.when or "any call"
        yield f"Pattern {pattern.label} of {pattern.tool} ({when}) never fires, in {pattern.file}."
    if left_out := gaps.unused_patterns[_MOST_NAMES:]:
        yield f"… and {len(left_out):,} more patterns never fire."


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
    remedies = _remedies(report)
    hollow = [result.key for result, audit in report.audited if audit.is_hollow]
    is_sound = report.audited and not remedies and not hollow and not report.errors
    yield Paragraph(_totals(report), "green" if is_sound else "yellow")
    if hollow:
        yield Paragraph(f"An agent could pass by doing nothing: {names(hollow, _MOST_NAMES)}", "red")
    for remedy in remedies[:_MOST_REMEDIES]:
        yield from _describe_remedy(remedy)
    if left_out := remedies[_MOST_REMEDIES:]:
        yield Paragraph(f"… and {len(left_out):,} more remedies. Name a fixture for its own; --json has every survivor")
    for suite, gaps in report.gaps.items():
        yield from (Paragraph(f"{suite}: {gap}") for gap in _gaps(gaps))
    yield from _errors(report.errors)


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
