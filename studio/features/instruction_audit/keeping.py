"""The audits of instructions in an open session: whether they still hold, and the fixtures written for their lines."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.text import clip, plural
from studio.editing.drafts import FileEdit
from studio.features.instruction_audit.findings import AuditedLine, LineAudit, keep_audit, kept_audits
from studio.features.instruction_audit.runs import outcome_of, run_without, version_of
from studio.loading.fixtures import PLACEHOLDER
from studio.session.current import load_case
from studio.session.experiment import Experiment
from studio.session.session import Session

_TRIALS = 3
_WORDS_IN_A_NAME = 5


class LineAudits:
    def __init__(self, session: Session, on_change: Callable[[list[LineAudit]], None]) -> None:
        self._session = session
        self._on_change = on_change
        self.tasks = session.background()
        self._by_root: dict[str, list[LineAudit]] = {}
        self._written_for: dict[str, AuditedLine] = {}
        """By its path, each new fixture that has yet to show that it tests its line."""

    @property
    def _audits(self) -> list[LineAudit]:
        return [audit for audits in self._by_root.values() for audit in audits]

    def _staleness(self, audit: LineAudit) -> str:
        session = self._session
        results = [each for each in session.results.values() if each.suite in audit.suites]
        results = [each for each in results if session.cases[each.key].file.root == audit.root]
        changed = [each for each in results if audit.versions.get(each.key) != version_of(each)]
        if any(each.agent and not audit.versions.get(each.key, each.agent).startswith(each.agent) for each in changed):
            return "the agent or its instructions have changed"
        sees_all = not session.settings.paths and not session.settings.keyword
        gone = len(audit.versions.keys() - session.cases.keys()) if sees_all else 0
        return f"it predates a change of {plural(len(changed) + gone, 'fixture')}" if changed or gone else ""

    def _tell(self, *, has_changed: bool) -> None:
        for audit in self._audits:
            staleness = self._staleness(audit)
            has_changed |= staleness != audit.staleness
            audit.staleness = staleness
        if has_changed:
            self._on_change(self._audits)

    def note(self, results: Iterable[FixtureResult]) -> None:
        """At the end of a batch."""
        files = {each.key: self._session.cases[each.key].file for each in results if each.key in self._session.cases}
        new = {root: kept_audits(root) for root in {file.root for file in files.values()} - self._by_root.keys()}
        self._by_root |= new
        self._tell(has_changed=any(new.values()))
        for key, file in files.items():
            if file.path in self._written_for:
                self.tasks.start(self._try_fixture(key, self._written_for[file.path]))

    async def run(self, key: str) -> LineAudit:
        """Audits the case's suite, and any other that has the same instructions. Raises StudioError."""
        if not self._session.is_idle or self.tasks.is_busy:
            raise StudioError("The audit starts from finished runs. Wait for them, or stop them.")
        audit = await self.tasks.result_of(self._run(key), "The audit was stopped. It will go on from its replies.")
        if audit.is_empty:
            reasons = [*audit.errors.values(), *audit.left_out.values(), "there is no line to leave out"]
            raise StudioError(f"Nothing was audited: {reasons[0]}.")
        others = [each for each in self._by_root.get(audit.root, ()) if set(audit.suites).isdisjoint(each.suites)]
        self._by_root[audit.root] = [*others, audit]
        self._tell(has_changed=True)
        return audit

    async def _run(self, key: str) -> LineAudit:
        from studio.features.instruction_audit.auditor import LineAuditor

        session = self._session
        case = await load_case(session, key)
        suites = {case.file.suite}
        if file := case.suite.instructions_file:
            readers = session.files.readers_of(os.path.normpath(os.path.join(case.file.root, file)))
            suites |= {reader.key for reader in readers if reader.kind == "suite"}
        keys = [each.key for each in session.ordered_results() if session.cases[each.key].file.suite in suites]
        if not keys or not session.stale.isdisjoint(keys):
            raise StudioError("The audit starts from current results. Run the suite first.")
        auditor = LineAuditor(session, keys, lambda text: session.listener.working(f"Auditing instructions: {text}"))
        auditor.experiment.bill.always_asks = True
        await auditor.prepare()
        session.listener.working(auditor.plan or "Auditing")
        return await auditor.run()

    async def fixture_for(self, key: str, line: AuditedLine) -> FileEdit:
        """A new fixture beside this case. Each of its runs is followed by runs without the line."""
        from studio.features.instruction_audit.sources import words_of
        from studio.features.scaffold.creating import new_fixture_path
        from studio.features.scaffold.starter import new_fixture_text

        file = self._session.cases[key].file
        name = "-".join(words_of(line.text)[:_WORDS_IN_A_NAME])
        while Path(file.suite, "fixtures", f"{name}.yaml").exists():
            name += "-again"
        path = new_fixture_path(file, name)
        self._written_for[path] = line
        fixture = {
            "description": f"Tests the line: {line.text}",
            "input": PLACEHOLDER,
            "gates": [{"includes": PLACEHOLDER}],
        }
        note = "write a message that needs the line, and a gate that shows it was followed"
        return FileEdit(path, None, new_fixture_text(fixture, Path(path), Path(file.root)), note, has_blanks=True)

    async def _try_fixture(self, key: str, line: AuditedLine) -> None:
        try:
            text = await self._verdict_on(key, line)
        except StudioError as error:
            text = f"was not tried without its line: {error}"
        self._session.listener.concluded(f"{key} {text}")

    async def _verdict_on(self, key: str, line: AuditedLine) -> str:
        session = self._session
        result = session.results.get(key)
        name = f"line {line.line}" if line.line else f"“{clip(line.text, 40)}”"
        if not result or result.verdict != "passed":
            return f"does not pass with {name}, so it cannot test it yet."
        case = await load_case(session, key)
        experiment = Experiment(session, {key: 2 * _TRIALS - 1})
        for number in range(_TRIALS):
            session.listener.working(f"Trying {key} with and without {name}, trial {number + 1} of {_TRIALS}")
            for left_out in ((), (line.text,)):
                trial, _ = await run_without(experiment, case, left_out, number)
                has_passed = outcome_of(trial)
                if has_passed is None:
                    raise StudioError(*trial.errors)
                if has_passed and left_out:
                    return f"passes with {name}, but also without it in trial {number + 1}, so it does not test it."
                if not has_passed and not left_out:
                    return f"fails with {name} in trial {number + 1}, so it is too unsteady to test it."
        self._written_for.pop(case.file.path, None)
        self._note_tested(line, result)
        return f"passes with {name} and fails without it, in {_TRIALS} trials of each. It tests that line."

    def _note_tested(self, tested: AuditedLine, result: FixtureResult) -> None:
        for audit in self._by_root[self._session.cases[result.key].file.root]:
            if result.suite in audit.suites:
                audit.versions[result.key] = version_of(result)
                for line in audit.lines:
                    if (line.file, line.text) == (tested.file, tested.text):
                        line.tested = True
                        line.fixtures = [result.key]
                keep_audit(audit)
        self._tell(has_changed=True)
