"""The fixture tree."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from textual.strip import Strip

from studio.domain.results import SYMBOLS
from studio.domain.text import clip
from studio.domain.triage import Measures, Triage
from studio.domain.usage import money
from studio.reports.totals import seconds
from studio.ui.filtering import Order, matches, sort_key
from studio.ui.messages import CaseSelected, FolderSelected
from studio.ui.panes.base import Location, Pane
from studio.ui.state import ACTIVITY_MARKS, CaseStatus, ScreenState
from studio.ui.widgets.rows import Row, spans


@dataclass(eq=False)
class Folder:
    """A row of the tree, with the listed cases at any depth below it."""

    path: str
    members: list[CaseStatus] = field(default_factory=list)


class InstructionsFile(NamedTuple):
    """A row of the tree, under its suite."""

    suite: str
    path: str


Item = CaseStatus | Folder | InstructionsFile


def _shortened(name: str, room: int) -> str:
    """Names often differ only at their ends, so the middle goes."""
    if len(name) <= room or room < 7:
        return name
    end = (room - 1) // 2
    return f"{name[: room - 1 - end]}…{name[-end:]}"


def _trend(triage: Triage) -> tuple[str, str]:
    """Against the baseline. A check that newly fails points down, whatever the mean does."""
    if triage.change == "flaky":
        return " ", "plain"
    if triage.confirmation and triage.confirmation.is_open:
        return "↓?" if triage.has_broken else "↑?", "scored"
    if triage.has_broken:
        return "↓", "failed"
    if triage.change == "fixed":
        return "↑", "passed"
    if triage.change == "rewritten":
        return "≠", "scored"
    before = triage.baseline.score if triage.baseline else None
    if before is None or triage.now.score is None or abs(triage.now.score - before) <= 1e-9:
        return " ", "plain"
    return ("↑", "passed") if triage.now.score > before else ("↓", "failed")


def _figure(now: Measures, order: Order) -> str:
    """What the list is sorted by, or else the score."""
    if order == "cost":
        return money(now.cost)
    if order == "latency":
        return "" if now.latency_ms is None else seconds(now.latency_ms)
    return "" if now.score is None else f"{now.score:.2f}"


class Fixtures(Pane[Item]):
    """The cases that match the filter, under their folders."""

    name_on_screen: ClassVar = "Fixtures"
    hints: ClassVar = ("next_failure", "fix", "blame", "edit", "run", "compare", "try", "create", "find")

    def __init__(self, state: ScreenState, id: str) -> None:
        super().__init__(state, id)
        self.query_text = ""
        self.order: Order = "name"
        self.listed: list[CaseStatus] = []
        self._folded: set[str] = set()
        self._built_for: object = None
        self._positions: dict[str, int] = {}
        self._folders: dict[str, int] = {}
        """The position of each folder that shows."""
        self._instructions: dict[str, int] = {}
        self._tallies: dict[Folder, tuple[str, str]] = {}
        self._tallied_at = -1
        self._width = 0

    def _build(self) -> list[Item]:
        cases = self.state.cases.values()
        # The selected fixture stays while it turns green under a filter by verdict.
        kept = self.state.selected_case if self.state.overview is None else None
        self.listed = list(cases)
        if self.query_text:
            self.listed = [each for each in cases if each is kept or matches(each, self.query_text)]
        self._folders = {"": 0}
        self._instructions = {}
        items: list[Item] = [Folder("", self.listed)]
        if self.order != "name":
            self.listed.sort(key=sort_key(self.order))
            self._positions = {status.key: position for position, status in enumerate(self.listed, 1)}
            return [*items, *self.listed]
        chain: list[Folder] = []
        self._positions = {}
        for status in self.listed:
            parent = status.path.rpartition("/")[0]
            if not chain or chain[-1].path != parent:
                chain = [folder for folder in chain if f"{parent}/".startswith(f"{folder.path}/")]
                parts = parent.split("/")
                for depth in range(len(chain), len(parts)):
                    folder = Folder("/".join(parts[: depth + 1]))
                    if not any(each.path in self._folded for each in chain):
                        self._folders[folder.path] = len(items)
                        items.append(folder)
                        if folder.path not in self._folded:
                            self._add_instructions(folder.path, items)
                    chain.append(folder)
                is_hidden = any(folder.path in self._folded for folder in chain)
            for folder in chain:
                folder.members.append(status)
            if not is_hidden:
                items.append(status)
            self._positions[status.key] = len(items) - 1
        return items

    def _add_instructions(self, suite: str, items: list[Item]) -> None:
        for path in self.state.instructions_of.get(suite, ()):
            self._instructions[suite + path] = len(items)
            items.append(InstructionsFile(suite, path))

    def sync(self) -> None:
        state = self.state
        items = self.items
        if self._tallied_at != state.results_version:
            self._tallies = {}
            self._tallied_at = state.results_version
        follows_results = bool(self.query_text) or self.order != "name"
        key = (
            state.list_version,
            self.query_text,
            self.order,
            len(self._folded),
            follows_results and state.results_version,
            self.query_text and state.overview is None and state.selected,
        )
        if key != self._built_for:
            self._built_for = key
            items = self._build()
        self.empty = "No fixtures." if state.cases else "No fixtures yet. Add one under a suite's fixtures/."
        position = self._positions.get(state.selected or "")
        if state.overview is not None:
            position = self._folders.get(state.overview, position)
            position = self._instructions.get(state.overview + (state.instructions or ""), position)
        self.show(items, position)
        self.set_note(self._describe_list())

    def _describe_list(self) -> str:
        if self.query_text:
            return f"/{self.query_text} · {len(self.listed):,}"
        if self.order != "name":
            return f"by {self.order}"
        status = self.state.selected_case
        if status and status.latest and status.latest.triage.baseline_name:
            triage = status.latest.triage
            if triage.has_broken or triage.change == "fixed":
                return "↓ means it broke" if triage.has_broken else "↑ means it is fixed"
            if triage.change == "rewritten":
                return "≠ means rewritten"
        return ""

    @property
    def scope_name(self) -> str:
        name = self.state.overview or "all suites"
        return f"{name}, filtered by “{clip(self.query_text, 30)}”" if self.query_text else name

    def in_overview(self) -> list[CaseStatus]:
        """The listed cases of the folder whose overview is on screen."""
        position = self._folders.get(self.state.overview or "")
        if position is None:
            return self.listed
        folder = self.items[position]
        assert isinstance(folder, Folder)
        return folder.members

    def _set_folded(self, path: str, is_folded: bool) -> None:
        self._folded.discard(path)
        if is_folded and path:
            self._folded.add(path)
        self.sync()

    def set_unfolded(self, is_unfolded: bool) -> None:
        if isinstance(self.current, Folder):
            self._set_folded(self.current.path, not is_unfolded)

    def reveal(self, key: str) -> None:
        place = self.state.cases[key].path if key in self.state.cases else key
        self._folded = {path for path in self._folded if not place.startswith(f"{path}/")}

    def clicked(self, index: int) -> None:
        if isinstance(item := self.items[index], Folder):
            is_second_click = self.current is item
            if is_second_click or item.path in self._folded:
                self._set_folded(item.path, item.path not in self._folded)
        self.go_to(index)

    def picked(self, item: Item) -> None:
        if isinstance(item, Folder):
            self.screen.post_message(FolderSelected(item.path))
        elif isinstance(item, InstructionsFile):
            self.screen.post_message(FolderSelected(item.suite, item.path))
        else:
            if self.state.overview is not None:
                self.screen.post_message(FolderSelected(None))
            self.screen.post_message(CaseSelected(item.key))

    def location(self) -> Location | None:
        view = self.state.view
        check = self.state.check
        if view.result and view.result.errors:
            return view.result.errors[0]
        return (view.trial.checks[check].source if view.trial and check is not None else None) or super().location()

    def detail(self) -> tuple[str, str] | None:
        return ("Fixture", self.state.selected) if self.state.selected else None

    def _tally(self, folder: Folder) -> tuple[str, str]:
        if folder not in self._tallies:
            verdicts = [status.latest.verdict for status in folder.members if status.latest and not status.activity]
            passed = verdicts.count("passed")
            count = sum(status.activity != "skipped" for status in folder.members)
            style = "muted"
            if passed and passed == count:
                style = "passed"
            elif passed < len(verdicts):
                style = "failed"
            self._tallies[folder] = f" {passed}/{count}", style
        return self._tallies[folder]

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        self._width = width  # Asking Textual for it would take longer than drawing a row.
        return super().compose_strips(width, height)

    def draw(self, item: Item, is_selected: bool) -> Sequence[Row]:
        if isinstance(item, InstructionsFile):
            is_edited = any(item.path.endswith(os.sep + edit.file) for edit in self.state.edits)
            tail = spans((" ● ", "scored")) if is_edited else ()
            return [Row(spans(os.path.basename(item.path)), spans((" ¶ ", "accent")), tail)]
        if isinstance(item, Folder) and not item.path:
            return [Row(spans(("All listed" if self.query_text else "All", "strong")), tail=(self._tally(item),))]
        path = item.path
        indentation = " " * path.count("/")
        name = path.rpartition("/")[2]
        if self.order != "name" and isinstance(item, CaseStatus):
            indentation = " "
            name = item.short_name
        if isinstance(item, Folder):
            arrow = "▹ " if path in self._folded else "▾ "
            return [Row(spans((name, "strong")), spans(indentation, (arrow, "muted")), (self._tally(item),))]
        latest = item.latest
        verdict = item.verdict
        mark = (SYMBOLS[verdict], verdict) if verdict else (ACTIVITY_MARKS[item.activity or "queued"], "accent")
        tail = spans()
        if item.activity == "stale":
            tail = spans((" stale ", "scored"))
        elif item.activity == "skipped":
            tail = spans((" skipped ", "muted"))
        elif latest and item.activity:
            tail = spans((f" {_figure(latest.triage.now, self.order)} ", "muted"))
        elif latest:
            tail = spans((f" {_figure(latest.triage.now, self.order)}", "muted"), _trend(latest.triage))
            if latest.flaky or latest.triage.change == "flaky":
                tail = spans((" flaky", "scored"), *tail)
            elif item.is_hollow and self.order not in ("cost", "latency"):
                tail = spans((" hollow ", "scored"))
        lead = spans(indentation, mark, " ")
        if item.is_marked:
            lead = spans(indentation[1:], ("●", "accent"), mark, " ")
        room = self._width - 1 - sum(len(text) for text, _ in (*lead, *tail))
        return [Row(spans(_shortened(name, room)), lead, tail)]
