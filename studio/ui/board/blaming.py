"""Finding the lines that broke a fixture, showing them, and drafting their revert."""

from pathlib import Path
from typing import ClassVar

from studio.domain.problems import StudioError
from studio.domain.text import clip, plural
from studio.editing.drafts import FileEdit
from studio.editing.saving import TextFile
from studio.loading.discovery import relative
from studio.ui.board.base import flow
from studio.ui.board.editing import EditingCommands
from studio.ui.commands import Command, bindings
from studio.ui.screens.dialogs import Choice
from studio.worker import requests, updates

COMMANDS = [Command("blame", "B", "blame", "Find the changed lines that broke the fixture")]
_MOST_LINES = 6
_LINE_LENGTH = 130


def _unchanged_file(revert: FileEdit) -> TextFile:
    file = TextFile.open(Path(revert.path))
    if file.data is None or file.text != revert.before:
        raise StudioError(f"{file.path.name} has changed since the search, so nothing was drafted. Blame again.")
    return file


class BlamingCommands(EditingCommands):
    """The search runs in the worker, and the UI goes on meanwhile."""

    BINDINGS: ClassVar = bindings(COMMANDS)
    _unseen: updates.Blamed | None = None
    """A finding that came while the user was busy, or that has files left to revert."""

    def action_blame(self) -> None:
        if self._unseen and self._unseen.report.id in self.state.cases:
            self._show_finding()
            return
        key = self.selected_case.key
        self.say(f"Blaming {key}…", "accent")
        self.client.tell(requests.Blame(key))

    def take_blame(self, update: updates.Blaming | updates.Blamed) -> None:
        if isinstance(update, updates.Blaming):
            self.say(f"{update.text} · {self.keys.shown('cancel')} cancels", "accent")
            return
        report = update.report
        if not report.hunks:
            self.say(f"{report.headline} {report.evidence}", "error")
            return
        self._unseen = update
        if self.state.selected == report.id and not self.is_typing and self.app.screen is self:
            self._show_finding()
        else:
            self.say(f"{self.keys.shown('blame')} shows what broke {report.id}: {report.hunks[0].place}.", "accent")

    @flow
    async def _show_finding(self) -> None:
        found = self._unseen
        if not found or not await self.settle_unsaved():
            return
        self._unseen = None
        self.say("")
        report = found.report
        lines = [clip(line, _LINE_LENGTH) for hunk in report.hunks for line in hunk.describe()]
        if lines[_MOST_LINES:]:
            lines[_MOST_LINES:] = [f"and {plural(len(lines) - _MOST_LINES, 'further line')}"]
        text = "\n".join([report.headline, *lines, report.evidence])
        if found.reverts:
            await self._offer_revert(found, text)
        else:
            await self.app.push_screen_wait(Choice(text, [("n", "Close")]))

    async def _offer_revert(self, found: updates.Blamed, text: str) -> None:
        """The editor holds one file, so the reverts of any others wait for the command's next use."""
        key = found.report.id
        revert, *others = found.reverts
        name = relative(revert.path, self.state.cases[key].case.file.root)
        editor = await self.open_editor(_unchanged_file(revert), key)
        self.select(key)
        editor.point_out([hunk.line for hunk in found.report.hunks if hunk.file == name])
        options = [("n", "Keep it as it is"), ("y", f"Draft the revert in {Path(name).name}")]
        offer = Choice(text, options)
        offer.add_class("low")
        if await self.app.push_screen_wait(offer) != 1:
            return
        _unchanged_file(revert)
        editor.draft(revert.after, revert.changed_lines, revert.note)
        self.focus_editor()  # Only now: the offer comes up by itself, and keys meant as commands must not become text.
        if others:
            self._unseen = updates.Blamed(found.report, others)
            keys = f"{self.keys.shown('back')} and {self.keys.shown('blame')}"
            self.say(f"After saving, press {keys} to go on to {Path(others[0].path).name}.", "accent")
