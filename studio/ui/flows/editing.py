"""Opening, drafting, saving and leaving edits. Unsaved text is never dropped without asking."""

import os
import shlex
import signal
import subprocess
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from studio.authoring.saving import TextFile
from studio.domain.events import SCRIPTED, turns_of
from studio.domain.problems import Source, StudioError
from studio.domain.proposals import Proposal
from studio.domain.results import FixtureResult
from studio.domain.text import clip, plural
from studio.loading.discovery import relative
from studio.loading.positions import line_of
from studio.ui.flows.running import pick_model
from studio.ui.screens.dialogs import Choice, Prompt, numbered

if TYPE_CHECKING:
    from studio.ui.app import StudioApp

_LINE_AFTER_COLON = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "subl": [], "zed": [], "hx": []}


async def save(app: "StudioApp") -> bool:
    editor = app.board.editor
    if not editor or not editor.file:
        return True
    if editor.file.changed_on_disk:
        options = [
            ("c", "Keep editing"),
            ("o", "Overwrite it with my text"),
            ("l", "Load it; ctrl+z brings my text back"),
        ]
        choice = await app.push_screen_wait(
            Choice(f"{editor.file.path.name} has changed on disk since you opened it.", options)
        )
        if choice == 2:
            editor.take_disk_version()
        if choice != 1:
            return False
    is_new = editor.file.data is None
    try:
        editor.save()
    except OSError as error:
        raise StudioError(f"Not saved: {error.strerror}. Your text is still here.") from None
    app.awaited_path = str(editor.file.path) if is_new else None
    app.say(f"Saved {editor.file.path.name}.")
    app.client.tell("saved", str(editor.file.path))
    return True


async def _settle_unsaved(app: "StudioApp") -> bool:
    """Says whether the editor's text may now be replaced."""
    editor = app.board.editor
    if not editor or not editor.file or not editor.has_unsaved_text:
        return True
    options = [("c", "Keep editing"), ("s", "Save"), ("d", "Discard my changes")]
    choice = await app.push_screen_wait(Choice(f"{editor.file.path.name} has unsaved changes.", options))
    return choice == 2 or (choice == 1 and await save(app))


async def close_editor(app: "StudioApp") -> bool:
    if may_close := await _settle_unsaved(app):
        app.board.close_editor()
    return may_close


async def quit(app: "StudioApp") -> None:
    """Waits for the paid calls in flight, whose replies would be bought again. A second press leaves at once."""
    if not await close_editor(app):
        return
    if app.is_quitting:
        app.client.abandon()
        app.exit()
        return
    app.is_quitting = True
    with suppress(StudioError):  # The worker has stopped, so there is nothing to wait for.
        if calls := await app.client.ask(int, "stop_running"):
            again = f"{app.keys.shown('quit')} again leaves at once"
            app.say(f"Waiting for {plural(calls, 'paid call')} to finish, to keep the replies; {again}.", "scored")
            app.release_keys()
            await app.client.ask(None, "finish_paid_calls")
    app.exit()


def _selected_place(app: "StudioApp") -> tuple[Path, int]:
    found, location = app.entry.case.file, app.board.active.location()
    path = Path(found.root, location.file) if location and location.file else Path(found.path)
    if isinstance(location, Source):
        return path, line_of(TextFile.open(path).text, location.path)
    return path, (location.line if location else None) or 1


async def _open(app: "StudioApp", path: Path, line: int | None) -> None:
    editor = app.board.editor
    if not (editor and editor.file and editor.file.path == path):
        if not await _settle_unsaved(app):
            return
        editor = await app.board.open_editor(TextFile.open(path), app.entry.case.key)
    if line:
        editor.go_to_line(line)
    app.board.focus_editor()


async def edit(app: "StudioApp") -> None:
    await _open(app, *_selected_place(app))


async def edit_other(app: "StudioApp") -> None:
    found = app.entry.case.file
    paths: list[str] = await app.client.ask(list[str], "files_of", app.entry.case.key)
    options = numbered([relative(path, found.root) for path in paths])
    if (index := await app.push_screen_wait(Choice("Edit which file?", options))) is not None:
        await _open(app, Path(paths[index]), None)


def editor_command(path: Path, line: int) -> list[str]:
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


