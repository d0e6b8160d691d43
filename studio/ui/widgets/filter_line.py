"""The line in which the filter is typed."""

from collections.abc import Callable

from textual import on
from textual.widgets import Input

_HINT = "text in the id, #tag, is:failing, is:broke, is:fixed, is:changed, is:flaky, is:hollow"


class FilterLine(Input):
    """It shows only while it has the keys, and applies its text as that is typed."""

    def __init__(self, apply: Callable[[str], None], leave: Callable[[], None]) -> None:
        super().__init__(placeholder=_HINT, compact=True, select_on_focus=False, id="filter")
        self._apply = apply
        self._leave = leave
        self.display = False

    def open(self, query: str) -> None:
        if not self.display:
            self.value = query
            self.cursor_position = len(query)
            self.display = True
            self.screen.set_focus(self)

    def close(self) -> None:
        self._leave()
        self.display = False

    @on(Input.Changed)
    def _apply_as_typed(self) -> None:
        if self.display:
            self._apply(self.value)

    @on(Input.Submitted)
    def _keep(self) -> None:
        self._apply(self.value)
        self.close()
