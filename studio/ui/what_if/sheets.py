"""A fork beside its original, and the list of forks in which one call fails."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding

from studio.domain.events import SCRIPTED, ModelCall, turns_of
from studio.domain.forks import CallEdit, Fork, edit_of
from studio.domain.problems import StudioError
from studio.domain.results import SYMBOLS, Trial
from studio.domain.text import plural
from studio.domain.values import dumps
from studio.ui.board import Board
from studio.ui.commands.editing import propose
from studio.ui.keys import OPEN
from studio.ui.screens.comparison import ComparisonRows
from studio.ui.screens.sheets import FixedRows, Sheet
from studio.ui.what_if.entries import Note, WhatIf
from studio.ui.widgets.row_list import RowList
from studio.ui.widgets.rows import Row, spans

_NEEDS_A_MODEL = "This script writes its answer from the tool's result, so only a model can go on from an error. Which?"
_WHICH_MODEL = "A script cannot react. Which model should go on from there? Leave it empty to stay with the script."


async def model_to_go_on(board: Board, fork: Fork, trial: Trial, *, is_failure: bool) -> str | None:
    """Empty to stay with what answered the trial, and None if the user leaves the question."""
    calls = [each for each in trial.events if isinstance(each, ModelCall) and each.purpose != "judge"]
    if any(call.model != SCRIPTED for call in calls):
        return ""
    if is_failure and await board.backend.forking.script_reads_results(fork.key):
        model = await board.pick_answering_model(_NEEDS_A_MODEL)
        if model == "":
            raise StudioError("This script cannot go on from a tool's error. Name a model to try that.")
        return model
    return await board.pick_answering_model(_WHICH_MODEL)


async def ask_what_if(board: Board, fork: Fork, trial: Trial, event: int) -> Fork | None:
    """The fork with one more edit, at an event of its trial."""

    async def check(edit: CallEdit) -> None:
        await board.backend.forking.check_result(fork.key, edit.name, edit.result)

    edit = await board.ask(WhatIf(edit_of(trial.events, event), check))
    if edit is None:
        return None
    model = fork.model or await model_to_go_on(
        board, fork, trial, is_failure=isinstance(edit, CallEdit) and bool(edit.error)
    )
    if model is None:
        return None
    return fork.with_edit(edit, model or None)


def _name_for_fork(board: Board, fork: Fork) -> str:
    """Its fixture's name with `-fork`, and with a number if that is taken."""
    status = board.state.cases.get(fork.key)
    if not status:
        raise StudioError(f"{fork.key} is gone, so its fork cannot be kept.")
    file = status.case.file
    path = Path(file.path)
    taken = {each.stem for each in path.parent.iterdir()}
    suffix = "-fork"
    number = 1
    while path.stem + suffix in taken:
        number += 1
        suffix = f"-fork-{number}"
    return file.id.partition("/")[2] + suffix


@dataclass
class Attempt:
    """A fork, and what came of it."""

    fork: Fork
    trial: Trial | None = None
    error: str | None = None

    @property
    def has_broken_off(self) -> bool:
        return bool(self.error or (self.trial and self.trial.errors))

    @property
    def standing(self) -> tuple[str, str]:
        if self.trial:
            return f"{SYMBOLS[self.trial.verdict]} {self.trial.verdict}", self.trial.verdict
        if self.error:
            return "! not run", "error"
        return "… running", "muted"

    @property
    def reason(self) -> str:
        """Why it did not pass."""
        if not self.trial:
            return self.error or ""
        missed = [f"{check.title}: {check.reason}" for check in self.trial.checks if not check.passed]
        return next(iter([*map(str, self.trial.errors), *missed]), "")


class _RunningSheet(Sheet[bool]):
    """Runs forks while it is open. It gives True once a draft is in the editor."""

    gives_way_to_questions = True
    BINDINGS: ClassVar = [Binding("x", "cancel", id="cancel", priority=True)]

    def __init__(self, title: str, rows: RowList[Any], footer: str, original: Trial, board: Board) -> None:
        super().__init__(title, rows, footer)
        self._original = original
        self._board = board
        self._group = os.urandom(8).hex()
        self._note = Note()

    def compose(self) -> ComposeResult:
        yield self._rows
        yield self._note

    async def _attempt(self, attempt: Attempt, size: int) -> None:
        try:
            attempt.trial = await self._board.backend.forking.run(attempt.fork, self._group, size)
        except StudioError as error:
            attempt.error = str(error)

    async def _open_fork(self, attempt: Attempt) -> None:
        is_kept = await self.app.push_screen_wait(ForkSheet(self._original, attempt, self._board))
        if is_kept:
            self.close(True)

    def action_cancel(self) -> None:
        self._board.worker.tell(self._board.backend.forking.stop(self._group))

    def on_unmount(self) -> None:
        self.action_cancel()


class _ForkRows(ComparisonRows):
    """Nothing is folded at first, since any row can be forked."""

    def __init__(self, original: Trial, forked: Trial) -> None:
        super().__init__(original, forked, (f"original: {original.verdict}", f"fork: {forked.verdict}"))
        self._folded = set()
        self._list_rows(set(), self._cursor)
        self.context = range((self.index or 0) + 1)

    @property
    def event(self) -> int | None:
        """The fork's event under the cursor."""
        line = self._pairs[self._cursor][1] if self._pairs else None
        return line.event if line else None


