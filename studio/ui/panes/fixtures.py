"""The fixture tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from studio.domain.results import SYMBOLS
from studio.ui.panes.base import Location, Pane
from studio.ui.rows import Row, spans
from studio.ui.state import Entry, State

_ACTIVITY = {"queued": "·", "running": "…", "cancelled": "-", "stale": "-"}


@dataclass(eq=False)
class Folder:
    path: str
    members: list[Entry] = field(default_factory=list)


def matches(entry: Entry, query: str) -> bool:
    """Words must all hold: text in the id, `#tag`, or `is:` with a verdict, `failing` or `flaky`."""
    latest = entry.latest
    for word in query.lower().split():
        if word.startswith(("#", "tag:")):
            tag = word.removeprefix("#").removeprefix("tag:")
            holds = bool(latest and any(each.lower().startswith(tag) for each in latest.tags))
        elif word.startswith("is:"):
            traits = (
                [latest.verdict, "failing" * (latest.verdict != "passed"), "flaky" * latest.flaky] if latest else []
            )
            holds = any(trait and trait.startswith(word[3:]) for trait in traits)
        else:
            holds = word in entry.case.key.lower()
        if not holds:
            return False
    return True


class Fixtures(Pane[Entry | Folder]):
    name_on_screen: ClassVar = "Fixtures"
    hints: ClassVar = ("next_failure", "edit", "fix", "run", "run_all", "filter", "diff", "history", "model")

    def __init__(self, state: State, id: str) -> None:
        super().__init__(state, id)
        self.query_text = ""
        self.listed: list[Entry] = []
        self._folded: set[str] = set()
        self._built_for: object = None
        self._positions: dict[str, int] = {}
        self._tallies: dict[Folder, tuple[str, str]] = {}
        self._tallied_at = -1

    def _build(self) -> list[Entry | Folder]:
        entries = self.state.entries.values()
        # The selected fixture stays while it turns green under a filter by verdict.
        self.listed = (
            [each for each in entries if each is self.state.entry or matches(each, self.query_text)]
            if self.query_text
            else list(entries)
        )
        items: list[Entry | Folder] = []
        chain: list[Folder] = []
        self._positions = {}
        for entry in self.listed:
            parent = entry.case.key.rpartition("/")[0]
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
                folder.members.append(entry)
            items += [] if is_hidden else [entry]
            self._positions[entry.case.key] = len(items) - 1
        return items

    def sync(self) -> None:
        state, items = self.state, self.items
        if self._tallied_at != state.results_version:
            self._tallies, self._tallied_at = {}, state.results_version
        key = (
            state.list_version,
            self.query_text,
            len(self._folded),
            self.query_text and (state.results_version, state.selected),
        )
        if key != self._built_for:
            self._built_for, items = key, self._build()
        self.empty = "No fixtures." if state.entries else "No fixtures yet. Add one under a suite's fixtures/."
        self.show(items, self._positions.get(state.selected or ""))
        self.set_note(f"/{self.query_text} · {len(self.listed):,}" if self.query_text else "")

    def toggle_fold(self, folder: Folder | None = None) -> None:
        current = folder or self.current
        if current:
            self._folded ^= {current.path if isinstance(current, Folder) else current.case.key.rpartition("/")[0]}
            self.sync()

    def reveal(self, key: str) -> None:
        self._folded = {path for path in self._folded if not key.startswith(f"{path}/")}

    def can_select(self, item: Entry | Folder) -> bool:
        return isinstance(item, Entry) or item.path in self._folded

    def clicked(self, index: int) -> None:
        if isinstance(item := self.items[index], Folder):
            self.toggle_fold(item)
        else:
            self.go_to(index)

    def picked(self, item: Entry | Folder) -> None:
        self.studio.select((item.members[0] if isinstance(item, Folder) else item).case.key)

    def location(self) -> Location | None:
        view, check = self.state.view, self.state.check
        if view.result and view.result.errors:
            return view.result.errors[0]
        return (view.trial.checks[check].source if view.trial and check is not None else None) or super().location()

    def detail(self) -> tuple[str, str] | None:
        return ("Fixture", self.state.selected) if self.state.selected else None

    def _tally(self, folder: Folder) -> tuple[str, str]:
        if folder not in self._tallies:
            verdicts = [entry.latest.verdict for entry in folder.members if entry.latest and not entry.activity]
            passed, count = verdicts.count("passed"), len(folder.members)
            style = "passed" if passed == count else "failed" if passed < len(verdicts) else "muted"
            self._tallies[folder] = f" {passed}/{count}", style
        return self._tallies[folder]

    def draw(self, item: Entry | Folder, is_selected: bool) -> Sequence[Row]:
        path = item.path if isinstance(item, Folder) else item.case.key
        indentation, name = " " * path.count("/"), path.rpartition("/")[2]
        if isinstance(item, Folder):
            arrow = "▹ " if path in self._folded else "▾ "
            return [Row(spans((name, "strong")), spans(indentation, (arrow, "muted")), (self._tally(item),))]
        latest, verdict = item.latest, item.verdict
        mark = (SYMBOLS[verdict], verdict) if verdict else (_ACTIVITY[item.activity], "accent")
        tail = spans()
        if item.activity == "stale":
            tail = spans((" stale ", "scored"))
        elif latest and latest.score is not None and item.activity:
            tail = spans((f" {latest.score:.2f} ", "muted"))
        elif latest and latest.score is not None:
            was = latest.score if latest.previous_score is None else latest.previous_score
            trend = (
                ("↑", "passed") if latest.score > was + 1e-9 else ("↓", "failed") if latest.score < was - 1e-9 else " "
            )
            tail = spans((" flaky" * latest.flaky, "scored"), (f" {latest.score:.2f}", "muted"), trend)
        return [Row(spans(name), spans(indentation, mark, " "), tail)]
