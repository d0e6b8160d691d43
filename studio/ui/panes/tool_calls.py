"""Every tool call, with the selected one's arguments and result."""

from collections.abc import Sequence
from typing import ClassVar

from studio.domain.events import ToolCall
from studio.domain.text import clip
from studio.domain.values import as_text, glance
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Location, Pane, event_detail, event_location
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, Spans, spans

_SHORTEST_ARGUMENTS = 12


def outcome(call: ToolCall) -> tuple[str, str]:
    """What answered the call, and a style for that."""
    if call.unanswered:
        return "loop guard", "failed"
    if call.may_have_run and not call.rejected:
        return "unanswered", "failed"
    if call.blocked and not call.rejected:
        return "blocked", "scored"
    if call.passthrough:
        return "passed through", "muted"
    if call.mock is None or call.mock == "capped":
        return call.mock or ("rejected" if call.rejected else "no mock"), "failed"
    if call.error:
        return f"→ {call.mock}", "failed"
    return f"→ {call.mock}", "scored" if call.mock == "default" else "muted"


def call_on_one_line(view: ConversationView, call: ToolCall, room: int, style: str) -> Spans:
    """The tool's name and the glance of its arguments. The name gives way before the arguments vanish."""
    arguments = glance(
        call.args, max(_SHORTEST_ARGUMENTS, room - len(call.name) - 1), view.telling_arguments[call.name]
    )
    name = clip(call.name, max(_SHORTEST_ARGUMENTS, room - len(arguments) - 1))
    return spans((name, "tool"), (f" {arguments}", style))


def answer(call: ToolCall) -> tuple[str, str]:
    """What the agent got back, and a style for that."""
    if call.error:
        return call.error, "failed"
    if call.may_have_run:
        return "no mock was asked", "failed"
    if call.unanswered or call.blocked:
        return "not run", "plain"
    return as_text(call.result), "plain"


class ToolCalls(Pane[int]):
    """Its items are the indexes of the events that are tool calls."""

    name_on_screen: ClassVar = "Tool calls"
    hints: ClassVar = ("fix", "try", "open", "edit", "copy")
    empty = "No tool calls."
    _view: ConversationView | None = None

    def sync(self) -> None:
        view = self.state.view
        items = self.items if view is self._view else list(view.calls)
        self._view = view
        call = view.call_at(self.state.event)
        index = None if call is None else items.index(call)
        self.show(items, index)
        self.set_note("" if index is None else f"{index + 1}/{len(items)}")

    def picked(self, item: int) -> None:
        self.screen.post_message(CursorMoved(self.state.view, item))

    def location(self) -> Location | None:
        return event_location(self.state, self.current)

    def detail(self) -> tuple[str, str] | None:
        return event_detail(self.state, self.current)

    def draw(self, item: int, is_selected: bool) -> Sequence[Row]:
        view = self.state.view
        call = view.calls[item]
        place = f"{call.turn + 1}.{call.step + 1} "
        lead = spans((place, "muted"))
        source = outcome(call)
        tail = spans(" ", source)
        room = self.size.width - len(place) - len(source[0]) - 2
        if not is_selected:
            return [Row(call_on_one_line(view, call, room, "plain"), lead, tail)]
        arguments = glance(call.args, 3 * room, view.telling_arguments[call.name])
        return [
            Row(spans((call.name, "tool"), f" {arguments}"), lead, tail, 5),
            Row(spans(answer(call)), spans(("  → ", "muted")), lines=max(2, self.app.size.height // 8)),
        ]
