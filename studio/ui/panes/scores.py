"""Every check with its score, its reason and its change since the baseline; and any errors."""

from collections.abc import Sequence
from typing import ClassVar

import msgspec

from studio.domain.problems import Problem
from studio.domain.results import CheckResult, check_keys
from studio.domain.text import plural
from studio.features.audit.findings import Audit, Harm, Survivor
from studio.reports.statistics import describe_trials
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Location, Pane
from studio.ui.view import ConversationView, Showing
from studio.ui.widgets.rows import Row, spans
from studio.worker.updates import Audited

ScoreItem = int | Problem | Survivor | Row
"""The index of a check, an error, a survivor of the audit, or a note that cannot be selected."""


def decode_audit(audited: Audited) -> Audit:
    return msgspec.json.decode(audited.audit, type=Audit)


def audit_items(audited: Audited) -> list[Survivor | Row]:
    """Nothing, for a fixture that catches every corruption."""
    audit = decode_audit(audited)
    if audit.rests_on_judges:
        return [Row(spans(("Only a judge could notice a fault here.", "muted")), lines=2)]
    items: list[Survivor | Row] = []
    if audit.is_hollow:
        items.append(Row(spans(("An agent could pass by doing nothing.", "scored")), lines=2))
    if audit.survivors:
        items.append(Row(spans(("It still passes if", "strong"))))
        items += audit.survivors
    if audit.untried:
        note = f"{plural(audit.untried, 'fault')} left to your Python; `studio audit` runs it."
        items.append(Row(spans((note, "muted")), lines=2))
    return items


def event_of(survivor: Survivor, view: ConversationView) -> int:
    """The answer that it corrupts, or the start of the turn whose calls it does."""
    turn = view.turns[survivor.turn]
    if survivor.kind in ("emptyAnswer", "wrongNumber"):
        return turn.output_event
    return turn.first_event


def draw_survivor(survivor: Survivor, is_selected: bool, view: ConversationView) -> list[Row]:
    style = "scored" if survivor.matters else "muted"
    if survivor.harm == Harm.ACTION:
        style = "failed"
    turn = f"turn {survivor.turn + 1} " if len(view.turns) > 1 else ""
    return [Row(spans((turn, "muted"), survivor.message), spans(("○ ", style)), lines=6 if is_selected else 2)]


def mark_of(check: CheckResult) -> tuple[str, str]:
    if check.passed:
        return "✓ ", "passed"
    if check.kind == "gate":
        return "✗ ", "failed"
    return "~ ", "scored"


class Scores(Pane[ScoreItem]):
    name_on_screen: ClassVar = "Scores"
    hints: ClassVar = ("judge_right", "judge_wrong", "label_note", "fix", "edit", "open", "compare", "copy")
    _view: ConversationView | None = None
    _audited: Audited | None = None
    _baseline_name = ""

    @property
    def _checks(self) -> list[CheckResult]:
        return self.state.view.trial.checks if self.state.view.trial else []

    def _build(self, view: ConversationView) -> list[ScoreItem]:
        result = view.result
        shown = view.shown
        if not result or not shown:
            return []
        status = self.state.selected_case
        before = {}
        if status and status.latest and view.showing is Showing.LATEST and view.trial is shown.telling_trial:
            before = status.latest.triage.baseline_checks
            self._baseline_name = status.latest.triage.baseline_name
        self._before = [before.get(key) for key in check_keys(self._checks)]
        items: list[ScoreItem] = [*result.errors]
        if trials := describe_trials(shown):
            items.append(Row(spans((trials, "scored" if shown.flaky else "muted")), lines=3))
        items += range(len(self._checks))
        items += [Row(spans((warning, "scored")), spans(("! ", "scored")), lines=3) for warning in shown.warnings]
        if self._audited:
            items += audit_items(self._audited)
        if shown.usage.has_calls:
            items.append(Row(spans((shown.usage.describe(), "muted")), lines=2))
        return items

    def _keeps_its_place(self) -> bool:
        """An error stays selected. So does a survivor, until another pane takes the cursor out of its turn."""
        item = self.current
        if not isinstance(item, Survivor):
            return isinstance(item, Problem)
        turn = self.state.view.turn_at(self.state.event)
        return self.has_focus or (turn is not None and turn.index == item.turn)

    def sync(self) -> None:
        state = self.state
        view = self.state.view
        items = self.items
        index = self.index if self._keeps_its_place() else None
        audited = state.selected_case.audited if state.selected_case and view.showing is Showing.LATEST else None
        if view is not self._view or audited is not self._audited:
            self._view = view
            self._audited = audited
            items = self._build(view)
            index = 0 if view.result and view.result.errors else None
        turn = view.turn_at(state.event)
        check = state.check
        if check is None and index is None and turn:
            check = next((number for number, each in enumerate(self._checks) if each.turn == turn.index), None)
        self.empty = "No checks." if view.result else ""
        if view.is_running:
            self.empty = "Running…"
        self.show(items, index if check is None else items.index(check))
        notes = []
        if view.showing is Showing.STALE:
            notes.append(view.label)
        if self._checks and view.shown:
            passed = sum(check.passed for check in self._checks)
            notes.append(f"{passed} of {plural(len(self._checks), 'check')} passed")
        if survivors := sum(isinstance(item, Survivor) for item in items):
            notes.append(f"{survivors} unnoticed")
        self.set_note(" · ".join(notes))

    def can_select(self, item: ScoreItem) -> bool:
        return not isinstance(item, Row)

    def picked(self, item: ScoreItem) -> None:
        if isinstance(item, int):
            self.screen.post_message(CursorMoved(self.state.view, self._checks[item].evidence, item))
        elif isinstance(item, Survivor):
            self.screen.post_message(CursorMoved(self.state.view, event_of(item, self.state.view)))
        else:
            self.screen.post_message(CursorMoved(self.state.view, None))

    def location(self) -> Location | None:
        item = self.current
        if isinstance(item, Problem):
            return item
        return (self._checks[item].source if isinstance(item, int) else None) or super().location()

    def detail(self) -> tuple[str, str] | None:
        item = self.current
        if isinstance(item, int):
            return self._checks[item].title, self._checks[item].reason
        if isinstance(item, Survivor):
            return f"Unnoticed in turn {item.turn + 1}", item.message
        return ("Error", str(item)) if isinstance(item, Problem) else None

    def draw(self, item: ScoreItem, is_selected: bool) -> Sequence[Row]:
        if isinstance(item, Row):
            return [item]
        if isinstance(item, Survivor):
            return draw_survivor(item, is_selected, self.state.view)
        if isinstance(item, Problem):
            return [
                Row(
                    spans((f"{item.place} " if item.file else "", "strong"), item.message),
                    spans(("! ", "error")),
                    lines=8,
                )
            ]
        check = self._checks[item]
        was = self._before[item]
        mark, style = mark_of(check)
        is_plain_gate = check.kind == "gate" and check.score in (0, 1) and not check.labelled
        standing = "gate" if is_plain_gate else check.standing
        title = spans((f"turn {check.turn + 1} " if check.turn is not None else "", "muted"), check.label)
        rows = [Row(title, spans((mark, style)), spans((f" {standing}", style)))]
        if was is not None:
            rows.append(Row(spans((f"was {was:.2f} {self._baseline_name}", "scored")), spans("  ")))
        if is_selected or not check.passed:
            rows.append(
                Row(
                    spans((check.reason, "muted" if check.passed else "plain")),
                    spans("  "),
                    lines=8 if is_selected else 4,
                )
            )
        return rows
