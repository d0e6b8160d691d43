"""The lines above and below the panes."""

from collections.abc import Callable
from typing import NamedTuple

from textual import events
from textual.strip import Strip

from studio.domain.events import SCRIPTED
from studio.domain.results import SYMBOLS, Verdict
from studio.domain.usage import Usage, age, money
from studio.ui.keys import Keys
from studio.ui.messages import CommandChosen
from studio.ui.state import AFTER_AN_EDIT, ScreenState
from studio.ui.view import Showing
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.rows import Row, Spans, spans

_COUNTED: dict[Verdict, str] = {"failed": "failed", "scored": "scored low", "unchecked": "unchecked", "error": "error"}
_WATCHING = ("  watching", "muted")
_BAR_CELLS = 10
_MOST_DIAGNOSIS_LINES = 8


def _spending(usage: Usage, room: int) -> str:
    """The fullest account that leaves room for the verdicts and for whether the studio is watching."""
    shortest = f"spent {money(usage.spent)}"
    accounts = [usage.describe(), usage.describe_briefly()]
    if usage.oldest_replay is not None:
        accounts.append(f"replies {age(usage.oldest_replay)} · {shortest}")
    return next((account for account in accounts if len(account) <= room), shortest)


class StatusBar(Canvas):
    """The counts of verdicts, whether the studio is watching, the model and the spending."""

    def __init__(self, state: ScreenState) -> None:
        super().__init__("status")
        self._state = state

    def _watch_status(self) -> tuple[str, str]:
        state = self._state
        if state.is_watching is None:
            return "  starting", "muted"
        if not state.is_watching:
            return "  not watching", "error"
        if state.is_paused:
            return "  paused", "scored"
        return _WATCHING

    def _watching_and_model(self, model: str, room: int) -> Spans:
        """The model's provider gives way to its name, and so does the word for the usual state."""
        status = self._watch_status()
        if len(f"{status[0]}  {model}") > room:
            model = model.partition(":")[2].rpartition("/")[2] or model
        if len(f"{status[0]}  {model}") > room and status == _WATCHING:
            status = ("", "muted")
        return spans(status, (model and f"  {model}", "scored" if model == SCRIPTED else "strong"))

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        state = self._state
        counts = state.counts
        result = state.view.result
        pieces = [(f" {counts['passed']} passed", "passed")]
        pieces += [(f"  {counts[name]} {words}", name) for name, words in _COUNTED.items() if counts[name]]
        if broke := state.changes["broke"] + state.changes["worse"]:
            pieces.append((f"  {broke} broke", "failed"))
        if counts["skipped"]:
            pieces.append((f"  {counts['skipped']} skipped", "muted"))
        if counts["cancelled"]:
            pieces.append((f"  {counts['cancelled']} cancelled", "muted"))
        if counts["stale"]:
            pieces.append((f"  {counts['stale']} stale", "scored"))
        if waiting := counts["queued"] + counts["running"]:
            done = _BAR_CELLS * (len(state.cases) - waiting) // len(state.cases)
            pieces.append((f"  {'█' * done}{'░' * (_BAR_CELLS - done)} {waiting} to run", "accent"))
        if state.confirming:
            pieces.append((f"  {state.confirming} to confirm", "accent"))
        model = (result and result.asked_model) or state.model
        if state.model and state.selected_case and state.selected_case.activity:
            model = state.model  # The result on screen may be from before a switch.
        spent = f" {_spending(state.usage, 0)} " if state.usage.has_calls else ""
        pieces += self._watching_and_model(model or "", width - sum(len(text) for text, _ in pieces) - len(spent))
        room = min(width - sum(len(text) for text, _ in pieces), int(width * 0.6)) - 2
        tail = spans((f" {_spending(state.usage, room)} " if state.usage.has_calls else "", "muted"))
        return list(self.painter.lay_out(Row(tuple(pieces), tail=tail), width, "bar"))


