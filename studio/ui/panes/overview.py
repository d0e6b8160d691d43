"""What the edits did to many cases at once: the totals, the edit, and the cases by cause."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NamedTuple

from studio.domain.results import SYMBOLS
from studio.domain.text import plural
from studio.domain.triage import Change, EditedFile, Triage
from studio.reports import totals
from studio.reports.summary import names
from studio.reports.triage import Group, group_by_cause
from studio.ui.messages import CaseSelected
from studio.ui.panes.base import Pane
from studio.ui.state import AFTER_AN_EDIT, CaseStatus, ScreenState
from studio.ui.widgets.rows import Row, spans

_PREVIEWED_MEMBERS = 3
_ROOMY_HEIGHT = 36
_MOST_EDITED_LINES = 4
_LONGEST_NAME = 30
_STYLES: dict[Change, str] = {
    "broke": "failed",
    "worse": "failed",
    "rewritten": "scored",
    "fixed": "passed",
    "changed": "accent",
}


class Member(NamedTuple):
    group: Group
    key: str
    name: str


OverviewItem = Group | Member | Row
"""A Row is a line of the heading, or a note."""


def _identity(item: OverviewItem | None) -> Hashable:
    """What finds the same row after the groups have been made anew."""
    if isinstance(item, Group):
        confirmation = item.first.confirmation
        return item.change, item.summary, confirmation and confirmation.state
    if isinstance(item, Member):
        return item.key
    return None


def _edits_rows(edits: list[EditedFile]) -> list[Row]:
    """The first file has its lines shown. The others are named."""
    if not edits:
        return []
    first, *others = edits
    rows = [Row(spans((first.file, "strong")), spans(("edited ", "muted")))]
    for sign, number, text in first.lines[:_MOST_EDITED_LINES]:
        lead = spans((f"{number:>6} ", "muted"), (f"{sign} ", "passed" if sign == "+" else "failed"))
        rows.append(Row(spans(text), lead, lines=2))
    if hidden := len(first.lines[_MOST_EDITED_LINES:]):
        rows.append(Row(spans((f"       and {plural(hidden, 'further line')}", "muted"))))
    if others:
        rows.append(Row(spans((names([edit.file for edit in others], 2), "muted")), spans(("   and ", "muted"))))
    return rows


def _heading_rows(triages: list[Triage], waiting: int) -> list[Row]:
    figures = [(totals.pass_rate(triages), "strong")]
    if waiting:
        figures.append((f" so far, {waiting:,} to come", "accent"))
    figures += [(f" · {text}", "plain") for text in (totals.cost(triages), totals.latency(triages)) if text]
    rows = [Row(tuple(figures), lines=3)]
    if switch := totals.model_change(triages):
        rows.append(Row(spans((switch, "strong")), spans(("model  ", "muted"))))
    return rows


def _variant_rows(cases: list[CaseStatus]) -> list[Row]:
    """The heading's figures again, for each variant apart."""
    by_variant: dict[str, list[Triage]] = {}
    for each in cases:
        if each.case.id.variant and each.latest and not each.activity:
            by_variant.setdefault(each.case.id.variant, []).append(each.latest.triage)
    width = max(map(len, by_variant), default=0)
    return [
        _heading_rows(triages, 0)[0]._replace(lead=spans((f"{variant:<{width}}  ", "accent")))
        for variant, triages in by_variant.items()
    ]


