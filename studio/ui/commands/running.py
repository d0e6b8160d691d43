"""Running the selection, and stopping."""

import re

from studio.domain import limits
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.ui.board import Board
from studio.ui.commands.menu import has_cases
from studio.ui.keys import CommandGroup
from studio.ui.screens.dialogs import TextPrompt
from studio.ui.state import CaseStatus

RUNNING = CommandGroup("Running")
_TRIALS_STEP = 5


def _run_cases(
    board: Board, cases: list[CaseStatus], cause: str, fresh: bool = False, trials: int | None = None
) -> None:
    if cases:
        board.worker.tell(board.backend.run([status.key for status in cases], cause, fresh, trials))
    else:
        board.say("There is nothing to run.")


@RUNNING.command("r", "run", "Run the selection; stored replies replay", "menu", has_cases)
def run(board: Board) -> None:
    _run_cases(board, board.selection.cases, "run")


@RUNNING.command(
    "ctrl+r", "run fresh", "Run it fresh, asking the model again", "menu", has_cases, works_while_typing=True
)
def run_fresh(board: Board) -> None:
    _run_cases(board, board.selection.cases, "fresh run", fresh=True)


@RUNNING.entry("K", "more trials", "Run more trials", applies=has_cases)
async def more_trials(board: Board) -> None:
    cases = board.selection.cases
    shown = board.state.view.shown
    suggested = len(shown.trials if shown else ()) // _TRIALS_STEP * _TRIALS_STEP + _TRIALS_STEP
    question = f"How many trials in all, for {plural(len(cases), 'fixture')}? Those that are stored replay."
    answer = await board.ask(TextPrompt(question, str(suggested)))
    if answer is None:
        return
    if not re.fullmatch("[0-9]{1,9}", answer) or not 1 <= int(answer) <= limits.TRIALS:
        raise StudioError(f"The number of trials should be from 1 to {limits.TRIALS:,}.")
    _run_cases(board, cases, plural(int(answer), "trial"), trials=int(answer))


def _has_unconfirmed_flips(board: Board) -> bool:
    marks = (status.latest.triage.confirmation for status in board.state.cases.values() if status.latest)
    return any(mark and mark.state == "unconfirmed" for mark in marks)


@RUNNING.entry("Z", "confirm", "Confirm that what flipped is more than chance", applies=_has_unconfirmed_flips)
def confirm(board: Board) -> None:
    board.worker.tell(board.backend.confirming.start())


@RUNNING.command("x", "stop", "Stop what is running", "menu", lambda board: board.state.is_busy)
async def cancel(board: Board) -> None:
    if await board.backend.cancel():
        board.say("Cancelled. Requests already sent still finish into the store.")
    else:
        board.say("Nothing is running.")
