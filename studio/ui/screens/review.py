"""The one review of every change that the studio proposes: its diff, and what it would do to the verdicts."""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.content import Content

from studio.domain.problems import StudioError
from studio.domain.text import plural, visible
from studio.editing.drafts import Draft, FileEdit, Outlook
from studio.ui.screens.dialogs import Overlay
from studio.ui.state import ScreenState
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, Spans, spans

_MOST_LINES = 8
_DIFF_STYLES = {"+": "passed", "-": "failed", " ": "muted"}


def describe_outlook(state: ScreenState, outlooks: Iterable[Outlook]) -> str:
    """Such as `26 → 30 would pass`."""
    prospects = {key: prospect for outlook in outlooks for key, prospect in outlook.items()}
    known = {key: prospect for key, prospect in prospects.items() if prospect}
    passing = state.counts["passed"]
    lost = sum(key in state.cases and state.cases[key].verdict == "passed" for key in known)
    gained = sum(prospect == "passed" for prospect in known.values())
    parts = [f"{passing:,} → {passing - lost + gained:,} would pass"] if known or not prospects else []
    if unknown := len(prospects) - len(known):
        parts.append(f"only a run can tell for {plural(unknown, 'fixture')}")
    return "; ".join(parts)


class _Line(NamedTuple):
    """A row of the review. `key` names the edit that it belongs to, if any."""

    kind: Literal["heading", "diff", "note", "weakens", "reason", "refused", "other", "gap"]
    text: str = ""
    key: str | None = None


def _lines_of(key: str, edit: FileEdit) -> Iterator[_Line]:
    yield _Line("heading", key, key)
    if edit.weakens:
        yield _Line("weakens", edit.weakens, key)
    if edit.note:
        yield _Line("note", edit.note, key)
    for text in edit.diff()[1:]:
        if text[0] in _DIFF_STYLES:
            yield _Line("diff", text, key)
        else:
            yield _Line("diff", " ⋮", key)
    yield _Line("gap")


def _lines_of_refusals(refusals: dict[str, str]) -> Iterator[_Line]:
    by_reason: dict[str, list[str]] = {}
    for key, reason in refusals.items():
        by_reason.setdefault(reason, []).append(key)
    for reason, keys in sorted(by_reason.items(), key=lambda group: len(group[1])):
        yield _Line("reason", reason)
        yield from (_Line("refused", key) for key in keys)


class _ReviewRows(RowList[_Line]):
    """The diffs, and then the fixtures that got none, by reason."""

    def __init__(self, draft: Draft, state: ScreenState) -> None:
        super().__init__()
        lines = [line for key, edit in draft.edits.items() for line in _lines_of(key, edit)]
        self.items = [*lines, *_lines_of_refusals(draft.refusals)]
        self.index = 0
        self.taken = {name for name, edit in draft.edits.items() if not edit.weakens}
        self.outlooks: dict[str, Outlook] | None = None
        self._state = state

    def _effect(self, name: str) -> Spans:
        outlook = self.outlooks.get(name, {}) if self.outlooks else {}
        if len(outlook) != 1:
            return ()
        ((key, prospect),) = outlook.items()
        now = self._state.cases[key].standing if key in self._state.cases else "new"
        style = "muted" if prospect in (None, "skipped") else str(prospect)
        return spans((f" {now} → ", "muted"), (f"{prospect or 'needs a run'} ", style))

    def can_select(self, item: _Line) -> bool:
        return item.kind != "gap"

    def draw(self, item: _Line, is_selected: bool) -> Sequence[Row]:
        is_taken = item.key in self.taken
        match item.kind:
            case "heading" if is_taken:
                return [Row(spans((item.text, "strong")), spans(("[x] ", "accent")), self._effect(item.text), 2)]
            case "heading":
                return [Row(spans(item.text), spans(("[ ] ", "accent")), self._effect(item.text), 2)]
            case "diff":
                style = _DIFF_STYLES[item.text[0]]
                lines = 1 if item.text[0] == " " else _MOST_LINES
                return [Row(spans((item.text[1:], style)), spans((f"  {item.text[0]} ", style)), lines=lines)]
            case "note":
                return [Row(spans(item.text), spans("    "), lines=3)]
            case "weakens":
                return [Row(spans((item.text, "scored")), spans(("  ! ", "scored")), lines=3)]
            case "other":
                return [Row(spans(f"Draft this in its place: {item.text}"), spans(("f ", "accent")), lines=3)]
            case "reason":
                return [Row(spans(item.text), spans(("No edit: ", "scored")), lines=_MOST_LINES)]
        return [Row(spans((item.text, "muted")), spans("    "))]

    def go_to_fixture(self, direction: int) -> None:
        """To the next edit or reason, or with -1 the one before. Its whole diff comes into view if it fits."""
        end = len(self.items) if direction > 0 else -1
        for index in range((self.index or 0) + direction, end, direction):
            if self.items[index].kind in ("heading", "reason"):
                self._top = index
                self.go_to(index)
                return


