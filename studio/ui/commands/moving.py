"""Moving between fixtures, turns, trials and panes."""

from dataclasses import replace
from typing import Any

from textual.geometry import clamp

from studio.ui.board import Board
from studio.ui.commands.editing import leave_editor
from studio.ui.commands.menu import open_menu
from studio.ui.keys import BACK, CommandGroup
from studio.ui.panes.base import Pane
from studio.ui.view import Showing
from studio.ui.widgets.row_list import MOVES

MOVING = CommandGroup("Moving", MOVES)


@MOVING.command("space ctrl+p", "actions", "The menu of all that can be done with the selection")
async def menu(board: Board) -> None:
    await open_menu(board, "menu", board.selection.name)


async def _go_to_failure(board: Board, direction: int) -> None:
    cases = board.fixtures.listed[::direction]
    position = next((index for index, status in enumerate(cases) if status is board.state.selected_case), -1)
    from_here = cases[position + 1 :] + cases[: position + 1]
    target = next((status for status in from_here if status.needs_attention), None)
    if target is None:
        board.say("Nothing has failed.")
    elif await leave_editor(board):
        board.selection.go_to_case(target.key)


@MOVING.command("n", "next failure", "Next fixture that did not pass")
async def next_failure(board: Board) -> None:
    await _go_to_failure(board, 1)


@MOVING.command("N", "previous failure", "Previous fixture that did not pass")
async def previous_failure(board: Board) -> None:
    await _go_to_failure(board, -1)


def _go_sideways(board: Board, direction: int) -> None:
    view = board.state.view
    if board.active is board.causes:
        board.causes.set_unfolded(direction > 0)
    elif board.state.overview is not None:
        board.fixtures.set_unfolded(direction > 0)
    elif turn := view.turn_at(board.state.event):
        index = clamp(turn.index + direction, 0, len(view.turns) - 1)
        board.selection.move_cursor(view.turns[index].first_event)


@MOVING.command("l right", "next turn", "Next turn; on a folder or a cause, unfold it")
def next_turn(board: Board) -> None:
    _go_sideways(board, 1)


@MOVING.command("h left", "previous turn", "Previous turn; on a folder or a cause, fold it")
def previous_turn(board: Board) -> None:
    _go_sideways(board, -1)


@MOVING.command("t", "next trial", "Next trial")
def next_trial(board: Board) -> None:
    view = board.state.view
    if not view.shown or not view.trial or len(view.shown.trials) < 2:
        board.say(f"This fixture has one trial. {board.keys.shown('more_trials')} runs more.")
        return
    trials = view.shown.trials
    board.state.show(replace(view, trial=trials[(view.trial.index + 1) % len(trials)]))
    board.sync()


def _cycle(board: Board, direction: int) -> None:
    """The editor comes after the list."""
    stops: list[Pane[Any] | None] = [*board.workspace.numbered]
    if board.workspace.is_editing:
        stops.insert(1, None)
    here = None if board.workspace.is_editing and board.is_typing else board.active
    if stop := stops[(stops.index(here) + direction) % len(stops)]:
        board.selection.activate(stop)
    else:
        board.focus_editor()


@MOVING.command("tab ]", "next pane", "Next pane or tab; a digit goes straight to one")
def next_pane(board: Board) -> None:
    _cycle(board, 1)


@MOVING.command("shift+tab [", "previous pane", "Previous pane or tab")
def previous_pane(board: Board) -> None:
    _cycle(board, -1)


@MOVING.command("+", "zoom", "Zoom the pane, or restore it")
def zoom(board: Board) -> None:
    board.workspace.is_zoomed = not board.workspace.is_zoomed
    board.workspace.place_panes()


def _unmark(board: Board) -> None:
    for status in board.state.marked:
        status.is_marked = False
    board.state.results_version += 1
    board.say("Nothing is marked.")
    board.sync()


@MOVING.carries_out(BACK)
async def back(board: Board) -> None:
    if board.editor and board.is_typing and board.editor.close_completions():
        return
    if board.filter.display:
        board.filter.close()
        board.apply_filter("")
    elif board.workspace.is_editing:
        await leave_editor(board)
    elif board.active is board.conversation and board.conversation.search.text:
        board.find_in_conversation("")
    elif board.workspace.is_zoomed:
        zoom(board)
    elif board.state.view.showing in (Showing.EARLIER_RUN, Showing.TRIED_MESSAGE):
        board.selection.select(board.state.selected)
    elif board.selection.came_from_overview is not None and board.state.overview is None:
        board.selection.open_overview(board.selection.came_from_overview)
        board.selection.came_from_overview = None
    elif board.active in (board.fixtures, board.causes) and board.state.marked:
        _unmark(board)
    elif board.active is not board.fixtures:
        board.selection.activate(board.fixtures)
    else:
        board.apply_filter("")
