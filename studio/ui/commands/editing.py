"""Opening, drafting, saving and leaving edits. Unsaved text is never dropped without asking."""

import os
import shlex
import signal
import subprocess
from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from pathlib import Path

from studio.domain.events import SCRIPTED, turns_of
from studio.domain.problems import Source, StudioError
from studio.domain.results import FixtureResult
from studio.domain.text import clip, plural
from studio.editing.drafts import FileEdit
from studio.editing.saving import TextFile
from studio.features.audit.findings import Survivor
from studio.loading.discovery import relative
from studio.loading.yaml_values import line_of
from studio.ui.board import Board
from studio.ui.keys import QUIT, CommandGroup
from studio.ui.screens.dialogs import Choice, Prompt, name_prompt, numbered
from studio.ui.view import ConversationView, Showing

_LINE_AFTER_COLON = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "subl": [], "zed": [], "hx": []}
EDITING = CommandGroup("Editing")


def editor_command(path: Path, line: int) -> list[str]:
    """The command that opens a file at a line, in $VISUAL or $EDITOR."""
    try:
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError as error:
        raise StudioError(f"Cannot read $VISUAL or $EDITOR: {error}") from None
    flags = _LINE_AFTER_COLON.get(Path(command[0]).stem)
    return [*command, f"+{line}", str(path)] if flags is None else [*command, *flags, f"{path}:{line}"]


def wait_through_interrupts(editor: subprocess.Popen[bytes]) -> None:
    """Ctrl+C is the editor's while it has the terminal."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        editor.wait()
    finally:
        signal.signal(signal.SIGINT, handler)


def _selected_place(board: Board) -> tuple[Path, int]:
    """The file and line where the selected row is written."""
    file = board.selected_case.case.file
    row = board.selected_case.case.id.row
    if row is not None and board.active is board.fixtures:
        from studio.loading.tables import locate_row

        if place := locate_row(file, row):
            return Path(place[0]), place[1]
    location = board.active.location()
    if location is None:
        return Path(file.path), 1
    path = Path(file.root, location.file) if location.file else Path(file.path)
    if isinstance(location, Source):
        return path, line_of(TextFile.open(path).text, location.path)
    return path, location.line or 1


async def _save_text(board: Board) -> bool:
    """Says whether the editor's text is now on disk."""
    editor = board.editor
    if not editor or not editor.file:
        return True
    if editor.file.changed_on_disk:
        options = [
            ("c", "Keep editing"),
            ("o", "Overwrite it with my text"),
            ("l", "Load it; ctrl+z brings my text back"),
        ]
        question = f"{editor.file.path.name} has changed on disk since you opened it."
        choice = await board.ask(Choice(question, options))
        if choice == 2:
            editor.take_disk_version()
        if choice != 1:
            return False
    is_new = editor.file.data is None
    try:
        editor.save()
    except OSError as error:
        raise StudioError(f"Not saved: {error.strerror}. Your text is still here.") from None
    board.awaited_path = str(editor.file.path) if is_new else None
    board.say(f"Saved {editor.file.path.name}.")
    board.worker.tell(board.backend.saved(str(editor.file.path)))
    return True


async def settle_unsaved(board: Board) -> bool:
    """Asks about any unsaved text, and says whether the editor's text may now be replaced."""
    editor = board.editor
    if not editor or not editor.file or not editor.has_unsaved_text:
        return True
    options = [("c", "Keep editing"), ("s", "Save"), ("d", "Discard my changes")]
    choice = await board.ask(Choice(f"{editor.file.path.name} has unsaved changes.", options))
    if choice == 1:
        return await _save_text(board)
    return choice == 2


async def _edit_file(board: Board, path: Path, line: int | None) -> None:
    editor = board.editor
    if not (editor and editor.file and editor.file.path == path):
        if not await settle_unsaved(board):
            return
        editor = await board.open_editor(TextFile.open(path), board.selected_case.key)
    if line:
        editor.go_to_line(line)
    board.focus_editor()


@EDITING.command("i", "edit", "Edit here, at the line of what is selected")
async def edit(board: Board) -> None:
    await _edit_file(board, *_selected_place(board))


async def leave_editor(board: Board) -> bool:
    """Closes the editor unless the user wants to keep editing, and says whether it is closed."""
    may_close = await settle_unsaved(board)
    if may_close:
        board.close_editor()
    return may_close


@EDITING.command("e", "$EDITOR", "The same in $VISUAL or $EDITOR")
async def edit_outside(board: Board) -> None:
    path, line = _selected_place(board)
    command = editor_command(path, line)
    if not await leave_editor(board):
        return
    failure = None
    # An exception that left this block would leave the terminal suspended.
    with nullcontext() if board.app.is_headless else board.app.suspend():
        try:
            wait_through_interrupts(subprocess.Popen(command))
        except OSError as error:
            failure = f"Cannot start `{command[0]}`: {error.strerror}. Set $EDITOR."
    if failure:
        raise StudioError(failure)
    board.worker.tell(board.backend.saved(str(path)))


