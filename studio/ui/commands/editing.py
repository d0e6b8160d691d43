"""Opening, reviewing, saving and leaving edits. Unsaved text is never dropped without asking."""

import os
import shlex
import signal
import subprocess
from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from pathlib import Path

from studio.domain.problems import Source, StudioError
from studio.domain.text import plural
from studio.editing.drafts import Draft, FileEdit, is_same_file
from studio.editing.saving import TextFile
from studio.loading.discovery import SUITE_FILE, relative
from studio.loading.yaml_values import line_of
from studio.ui.board import Board, Change
from studio.ui.commands.menu import has_cases
from studio.ui.keys import CommandGroup
from studio.ui.screens.dialogs import Choice, Menu, numbered
from studio.ui.screens.review import Review, describe_outlook

EDITING = CommandGroup("Editing")
_LINE_AFTER_COLON = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "subl": [], "zed": [], "hx": []}


class OtherFixWanted(Exception):
    pass


def unsaved_path(board: Board) -> str | None:
    editor = board.editor
    if editor and editor.file and editor.has_unsaved_text:
        return str(editor.file.path)
    return None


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
        saved = editor.save()
    except OSError as error:
        raise StudioError(f"Not saved: {error.strerror}. Your text is still here.") from None
    board.awaited_path = str(editor.file.path) if is_new else None
    if saved.before != saved.after:
        board.remember(Change(f"the save of {editor.file.path.name}", saved))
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


async def leave_editor(board: Board) -> bool:
    """Closes the editor unless the user wants to keep editing, and says whether it is closed."""
    may_close = await settle_unsaved(board)
    if may_close:
        board.close_editor()
    return may_close


async def _open_in_editor(board: Board, edit: FileEdit) -> bool:
    if not await settle_unsaved(board):
        return False
    key = board.selected_case.key
    editor = await board.open_editor(edit.open(), key)
    editor.draft(edit)
    board.focus_editor()

    async def show_outlook() -> None:
        with suppress(StudioError):
            outlook = await board.backend.fixing.outlook(Draft({"": edit}), key)
            editor.add_to_note(edit, describe_outlook(board.state, outlook.values()))

    board.run_worker(show_outlook())
    return True


async def review(board: Board, verb: str, draft: Draft, other_fix: str = "") -> bool:
    """Says whether edits were saved, or one is now in the editor. Raises OtherFixWanted, if there is an `other_fix`."""
    outlook = board.backend.fixing.outlook(draft, board.selected_case.key)
    choice = await board.ask(Review(verb, draft, board.state, outlook, other_fix))
    if choice == "other":
        raise OtherFixWanted
    if choice is None:
        board.say("Nothing was saved.")
        return False
    if isinstance(choice, FileEdit):
        return await _open_in_editor(board, choice)
    if any(is_same_file(path, unsaved_path(board)) for path in choice.texts):
        raise StudioError("That file has unsaved text in the editor, so no file was changed.")
    with board.message.announcing(f"Saved; {board.keys.shown('undo')} undoes it"):
        saved = await board.backend.save(choice)
    first, *others = choice.edits
    name = f"“{verb}” in {plural(len(choice.edits), 'file') if others else first}"
    board.remember(Change(name, saved))
    for key in board.state.cases.keys() & choice.edits:
        board.state.cases[key].is_marked = False
    board.state.results_version += 1
    board.sync()
    return True


async def propose(board: Board, verb: str, edit: FileEdit | Awaitable[FileEdit]) -> bool:
    """As `review`, for one file. A draft that the user must go on writing opens in the editor at once."""
    if not isinstance(edit, FileEdit):
        edit = await edit
    if edit.has_blanks or edit.before is None:
        return await _open_in_editor(board, edit)
    return await review(board, verb, Draft({relative(edit.path, board.selected_case.case.file.root): edit}))


def _selected_place(board: Board) -> tuple[Path, int]:
    """The file and line where the selected row is written."""
    file = board.selected_case.case.file
    if board.active is board.fixtures and board.state.overview is not None:
        return Path(board.state.instructions or os.path.join(file.suite, SUITE_FILE)), 1
    if board.active is board.instructions and board.state.instructions:
        return Path(board.state.instructions), (board.instructions.index or 0) + 1
    row = board.selected_case.case.id.row
    if row is not None and board.active is board.fixtures:
        from studio.loading.tables import locate_row

        if place := locate_row(file, row):
            return Path(place[0]), place[1]
    has_its_own_place = board.state.overview is None or board.active is board.audit
    location = (board.active if has_its_own_place else board.fixtures).location()
    if location is None:
        return Path(file.path), 1
    path = Path(file.root, location.file) if location.file else Path(file.path)
    if isinstance(location, Source):
        return path, line_of(TextFile.open(path).text, location.path)
    return path, location.line or 1


async def _edit_file(board: Board, path: Path, line: int | None) -> None:
    editor = board.editor
    if not (editor and editor.file and editor.file.path == path):
        if not await settle_unsaved(board):
            return
        editor = await board.open_editor(TextFile.open(path), board.selected_case.key)
    if line:
        editor.go_to_line(line)
    board.focus_editor()


def _edit_words(board: Board) -> str:
    if board.active is board.fixtures and board.state.overview is not None:
        return f"Edit {os.path.basename(board.state.instructions or SUITE_FILE)}"
    return "Edit the file, at this place"


@EDITING.command("i", "edit", "Edit here, at the line of what is selected", "menu", has_cases, _edit_words)
async def edit(board: Board) -> None:
    await _edit_file(board, *_selected_place(board))


@EDITING.command(
    "ctrl+o",
    "other file",
    "Edit the suite, the instructions or another file…",
    "menu",
    has_cases,
    works_while_typing=True,
)
async def edit_other(board: Board) -> None:
    case = board.selected_case.case
    paths = await board.backend.files_of(case.key)
    options = numbered([relative(path, case.file.root) for path in paths])
    index = await board.ask(Menu("Edit which file?", options))
    if index is not None:
        await _edit_file(board, Path(paths[index]), None)


def _editor_command(path: Path, line: int) -> list[str]:
    """The command that opens a file at a line, in $VISUAL or $EDITOR."""
    try:
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError as error:
        raise StudioError(f"Cannot read $VISUAL or $EDITOR: {error}") from None
    flags = _LINE_AFTER_COLON.get(Path(command[0]).stem)
    return [*command, f"+{line}", str(path)] if flags is None else [*command, *flags, f"{path}:{line}"]


def _wait_through_interrupts(editor: subprocess.Popen[bytes]) -> None:
    """Ctrl+C is the editor's while it has the terminal."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        editor.wait()
    finally:
        signal.signal(signal.SIGINT, handler)


@EDITING.entry("e", "$EDITOR", "Edit in your own $EDITOR", applies=has_cases)
async def edit_outside(board: Board) -> None:
    path, line = _selected_place(board)
    command = _editor_command(path, line)
    if not await leave_editor(board):
        return
    failure = None
    # An exception that left this block would leave the terminal suspended.
    with nullcontext() if board.app.is_headless else board.app.suspend():
        try:
            _wait_through_interrupts(subprocess.Popen(command))
        except OSError as error:
            failure = f"Cannot start `{command[0]}`: {error.strerror}. Set $EDITOR."
    if failure:
        raise StudioError(failure)
    board.worker.tell(board.backend.saved(str(path)))


@EDITING.command("ctrl+s", "save and run", "Save, and rerun what depends on the file", works_while_typing=True)
async def save(board: Board) -> None:
    await _save_text(board)
