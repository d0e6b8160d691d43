"""The conversation, turn by turn and step by step."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import ClassVar

from studio.domain.events import SCRIPTED, CallFailed, Log, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.results import CheckResult
from studio.domain.text import clip
from studio.domain.usage import age, money, tokens
from studio.domain.values import dumps
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Pane
from studio.ui.panes.scores import mark_of
from studio.ui.panes.tool_calls import answer, call_on_one_line, outcome
from studio.ui.view import ConversationView
from studio.ui.widgets.rows import Row, Spans, spans

_LINES = 3
_OPEN_LINES = 14
_WHOLE_LINES = 500
_RESULT_LINES = 12
_ROLE_WIDTH = 8
_STREAMING = -1
_ROLES = {
    "step": "agent",
    "finalization": "final",
    "format": "format",
    "side": "side",
    "judge": "judge",
    "user": "user",
}


def about_call(call: ModelCall) -> str:
    if call.model == SCRIPTED:
        return SCRIPTED
    origin = f"{call.model} (fallback)" if call.fallback else call.model
    source = f"replayed, {age(call.recorded_at or 0)}" if call.replayed else "live"
    amounts = f"{tokens(call.input_tokens, call.output_tokens)} · {call.latency_ms:,} ms"
    return f"{origin} · {source} · {amounts} · cost {money(call.cost)}"


def _said(role: str, style: str, body: Spans, lines: int = 1, tail: Spans = ()) -> Row:
    return Row(body, spans((f" {role}".ljust(_ROLE_WIDTH), style)), tail, lines)


def _fallback_mark(call: ModelCall) -> Spans:
    return spans((" fallback", "scored")) if call.fallback else ()


def _compact(text: str) -> str:
    """Blank lines would use up the few that a message gets."""
    return text.strip().replace("\n\n", "\n")


class ConversationPane(Pane[int]):
    """Its items are indexes of events, and last of all any reply that is still streaming."""

    name_on_screen: ClassVar = "Conversation"
    hints: ClassVar = ("fix", "try", "edit", "open", "next_turn", "find", "zoom")
    is_transcript = False
    """While it is zoomed, messages and results are whole."""
    _view: ConversationView | None = None
    _failed: Mapping[int, list[CheckResult]] = {}

    def set_transcript(self, is_transcript: bool) -> None:
        self.is_transcript = is_transcript
        self.may_leave_gap = not is_transcript

    def sync(self) -> None:
        view = self.state.view
        event = self.state.event
        if view.result:
            self.empty = "It did not load."
        elif self.state.selected_case and self.state.selected_case.activity == "skipped":
            self.empty = "It is skipped."
        elif self.state.selected_case:
            self.empty = "Waiting to run."
        else:
            self.empty = ""
        items = [*view.stops, _STREAMING] if view.streamed else view.stops
        index = None if event is None else max(0, bisect_right(view.stops, event) - 1)
        if view.streamed and index == len(view.stops) - 1:
            index = len(items) - 1
        is_new = view is not self._view
        self._view = view
        if is_new:
            self._failed = self._failed_checks(view)
        if is_new and self.search.text:
            self.items = items
            self.count_hits(self.search.text)
        has_jumped = is_new or abs((index or 0) - (self.index or 0)) > 1
        turn = view.turn_at(event)
        context = None
        if turn and has_jumped:
            last_call = max(turn.calls, default=turn.first_event)
            context = range(bisect_right(view.stops, turn.first_event) - 1, bisect_right(view.stops, last_call))
        self.show(items, index, context)
        self._show_note()

    def _show_note(self) -> None:
        view = self.state.view
        turn = view.turn_at(self.state.event)
        shown = view.shown
        notes = [view.label, turn and f"turn {turn.index + 1}/{shown.turn_count if shown else len(view.turns)}"]
        if shown and view.trial and len(shown.trials) > 1:
            notes.append(f"trial {view.trial.index + 1}/{len(shown.trials)} {view.trial.verdict}")
        if self.search.text:
            notes.insert(0, f"{clip(self.search.text, 20)}: {self.search.describe()}")
        self.set_note(" · ".join(note for note in notes if note))

    def find(self, text: str) -> None:
        super().find(text)
        self._show_note()

    def picked(self, item: int) -> None:
        if item == _STREAMING:
            self.redraw()
        else:
            self.screen.post_message(CursorMoved(self.state.view, item))

    def _heading(self, turn: int) -> Row:
        trial = self.state.view.trial
        passes = [check.passed for check in trial.checks if check.turn == turn] if trial else []
        mark = (" ✓", "passed") if all(passes) else (" ✗", "failed")
        return Row(spans((f"Turn {turn + 1}", "strong"), mark if passes else ""), is_searched=False)

    def _lines(self, is_selected: bool) -> int:
        """How many lines a message gets. In a low pane, the selected one leaves room for the rest of its turn."""
        height = self.size.height
        if self.is_transcript:
            return _WHOLE_LINES
        if not is_selected:
            return max(_LINES, height // 10)
        if self.has_focus:
            return max(_OPEN_LINES, height // 2)
        return max(_LINES, height // 3)

    @property
    def _is_low(self) -> bool:
        return self.size.height <= _OPEN_LINES

    def _about(self, call: ModelCall) -> Row:
        step = f"step {call.step + 1} · " if call.purpose == "step" else ""
        lines = 1 if self._is_low else 2
        return _said("", "muted", spans((step + about_call(call), "muted")), lines)._replace(is_searched=False)

    def _reasoning(self, call: ModelCall, is_selected: bool) -> list[Row]:
        if not call.reasoning:
            return []
        lines = _LINES if is_selected else 1
        if self.is_transcript:
            lines = _WHOLE_LINES
        return [_said("think", "muted", spans((_compact(call.reasoning), "muted")), lines)]

    def _call_and_result(self, call: ToolCall, tail: Spans, is_selected: bool) -> list[Row]:
        """Arguments and a result that hold a hit are drawn from their whole text."""
        arguments = dumps(call.args)
        whole = spans((call.name, "tool"), (f" {arguments}", "muted"))
        if self.is_transcript:
            rows = [_said("tool", "tool", whole, _WHOLE_LINES, tail)]
        elif self.search.occurs_in(f"{call.name} {arguments}"):
            rows = [_said("tool", "tool", whole, _LINES, tail)]
        else:
            room = self.size.width - _ROLE_WIDTH - 1 - sum(len(text) for text, _ in tail)
            rows = [_said("tool", "tool", call_on_one_line(self.state.view, call, room, "muted"), tail=tail)]
        text, style = answer(call)
        lines = _LINES if is_selected else 1
        if self.is_transcript:
            lines = _WHOLE_LINES if is_selected else _RESULT_LINES
        return [*rows, _said("result", "muted", spans((text, style)), lines)]

    def _tool_call(self, index: int, call: ToolCall, is_selected: bool) -> list[Row]:
        view = self.state.view
        step = view.step_at(index)
        tail = spans(" ", outcome(call))
        if not isinstance(step, ModelCall):  # The agent's own code made the call before any step.
            return self._call_and_result(call, tail, is_selected)
        # A step without text has no row of its own, so its first call shows its reasoning.
        stands_for_step = not step.text and view.events[index - 1] is step
        rows = self._reasoning(step, is_selected) if stands_for_step else []
        rows += self._call_and_result(call, _fallback_mark(step) + tail, is_selected)
        if is_selected:
            rows.append(self._about(step))
        return rows

    def _model_call(self, call: ModelCall, is_selected: bool) -> list[Row]:
        text = _compact(call.text)
        is_aside = call.purpose in ("side", "judge", "user")
        body = spans((text, "muted" if is_aside else "plain") if text else ("(no text)", "muted"))
        tail = _fallback_mark(call)
        if call.purpose == "user":
            tail += spans((" simulated, not sent", "muted"))
        if call.finish != "reply":
            tail += spans((f" {call.finish}", "failed"))
        lines = 1 if is_aside and not is_selected else self._lines(is_selected)
        rows = self._reasoning(call, is_selected)
        rows.append(_said(_ROLES[call.purpose], "muted" if is_aside else "passed", body, lines, tail))
        return [*rows, self._about(call)] if is_selected else rows

    def _user_message(self, index: int, event: TurnStarted, is_selected: bool) -> list[Row]:
        body = spans(_compact(event.input), *((f" [{name}]", "tool") for name in event.files))
        tail = spans((" simulated", "muted")) if event.simulated else ()
        rows = [self._heading(event.turn), _said("user", "accent", body, self._lines(is_selected), tail)]
        before = self.state.view.events[index - 1]
        if event.simulated and is_selected and isinstance(before, ModelCall):
            rows.append(self._about(before))
        return rows

    def _failed_checks(self, view: ConversationView) -> dict[int, list[CheckResult]]:
        """By the listed event under which each shows: its evidence, or else the end of what it saw."""
        placed: dict[int, list[CheckResult]] = {}
        for check in view.trial.checks if view.trial and view.stops else ():
            if check.passed:
                continue
            event = check.evidence
            if event is None:
                has_turn = check.turn is not None and check.turn < len(view.turns)
                event = view.turns[check.turn or 0].last_event if has_turn else len(view.events)
            placed.setdefault(view.stops[max(0, bisect_right(view.stops, event) - 1)], []).append(check)
        return placed

    def draw(self, item: int, is_selected: bool) -> Sequence[Row]:
        rows = [*self._draw_event(item, is_selected)]
        lines = 1 if self._is_low else _LINES  # The lines above the panes have the first in full.
        for check in self._failed.get(item, ()):
            mark, style = mark_of(check)
            body = spans((f"{check.label}: ", style), check.reason)
            rows.append(Row(body, spans((mark.rjust(_ROLE_WIDTH), style)), lines=lines, is_searched=False))
        return rows

    def _draw_event(self, item: int, is_selected: bool) -> Sequence[Row]:
        view = self.state.view
        lines = self._lines(is_selected)
        if item == _STREAMING:
            latest = "\n".join(_compact(view.streamed[-6 * self.size.width :]).split("\n")[-6:])
            return [_said("agent", "passed", spans(latest, ("▌", "accent")), _OPEN_LINES)]
        match event := view.events[item]:
            case TurnStarted():
                return self._user_message(item, event, is_selected)
            case ModelCall():
                return self._model_call(event, is_selected)
            case ToolCall():
                return self._tool_call(item, event, is_selected)
            case TurnEnded():
                stop = [_said("stop", "failed", spans((event.note, "failed")), lines)] if event.note else []
                is_said = event.output and any(
                    step.text == event.output for step in view.turns[event.turn].steps.values()
                )
                output = spans(_compact(event.output) or ("(empty)", "muted"))
                return stop if is_said else [*stop, _said("output", "passed", output, lines)]
            case CallFailed():
                return [_said("error", "error", spans((event.message, "error")), lines)]
            case Log():
                return [_said("log", "muted", spans((event.text, "muted")), lines if is_selected else 1)]
