"""The edits to several fixtures as one diff, in which each is taken or skipped."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.content import Content

from studio.domain.text import plural, visible
from studio.editing.drafts import Draft, FileEdit
from studio.ui.screens.dialogs import Overlay
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_MOST_LINES = 8
_DIFF_STYLES = {"+": "passed", "-": "failed", " ": "muted"}


class _Line(NamedTuple):
    """A row of the review. `key` names the edit that it belongs to, if any."""

    kind: Literal["heading", "diff", "caution", "reason", "refused", "gap"]
    text: str = ""
    key: str | None = None


def _lines_of(key: str, edit: FileEdit) -> Iterator[_Line]:
    yield _Line("heading", key, key)
    if edit.note:
        yield _Line("caution", edit.note, key)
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

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        lines = [line for key, edit in draft.edits.items() for line in _lines_of(key, edit)]
        self.items = [*lines, *_lines_of_refusals(draft.refusals)]
        self.index = 0
        self.taken = set(draft.edits)

    def can_select(self, item: _Line) -> bool:
        return item.kind != "gap"

    def draw(self, item: _Line, is_selected: bool) -> Sequence[Row]:
        is_taken = item.key in self.taken
        match item.kind:
            case "heading" if is_taken:
                return [Row(spans((item.text, "strong")), spans(("[x] ", "accent")), lines=2)]
            case "heading":
                return [Row(spans((item.text, "muted")), spans(("[ ] ", "muted")), lines=2)]
            case "diff":
                style = _DIFF_STYLES[item.text[0]] if is_taken else "muted"
                lines = 1 if item.text[0] == " " else _MOST_LINES
                return [Row(spans((item.text[1:], style)), spans((f"  {item.text[0]} ", style)), lines=lines)]
            case "caution":
                return [Row(spans((item.text, "scored")), spans(("  ! ", "scored")), lines=3)]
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


class Review(Overlay[list[str]]):
    """Gives the keys of the edits to save."""

    BINDINGS: ClassVar = [
        ("space", "take_or_skip"),
        ("a", "take_or_skip_all"),
        ("n", "next_fixture(1)"),
        ("N", "next_fixture(-1)"),
        ("enter,ctrl+s", "save"),
        ("escape,q,ctrl+c", "leave"),
    ]

    def __init__(self, verb: str, draft: Draft) -> None:
        super().__init__()
        self._verb = verb
        self._draft = draft
        self._rows = _ReviewRows(draft)
        self._rows.add_class("sheet")
        hints = "esc close"
        if draft.edits:
            hints = "space take or skip · a all · n next · enter save · esc cancel"
        self._rows.border_subtitle = Content(hints)
        self._show_count()

    def compose(self) -> ComposeResult:
        yield self._rows

    def _show_count(self) -> None:
        title = f"{self._verb}: {len(self._rows.taken):,} of {plural(len(self._draft.edits), 'edit')} taken"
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

    def action_save(self) -> None:
        self.close([key for key in self._draft.edits if key in self._rows.taken])
