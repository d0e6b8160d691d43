"""The menu of what can be done with the selection, and the conditions that its entries share."""

from studio.domain.triage import Triage
from studio.ui.board import Board
from studio.ui.screens.dialogs import Menu


async def open_menu(board: Board, name: str, title: str) -> None:
    """Offers the commands under this one that apply, and runs the one that is chosen."""
    keys = board.keys
    offered = [each for each in keys.commands.values() if each.under == name and each.applies(board)]
    options = [(keys.in_menu(each), each.words(board)) for each in offered]
    index = await board.ask(Menu(title, options))
    if index is not None:
        board.run_command(offered[index])


def has_cases(board: Board) -> bool:
    return board.state.selected_case is not None and bool(board.fixtures.listed)


def is_on_a_fixture(board: Board) -> bool:
    return has_cases(board) and board.state.overview is None


def has_a_conversation(board: Board) -> bool:
    return is_on_a_fixture(board) and bool(board.state.view.events)


def has_failures(board: Board) -> bool:
    return has_cases(board) and any(status.needs_attention for status in board.selection.cases)


def selected_triage(board: Board) -> Triage | None:
    status = board.state.selected_case
    return status.latest.triage if status and status.latest and not status.activity else None