class CausesPane(Pane[OverviewItem]):
    """It takes the place of the conversation and its panes, for the cases that `in_scope` gives."""

    name_on_screen: ClassVar = "Causes"
    hints: ClassVar = ("open", "fix", "accept", "blame", "edit", "run", "compare", "next_pane")

    def __init__(self, state: ScreenState, id: str, in_scope: Callable[[], list[CaseStatus]]) -> None:
        super().__init__(state, id)
        self._in_scope = in_scope
        self._unfolded: set[Hashable] = set()
        self._built_from: object = None
        self._cases: list[CaseStatus] = []
        self._place: Hashable = None
        """Where the user has put the cursor. Until then it stays on the most urgent group."""
        self._case_at_place = ""
        self._name_width = 0

    @property
    def chosen_keys(self) -> list[str]:
        """The cases of the row under the cursor."""
        item = self.current
        if isinstance(item, Group):
            return list(item.members)
        return [item.key] if isinstance(item, Member) else []

    @property
    def _previewed(self) -> int:
        """How many members of a folded group show. On a small screen, the groups themselves need the room."""
        return _PREVIEWED_MEMBERS if self.app.size.height >= _ROOMY_HEIGHT else 1

    def _group_items(self, group: Group) -> list[OverviewItem]:
        keys = list(group.members)
        shown = len(keys)
        if _identity(group) not in self._unfolded:
            shown = self._previewed if group.first.has_broken else 0
        items: list[OverviewItem] = [group]
        items += [Member(group, key, self.state.cases[key].short_name) for key in keys[:shown]]
        if 1 < shown < len(keys):
            items.append(Row(spans((f"and {len(keys) - shown:,} more", "muted")), spans("      ")))
        return items

    def _build(self) -> list[OverviewItem]:
        current = {each.key: each.latest.triage for each in self._cases if each.latest and not each.activity}
        triages = list(current.values())
        waiting = sum(each.activity in ("queued", "running") for each in self._cases)
        suites = {each.suite_name for each in self._cases}
        items: list[OverviewItem] = [
            *_heading_rows(triages, waiting),
            *_variant_rows(self._cases),
            *_edits_rows([edit for edit in self.state.edits if not suites.isdisjoint(edit.suites)]),
        ]
        if stale := sum(each.activity in ("stale", "cancelled") for each in self._cases):
            items.append(Row(spans((f"{stale:,} not run since the last change, and left out here", "scored"))))
        items.append(Row(()))
        groups = group_by_cause(current.items())
        for group in groups:
            items += self._group_items(group)
        if any(each.confirmation and each.confirmation.state == "confirmed" for each in triages):
            how = "“Confirmed” counts the trials that passed: first with the edited agent, then with the baseline's."
            items += [Row(()), Row(spans((how, "muted")), lines=2)]
        if triages and not groups and not waiting:
            items.append(Row(spans(("All pass, with the calls that they made in the baseline.", "muted")), lines=2))
        widths = [len(item.name) for item in items if isinstance(item, Member)]
        self._name_width = min(_LONGEST_NAME, max(widths, default=0))
        baselines = Counter(each.baseline_name for each in triages)
        counted = ", ".join(f"{name} ({count:,})" for name, count in baselines.most_common())
        self.set_note(f"baseline: {counted if len(baselines) > 1 else next(iter(baselines), 'none yet')}")
        return items

    def sync(self) -> None:
        state = self.state
        if state.overview is None:
            return
        cases = self._in_scope()
        source = (state.results_version, state.edits, len(self._unfolded), self._previewed)
        items = self.items
        index = self.index
        if source != self._built_from or cases is not self._cases:
            self._built_from = source
            self._cases = cases
            items = self._build()
            index = self._position_in(items)
        self.show(items, index)

    def _position_in(self, items: Sequence[OverviewItem]) -> int | None:
        """A case that has gone into a folded group is found there, and so is a group that has been confirmed."""
        first_group = None
        holder = None
        for position, item in enumerate(items):
            if self._place is not None and _identity(item) == self._place:
                return position
            if isinstance(item, Group) and self._case_at_place in item.members:
                holder = position
            if isinstance(item, Group) and first_group is None:
                first_group = position
        return holder or first_group

    def stay(self) -> None:
        """From now on the cursor keeps to its row, however the results come in."""
        if self.chosen_keys:
            self._place = _identity(self.current)
            self._case_at_place = self.chosen_keys[0]

    def set_unfolded(self, is_unfolded: bool) -> None:
        item = self.current
        if isinstance(item, Group | Member):
            self._place = _identity(item.group if isinstance(item, Member) else item)
            self._case_at_place = self.chosen_keys[0]
            self._unfolded.discard(self._place)
            if is_unfolded:
                self._unfolded.add(self._place)
            self.sync()

    def can_select(self, item: OverviewItem) -> bool:
        return not isinstance(item, Row)

    def go_to(self, index: int, direction: int = 1) -> None:
        super().go_to(index, direction)
        if index < (self.index or 0):  # The user went up from the first group, to read the heading.
            self._top = 0

    def picked(self, item: OverviewItem) -> None:
        self.stay()
        self.screen.post_message(CaseSelected(self.chosen_keys[0]))

    def _mark(self, keys: Sequence[str]) -> tuple[str, str]:
        cases = self.state.cases
        is_marked = all(key in cases and cases[key].is_marked for key in keys)
        return ("●", "accent") if is_marked else (" ", "plain")

    def _draw_group(self, group: Group, is_selected: bool) -> list[Row]:
        arrow = "▾ " if _identity(group) in self._unfolded else "▹ "
        title = spans((f"{group.label}  ", _STYLES.get(group.change, "scored")), (group.summary, "strong"))
        if len(group.members) == 1 and not group.first.has_broken:
            title += spans((f"  {next(iter(group.members))}", "muted"))
        if confirmation := group.first.confirmation:
            title += spans((f"  {group.confirmation}", "scored" if confirmation.is_open else "accent"))
        rows = [Row(title, spans(self._mark(list(group.members)), (arrow, "muted")), lines=3)]
        advice = group.next_step
        first = self.state.cases.get(next(iter(group.members)))
        if first and self.state.has_broken_by_an_edit(first):
            advice = AFTER_AN_EDIT
        if (is_selected or group.first.has_broken) and advice:
            rows.append(Row(spans((advice, "muted")), spans(("   → ", "muted")), lines=3))
        return rows

    def draw(self, item: OverviewItem, is_selected: bool) -> Sequence[Row]:
        if isinstance(item, Row):
            return [item]
        if isinstance(item, Group):
            return self._draw_group(item, is_selected)
        triage = item.group.members[item.key]
        assert triage.cause
        verdict = triage.now.verdict
        name = item.name.ljust(self._name_width)
        body = spans(f"{name}  ", triage.cause.where_and_what)
        if triage.confirmation and triage.confirmation.note not in item.group.confirmation:
            body += spans((f"  {triage.confirmation.note}", "accent"))
        lead = spans(self._mark([item.key]), "   ", (f"{SYMBOLS[verdict]} ", verdict))
        return [Row(body, lead, lines=4 if is_selected else 2)]
