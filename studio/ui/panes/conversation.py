"""The conversation, turn by turn and step by step."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import ClassVar

from studio.domain.events import SCRIPTED, CallFailed, Log, ModelCall, ToolCall, TurnEnded, TurnStarted
from studio.domain.usage import age, money, tokens
from studio.domain.values import brief
from studio.ui.messages import CursorMoved
from studio.ui.panes.base import Pane
from studio.ui.panes.tool_calls import outcome
from studio.ui.widgets.rows import Row, Spans, spans

_LINES = 3
_OPEN_LINES = 14
_STREAMING = -1
_ROLES = {"step": "agent", "finalization": "final", "format": "format", "side": "side", "judge": "judge"}


def about_call(call: ModelCall) -> str:
    if call.model == SCRIPTED:
        return SCRIPTED
    origin = f"{call.model} (fallback)" if call.fallback else call.model
    source = f"replayed, {age(call.recorded_at or 0)}" if call.replayed else "live"
    amounts = f"{tokens(call.input_tokens, call.output_tokens)} · {call.latency_ms:,} ms"
    return f"{origin} · {source} · {amounts} · cost {money(call.cost)}"


def _said(role: str, style: str, body: Spans, lines: int = 1, tail: Spans = ()) -> Row:
    return Row(body, spans((f" {role:<7}", style)), tail, lines)


def _about(call: ModelCall) -> Row:
    step = f"step {call.step + 1} · " if call.purpose == "step" else ""
    return _said("", "muted", spans((step + about_call(call), "muted")), 2)


def _fallback_mark(call: ModelCall) -> Spans:
    return spans((" fallback", "scored")) if call.fallback else ()


def _compact(text: str) -> str:
    """Blank lines would use up the few that a message gets."""
    return text[:8000].strip().replace("\n\n", "\n")


def _reasoning(call: ModelCall, is_selected: bool) -> list[Row]:
    if not call.reasoning:
        return []
    return [_said("think", "muted", spans((_compact(call.reasoning), "muted")), _LINES if is_selected else 1)]


class Conversation(Pane[int]):
    """Its items are indexes of events, and last of all any reply that is still streaming."""

    name_on_screen: ClassVar = "Conversation"
    hints: ClassVar = ("next_turn", "open", "edit", "fix", "say", "request", "diff", "copy", "zoom")

    def sync(self) -> None:
        view = self.state.view
        event = self.state.event
        if view.result:
            self.empty = "It did not load."
        elif self.state.selected_case:
            self.empty = "Waiting to run."
        else:
            self.empty = ""
        items = [*view.stops, _STREAMING] if view.streamed else view.stops
        index = None if event is None else max(0, bisect_right(view.stops, event) - 1)
        self.show(items, len(items) - 1 if view.streamed and index == len(view.stops) - 1 else index)
        turn = view.turn_at(event)
        shown = view.shown
        notes = [view.label, turn and f"turn {turn.index + 1}/{shown.turn_count if shown else len(view.turns)}"]
        if shown and view.trial and len(shown.trials) > 1:
            notes.append(f"trial {view.trial.index + 1}/{len(shown.trials)} {view.trial.verdict}")
        self.set_note(" · ".join(note for note in notes if note))

    def picked(self, item: int) -> None:
        if item == _STREAMING:
            self.redraw()
        else:
            self.screen.post_message(CursorMoved(self.state.view, item))

    def _heading(self, turn: int) -> Row:
        trial = self.state.view.trial
        passes = [check.passed for check in trial.checks if check.turn == turn] if trial else []
        mark = (" ✓", "passed") if all(passes) else (" ✗", "failed")
        return Row(spans((f"Turn {turn + 1}", "strong"), mark if passes else ""))

    def _model_call(self, call: ModelCall, is_selected: bool) -> list[Row]:
        text = _compact(call.text)
        is_aside = call.purpose in ("side", "judge")
        body = spans((text, "muted" if is_aside else "plain") if text else ("(no text)", "muted"))
        tail = _fallback_mark(call)
        if call.finish != "reply":
            tail += spans((f" {call.finish}", "failed"))
        lines = 1 if is_aside else _LINES
        if is_selected:
            lines = _OPEN_LINES
        rows = _reasoning(call, is_selected)
        rows.append(_said(_ROLES[call.purpose], "muted" if is_aside else "passed", body, lines, tail))
        return [*rows, _about(call)] if is_selected else rows

    def draw(self, item: int, is_selected: bool) -> Sequence[Row]:
        view = self.state.view
        lines = _OPEN_LINES if is_selected else _LINES
        if item == _STREAMING:
            latest = "\n".join(_compact(view.streamed[-6 * self.size.width :]).split("\n")[-6:])
            return [_said("agent", "passed", spans(latest, ("▌", "accent")), _OPEN_LINES)]
        match event := view.events[item]:
            case TurnStarted():
                return [
                    self._heading(event.turn),
                    _said(
                        "user",
                        "accent",
                        spans(_compact(event.input), *((f" [{name}]", "tool") for name in event.files)),
                        lines,
                    ),
                ]
            case ModelCall():
                return self._model_call(event, is_selected)
            case ToolCall():
                body = spans((event.name, "tool"), (f" {brief(event.args, 250)}", "muted"))
                step = view.step_at(item)
                if not isinstance(step, ModelCall):  # The agent's own code made the call before any step.
                    return [_said("tool", "tool", body, tail=spans(" ", outcome(event)))]
                tail = _fallback_mark(step) + spans(" ", outcome(event))
                # A step without text has no row of its own, so its first call shows its reasoning.
                stands_for_step = not step.text and view.events[item - 1] is step
                rows = _reasoning(step, is_selected) if stands_for_step else []
                rows.append(_said("tool", "tool", body, tail=tail))
                if is_selected:
                    rows.append(_about(step))
                return rows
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
