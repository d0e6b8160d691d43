"""Asking "what if" of a conversation, failing each of its calls, and writing a fixture by talking.

Their screens are imported when they are first opened, since text boxes take a while to import.
"""

from msgspec.structs import replace

from studio.domain.events import ToolCall, TurnEnded
from studio.domain.forks import FAILURE, Fork, edit_of, was_answered
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.ui.board import Board
from studio.ui.keys import CommandGroup
from studio.ui.screens.dialogs import Overlay
from studio.ui.view import Showing

FORKING = CommandGroup("Forking")


def _trial_to_fork(board: Board) -> Trial:
    view = board.state.view
    if view.showing is not Showing.LATEST or not view.trial or board.selected_case.activity:
        raise StudioError("A fork starts from the latest finished run. Run the fixture first.")
    return view.trial


async def _open(board: Board, screen: Overlay[bool]) -> None:
    if await board.ask(screen):
        board.focus_editor()


@FORKING.command("w", "what if", "Change the selected result, message or reply, and go on from there")
async def what_if(board: Board) -> None:
    from studio.ui.what_if.sheets import Attempt, ForkSheet, ask_what_if

    trial = _trial_to_fork(board)
    view = board.state.view
    event = board.state.event
    if board.active in (board.tool_calls, board.mocks):
        event = view.call_at(event)
    if event is None:
        raise StudioError("Select a message, a reply or a tool call.")
    if isinstance(view.events[event], TurnEnded):
        event = view.turns[view.events[event].turn].output_event
    if fork := await ask_what_if(board, Fork(board.selected_case.key, trial.index), trial, event):
        await _open(board, ForkSheet(trial, Attempt(fork), board))


@FORKING.command("X", "fail each", "Try the fixture with each of its calls failing in turn")
async def fail_each(board: Board) -> None:
    from studio.ui.what_if.sheets import FailuresSheet, model_to_go_on

    trial = _trial_to_fork(board)
    original = Fork(board.selected_case.key, trial.index)
    edits = []
    for index, event in enumerate(trial.events):
        if isinstance(event, ToolCall) and was_answered(event):
            edits.append(replace(edit_of(trial.events, index), result=None, error=FAILURE))
    if not edits:
        raise StudioError("No mock answered a call in this conversation, so there is none to fail.")
    model = await model_to_go_on(board, trial)
    if model is None:
        return
    await _open(board, FailuresSheet(trial, [original.with_edit(edit, model or None) for edit in edits], board))


@FORKING.command("W", "talk", "Write a fixture by talking to the agent")
async def talk(board: Board) -> None:
    from studio.ui.what_if.talk import TalkScreen

    await _open(board, TalkScreen(board.selected_case.key, board))
