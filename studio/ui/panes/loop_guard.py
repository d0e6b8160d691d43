"""Steps used, repeated calls and finalization, for the turn under the cursor and any other in trouble."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from studio.domain.events import GUARD_MESSAGE, ToolCall, Turn
from studio.domain.problems import Source
from studio.domain.text import plural
from studio.domain.values import brief, gist
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Location, Pane
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, spans


class _LoopFinding(NamedTuple):
    """A row of the pane, and the event that it leads to."""

    row: Row
    event: int
    is_step_count: bool = False


def _standing(last: ToolCall) -> tuple[str, str]:
    """How near the last of some equal calls came to tripping the guard, and a style for that."""
    if last.trips_guard:
        return GUARD_MESSAGE, "failed"
    if last.repeat == last.max_repeats:
        return "near trip: one more stops it", "scored"
    return f"{last.max_repeats - last.repeat} more are allowed", "muted"


def _repeats(turn: Turn) -> Iterator[_LoopFinding]:
    if all(call.repeat == 1 for call in turn.calls.values()):
        return
    groups: dict[object, list[int]] = {}
    for index, call in turn.calls.items():
        groups.setdefault(call.signature, []).append(index)
    for indexes in groups.values():
        call = turn.calls[indexes[-1]]
        if call.repeat > 1:
            steps = " ".join(dict.fromkeys(str(turn.calls[index].step + 1) for index in indexes))
            verdict = _standing(call)
            body = spans((call.name, "tool"), f" {gist(call.args, 60)} ×{len(indexes)}, steps {steps}: ", verdict)
            yield _LoopFinding(Row(body, spans(("✗ " if call.trips_guard else "~ ", verdict[1])), lines=4), indexes[-1])


def _finalization(turn: Turn) -> Iterator[_LoopFinding]:
    for index, step in turn.steps.items():
        if step.purpose == "finalization":
            result = (f"gave {brief(step.text, 200)}", "plain") if step.text else ("gave nothing", "failed")
            yield _LoopFinding(Row(spans("finalization, without tools, ", result), spans("↳ "), lines=3), index)
    if turn.end and turn.end.stop in ("maxSteps", "loopGuard") and not turn.end.finalized:
        text = "no finalization: the agent has no structuredOutput"
        yield _LoopFinding(Row(spans((text, "muted")), spans("↳ "), lines=2), turn.last_event)


class LoopGuard(Pane[_LoopFinding]):
    name_on_screen: ClassVar = "Loop guard"
    hints: ClassVar = ("fix", "edit", "zoom")
    stretches: ClassVar = False
    _view: ConversationView | None = None

    def _steps(self, turn: Turn, is_quiet: bool) -> _LoopFinding:
        shown = self.state.view.shown
        is_exhausted = turn.end and turn.end.stop == "maxSteps"
        if not shown:
            standing = (f"{plural(turn.steps_used, 'step')} so far", "plain")
        elif is_exhausted:
            standing = (f"ran out of its {plural(shown.max_steps, 'step')}", "failed")
        else:
            spare = max(0, shown.max_steps - turn.steps_used)
            standing = (f"{plural(spare, 'step')} to spare", "plain" if spare else "scored")
        quiet = "no repeats, " if is_quiet and not is_exhausted else ""
        row = Row(spans((f"Turn {turn.index + 1}: ", "strong"), quiet, standing), lines=2)
        return _LoopFinding(row, turn.last_event if is_exhausted else turn.first_event, True)

    def sync(self) -> None:
        view = self.state.view
        event = self.state.event
        if view is not self._view:
            self._view = view
            self._trouble = {
                turn.index: found for turn in view.turns if (found := [*_repeats(turn), *_finalization(turn)])
            }
        here = view.turn_at(event)
        items: list[_LoopFinding] = []
        index = None
        for number in sorted({*self._trouble, *([here.index] if here else [])}):
            if here and number == here.index:
                index = len(items)
            items += [self._steps(view.turns[number], number not in self._trouble), *self._trouble.get(number, ())]
        exact = [position for position, item in enumerate(items) if item.event == event]
        self.show(items, self.index if self.index in exact else next(iter(exact), index))

    def picked(self, item: _LoopFinding) -> None:
        self.screen.post_message(CursorMoved(self.state.view, item.event))

    def location(self) -> Location | None:
        result = self.state.view.result
        if result and self.current and self.current.is_step_count:
            return Source(result.file, ("metadata", "maxSteps"))
        return super().location()

    def draw(self, item: _LoopFinding, is_selected: bool) -> Sequence[Row]:
        return [item.row]
