"""Every tool call, with the selected one's arguments and result."""

from collections.abc import Sequence
from typing import ClassVar

from studio.domain.events import ToolCall
from studio.domain.values import as_text, brief
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Location, Pane, event_detail, event_location
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, spans


def outcome(call: ToolCall) -> tuple[str, str]:
    """What answered the call, and a style for that."""
    if call.unanswered:
        return "loop guard", "failed"
    if call.blocked and not call.rejected:
        return "blocked", "scored"
    if call.passthrough:
        return "passed through", "muted"
    if call.mock is None or call.mock == "capped":
        return call.mock or ("rejected" if call.rejected else "no mock"), "failed"
    if call.error:
        return f"→ {call.mock}", "failed"
    return f"→ {call.mock}", "scored" if call.mock == "default" else "muted"


class ToolCalls(Pane[int]):
    """Its items are the indexes of the events that are tool calls."""

    name_on_screen: ClassVar = "Tool calls"
    hints: ClassVar = ("open", "fix", "gate", "edit", "request", "copy", "zoom")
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
        call = self.state.view.calls[item]
        lead = spans((f"{call.turn + 1}.{call.step + 1} ", "muted"))
        body = spans((call.name, "tool"), f" {brief(call.args, 1000)}")
        head = Row(body, lead, spans(" ", outcome(call)), 3 if is_selected else 1)
        if not is_selected:
            return [head]
        result = "not run" if call.unanswered or call.blocked else as_text(call.result)
        shown = spans((call.error, "failed") if call.error else result)
        return [head, Row(shown, spans(("  → ", "muted")), lines=max(2, self.size.height // 2))]
