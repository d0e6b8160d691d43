"""The lines above and below the panes."""

from textual import events
from textual.strip import Strip

from studio.domain.events import SCRIPTED
from studio.domain.results import SYMBOLS, VERDICTS
from studio.ui.row_list import Canvas
from studio.ui.rows import Row, Spans, spans

_BAR_CELLS = 10


class StatusBar(Canvas):
    def _watch_status(self) -> tuple[str, str]:
        state = self.studio.state
        if state.is_watching is None:
            return "  starting", "muted"
        if not state.is_watching:
            return "  not watching", "error"
        if state.is_paused:
            return "  paused", "scored"
        return "  watching", "muted"

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        state = self.studio.state
        counts, result = state.counts, state.view.result
        pieces = [(f" {counts['passed']} passed", "passed")]
        pieces += [(f"  {counts[name]} {name}", name) for name in (*VERDICTS[1:-1], "error") if counts[name]]
        pieces += [(f"  {counts['cancelled']} cancelled", "muted")] * bool(counts["cancelled"])
        if counts["stale"]:
            pieces.append((f"  {counts['stale']} stale", "scored"))
        if waiting := counts["queued"] + counts["running"]:
            done = _BAR_CELLS * (len(state.entries) - waiting) // len(state.entries)
            pieces.append((f"  {'█' * done}{'░' * (_BAR_CELLS - done)} {waiting} to run", "accent"))
        pieces.append(self._watch_status())
        model = (result and result.model) or state.model
        pieces.append((f"  {model}" if model else "", "scored" if model == SCRIPTED else "strong"))
        usage = state.usage
        spending = usage.describe() if width >= 120 else usage.describe_briefly()
        tail = spans((f" {spending} " if usage.has_calls else "", "muted"))
        return list(self.painter.lay_out(Row(tuple(pieces), tail=tail), width, "bar"))


class DiagnosisBar(Canvas):
    def _rows(self) -> list[Row]:
        state = self.studio.state
        view, entry = state.view, state.entry
        if not entry:
            return []
        if entry.activity == "stale" and view.label in ("", "stale"):
            next_step = spans((" → ", "muted"), (f"{self.studio.keys.shown('run')}: run  ", "accent"))
            return [
                Row(spans((f"{entry.case.key} is stale", "scored")), spans((" - ", "scored"))),
                Row(spans("It has not run since the last change, so what is shown may no longer hold."), next_step),
            ]
        if diagnosis := view.diagnosis:
            verdict = view.trial.verdict if view.trial and view.shown is view.result else "error"
            key = self.studio.keys.shown
            ways = f"{key('fix')}: fix  " * diagnosis.has_fix + f"{key('edit')}: edit  "
            return [
                Row(spans((diagnosis.cause, verdict)), spans((f" {SYMBOLS[verdict]} ", verdict))),
                Row(spans(diagnosis.next_step), spans((" → ", "muted"), (ways, "accent"))),
            ]
        result = view.result
        mark = (" ✓ ", "passed") if entry.verdict == "passed" and view.label != "running" else (" · ", "muted")
        title = Row(spans((entry.case.key, "strong"), f"  {result.description}" if result else ""), (mark,))
        is_scripted = result and result.model == SCRIPTED
        note = "Scripted replies: no model ran, so the instructions were not exercised." if is_scripted else ""
        return [title, Row(spans((note, "muted")), spans("   "))]

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        return [strip for row in self._rows() for strip in self.painter.lay_out(row, width, "normal")]


class MessageBar(Canvas):
    """What the last save changed, or why the last key did nothing."""

    message: Spans = ()

    def say(self, text: str, style: str) -> None:
        self.message = spans((text, style))
        self.styles.height = min(3, len(text) // max(20, self.size.width - 10) + 1) if style == "error" else 1
        self.redraw()

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        return list(self.painter.lay_out(Row(self.message, spans(" "), lines=height), width, "normal"))


class Footer(Canvas):
    """The keys that matter where the focus is, as many as fit."""

    _ends: tuple[tuple[int, str], ...] = ()

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        keys = self.studio.keys
        offered, always = self.studio.hints
        tail = [piece for name in always for piece in keys.hint(name)]
        room = width - sum(len(text) for text, _ in tail)
        body: list[tuple[str, str]] = []
        ends, used = [], 0
        for name in offered:
            if (used := used + sum(len(text) for text, _ in keys.hint(name))) > room:
                break
            body += keys.hint(name)
            ends.append((used, name))
        ends.append((room, ""))
        for name in always:
            ends.append((ends[-1][0] + sum(len(text) for text, _ in keys.hint(name)), name))
        self._ends = tuple(ends)
        return list(self.painter.lay_out(Row(tuple(body), tail=tuple(tail)), width, "bar"))

    def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), ""):
            self.studio.start(name)