async def edit_outside(app: "StudioApp") -> None:
    path, line = _selected_place(app)
    command = editor_command(path, line)
    if not await close_editor(app):
        return
    failure = None
    # An exception that left this block would leave the terminal suspended.
    with nullcontext() if app.is_headless else app.suspend():
        try:
            _wait_through_interrupts(subprocess.Popen(command))
        except OSError as error:
            failure = f"Cannot start `{command[0]}`: {error.strerror}. Set $EDITOR."
    if failure:
        raise StudioError(failure)
    app.client.tell("saved", str(path))


async def _draft(app: "StudioApp", method: str, *args: object) -> None:
    if not await _settle_unsaved(app):
        return
    proposal: Proposal = await app.client.ask(Proposal, method, app.entry.case.key, *args)
    file = TextFile.open(Path(proposal.path))
    if (None if file.data is None else file.text) != proposal.before:
        raise StudioError(f"{file.path.name} changed just now. Try again.")
    editor = await app.board.open_editor(file, app.entry.case.key)
    editor.draft(proposal.text, range(proposal.first_line, proposal.last_line + 1), proposal.summary)
    app.board.focus_editor()


async def _draft_from_run(app: "StudioApp", method: str, event: int | None) -> None:
    view = app.state.view
    if view.label not in ("", "stale") or app.entry.activity:
        raise StudioError("Edits are drafted from the latest finished run.")
    await _draft(app, method, view.trial.index if view.trial else 0, event)


async def fix(app: "StudioApp") -> None:
    board, state = app.board, app.state
    event = state.event
    if board.active in (board.tool_calls, board.mocks):
        event = state.view.call_at(event)
    elif board.active in (board.fixtures, board.scores) and state.view.diagnosis:
        if not state.view.diagnosis.has_fix:
            raise StudioError("This failure has no ready fix. Edit the file.")
        event = state.view.diagnosis.event
    await _draft_from_run(app, "fix", event)


async def gate(app: "StudioApp") -> None:
    await _draft_from_run(app, "gate", app.state.view.call_at(app.state.event))


async def _ask_for_name(app: "StudioApp", suffix: str) -> str | None:
    name = app.entry.case.key.partition("/")[2]
    return await app.push_screen_wait(
        Prompt("Name the new fixture, as a path under the suite's fixtures/.", name + suffix)
    )


async def create(app: "StudioApp") -> None:
    if name := await _ask_for_name(app, "-new"):
        await _draft(app, "new_fixture", name, False)


async def duplicate(app: "StudioApp") -> None:
    if name := await _ask_for_name(app, "-copy"):
        await _draft(app, "new_fixture", name, True)


async def say(app: "StudioApp") -> None:
    state, key = app.state, app.entry.case.key
    result, turn = state.view.result, state.view.turn_at(state.event)
    if not result or not turn or state.view.label:
        raise StudioError("A next message needs a finished run of the fixture.")
    if not (
        text := await app.push_screen_wait(
            Prompt(f"What does the user say after turn {turn.index + 1}?", app.unsent_message)
        )
    ):
        return
    app.unsent_message, model = text, None
    if result.model == SCRIPTED:
        question = "A script cannot answer a new message. Which model should? Earlier turns still come from the script."
        if not (model := await pick_model(app, question, app.trial_model)):
            return
        app.trial_model = model
    app.say("Asking the model…")
    try:
        tried: FixtureResult = await app.client.ask(FixtureResult, "try_message", key, turn.index, text, model)
        if state.selected != key or app.board.is_typing or app.screen is not app.board:
            app.say(
                f"The answer in {key} is stored. Press {app.keys.shown('say')} there, and send it again, to see it."
            )
            return
        app.say("")
        events = tried.trials[0].events
        state.show(None, tried, tried.trials[0], "not kept yet", len(events) - 1)
        app.sync()
        options = [("d", "Discard it"), ("t", f"Keep it as turn {turn.index + 2}"), ("n", "Keep it as a new fixture")]
        answer = turns_of(events)[-1]
        called = "".join(f"\ntool: {call.name}" for call in list(answer.calls.values())[:4])
        choice = await app.push_screen_wait(
            Choice(f"user: {clip(text, 200)}{called}\nagent: {clip(answer.output, 400)}", options)
        )
    finally:
        app.select(state.selected)
    if choice == 1:
        await _draft(app, "keep_message", None)
    elif choice == 2 and (name := await _ask_for_name(app, "-next")):
        await _draft(app, "keep_message", name)
    else:
        return
    app.unsent_message = ""