def _waiting_rows() -> FixedRows:
    return FixedRows([Row(spans(("Going on from the edit…", "muted")))])


class ForkSheet(_RunningSheet):
    """A fork of this one opens over it, so that leaving goes back one edit."""

    BINDINGS: ClassVar = [
        Binding("w", "what_if", id="try", priority=True),
        Binding("ctrl+s", "keep_as_new", id="save", priority=True),
        Binding("f", "keep_in_fixture", id="fix", priority=True),
        Binding("r", "run", id="run", priority=True),
        OPEN.binding("what_if"),
    ]

    def __init__(self, original: Trial, attempt: Attempt, board: Board) -> None:
        edits = plural(len(attempt.fork.edits), "edit")
        self._title = f"{attempt.fork.key}: what if, {edits}"
        super().__init__(self._title, _waiting_rows(), f"{board.keys.shown('cancel')} cancel", original, board)
        self._shown = attempt

    def on_mount(self) -> None:
        self._note.report_on(self._run())

    async def _run(self) -> None:
        attempt = self._shown
        if not attempt.trial:
            await self._attempt(attempt, 1)
        keys = self._board.keys
        rows: RowList[Any] = FixedRows([])
        hints = f"{keys.shown('run')} try again"
        if attempt.trial:
            rows = _ForkRows(self._original, attempt.trial)
        if not attempt.has_broken_off:
            keep = f"{keys.shown('save')} keep as new · {keys.shown('fix')} keep in this fixture"
            hints = f"{keys.shown('try')} fork again · {keep}"
        await self.replace_rows(self._title, rows, hints)
        self._note.say(attempt.standing, f"  {attempt.reason}")

    def action_run(self) -> None:
        if self._shown.has_broken_off:
            self.action_cancel()  # A refusal to pay goes with its group.
            self._shown = Attempt(self._shown.fork)
            self._note.report_on(self._run_again())

    async def _run_again(self) -> None:
        self._note.say()
        await self.replace_rows(self._title, _waiting_rows(), f"{self._board.keys.shown('cancel')} cancel")
        await self._run()

    def action_what_if(self) -> None:
        self._note.report_on(self._fork_again())

    async def _fork_again(self) -> None:
        trial = self._shown.trial
        if not trial or not isinstance(self._rows, _ForkRows) or self._rows.event is None:
            raise StudioError("Select a message, a reply or a tool call of the fork.")
        fork = await ask_what_if(self._board, self._shown.fork, trial, self._rows.event)
        if fork:
            await self._open_fork(Attempt(fork))

    def action_keep_as_new(self) -> None:
        self._note.report_on(self._keep(as_new=True))

    def action_keep_in_fixture(self) -> None:
        self._note.report_on(self._keep(as_new=False))

    async def _keep(self, as_new: bool) -> None:
        fork = self._shown.fork
        trial = self._shown.trial
        if not trial or trial.errors:
            raise StudioError("Only a fork that ran to its end can be kept.")
        name = _name_for_fork(self._board, fork) if as_new else None
        if await propose(self._board, "Keep the fork", self._board.backend.forking.keep(fork, trial, name)):
            self.close(True)


class _FailureRows(RowList[Attempt]):
    """Each failing call, with the agent's answer in that turn."""

    def __init__(self, attempts: list[Attempt]) -> None:
        super().__init__()
        self.items = attempts
        self.index = 0

    def draw(self, item: Attempt, is_selected: bool) -> Sequence[Row]:
        edit = item.fork.edits[-1]
        assert isinstance(edit, CallEdit)
        call = spans((edit.name, "tool"), (f" {dumps(edit.args)}", "muted"))
        rows = [Row(call, spans((f"turn {edit.turn + 1:<3}", "strong")), spans(" ", item.standing, " "))]
        for turn in turns_of(item.trial.events if item.trial else [])[edit.turn : edit.turn + 1]:
            answer = spans(turn.output.strip() or ("(no answer)", "muted"))
            rows.append(Row(answer, spans((" agent  ", "passed")), lines=8 if is_selected else 3))
        if item.reason:
            rows.append(Row(spans((item.reason, "muted")), spans((" why    ", "muted")), lines=2))
        return rows


class FailuresSheet(_RunningSheet):
    """Runs its forks all at once."""

    BINDINGS: ClassVar = [OPEN.binding()]

    def __init__(self, original: Trial, forks: list[Fork], board: Board) -> None:
        self._attempts = [Attempt(fork) for fork in forks]
        hints = f"{board.keys.shown(OPEN.name)} show the fork · {board.keys.shown('cancel')} cancel"
        super().__init__(f"{forks[0].key}: each call failing", _FailureRows(self._attempts), hints, original, board)

    def on_mount(self) -> None:
        self._count()
        for attempt in self._attempts:
            self.run_worker(self._run(attempt))

    async def _run(self, attempt: Attempt) -> None:
        await self._attempt(attempt, len(self._attempts))
        self._rows.redraw()
        self._count()

    def _count(self) -> None:
        done = sum(attempt.trial is not None for attempt in self._attempts)
        self._note.say((f"{done} of {plural(len(self._attempts), 'fork')} done.", "muted"))

    def action_open(self) -> None:
        self._note.report_on(self._open())

    async def _open(self) -> None:
        attempt = self._rows.current
        if attempt and attempt.trial:
            await self._open_fork(attempt)
