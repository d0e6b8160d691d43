"""Trying something else from a place in a conversation, and creating fixtures.

Their screens are imported when they are first opened, since text boxes take a while to import.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from studio.domain.events import SCRIPTED, ToolCall, TurnEnded, turns_of
from studio.domain.forks import FAILURE, Fork, edit_of, was_answered
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.text import clip
from studio.loading.discovery import project_root
from studio.ui.board import Board, Change
from studio.ui.commands.editing import propose
from studio.ui.commands.menu import has_a_conversation, has_cases, is_on_a_fixture, open_menu
from studio.ui.keys import CommandGroup
from studio.ui.screens.dialogs import Choice, Overlay, TextPrompt, name_prompt
from studio.ui.view import ConversationView, Showing

TRYING = CommandGroup("Trying and creating")


@TRYING.command("w", "what if", "What if: a tool fails, another message, another result…", "menu", has_a_conversation)
async def try_(board: Board) -> None:
    if not has_a_conversation(board):
        raise StudioError("Select a fixture that has run.")
    await open_menu(board, "try", "What if")


def _trial_to_fork(board: Board) -> Trial:
    view = board.state.view
    if view.showing is not Showing.LATEST or not view.trial or board.selected_case.activity:
        raise StudioError("A fork starts from the latest finished run. Run the fixture first.")
    return view.trial


async def _open(board: Board, screen: Overlay[bool]) -> None:
    if await board.ask(screen) and board.workspace.is_editing:
        board.focus_editor()


@TRYING.entry(
    "X", "fail each", "A tool fails: try each call failing in turn", "try", lambda board: bool(board.state.view.calls)
)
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
    model = await model_to_go_on(board, original, trial, is_failure=True)
    if model is None:
        return
    await _open(board, FailuresSheet(trial, [original.with_edit(edit, model or None) for edit in edits], board))


@TRYING.entry("w", "what if", "The selected message, reply or result were different", "try")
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


async def _ask_for_name(board: Board, suffix: str) -> str | None:
    name = board.selected_case.key.partition("/")[2]
    return await board.ask(name_prompt(name + suffix))


async def _offer_to_keep(board: Board, key: str, tried: FixtureResult) -> int | None:
    """Shows the answer, unless the user has moved on, and gives the index of the option chosen."""
    if board.state.selected != key or board.is_typing or board.app.screen is not board:
        again = f"Press {board.keys.shown('say')} there, and send it again, to see it."
        board.say(f"The answer in {key} is stored. {again}")
        return None
    board.say("")
    trial = tried.trials[0]
    answer = turns_of(trial.events)[-1]
    board.state.show(ConversationView(None, tried, trial, showing=Showing.TRIED_MESSAGE), len(trial.events) - 1)
    board.sync()
    options = [
        ("d", "Discard it"),
        ("t", f"Keep it as turn {answer.index + 1}"),
        ("n", "Keep it as a new fixture"),
    ]
    called = "".join(f"\ntool: {call.name}" for call in list(answer.calls.values())[:4])
    exchange = f"user: {clip(answer.input, 200)}{called}\nagent: {clip(answer.output, 400)}"
    return await board.ask(Choice(exchange, options))


@TRYING.entry("s", "say next", "The user says something more after this turn", "try")
async def say(board: Board) -> None:
    key = board.selected_case.key
    view = board.state.view
    turn = view.turn_at(board.state.event)
    if not view.result or not turn or view.showing is not Showing.LATEST:
        raise StudioError("A next message needs a finished run of the fixture.")
    text = await board.ask(TextPrompt(f"What does the user say after turn {turn.index + 1}?", board.unsent_message))
    if not text:
        return
    board.unsent_message = text
    model = None
    if view.result.model == SCRIPTED:
        question = "A script cannot answer a new message. Which model should? Earlier turns still come from the script."
        model = await board.pick_answering_model(question)
        if not model:
            return
    board.say("Asking the model…")
    try:
        tried = await board.backend.forking.try_message(key, turn.index, text, model)
        choice = await _offer_to_keep(board, key, tried)
    finally:
        board.selection.select(board.state.selected)
    if not choice:
        return
    new_name = None
    if choice == 2:
        new_name = await _ask_for_name(board, "-next")
        if not new_name:
            return
    await propose(board, "Keep the turn", board.backend.forking.keep_message(key, tried.trials[0], new_name))
    board.unsent_message = ""


@TRYING.command("c", "create", "Create a fixture or a suite…", "menu")
async def create(board: Board) -> None:
    await open_menu(board, "create", "Create")


@TRYING.entry("t", "talk", "A fixture, by talking to the agent", "create", has_cases)
async def talk(board: Board) -> None:
    from studio.ui.what_if.talk import TalkScreen

    await _open(board, TalkScreen(board.selected_case.key, board))


@TRYING.entry("c", "new fixture", "A fixture, in YAML", "create", has_cases)
async def create_fixture(board: Board) -> None:
    if name := await _ask_for_name(board, "-new"):
        await propose(board, "Create", board.backend.creating.fixture(board.selected_case.key, name, is_copy=False))


@TRYING.entry("d", "duplicate", "A copy of this fixture", "create", is_on_a_fixture)
async def duplicate(board: Board) -> None:
    if name := await _ask_for_name(board, "-copy"):
        await propose(board, "Create", board.backend.creating.fixture(board.selected_case.key, name, is_copy=True))


@TRYING.entry("s", "new suite", "A suite", "create")
async def create_suite(board: Board) -> None:
    name = await board.ask(TextPrompt("Name the new suite, as its folder: support, say."))
    if not name:
        return
    root = str(project_root(Path.cwd()))
    if board.state.selected_case:
        root = board.state.selected_case.case.file.root
    saved = await board.backend.creating.suite(root, name)
    board.remember(Change(f"the new suite {name}", saved))
    *_, fixture = saved.after
    listed = next((each for each in board.state.cases.values() if each.case.file.path == fixture), None)
    if listed:  # The watcher was quicker than the response.
        board.selection.select(listed.key)
    else:
        board.awaited_path = fixture
    board.say(f"Created {os.path.relpath(Path(fixture).parents[1])}.")
    board.worker.tell(board.backend.saved(fixture))
