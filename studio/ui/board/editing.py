"""Opening, saving and leaving edits. Unsaved text is never dropped without asking."""

import subprocess
from contextlib import nullcontext
from pathlib import Path
from typing import ClassVar

from studio.domain.problems import Source, StudioError
from studio.editing.saving import TextFile
from studio.loading.discovery import relative
from studio.loading.positions import line_of
from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import Command, bindings
from studio.ui.outside_editor import editor_command, wait_through_interrupts
from studio.ui.screens.dialogs import Choice, numbered
from studio.worker import requests

COMMANDS = [
    Command("edit", "i", "edit", "Edit here, at the line of what is selected"),
    Command("edit_outside", "e", "$EDITOR", "The same in $VISUAL or $EDITOR"),
    Command(
        "edit_other",
        "ctrl+o I",
        "other file",
        "Edit the fixture, its suite or its instructions",
        works_while_typing=True,
    ),
    Command("save", "ctrl+s", "save and run", "Save, and rerun what depends on the file", works_while_typing=True),
]


class EditingCommands(BoardBase):
    """A group whose commands replace or close the editor's text builds on this one."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    async def _save_text(self) -> bool:
        """Says whether the editor's text is now on disk."""
        editor = self.editor
        if not editor or not editor.file:
            return True
        if editor.file.changed_on_disk:
            options = [
                ("c", "Keep editing"),
                ("o", "Overwrite it with my text"),
                ("l", "Load it; ctrl+z brings my text back"),
            ]
            question = f"{editor.file.path.name} has changed on disk since you opened it."
            choice = await self.app.push_screen_wait(Choice(question, options))
            if choice == 2:
                editor.take_disk_version()
            if choice != 1:
                return False
        is_new = editor.file.data is None
        try:
            editor.save()
        except OSError as error:
            raise StudioError(f"Not saved: {error.strerror}. Your text is still here.") from None
        self.awaited_path = str(editor.file.path) if is_new else None
        self.say(f"Saved {editor.file.path.name}.")
        self.client.tell(requests.Saved(str(editor.file.path)))
        return True

    async def settle_unsaved(self) -> bool:
        """Asks about any unsaved text, and says whether the editor's text may now be replaced."""
        editor = self.editor
        if not editor or not editor.file or not editor.has_unsaved_text:
            return True
        options = [("c", "Keep editing"), ("s", "Save"), ("d", "Discard my changes")]
        choice = await self.app.push_screen_wait(Choice(f"{editor.file.path.name} has unsaved changes.", options))
        if choice == 1:
            return await self._save_text()
        return choice == 2

    async def leave_editor(self) -> bool:
        """Closes the editor unless the user wants to keep editing, and says whether it is closed."""
        may_close = await self.settle_unsaved()
        if may_close:
            self.close_editor()
        return may_close

    def _selected_place(self) -> tuple[Path, int]:
        """The file and line where the selected row is written."""
        file = self.selected_case.case.file
        row = self.selected_case.case.id.row
        if row is not None and self.active is self.fixtures:
            from studio.loading.locating import locate_row

            if place := locate_row(file, row):
                return Path(place[0]), place[1]
        location = self.active.location()
        if location is None:
            return Path(file.path), 1
        path = Path(file.root, location.file) if location.file else Path(file.path)
        if isinstance(location, Source):
            return path, line_of(TextFile.open(path).text, location.path)
        return path, location.line or 1

    async def _edit_file(self, path: Path, line: int | None) -> None:
        editor = self.editor
        if not (editor and editor.file and editor.file.path == path):
            if not await self.settle_unsaved():
                return
            editor = await self.open_editor(TextFile.open(path), self.selected_case.key)
        if line:
            editor.go_to_line(line)
        self.focus_editor()

    @flow
    async def action_save(self) -> None:
        await self._save_text()

    @flow
    async def action_edit(self) -> None:
        await self._edit_file(*self._selected_place())

    @flow
    async def action_edit_other(self) -> None:
        case = self.selected_case.case
        paths = await self.client.ask(requests.ListFiles(case.key))
        options = numbered([relative(path, case.file.root) for path in paths])
        index = await self.app.push_screen_wait(Choice("Edit which file?", options))
        if index is not None:
            await self._edit_file(Path(paths[index]), None)

    @flow
    async def action_edit_outside(self) -> None:
        path, line = self._selected_place()
        command = editor_command(path, line)
        if not await self.leave_editor():
            return
        failure = None
        # An exception that left this block would leave the terminal suspended.
        with nullcontext() if self.app.is_headless else self.app.suspend():
            try:
                wait_through_interrupts(subprocess.Popen(command))
            except OSError as error:
                failure = f"Cannot start `{command[0]}`: {error.strerror}. Set $EDITOR."
        if failure:
            raise StudioError(failure)
        self.client.tell(requests.Saved(str(path)))
