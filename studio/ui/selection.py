"""What is selected, what a command would therefore work on, and the ways of going to something else."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from studio.domain.text import plural
from studio.ui.panes.base import Pane
from studio.ui.panes.overview import CausesPane
from studio.ui.panes.suite import AuditPane
from studio.ui.state import CaseStatus
from studio.ui.workspace import Workspace
from studio.worker.client import Worker


class Selection:
    """A fixture or a folder. With a folder, the fixture under the cursor of its causes or its audit is selected too."""

    def __init__(
        self, workspace: Workspace, causes: CausesPane, audit: AuditPane, worker: Worker, sync: Callable[[], None]
    ) -> None:
        self._state = workspace.state
        self._workspace = workspace
        self._fixtures = workspace.fixtures
        self._causes = causes
        self._audit = audit
        self._worker = worker
        self._sync = sync
        self.came_from_overview: str | None = None
        """The overview that Enter has left, and that `back` returns to."""

    @property
    def _keys_in_suite_tab(self) -> list[str]:
        return self._audit.chosen_keys if self._workspace.suite_tab is self._audit else self._causes.chosen_keys

    @property
    def name(self) -> str:
        """What a command would work on."""
        if not self._state.selected_case:
            return "No fixture"
        if marked := self._state.marked:
            return f"{len(marked):,} marked"
        cases = self.under_cursor
        if len(cases) == 1:
            return cases[0].key
        return f"{plural(len(cases), 'fixture')} of {self._fixtures.scope_name}"

    @property
    def under_cursor(self) -> list[CaseStatus]:
        """Those of the overview's row, or of the folder, or else the selected one."""
        if self._workspace.active in (self._causes, self._audit) and (keys := self._keys_in_suite_tab):
            return [self._state.cases[key] for key in keys]
        if self._state.overview is not None:
            return self._fixtures.in_overview()
        return [self._state.required_case]

    @property
    def cases(self) -> list[CaseStatus]:
        """What a command that can work on many cases works on."""
        return self._state.marked or self.under_cursor

    @property
    def keys(self) -> list[str]:
        return [status.key for status in self.cases]

    def select(self, key: str | None) -> None:
        self._state.select(key)
        self._worker.tell(self._worker.backend.focus(key))
        self._sync()

    def move_cursor(self, event: int | None, check: int | None = None) -> None:
        self._state.move(event, check)
        self._sync()

    def select_folder(self, path: str | None, instructions: str | None) -> None:
        self.show_overview(path, instructions)
        if path is not None and (members := self._fixtures.in_overview()):
            self.select(next(iter(self._keys_in_suite_tab), members[0].key))

    def activate(self, pane: Pane[Any]) -> None:
        """Gives a pane the keys. One that belongs to a fixture takes the place of the overview."""
        leaves_overview = self._state.overview is not None and pane not in self._workspace.numbered
        if leaves_overview:
            self._state.overview = None
            self._state.instructions = None
            self._workspace.follow_selection()
        self._workspace.activate(pane)
        if leaves_overview or pane in self._workspace.suite_tabs:
            self._sync()
            self.follow_overview()

    def show_overview(self, folder: str | None, instructions: str | None = None) -> None:
        """Puts a folder's causes, audit and runs in the place of the conversation, or with None, takes them away."""
        if (folder, instructions) == (self._state.overview, self._state.instructions):
            return
        self._state.overview = folder
        self._state.instructions = instructions
        self._workspace.follow_selection()
        self._sync()

    def open_overview(self, folder: str) -> None:
        self.show_overview(folder)
        self.activate(self._workspace.suite_tab)
        self.follow_overview()

    def follow_overview(self) -> None:
        """Commands for one fixture go to the one under the overview's cursor, which moves as results come in."""
        keys = self._keys_in_suite_tab
        if self._state.overview is not None and keys and self._state.selected != keys[0]:
            self.select(keys[0])

    def go_to_event(self, key: str, trial: int, event: int | None, check: int | None = None) -> None:
        """Shows one place of a case's latest result, with the keys in its conversation."""
        self.came_from_overview = self._state.overview
        self._fixtures.reveal(key)
        self.select(key)
        view = self._state.view
        if view.shown and view.trial and trial < len(view.shown.trials):
            self._state.show(replace(view, trial=view.shown.trials[trial]))
            if event is not None and event < len(self._state.view.events):
                self._state.move(event, check)
        self.activate(self._workspace.conversation)
        self._sync()

    def go_to_evidence(self) -> None:
        """From the overview's row to the place that shows its cause."""
        for key in self._causes.chosen_keys[:1]:
            latest = self._state.cases[key].latest
            assert latest and latest.triage.cause
            cause = latest.triage.cause
            self.go_to_event(key, cause.trial, cause.event, cause.check)

    def go_to_case(self, key: str) -> None:
        self.show_overview(None)
        self._fixtures.reveal(key)
        self.select(key)
