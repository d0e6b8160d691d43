"""Why the selected call got its answer, and which patterns never fired."""

from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, NamedTuple

from studio.domain import limits
from studio.domain.events import ToolCall
from studio.domain.results import MockOutline
from studio.domain.values import gist, lookup
from studio.ui.panes.base import Location, Pane, call_location
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, spans


class MockItem(NamedTuple):
    """A row of the pane. `position` is that of a pattern in its mock, or of a change among the call's."""

    kind: Literal["call", "pattern", "default", "cap", "unfired", "change"]
    tool: str
    position: int = 0


def _condition_mark(path: str, misses: Collection[str] | None) -> tuple[str, str]:
    """`misses` is None for a pattern that was not tried."""
    if misses is None:
        return "  · ", "muted"
    if path in misses:
        return "  ✗ ", "failed"
    return "  ✓ ", "passed"


def _change(call: ToolCall, position: int) -> Row:
    if position == limits.STATE_CHANGES:
        return Row(spans(("and more changes", "muted")), spans("  "))
    assert call.changes
    change = call.changes[position]
    path = (change.path or "the state", "strong")
    if change.before is None:
        return Row(spans(path, f" {change.after}"), spans(("+ ", "passed")), lines=3)
    if change.after is None:
        return Row(spans(path, (f" {change.before}", "muted")), spans(("- ", "failed")), lines=3)
    return Row(spans(path, (f" {change.before} → ", "muted"), change.after), spans(("~ ", "scored")), lines=3)


class MocksPane(Pane[MockItem]):
    name_on_screen: ClassVar = "Mocks"
    hints: ClassVar = ("fix", "edit", "open", "zoom")
    _view: ConversationView | None = None
    _event: int | None = None

    @property
    def _mocks(self) -> dict[str, MockOutline]:
        return self.state.view.shown.mocks if self.state.view.shown else {}

    def sync(self) -> None:
        view = self.state.view
        event = view.call_at(self.state.event)
        if view is self._view and event == self._event:
            return
        if view is not self._view:
            self._fired: dict[tuple[str, int | None], list[ToolCall]] = {}
            for each in view.calls.values():
                self._fired.setdefault((each.name, each.answering_pattern), []).append(each)
        self._view = view
        self._event = event
        call = None if event is None or not view.shown else view.calls[event]
        items, index = self._items_for(call) if call else ([], None)
        items += [
            MockItem("unfired", tool, position)
            for tool, mock in self._mocks.items()
            for position in range(len(mock.patterns or ()))
            if (tool, position) not in self._fired and not (call and call.name == tool)
        ]
        self.empty = "No tool call in this turn." if view.shown and view.events else ""
        self.show(items, index)

    def _items_for(self, call: ToolCall) -> tuple[list[MockItem], int]:
        items = [MockItem("call", call.name)]
        items += [MockItem("change", call.name, position) for position in range(len(call.changes or ()))]
        mock = self._mocks.get(call.name)
        if mock and mock.cap is not None:
            items.append(MockItem("cap", call.name))
        if not mock or mock.patterns is None:
            return items, 0
        first = len(items)
        items += [
            *(MockItem("pattern", call.name, each) for each in range(len(mock.patterns))),
            MockItem("default", call.name),
        ]
        if call.answering_pattern is not None:
            return items, first + call.answering_pattern
        return items, len(items) - 1 if call.mock == "default" else 0

    def location(self) -> Location | None:
        item = self.current
        if item is None or item.tool not in self._mocks:
            return super().location()
        source = self._mocks[item.tool].source
        if item.kind == "call":
            return call_location(self.state, self._call) or source
        if item.kind == "default":
            return source.at("default")
        if item.kind == "cap":
            return source.at("maxExecutions")
        return source.at("patterns", item.position)

    @property
    def _call(self) -> ToolCall:
        assert self._event is not None
        return self.state.view.calls[self._event]

    def _summary(self, call: ToolCall) -> Row:
        if call.unanswered:
            verdict = "the loop guard stopped it before any mock", "failed"
        elif call.may_have_run and not call.rejected:
            verdict = "no mock was asked, so its real body may have run", "failed"
        elif call.blocked and not call.rejected:
            verdict = "the model asked for it, and the agent's code has not run it", "scored"
        elif call.passthrough:
            verdict = "run by the agent's own code", "muted"
        elif call.changes == []:
            verdict = f"answered by {call.mock}, and changed nothing", "muted"
        elif call.mock in (None, "capped"):
            verdict = call.error or "", "failed"
        else:
            verdict = "static response" if call.mock == "static" else f"answered by {call.mock}", "muted"
        return Row(spans((call.name, "tool"), " ", verdict), lines=4)

    def _pattern(self, item: MockItem) -> list[Row]:
        call = self._call
        pattern = (self._mocks[item.tool].patterns or [])[item.position]
        misses = call.misses[item.position] if item.position < len(call.misses) else None
        fired = self._fired.get((item.tool, item.position), [])
        if item.position == call.answering_pattern:
            mark = ("✓ ", "passed")
            note = "answered"
            if pattern.uses == 1:
                note += ", once"
            elif pattern.uses is not None:
                note += f", of {pattern.uses} responses"
        elif item.position == call.matched_pattern:
            mark = ("↷ ", "scored")
            note = f"spent in turn {fired[-1].turn + 1}"
            if pattern.uses == 1:
                note = f"once, {note}"
        elif misses:
            mark = ("✗ ", "failed")
            note = "missed"
        else:
            mark = ("  ", "muted")
            note = "not tried"
        tail = () if fired else spans((" never fired", "scored"))
        rows = [Row(spans((pattern.label, "strong"), (f" {note}", "muted")), (mark,), tail)]
        for path, expected in pattern.conditions.items():
            symbol, style = _condition_mark(path, misses)
            lead = spans((symbol, style))
            actual = gist(lookup(call.args, path), 200)
            rows.append(Row(spans(f"{path} {expected}", (", got ", "muted"), (actual, style)), lead, lines=3))
        return rows

    def draw(self, item: MockItem, is_selected: bool) -> Sequence[Row]:
        if item.kind == "unfired":
            label = (self._mocks[item.tool].patterns or [])[item.position].label
            return [Row(spans((f"{item.tool} {label}", "muted")), tail=spans((" never fired", "scored")))]
        if item.kind == "pattern":
            return self._pattern(item)
        call = self._call
        if item.kind == "change":
            return [_change(call, item.position)]
        if item.kind == "default":
            if call.mock == "default":
                return [Row(spans(("default", "strong"), (" answered", "muted")), spans(("✓ ", "scored")))]
            return [Row(spans(("default", "strong")), spans("  "))]
        if item.kind == "cap":
            calls = self.state.view.calls
            used = sum(
                index <= (self._event or 0) and each.name == call.name and bool(each.mock)
                for index, each in calls.items()
            )
            text = f"call {used} of at most {self._mocks[item.tool].cap} (maxExecutions)"
            return [Row(spans((text, "failed" if call.mock == "capped" else "muted")), spans("  "), lines=2)]
        return [self._summary(call)]
