"""The text of the instructions whose row is selected."""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple

from studio.domain.problems import StudioError
from studio.ui.panes.base import Pane
from studio.ui.state import ScreenState
from studio.ui.widgets.rows import Row, spans

_MOST_LINES_A_PARAGRAPH = 200


class Line(NamedTuple):
    number: int
    text: str


class InstructionsPane(Pane[Line]):
    """The lines that the baseline did not have are marked."""

    name_on_screen: ClassVar = "Text"
    hints: ClassVar = ("edit", "blame", "next_pane")

    def __init__(self, state: ScreenState, id: str, fetch: Callable[[str], Awaitable[str]]) -> None:
        super().__init__(state, id)
        self._fetch = fetch
        self._path: str | None = None
        self._asked_at = -1
        self._added: set[Line] = set()

    def sync(self) -> None:
        path = self.state.instructions
        if not self.display or path is None:
            self._asked_at = -1
            return
        edits = [edit for edit in self.state.edits if path.endswith(os.sep + edit.file)]
        self._added = {Line(number, text) for edit in edits for sign, number, text in edit.lines if sign == "+"}
        if (path, self.state.history_version) != (self._path, self._asked_at):
            if path != self._path:
                self.empty = ""
                self.show((), None)
            self._path = path
            self._asked_at = self.state.history_version
            self.run_worker(self._load(path), exclusive=True)
        self.set_note(os.path.relpath(path))
        self.redraw()

    async def _load(self, path: str) -> None:
        try:
            text = await self._fetch(path)
            self.empty = "The file is empty."
        except StudioError as error:
            text = ""
            self.empty = str(error)
        lines = [Line(*each) for each in enumerate(text.removesuffix("\n").split("\n"), 1)] if text else []
        self.show(lines, min(self.index or 0, len(lines) - 1))

    def detail(self) -> tuple[str, str] | None:
        return (f"Line {self.current.number}", self.current.text) if self.current else None

    def draw(self, item: Line, is_selected: bool) -> Sequence[Row]:
        number = str(item.number).rjust(len(str(len(self.items))))
        sign = ("+ ", "scored") if item in self._added else "  "
        return [Row(spans(item.text), spans((number, "muted"), sign), lines=_MOST_LINES_A_PARAGRAPH)]
