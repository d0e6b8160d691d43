"""The editor: one file, its unsaved text and its problems."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.strip import Strip
from textual.timer import Timer

from studio.domain.problems import Problem, StudioError
from studio.domain.text import visible
from studio.editing.drafts import FileEdit, Saved
from studio.editing.saving import TextFile, write_new
from studio.features.instruction_audit.findings import LineAudit
from studio.ui.keys import Keys
from studio.ui.state import ScreenState
from studio.ui.widgets.audited_lines import ShownLine, lines_by_row
from studio.ui.widgets.canvas import Canvas
from studio.ui.widgets.completions import TypingPlace
from studio.ui.widgets.rows import Row, spans
from studio.ui.widgets.text_area import CodeArea
from studio.worker.client import Worker

if TYPE_CHECKING:
    from studio.features.completion import Completion

_LANGUAGES = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".md": "markdown", ".py": "python"}
_PAUSE_IN_TYPING = 0.15
_DISK_CHECK_SECONDS = 0.4


class _EditorNotes(Canvas):
    rows: tuple[Row, ...] = ()

    def compose_strips(self, width: int, height: int) -> list[Strip]:
        return [strip for row in self.rows for strip in self.painter.lay_out(row, width, "bar")]


class Editor(Vertical):
    """Holds one file at a time, follows it on disk, and has the worker validate and complete what is typed."""

    def __init__(self, worker: Worker, state: ScreenState, keys: Keys) -> None:
        super().__init__(id="editor")
        self._backend = worker.backend
        self._state = state
        self._keys = keys
        self._audits: list[LineAudit] = []
        self._audited: dict[str, list[ShownLine]] = {}
        self.area = CodeArea(self._completions_at)
        self.area.gutter_mark = self._gutter_mark
        self.file: TextFile | None = None
        self.key = ""
        """The case through which the text is validated."""
        self.problems: list[Problem] = []
        self._notes = _EditorNotes(id="notes")
        self._saved_text = ""
        self._draft_note = ""
        self._draft_outlook = ""
        self._drafted = range(0)
        self._draft_text = ""
        self._pointed_out: list[int] = []
        self._pointed_text = ""
        self._is_outdated = False
        self._validation: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self.area
        yield self._notes

    def on_mount(self) -> None:
        self.area.use_styles(self._notes.painter.styles)
        self.set_interval(_DISK_CHECK_SECONDS, self._follow_disk)

    @property
    def has_unsaved_text(self) -> bool:
        return self.file is not None and self.area.source != self._saved_text

    def load(self, file: TextFile, key: str) -> None:
        self._saved_text = file.text
        self.file = file
        self.key = key
        self.problems = []
        self._pointed_out = []
        self._draft_note = ""
        self._is_outdated = False
        self.area.load_source(self._saved_text, _LANGUAGES.get(file.path.suffix.lower()))
        self._take_audits()

    def sync(self) -> None:
        if self.file and self._audits is not self._state.line_audits:
            self._take_audits()
            self._show_state()
            self.area.refresh()

    def _take_audits(self) -> None:
        assert self.file
        self._audits = self._state.line_audits
        self._audited = lines_by_row(self._audits, os.path.normpath(self.file.path))

    def _gutter_mark(self, text: str) -> Segment | None:
        if text not in self._audited:
            return None
        first, *others = self._audited[text]
        is_mixed = any(each.line.tested != first.line.tested for each in others)
        return Segment("◐" if is_mixed else first.line.mark, self._notes.painter.styles[first.style])

    @property
    def audited_line(self) -> ShownLine | None:
        """At the cursor. Of several sentences there, an untested one."""
        return next(iter(self._audited.get(self.area.document[self.area.cursor_location[0]].strip(), ())), None)

    @on(CodeArea.SelectionChanged)
    def _follow_cursor(self) -> None:
        if self._audited:
            self._show_state()

    def _audit_note(self) -> Row:
        audit = next(iter(self._audited.values()))[0].audit
        words = f"● tested  ○ untested · {audit.headline}"
        if chosen := self.audited_line:
            words = f"{chosen.line.mark} {chosen.finding}"
            if chosen.line.tested is False:
                words += f" {self._keys.shown('test_line')} starts a fixture for it."
        stale = f"The marks are stale: {audit.staleness}. " if audit.staleness else ""
        return Row(spans((stale, "scored"), (words, "muted")), lines=3)

    def close_completions(self) -> bool:
        """Says whether a list was open."""
        return self.area.close_completions()

    async def _completions_at(self, place: TypingPlace) -> "list[Completion]":
        if not self.file:
            return []
        try:
            return await self._backend.completing.at(self.key, str(self.file.path), *place)
        except StudioError:
            return []

    def go_to_line(self, line: int) -> None:
        row = max(0, min(line, self.area.document.line_count) - 1)
        text = self.area.document.get_line(row)
        self.area.move_cursor((row, len(text) - len(text.lstrip())))
        self.area.centre_cursor()

    def on_resize(self) -> None:
        self._show_state()

    def point_out(self, lines: list[int]) -> None:
        """Marks these lines for as long as the text stays as it is."""
        self._pointed_out = lines
        self._pointed_text = self.area.source
        self._show_state()
        self.go_to_line(min(lines, default=1))

    def draft(self, edit: FileEdit) -> None:
        lines = edit.changed_lines
        self.area.replace_source(edit.after)
        self._drafted = lines
        self._draft_text = edit.after
        self._draft_note = edit.note
        self._draft_outlook = ""
        self._show_state()
        self.go_to_line(lines.start)
        drafted = [(number - 1, self.area.document.get_line(number - 1)) for number in lines]
        blanks = [(row, match) for row, line in drafted if (match := re.search("(TODO)", line))]
        responses = [(row, match) for row, line in drafted if (match := re.search(r"^[ -]*response: (.+)", line))]
        for row, match in blanks[:1] or responses[-1:]:
            self.area.move_cursor((row, match.start(1)))
            self.area.move_cursor((row, match.end(1)), select=bool(blanks))

    def add_to_note(self, edit: FileEdit, text: str) -> None:
        """Says more about a draft, if that is still what the editor holds."""
        if self._draft_note and self._draft_text == edit.after:
            self._draft_outlook = text
            self._show_state()

    def save(self) -> Saved:
        assert self.file
        text = self.area.source
        before = self.file.data
        self.file.save(text)
        self._saved_text = text
        self._draft_note = ""
        self._is_outdated = False
        self._show_state()
        return Saved({str(self.file.path): before}, {str(self.file.path): self.file.data})

    def take_disk_version(self) -> None:
        """Undo brings the replaced text back."""
        assert self.file
        file = TextFile.open(self.file.path)
        self._saved_text = file.text
        self.file = file
        self._is_outdated = False
        self.area.replace_source(self._saved_text)

    def rescue(self) -> Path | None:
        """Writes unsaved text beside its file, for when the studio ends with no chance to ask."""
        if not self.file or not self.has_unsaved_text:
            return None
        path = self.file.path.with_name(f"{self.file.path.name}.{os.urandom(3).hex()}.unsaved")
        write_new(path, self.area.source.encode())
        return path

    def _follow_disk(self) -> None:
        if not self.file:
            return
        try:
            is_outdated = self.file.changed_on_disk
            if is_outdated and not self.has_unsaved_text and self.file.path.exists():
                self.take_disk_version()
                is_outdated = False
        except (OSError, StudioError):
            is_outdated = True
        if is_outdated != self._is_outdated:
            self._is_outdated = is_outdated
            self._show_state()

    @on(CodeArea.Changed)
    def _validate_after_a_pause(self) -> None:
        self._show_state()
        if self._validation:
            self._validation.stop()
        self._validation = self.set_timer(_PAUSE_IN_TYPING, lambda: self.run_worker(self._validate(), exclusive=True))

    async def _validate(self) -> None:
        file = self.file
        if not file or file.path.suffix.lower() not in (".yaml", ".yml", ".json"):
            return
        try:
            problems = await self._backend.problems(self.key, str(file.path), self.area.source)
        except StudioError:
            problems = []
        if file is self.file:
            self.problems = problems
            self._show_state()

    def _show_state(self) -> None:
        if not self.file:
            return
        styles = self._notes.painter.styles
        text = self.area.source
        title = visible(os.path.relpath(self.file.path))
        if text != self._saved_text:
            title += " ● unsaved"
        if self.size.width and len(title) >= self.size.width - 4:
            title = f"…{title[6 - self.size.width :]}"
        self.border_title = Content(title)
        is_draft = bool(self._draft_note) and text == self._draft_text
        marks = {number - 1: styles["added"] for number in self._drafted if is_draft}
        marks |= {number - 1: styles["removed"] for number in self._pointed_out if text == self._pointed_text}
        marks |= {
            problem.line - 1: styles["failed"] + Style(underline=True) for problem in self.problems if problem.line
        }
        self.area.mark_lines(marks)
        rows = [
            Row(spans(each.message), spans((f"line {each.line or 1}: ", "failed")), lines=2)
            for each in self.problems[:2]
        ]
        if self._is_outdated:
            rows.insert(0, Row(spans(("The file has changed on disk. Saving asks which to keep.", "scored")), lines=2))
        if not rows and self._draft_note:
            outlook = f" As drafted: {self._draft_outlook}." if is_draft and self._draft_outlook else ""
            rows = [Row(spans((f"Drafted: {self._draft_note}. Not saved yet.", "passed"), outlook), lines=3)]
        if not rows and self._audited:
            rows = [self._audit_note()]
        self._notes.rows = tuple(rows)
        self._notes.styles.height = len(self._notes.compose_strips(self.size.width or 60, 0))
        self._notes.redraw()
