"""Asking "what if" of a conversation, failing each of its calls, and writing a fixture by talking."""

from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from studio.domain.events import SCRIPTED, ModelCall, ToolCall, TurnEnded
from studio.domain.forks import FAILURE, CallEdit, Fork, edit_of, was_answered
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.editing.drafts import FileEdit
from studio.ui.board.base import flow
from studio.ui.board.drafting import DraftingCommands
from studio.ui.commands import Command, bindings
from studio.ui.screens.dialogs import Overlay
from studio.ui.view import Showing
from studio.worker import requests

COMMANDS = [
    Command("what_if", "w", "what if", "Change the selected result, message or reply, and go on from there"),
    Command("fail_each", "X", "fail each", "Try the fixture with each of its calls failing in turn"),
    Command("talk", "W", "talk", "Write a fixture by talking to the agent"),
]
_WHICH_MODEL = "A script cannot react. Which model should go on from there? Leave it empty to stay with the script."


def _is_scripted(trial: Trial) -> bool:
    return all(
        each.model == SCRIPTED for each in trial.events if isinstance(each, ModelCall) and each.purpose != "judge"
    )


class ForkingCommands(DraftingCommands):
    """Their screens are imported when they are first opened, since text boxes take a while to import."""

    BINDINGS: ClassVar = bindings(COMMANDS)

    def _trial_to_fork(self) -> Trial:
        view = self.state.view
        if view.showing is not Showing.LATEST or not view.trial or self.selected_case.activity:
            raise StudioError("A fork starts from the latest finished run. Run the fixture first.")
        return view.trial

    async def pick_answering_model(self, question: str) -> str | None:
        model = await self.pick_model(question, self._answering_model)
        if model is not None:
            self._answering_model = model
        return model

    async def ask_what_if(self, fork: Fork, trial: Trial, event: int) -> Fork | None:
        """The fork with one more edit, at an event of its trial."""
        from studio.ui.screens.what_if import WhatIf

        async def check(edit: CallEdit) -> None:
            await self.client.ask(requests.CheckResult(fork.key, edit.name, edit.result))

        self.key_queue.renew()
        edit = await self.app.push_screen_wait(WhatIf(edit_of(trial.events, event), check))
        if edit is None:
            return None
        model = None
        if not fork.model and _is_scripted(trial):
            model = await self.pick_answering_model(_WHICH_MODEL)
            if model is None:
                return None
        return fork.with_edit(edit, model or None)

    async def draft_beneath(self, request: requests.Request[FileEdit]) -> bool:
        """Opens a draft under the screen that asks, which loses nothing if that fails. Says whether it did."""
        return await self._draft(request)

    def name_for_fork(self, fork: Fork) -> str:
        """Its fixture's name with `-fork`, and with a number if that is taken."""
        status = self.state.cases.get(fork.key)
        if not status:
            raise StudioError(f"{fork.key} is gone, so its fork cannot be kept.")
        file = status.case.file
        path = Path(file.path)
        taken = {each.stem for each in path.parent.iterdir()}
        suffix = "-fork"
        number = 1
        while path.stem + suffix in taken:
            number += 1
            suffix = f"-fork-{number}"
        return file.id.partition("/")[2] + suffix

    async def _open(self, screen: Overlay[bool]) -> None:
        self.key_queue.renew()
        if await self.app.push_screen_wait(screen):
            self.focus_editor()

    @flow
    async def action_what_if(self) -> None:
        from studio.ui.screens.forks import Attempt, ForkSheet

        trial = self._trial_to_fork()
        view = self.state.view
        event = self.state.event
        if self.active in (self.tool_calls, self.mocks):
            event = view.call_at(event)
        if event is None:
            raise StudioError("Select a message, a reply or a tool call.")
        if isinstance(view.events[event], TurnEnded):
            event = view.turns[view.events[event].turn].output_event
        if fork := await self.ask_what_if(Fork(self.selected_case.key, trial.index), trial, event):
            await self._open(ForkSheet(trial, Attempt(fork), self))

    @flow
    async def action_fail_each(self) -> None:
        from studio.ui.screens.forks import FailuresSheet

        trial = self._trial_to_fork()
        original = Fork(self.selected_case.key, trial.index)
        edits = []
        for index, event in enumerate(trial.events):
            if isinstance(event, ToolCall) and was_answered(event):
                edits.append(replace(edit_of(trial.events, index), result=None, error=FAILURE))
        if not edits:
            raise StudioError("No mock answered a call in this conversation, so there is none to fail.")
        model = None
        if _is_scripted(trial):
            model = await self.pick_answering_model(_WHICH_MODEL)
            if model is None:
                return
        await self._open(FailuresSheet(trial, [original.with_edit(edit, model or None) for edit in edits], self))

    @flow
    async def action_talk(self) -> None:
        from studio.ui.screens.talk import TalkScreen

        await self._open(TalkScreen(self.selected_case.key, self))
