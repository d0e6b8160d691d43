"""The fixture tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from studio.domain.results import SYMBOLS
from studio.ui.messages import CaseSelected
from studio.ui.panes.base import Location, Pane
from studio.ui.state import CaseStatus, State
from studio.ui.widgets.rows import Row, spans

_ACTIVITY = {"queued": "·", "running": "…", "cancelled": "-", "stale": "-"}


@dataclass(eq=False)
class Folder:
    """A row of the tree, with the listed cases at any depth below it."""

    path: str
    members: list[CaseStatus] = field(default_factory=list)


def _traits(status: CaseStatus) -> list[str]:
    """What `is:` can find the case by."""
    if not status.latest:
        return []
    traits: list[str] = [status.latest.verdict]
    if status.latest.verdict != "passed":
        traits.append("failing")
    if status.latest.flaky:
        traits.append("flaky")
    return traits


def _trend(score: float, previous: float | None) -> tuple[str, str]:
    if previous is None or abs(score - previous) <= 1e-9:
        return " ", "plain"
    return ("↑", "passed") if score > previous else ("↓", "failed")


def matches(status: CaseStatus, query: str) -> bool:
    """Words must all hold: text in the id, `#tag`, or `is:` with a verdict, `failing` or `flaky`."""
    latest = status.latest
    for word in query.lower().split():
        if word.startswith(("#", "tag:")):
            tag = word.removeprefix("#").removeprefix("tag:")
            holds = bool(latest and any(each.lower().startswith(tag) for each in latest.tags))
        elif word.startswith("is:"):
            holds = any(trait.startswith(word.removeprefix("is:")) for trait in _traits(status))
        else:
            holds = word in status.key.lower()
        if not holds:
            return False
    return True


class Fixtures(Pane[CaseStatus | Folder]):
    """The cases that match the filter, under their folders."""

    name_on_screen: ClassVar = "Fixtures"
    hints: ClassVar = ("next_failure", "edit", "fix", "run", "run_all", "filter", "diff", "history", "model")

    def __init__(self, state: State, id: str) -> None:
        super().__init__(state, id)
        self.query_text = ""
        self.listed: list[CaseStatus] = []
        self._folded: set[str] = set()
        self._built_for: object = None
        self._positions: dict[str, int] = {}
        self._tallies: dict[Folder, tuple[str, str]] = {}
        self._tallied_at = -1

    def _build(self) -> list[CaseStatus | Folder]:
        cases = self.state.cases.values()
        # The selected fixture stays while it turns green under a filter by verdict.
        self.listed = (
            [each for each in cases if each is self.state.selected_case or matches(each, self.query_text)]
            if self.query_text
            else list(cases)
        )
        items: list[CaseStatus | Folder] = []
        chain: list[Folder] = []
        self._positions = {}
        for status in self.listed:
            parent = status.key.rpartition("/")[0]
            if not chain or chain[-1].path != parent:
                chain = [folder for folder in chain if f"{parent}/".startswith(f"{folder.path}/")]
                parts = parent.split("/")
                for depth in range(len(chain), len(parts)):
                    folder = Folder("/".join(parts[: depth + 1]))
                    if not any(each.path in self._folded for each in chain):
                        items.append(folder)
                    chain.append(folder)
                is_hidden = any(folder.path in self._folded for folder in chain)
            for folder in chain:
                folder.members.append(status)
            if not is_hidden:
                items.append(status)
            self._positions[status.key] = len(items) - 1
        return items

    def sync(self) -> None:
        state = self.state
        items = self.items
        if self._tallied_at != state.results_version:
            self._tallies = {}
            self._tallied_at = state.results_version
        key = (
            state.list_version,
            self.query_text,
            len(self._folded),
            self.query_text and (state.results_version, state.selected),
        )
        if key != self._built_for:
            self._built_for = key
            items = self._build()
        self.empty = "No fixtures." if state.cases else "No fixtures yet. Add one under a suite's fixtures/."
        self.show(items, self._positions.get(state.selected or ""))
        self.set_note(f"/{self.query_text} · {len(self.listed):,}" if self.query_text else "")

    def toggle_fold(self, folder: Folder | None = None) -> None:
        current = folder or self.current
        if current:
            self._folded ^= {current.path if isinstance(current, Folder) else current.key.rpartition("/")[0]}
            self.sync()

    def reveal(self, key: str) -> None:
        self._folded = {path for path in self._folded if not key.startswith(f"{path}/")}

    def can_select(self, item: CaseStatus | Folder) -> bool:
        return isinstance(item, CaseStatus) or item.path in self._folded

    def clicked(self, index: int) -> None:
        if isinstance(item := self.items[index], Folder):
            self.toggle_fold(item)
        else:
            self.go_to(index)

    def picked(self, item: CaseStatus | Folder) -> None:
        status = item.members[0] if isinstance(item, Folder) else item
        self.screen.post_message(CaseSelected(status.key))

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
            count = len(folder.members)
            style = "muted"
            if passed == count:
                style = "passed"
            elif passed < len(verdicts):
                style = "failed"
            self._tallies[folder] = f" {passed}/{count}", style
        return self._tallies[folder]

    def draw(self, item: CaseStatus | Folder, is_selected: bool) -> Sequence[Row]:
        path = item.path if isinstance(item, Folder) else item.key
        indentation = " " * path.count("/")
        name = path.rpartition("/")[2]
        if isinstance(item, Folder):
            arrow = "▹ " if path in self._folded else "▾ "
            return [Row(spans((name, "strong")), spans(indentation, (arrow, "muted")), (self._tally(item),))]
        latest = item.latest
        verdict = item.verdict
        mark = (SYMBOLS[verdict], verdict) if verdict else (_ACTIVITY[item.activity or "queued"], "accent")
        tail = spans()
        if item.activity == "stale":
            tail = spans((" stale ", "scored"))
        elif latest and latest.score is not None and item.activity:
            tail = spans((f" {latest.score:.2f} ", "muted"))
        elif latest and latest.score is not None:
            tail = spans((f" {latest.score:.2f}", "muted"), _trend(latest.score, latest.previous_score))
            if latest.flaky:
                tail = spans((" flaky", "scored"), *tail)
        return [Row(spans(name), spans(indentation, mark, " "), tail)]
