"""Moving between fixtures, turns, trials and panes, and filtering the fixtures."""

from bisect import bisect_right
from dataclasses import replace

from textual.geometry import clamp

from studio.ui.board import Board
from studio.ui.commands.editing import leave_editor
from studio.ui.commands.inspecting import find
from studio.ui.keys import BACK, CommandGroup
from studio.ui.view import Showing
from studio.ui.widgets.row_list import MOVES

MOVING = CommandGroup("Moving", MOVES)
_FAILING = "is:failing"


async def _go_to_failure(board: Board, direction: int) -> None:
    cases = board.fixtures.listed[::direction]
    position = next((index for index, status in enumerate(cases) if status is board.state.selected_case), -1)
    from_here = cases[position + 1 :] + cases[: position + 1]
    target = next((status for status in from_here if status.needs_attention), None)
    if target is None:
        board.say("Nothing has failed.")
    elif await leave_editor(board):
        board.show_overview(None)
        board.fixtures.reveal(target.key)
        board.select(target.key)


@MOVING.command("n", "next failure", "Next fixture that did not pass")
async def next_failure(board: Board) -> None:
    await _go_to_failure(board, 1)


@MOVING.command("N", "previous failure", "Previous fixture that did not pass")
async def previous_failure(board: Board) -> None:
    await _go_to_failure(board, -1)


def _go_to_turn(board: Board, direction: int) -> None:
    view = board.state.view
    if turn := view.turn_at(board.state.event):
        index = clamp(turn.index + direction, 0, len(view.turns) - 1)
        board.move_cursor(view.turns[index].first_event)


@MOVING.command("l right", "next turn", "Next turn")
def next_turn(board: Board) -> None:
    _go_to_turn(board, 1)


@MOVING.command("h left", "previous turn", "Previous turn")
def previous_turn(board: Board) -> None:
    _go_to_turn(board, -1)


def _go_to_step(board: Board, direction: int) -> None:
    if stops := board.state.view.stops:
        position = bisect_right(stops, board.state.event or 0) - 1
        board.move_cursor(stops[clamp(position + direction, 0, len(stops) - 1)])


@MOVING.command(".", "next step", "Next step, from any pane")
def next_step(board: Board) -> None:
    _go_to_step(board, 1)


@MOVING.command(",", "previous step", "Previous step, from any pane")
def previous_step(board: Board) -> None:
    _go_to_step(board, -1)


def _go_to_trial(board: Board, direction: int) -> None:
    view = board.state.view
    if not view.shown or not view.trial or len(view.shown.trials) < 2:
        board.say("This fixture has one trial. Set `trials`, or pass --trials.")
        return
    trials = view.shown.trials
    board.state.show(replace(view, trial=trials[(view.trial.index + direction) % len(trials)]))
    board.sync()


@MOVING.command("t", "trial", "Next trial")
def next_trial(board: Board) -> None:
    _go_to_trial(board, 1)


@MOVING.command("T", "trial", "Previous trial")
def previous_trial(board: Board) -> None:
    _go_to_trial(board, -1)


@MOVING.command("tab ]", "pane", "Next pane or tab; 1 to 6 go straight to one")
def next_pane(board: Board) -> None:
    board.cycle(1)


@MOVING.command("shift+tab [", "pane", "Previous pane or tab")
def previous_pane(board: Board) -> None:
    board.cycle(-1)


@MOVING.command("space", "fold", "Fold or unfold the folder or group")
def fold(board: Board) -> None:
    if board.active is board.overview:
        board.overview.toggle_fold()
    else:
        board.fixtures.toggle_fold()


@MOVING.command("/", "filter", "Filter by text, #tag or is:verdict")
async def filter_(board: Board) -> None:
    if board.active is board.conversation:
        await find(board)
    else:
        await board.ask_for_filter()


@MOVING.command("v", "failing", "Show only what did not pass, or all again")
def only_failing(board: Board) -> None:
    words = board.fixtures.query_text.split()
    if _FAILING in words:
        words = [word for word in words if word != _FAILING]
    else:
        words.append(_FAILING)
    board.apply_filter(" ".join(words))


@MOVING.command("+", "zoom", "Zoom the pane, or restore it")
def zoom(board: Board) -> None:
    board.is_zoomed = not board.is_zoomed
    board.place_panes()


@MOVING.carries_out(BACK)
async def back(board: Board) -> None:
    if board.is_filtering:
        board.end_filtering()
        board.apply_filter("")
    elif board.is_editing:
        await leave_editor(board)
    elif board.active is board.conversation and board.conversation.search.text:
        board.find_in_conversation("")
    elif board.is_zoomed:
        zoom(board)
    elif board.state.view.showing in (Showing.EARLIER_RUN, Showing.TRIED_MESSAGE):
        board.select(board.state.selected)
    elif board.came_from_overview is not None and board.active not in (board.fixtures, board.overview):
        board.open_overview(board.came_from_overview)
        board.came_from_overview = None
    elif board.active in (board.fixtures, board.overview) and board.state.marked:
        board.unmark()
    elif board.state.overview == "":
        board.show_overview(None)
    elif board.active is not board.fixtures:
        board.activate(board.fixtures)
    else:
        board.apply_filter("")
