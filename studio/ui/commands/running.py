"""Running, cancelling, pausing and switching model."""

import re

from studio.domain import limits
from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.ui.board import Board
from studio.ui.keys import CommandGroup
from studio.ui.preferences import remember_model
from studio.ui.screens.dialogs import Prompt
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


@RUNNING.command("r", "run", "Run the fixture, or those that are marked")
def run(board: Board) -> None:
    _run_cases(board, board.chosen_cases, "run")


@RUNNING.command("K", "trials", "Run the same with more trials")
async def more_trials(board: Board) -> None:
    cases = board.chosen_cases
    shown = board.state.view.shown
    suggested = len(shown.trials if shown else ()) // _TRIALS_STEP * _TRIALS_STEP + _TRIALS_STEP
    question = f"How many trials in all, for {plural(len(cases), 'fixture')}? Those that are stored replay."
    answer = await board.ask(Prompt(question, str(suggested)))
    if answer is None:
        return
    if not re.fullmatch("[0-9]{1,9}", answer) or not 1 <= int(answer) <= limits.TRIALS:
        raise StudioError(f"The number of trials should be from 1 to {limits.TRIALS:,}.")
    _run_cases(board, cases, plural(int(answer), "trial"), trials=int(answer))


@RUNNING.command("Z", "confirm", "Confirm the flips against the baseline with further trials")
def confirm(board: Board) -> None:
    board.worker.tell(board.backend.confirming.start())


@RUNNING.command("R", "run all", "Run every listed fixture")
def run_all(board: Board) -> None:
    _run_cases(board, board.fixtures.listed, "run all")


@RUNNING.command("F", "run failed", "Run those that did not pass")
def run_failed(board: Board) -> None:
    _run_cases(board, [status for status in board.fixtures.listed if status.needs_attention], "run failed")


@RUNNING.command("ctrl+r", "fresh", "Run the fixture, ignoring stored replies", works_while_typing=True)
def run_fresh(board: Board) -> None:
    _run_cases(board, board.chosen_cases, "fresh run", fresh=True)


@RUNNING.command("", "all fresh", "Run every listed fixture, ignoring stored replies")
def run_all_fresh(board: Board) -> None:
    _run_cases(board, board.fixtures.listed, "fresh run of all", fresh=True)


@RUNNING.command("x", "cancel", "Cancel what is running")
def cancel(board: Board) -> None:
    board.worker.tell(board.backend.cancel())
    board.say("Cancelled. Requests already sent still finish into the store.")


@RUNNING.command("p", "pause", "Pause or resume watching")
def pause(board: Board) -> None:
    board.state.is_paused = not board.state.is_paused
    board.worker.tell(board.backend.pause(board.state.is_paused))
    board.sync()


@RUNNING.command("m", "model", "Switch model")
async def model(board: Board) -> None:
    question = "Which model should every suite use? Leave it empty for their own."
    chosen = await board.pick_model(question, board.state.model or "")
    if chosen is None:
        return
    model = chosen or None
    await board.backend.switch_model(model)
    board.state.model = model
    board.worker.settings.model = model
    board.sync()
    if model:
        remember_model(model)