@EDITING.command("ctrl+o I", "other file", "Edit the fixture, its suite or its instructions", works_while_typing=True)
async def edit_other(board: Board) -> None:
    case = board.selected_case.case
    paths = await board.backend.files_of(case.key)
    options = numbered([relative(path, case.file.root) for path in paths])
    index = await board.ask(Choice("Edit which file?", options))
    if index is not None:
        await _edit_file(board, Path(paths[index]), None)


@EDITING.command("ctrl+s", "save and run", "Save, and rerun what depends on the file", works_while_typing=True)
async def save(board: Board) -> None:
    await _save_text(board)


async def open_draft(board: Board, drafting: Awaitable[FileEdit]) -> bool:
    """Says whether the draft is in the editor."""
    if not await settle_unsaved(board):
        return False
    edit = await drafting
    editor = await board.open_editor(edit.open(), board.selected_case.key)
    editor.draft(edit)
    board.focus_editor()
    return True


def _trial_to_draft_from(board: Board) -> int:
    view = board.state.view
    if not view.is_last_finished or board.selected_case.activity:
        raise StudioError("Edits are drafted from the latest finished run.")
    return view.trial.index if view.trial else 0


def _survivor_to_fix(board: Board) -> Survivor | None:
    """The selected one, or else the worst, unless the user is in a pane that has other things to fix."""
    if board.active is board.scores and isinstance(board.scores.current, Survivor):
        return board.scores.current
    if board.active not in (board.fixtures, board.scores) or board.state.view.diagnosis:
        return None
    return next((item for item in board.scores.items if isinstance(item, Survivor)), None)


@EDITING.command("f", "fix", "Draft the edit that answers what is selected")
async def fix(board: Board) -> None:
    view = board.state.view
    event = board.state.event
    if survivor := _survivor_to_fix(board):
        await open_draft(board, board.backend.audits.gate_against(board.selected_case.key, survivor))
        return
    if board.active in (board.tool_calls, board.mocks):
        event = view.call_at(event)
    elif board.active in (board.fixtures, board.scores) and view.diagnosis:
        if not view.diagnosis.has_fix:
            raise StudioError("This failure has no ready fix. Edit the file.")
        event = view.diagnosis.event
    await open_draft(board, board.backend.fixing.fix(board.selected_case.key, _trial_to_draft_from(board), event))


@EDITING.command("a", "add gate", "Draft a calledTool gate from the call")
async def gate(board: Board) -> None:
    call = board.state.view.call_at(board.state.event)
    await open_draft(board, board.backend.fixing.gate(board.selected_case.key, _trial_to_draft_from(board), call))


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


@EDITING.command("s", "say next", "Try a next user message after this turn")
async def say(board: Board) -> None:
    key = board.selected_case.key
    view = board.state.view
    turn = view.turn_at(board.state.event)
    if not view.result or not turn or view.showing is not Showing.LATEST:
        raise StudioError("A next message needs a finished run of the fixture.")
    text = await board.ask(Prompt(f"What does the user say after turn {turn.index + 1}?", board.unsent_message))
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
        board.select(board.state.selected)
    if not choice:
        return
    new_name = None
    if choice == 2:
        new_name = await _ask_for_name(board, "-next")
        if not new_name:
            return
    await open_draft(board, board.backend.forking.keep_message(key, tried.trials[0], new_name))
    board.unsent_message = ""


@EDITING.command("L", "freeze", "Draft fixed turns from the simulated user's conversation")
async def freeze(board: Board) -> None:
    await open_draft(board, board.backend.fixing.freeze(board.selected_case.key, _trial_to_draft_from(board)))


@EDITING.command("c", "create", "Create a fixture")
async def create(board: Board) -> None:
    if name := await _ask_for_name(board, "-new"):
        await open_draft(board, board.backend.creating.fixture(board.selected_case.key, name, is_copy=False))


@EDITING.command("C", "duplicate", "Duplicate the fixture")
async def duplicate(board: Board) -> None:
    if name := await _ask_for_name(board, "-copy"):
        await open_draft(board, board.backend.creating.fixture(board.selected_case.key, name, is_copy=True))


@EDITING.carries_out(QUIT)
async def quit_(board: Board) -> None:
    if not await leave_editor(board):
        return
    if board.is_quitting:
        board.worker.abandon()
        board.app.exit()
        return
    board.is_quitting = True
    with suppress(StudioError):  # The worker has stopped, so there is nothing to wait for.
        if calls := await board.backend.stop_running():
            again = f"{board.keys.shown('quit')} again leaves at once"
            board.say(f"Waiting for {plural(calls, 'paid call')} to finish, to keep the replies; {again}.", "scored")
            with board.key_queue.released():
                await board.backend.finish_paid_calls()
    board.app.exit()
