"""Edits to all the chosen fixtures at once, and a new suite."""

import os
from pathlib import Path
from typing import ClassVar

from studio.domain.problems import StudioError
from studio.domain.text import plural
from studio.loading.discovery import project_root
from studio.ui.board.base import BoardBase, flow
from studio.ui.commands import Command, bindings
from studio.ui.screens.dialogs import Prompt
from studio.ui.screens.review import Review
from studio.worker import requests
from studio.worker.bulk_drafts import BulkDraft

COMMANDS = [
    Command("accept", "A", "accept", "Draft checks that expect what happened"),
    Command("tag", "#", "tag", "Add or remove a tag"),
    Command("skip", "-", "skip", "Skip with a reason, or stop skipping"),
    Command("keep_mocks", "P", "keep mocks", "Keep what passthrough tools did as mocks"),
    Command("undo", "U", "undo", "Undo the last save of reviewed edits"),
    Command("create_suite", "", "new suite", "Create a suite"),
]


class BulkCommands(BoardBase):
    """The worker drafts and saves. Nothing is written until the user has seen the diff."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    @property
    def _unsaved_path(self) -> str | None:
        editor = self.editor
        if editor and editor.file and editor.has_unsaved_text:
            return str(editor.file.path)
        return None

    def _chosen_keys(self) -> list[str]:
        return [status.key for status in self.chosen_cases]

    async def _review(self, verb: str, request: requests.Request[BulkDraft], noun: str = "fixture") -> None:
        was_typing = self.is_typing
        unsaved = self._unsaved_path
        self.say("Drafting…")
        draft = await self.client.ask(request)
        self.say("")
        # The review would take keys that were meant for something else, and Enter saves.
        has_begun_typing = self.is_typing and not was_typing
        if has_begun_typing or self._unsaved_path != unsaved or self.app.screen is not self:
            raise StudioError("The draft was dropped, since you went on to something else.")
        if not draft.edits and len(draft.refusals) <= 1:
            raise StudioError(f"No edit. {next(iter(draft.refusals.values()), 'No fixture is chosen.')}")
        taken = await self.app.push_screen_wait(Review(verb, draft))
        if not taken:
            self.say("Nothing was saved.")
            return
        await self.client.ask(requests.SaveEdits(draft.id, taken))
        for key in self.state.cases.keys() & taken:
            self.state.cases[key].is_marked = False
        self.state.results_version += 1
        self.sync()
        self.say(f"Saved {plural(len(taken), noun)}. {self.keys.shown('undo')} undoes it.")

    @flow
    async def action_accept(self) -> None:
        if not self.state.view.is_last_finished and self._chosen_keys() == [self.state.selected]:
            raise StudioError("Edits are drafted from the latest finished run.")
        keys = self._chosen_keys()
        # A fixture's other failures are on screen only when it is open alone.
        causes_only = len(keys) > 1 or self.state.overview is not None
        await self._review("Accept", requests.DraftAcceptance(keys, self._unsaved_path, causes_only))

    @flow
    async def action_tag(self) -> None:
        keys = self._chosen_keys()
        known = sorted({tag for status in self.state.cases.values() if status.latest for tag in status.latest.tags})
        question = f"Which tag for {plural(len(keys), 'fixture')}? With - before it, the tag is removed."
        answer = await self.app.push_screen_wait(Prompt(question, "", [*known, *(f"-{tag}" for tag in known)]))
        tag = (answer or "").removeprefix("-").strip().removeprefix("#")
        if not answer or not tag:
            return
        is_removal = answer.startswith("-")
        verb = f"Remove #{tag}" if is_removal else f"Add #{tag}"
        await self._review(verb, requests.DraftTag(keys, self._unsaved_path, tag, is_removal))

    @flow
    async def action_skip(self) -> None:
        keys = self._chosen_keys()
        if keys and all(self.state.cases[key].activity == "skipped" for key in keys):
            await self._review("Stop skipping", requests.DraftSkip(keys, self._unsaved_path, None))
            return
        reason = await self.app.push_screen_wait(Prompt(f"Why skip {plural(len(keys), 'fixture')}?"))
        if reason == "":
            raise StudioError("A skipped fixture needs a reason.")
        if reason:
            await self._review("Skip", requests.DraftSkip(keys, self._unsaved_path, reason))

    @flow
    async def action_keep_mocks(self) -> None:
        await self._review("Keep as mocks", requests.DraftMocks(self.selected_case.key, self._unsaved_path), "file")

    @flow
    async def action_undo(self) -> None:
        count = await self.client.ask(requests.UndoEdits(self._unsaved_path))
        self.say(f"Restored {plural(count, 'fixture')}.")

    @flow
    async def action_create_suite(self) -> None:
        name = await self.app.push_screen_wait(Prompt("Name the new suite, as its folder: support, say."))
        if not name:
            return
        root = str(project_root(Path.cwd()))
        if self.state.selected_case:
            root = self.state.selected_case.case.file.root
        fixture = await self.client.ask(requests.CreateSuite(root, name))
        listed = next((each for each in self.state.cases.values() if each.case.file.path == fixture), None)
        if listed:  # The watcher was quicker than the response.
            self.select(listed.key)
        else:
            self.awaited_path = fixture
        self.say(f"Created {os.path.relpath(Path(fixture).parents[1])}.")
        self.client.tell(requests.Saved(fixture))