class Review(Overlay[Draft | FileEdit | Literal["other"]]):
    """Gives the edits to save, or the one to open in the editor, or says that the other fix is wanted."""

    BINDINGS: ClassVar = [
        ("space", "take_or_skip"),
        ("a", "take_or_skip_all"),
        ("n", "next_fixture(1)"),
        ("N", "next_fixture(-1)"),
        ("i", "edit"),
        ("f", "other_fix"),
        ("enter,ctrl+s", "save"),
        ("escape,q,ctrl+c", "leave"),
    ]

    def __init__(
        self, verb: str, draft: Draft, state: ScreenState, outlook: Awaitable[dict[str, Outlook]], other_fix: str
    ) -> None:
        super().__init__()
        self._verb = verb
        self._draft = draft
        self._state = state
        self._outlook = outlook
        self._rows = _ReviewRows(draft, state)
        self._other_fix = other_fix
        if other_fix:
            self._rows.items = [*self._rows.items, _Line("other", other_fix)]
        self._rows.add_class("sheet")
        hints = "esc close"
        if draft.edits:
            hints = "space tick · a all · i edit · enter save · esc cancel"
        self._rows.border_subtitle = Content(hints)
        self._show_count()

    def compose(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self.run_worker(self._look_ahead())

    async def _look_ahead(self) -> None:
        with suppress(StudioError):  # The edits can be reviewed without it.
            self._rows.outlooks = await self._outlook
            self._show_count()
            self._rows.redraw()

    def _show_count(self) -> None:
        taken = self._rows.taken
        title = f"Review · {self._verb}: {len(taken):,} of {plural(len(self._draft.edits), 'edit')} ticked"
        if (outlooks := self._rows.outlooks) is not None:
            title += f" · {describe_outlook(self._state, (outlooks[name] for name in taken))}"
        if self._draft.refusals:
            title += f" · no edit for {len(self._draft.refusals):,}, listed last"
        self._rows.border_title = Content(visible(title))

    def action_take_or_skip(self) -> None:
        line = self._rows.current
        if line and line.key:
            self._rows.taken ^= {line.key}
            self._show_count()
            self._rows.redraw()

    def action_take_or_skip_all(self) -> None:
        everything = set(self._draft.edits)
        if self._rows.taken == everything:
            self._rows.taken = set()
        else:
            self._rows.taken = everything
        self._show_count()
        self._rows.redraw()

    def action_next_fixture(self, direction: int) -> None:
        self._rows.go_to_fixture(direction)

    def action_other_fix(self) -> None:
        if self._other_fix:
            self.close("other")

    def action_edit(self) -> None:
        line = self._rows.current
        if line and line.key and not (self._draft.is_indivisible and len(self._draft.edits) > 1):
            self.close(self._draft.edits[line.key])

    def action_save(self) -> None:
        if not self._draft.edits:
            self.close()
            return
        try:
            if not self._rows.taken:
                raise StudioError("Nothing is ticked. Space ticks an edit, and a ticks all.")
            self.close(self._draft.only([name for name in self._draft.edits if name in self._rows.taken]))
        except StudioError as error:
            self._rows.border_subtitle = Content.styled(str(error), "$warning")