class DiagnosisBar(Canvas):
    """Why the selected case did not pass, and what to do next."""

    def __init__(self, state: ScreenState, keys: Keys) -> None:
        super().__init__("diagnosis")
        self._state = state
        self._keys = keys

    def _rows(self) -> list[Row]:
        state = self._state
        view = state.view
        status = state.selected_case
        if not status:
            return []
        if status.activity == "skipped":
            next_step = spans((" → ", "muted"), (f"{self._keys.shown('skip')}: stop skipping  ", "accent"))
            return [
                Row(spans((f"{status.key} is skipped", "strong")), spans((" - ", "muted"))),
                Row(spans(status.skip_reason), next_step),
            ]
        if status.activity == "stale" and view.is_last_finished:
            next_step = spans((" → ", "muted"), (f"{self._keys.shown('run')}: run  ", "accent"))
            return [
                Row(spans((f"{status.key} is stale", "scored")), spans((" - ", "scored"))),
                Row(spans("It has not run since the last change, so what is shown may no longer hold."), next_step),
            ]
        if diagnosis := view.diagnosis:
            verdict = view.trial.verdict if view.trial and view.shown is view.result else "error"
            ways = f"{self._keys.shown('edit')}: edit  "
            advice = diagnosis.next_step
            if diagnosis.has_fix:
                ways = f"{self._keys.shown('fix')}: fix  {ways}"
            elif state.has_broken_by_an_edit(status):
                ways = f"{self._keys.shown('blame')}: blame  {ways}"
                advice = AFTER_AN_EDIT
            else:
                ways += f"{self._keys.shown('menu')}: more  "
            return [
                Row(spans((diagnosis.cause, verdict)), spans((f" {SYMBOLS[verdict]} ", verdict))),
                Row(spans(advice), spans((" → ", "muted"), (ways, "accent"))),
            ]
        result = view.result
        mark = (" ✓ ", "passed") if status.verdict == "passed" and not view.is_running else (" · ", "muted")
        title = Row(spans((status.key, "strong"), f"  {result.description}" if result else ""), (mark,))
        is_scripted = result and result.model == SCRIPTED
        note = "Scripted replies: no model ran, so the instructions were not exercised." if is_scripted else ""
        return [title, Row(spans((note, "muted")), spans("   "))]

    def lines_needed(self) -> int:
        return len(self.compose_strips(self.size.width, _MOST_DIAGNOSIS_LINES))

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        """A diagnosis wraps as far as there is room, and each of its rows gets at least one line."""
        rows = self._rows()
        has_trouble = self._state.view.diagnosis or self._state.view.showing is Showing.STALE
        strips: list[Strip] = []
        for number, row in enumerate(rows, 1):
            room = height - len(strips) - (len(rows) - number)
            lines = max(1, room) if has_trouble else 1
            strips += self.painter.lay_out(row._replace(lines=lines), width, "normal")
        return strips


class FooterHints(NamedTuple):
    """The names of the commands that the footer offers."""

    left: tuple[str, ...]
    """These are cut off where there is no room."""
    right: tuple[str, ...] = ()


class Footer(Canvas):
    """The keys that matter where the focus is, as many as fit."""

    def __init__(self, keys: Keys, hints: Callable[[], FooterHints]) -> None:
        super().__init__("footer")
        self._keys = keys
        self._hints = hints
        self._columns: dict[str, range] = {}

    def _hint(self, name: str) -> Spans:
        return (f" {self._keys.shown(name)}", "accent"), (f" {self._keys.commands[name].hint} ", "muted")

    def _width_of(self, name: str) -> int:
        return sum(len(text) for text, _ in self._hint(name))

    def _place(self, names: tuple[str, ...], start: int, limit: int) -> Spans:
        """The hints that fit between two columns. Notes where each is, for clicks."""
        placed: Spans = ()
        for name in names:
            end = start + self._width_of(name)
            if end > limit:
                break
            self._columns[name] = range(start, end)
            placed += self._hint(name)
            start = end
        return placed

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        hints = self._hints()
        room = width - sum(self._width_of(name) for name in hints.right)
        self._columns = {}
        row = Row(self._place(hints.left, 0, room), tail=self._place(hints.right, room, width))
        return list(self.painter.lay_out(row, width, "bar"))

    def on_click(self, event: events.Click) -> None:
        for name, columns in self._columns.items():
            if event.x in columns:
                self.post_message(CommandChosen(name))
