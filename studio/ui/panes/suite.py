"""What a suite or a folder shows beside its causes: its audit, and its runs."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

from studio.domain.problems import Problem, StudioError
from studio.domain.results import PastRun
from studio.domain.text import plural
from studio.features.audit.findings import Harm, Survivor
from studio.ui.messages import CaseSelected
from studio.ui.panes.base import Location, Pane
from studio.ui.panes.judges import FetchFindings, JudgedRow, JudgesSection, is_to_label
from studio.ui.panes.scores import decode_audit
from studio.ui.state import CaseStatus, ScreenState
from studio.ui.widgets.audited_lines import ShownLine, draw_line, line_items, summary_row
from studio.ui.widgets.rows import Row, spans

_MOST_FIXTURES = 200
_FAULTS_A_FIXTURE = 3


class AuditedFault(NamedTuple):
    key: str
    fault: Survivor


AuditItem = AuditedFault | JudgedRow | ShownLine | Row


class AuditPane(Pane[AuditItem]):
    """The judges, the faults that passing fixtures would not notice, and the lines of the instructions."""

    name_on_screen: ClassVar = "Audit"
    hints: ClassVar = ("fix", "test_line", "audit_instructions", "second_judge", "next_pane")

    def __init__(
        self, state: ScreenState, id: str, in_scope: Callable[[], list[CaseStatus]], fetch_judges: FetchFindings
    ) -> None:
        super().__init__(state, id)
        self.judges = JudgesSection(self, fetch_judges)
        self._in_scope = in_scope
        self._built_from: object = None

    @property
    def chosen_keys(self) -> list[str]:
        item = self.current
        return [item.key] if isinstance(item, AuditedFault | JudgedRow) and item.key in self.state.cases else []

    def location(self) -> Location | None:
        item = self.current
        if isinstance(item, ShownLine):
            return Problem("", item.line.file, item.line.line)
        return item.judge if isinstance(item, JudgedRow) else super().location()

    def _heading(self, cases: list[CaseStatus]) -> list[Row]:
        passing = [each for each in cases if each.verdict == "passed"]
        audits = [each.audited for each in passing if each.audited]
        missing = sum(audit.unnoticed > 0 for audit in audits)
        tried = plural(sum(audit.tried for audit in audits), "fault")
        unnoticed = sum(audit.unnoticed for audit in audits)
        total = (
            f"{unnoticed:,} of {tried} tried went unnoticed, in {missing:,} of {plural(len(audits), 'passing fixture')}"
        )
        if not passing:
            total = "No fixture here passes, so there is nothing to audit"
        elif not any(audit.tried for audit in audits):
            total = "No fault has been tried"
        elif not missing:
            total = f"No check to add: of {tried} tried in {plural(len(audits), 'passing fixture')}, "
            total += "none that matters went unnoticed"
        waiting = f" so far, {len(passing) - len(audits):,} to come" if len(audits) < len(passing) else ""
        how = "A fault is a missing or extra call, a wrong argument or number, or an empty answer. No model is called."
        rows = [Row(spans((total, "strong"), (waiting, "accent")), lines=3), Row(spans((how, "muted")), lines=3)]
        if untried := sum(audit.untried for audit in audits):
            note = f"Not tried: {plural(untried, 'fault')} that only your own code can judge. `studio audit` runs it."
            rows.append(Row(spans((note, "scored")), lines=2))
        if len(passing) < len(cases):
            left_out = plural(len(cases) - len(passing), "fixture")
            rows.append(Row(spans((f"Left out, since only a pass can be audited: {left_out}.", "muted")), lines=2))
        return rows

    def _build(self, cases: list[CaseStatus]) -> list[AuditItem]:
        suites = {each.suite_name for each in cases} if self.state.line_audits else ()
        audits = [audit for audit in self.state.line_audits if not set(audit.suites).isdisjoint(suites)]
        lines: list[AuditItem] = [item for audit in audits for item in (Row(()), *line_items(audit))]
        if lines and self.state.instructions:
            return lines[1:]
        ahead = [row for audit in audits for row in (summary_row(audit, " · listed at the end"), Row(()))]
        return [*ahead, *self.judges.items, *self._faults(cases), *lines]

    def _faults(self, cases: list[CaseStatus]) -> list[AuditItem]:
        items: list[AuditItem] = [*self._heading(cases)]
        audited = [(each, each.audited) for each in cases if each.audited and each.audited.unnoticed]
        audited.sort(key=lambda pair: (not pair[1].is_hollow, pair[1].harm))
        for status, audit in audited[:_MOST_FIXTURES]:
            faults = [fault for fault in decode_audit(audit).survivors if fault.matters]
            state = "passes for an agent that does nothing, and if" if audit.is_hollow else "still passes if"
            items += [Row(()), Row(spans((status.short_name, "strong"), (f"  {state}", "muted")), lines=2)]
            items += [AuditedFault(status.key, fault) for fault in faults[:_FAULTS_A_FIXTURE]]
            if further := len(faults[_FAULTS_A_FIXTURE:]):
                items.append(Row(spans((f"    and {further:,} more", "muted"))))
        if further := len(audited[_MOST_FIXTURES:]):
            items.append(Row(spans((f"and {plural(further, 'further fixture')}", "muted"))))
        return items

    def sync(self) -> None:
        if not self.display:
            return
        cases = self._in_scope()
        items = self.items
        index = self.index
        context = None
        self.judges.refresh(cases)
        source = (
            self.state.results_version,
            self.state.audits_version,
            self.judges.version,
            self.state.instructions,
            id(cases),
        )
        if source != self._built_from:
            self._built_from = source
            chosen = self.current
            items = self._build(cases)
            faults = [position for position, item in enumerate(items) if self.can_select(item)]
            if is_to_label(chosen):  # Once it has its label, the cursor goes on to the next.
                faults.sort(key=lambda position: not is_to_label(items[position]))
            index = next((position for position in faults if items[position] == chosen), next(iter(faults), None))
            if index is not None and index == min(faults):
                context = range(index + 1)  # The counts above it stay in view.
        self.show(items, index, context)

    def can_select(self, item: AuditItem) -> bool:
        return not isinstance(item, Row)

    def picked(self, item: AuditItem) -> None:
        for key in self.chosen_keys:
            self.screen.post_message(CaseSelected(key))

    def go_to_lines(self) -> None:
        lines = [index for index, item in enumerate(self.items) if isinstance(item, ShownLine)]
        if lines:
            self.show(self.items, lines[0], range(lines[0] - 1, lines[-1] + 1))

    def draw(self, item: AuditItem, is_selected: bool) -> Sequence[Row]:
        if isinstance(item, Row):
            return [item]
        if isinstance(item, JudgedRow):
            return item.rows
        if isinstance(item, ShownLine):
            return draw_line(item, is_selected)
        style = "failed" if item.fault.harm == Harm.ACTION else "scored"
        return [Row(spans(item.fault.message), spans(("  ○ ", style)), lines=4 if is_selected else 2)]


class RunsPane(Pane[PastRun]):
    """The stored runs that held any of the cases, newest first."""

    name_on_screen: ClassVar = "Runs"
    hints: ClassVar = ("open", "compare", "next_pane")
    empty = "No stored run yet."

    def __init__(
        self,
        state: ScreenState,
        id: str,
        in_scope: Callable[[], list[CaseStatus]],
        fetch: Callable[[list[str]], Awaitable[list[PastRun]]],
    ) -> None:
        super().__init__(state, id)
        self._in_scope = in_scope
        self._fetch = fetch
        self._asked_for: object = None

    def sync(self) -> None:
        source = (self.state.overview, self.state.list_version, self.state.history_version)
        if self.display and source != self._asked_for:
            self._asked_for = source
            self.run_worker(self._load(), exclusive=True)

    async def _load(self) -> None:
        with suppress(StudioError):  # The worker has stopped, and the next one's first run loads them again.
            runs = await self._fetch([status.key for status in self._in_scope()])
            chosen = self.current.id if self.current and self.index else None  # At the top, it stays on the newest.
            self.show(runs, next((index for index, run in enumerate(runs) if run.id == chosen), 0))

    def draw(self, item: PastRun, is_selected: bool) -> Sequence[Row]:
        when = time.strftime("%b %d %H:%M", time.localtime(item.started))
        tally = (f"{item.passed}/{item.fixtures} passed  ", "passed" if item.passed == item.fixtures else "failed")
        tail = spans((" ★ pinned", "scored")) if item.pinned else ()
        return [Row(spans(tally, item.label), spans((f"run {item.id:<4} {when}  ", "muted")), tail)]
