"""Edits that the worker proposes: fixes, gates, next messages and new fixtures."""

from pathlib import Path
from typing import ClassVar

from studio.domain.events import SCRIPTED, turns_of
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.text import clip
from studio.editing.drafts import FileEdit
from studio.editing.saving import TextFile
from studio.features.audit.findings import Survivor
from studio.ui.board.base import flow
from studio.ui.board.editing import EditingCommands
from studio.ui.commands import Command, bindings
from studio.ui.screens.dialogs import Choice, Prompt, name_prompt
from studio.ui.view import ConversationView, Showing
from studio.worker import requests

COMMANDS = [
    Command("fix", "f", "fix", "Draft the edit that answers what is selected"),
    Command("gate", "a", "add gate", "Draft a calledTool gate from the call"),
    Command("say", "s", "say next", "Try a next user message after this turn"),
    Command("freeze", "L", "freeze", "Draft fixed turns from the simulated user's conversation"),
    Command("create", "c", "create", "Create a fixture"),
    Command("duplicate", "C", "duplicate", "Duplicate the fixture"),
]


class DraftingCommands(EditingCommands):
    """A draft opens in the editor, and nothing is written until the user saves it."""

    BINDINGS: ClassVar = bindings(COMMANDS)
    _unsent_message = ""
    """The last message that was tried and not kept, which is offered again."""
    _answering_model = ""
    """The last model that answered in place of a script."""

    async def _draft(self, request: requests.Request[FileEdit]) -> bool:
        """Says whether the draft is in the editor."""
        if not await self.settle_unsaved():
            return False
        proposal = await self.client.ask(request)
        file = TextFile.open(Path(proposal.path))
        on_disk = None if file.data is None else file.text
        if on_disk != proposal.before:
            raise StudioError(f"{file.path.name} changed just now. Try again.")
        editor = await self.open_editor(file, self.selected_case.key)
        editor.draft(proposal.after, proposal.changed_lines, proposal.note)
        self.focus_editor()
        return True

    def _trial_to_draft_from(self) -> int:
        view = self.state.view
        if not view.is_last_finished or self.selected_case.activity:
            raise StudioError("Edits are drafted from the latest finished run.")
        return view.trial.index if view.trial else 0

    async def _ask_for_name(self, suffix: str) -> str | None:
        name = self.selected_case.key.partition("/")[2]
        return await self.app.push_screen_wait(name_prompt(name + suffix))

    def _survivor_to_fix(self) -> Survivor | None:
        """The selected one, or else the worst, unless the user is in a pane that has other things to fix."""
        if self.active is self.scores and isinstance(self.scores.current, Survivor):
            return self.scores.current
        if self.active not in (self.fixtures, self.scores) or self.state.view.diagnosis:
            return None
        return next((item for item in self.scores.items if isinstance(item, Survivor)), None)

    @flow
    async def action_fix(self) -> None:
        view = self.state.view
        event = self.state.event
        if survivor := self._survivor_to_fix():
            await self._draft(requests.DraftCheck(self.selected_case.key, survivor))
            return
        if self.active in (self.tool_calls, self.mocks):
            event = view.call_at(event)
        elif self.active in (self.fixtures, self.scores) and view.diagnosis:
            if not view.diagnosis.has_fix:
                raise StudioError("This failure has no ready fix. Edit the file.")
            event = view.diagnosis.event
        await self._draft(requests.DraftFix(self.selected_case.key, self._trial_to_draft_from(), event))

    @flow
    async def action_gate(self) -> None:
        call = self.state.view.call_at(self.state.event)
        await self._draft(requests.DraftGate(self.selected_case.key, self._trial_to_draft_from(), call))

    @flow
    async def action_freeze(self) -> None:
        await self._draft(requests.DraftFrozenTurns(self.selected_case.key, self._trial_to_draft_from()))

    @flow
    async def action_create(self) -> None:
        if name := await self._ask_for_name("-new"):
            await self._draft(requests.DraftFixture(self.selected_case.key, name, is_copy=False))

    @flow
    async def action_duplicate(self) -> None:
        if name := await self._ask_for_name("-copy"):
            await self._draft(requests.DraftFixture(self.selected_case.key, name, is_copy=True))

    @flow
    async def action_say(self) -> None:
        request = await self._ask_for_message()
        if not request:
            return
        self.say("Asking the model…")
        try:
            choice = await self._offer_to_keep(request, await self.client.ask(request))
        finally:
            self.select(self.state.selected)
        if not choice:
            return
        new_name = None
        if choice == 2:
            new_name = await self._ask_for_name("-next")
            if not new_name:
                return
        await self._draft(requests.KeepMessage(request.key, new_name))
        self._unsent_message = ""

    async def _ask_for_message(self) -> requests.TryMessage | None:
        key = self.selected_case.key
        view = self.state.view
        turn = view.turn_at(self.state.event)
        if not view.result or not turn or view.showing is not Showing.LATEST:
            raise StudioError("A next message needs a finished run of the fixture.")
        question = f"What does the user say after turn {turn.index + 1}?"
        text = await self.app.push_screen_wait(Prompt(question, self._unsent_message))
        if not text:
            return None
        self._unsent_message = text
        model = None
        if view.result.model == SCRIPTED:
            question = (
                "A script cannot answer a new message. Which model should? Earlier turns still come from the script."
            )
            model = await self.pick_model(question, self._answering_model)
            if not model:
                return None
            self._answering_model = model
        return requests.TryMessage(key, turn.index, text, model)

    async def _offer_to_keep(self, request: requests.TryMessage, tried: FixtureResult) -> int | None:
        """Shows the answer, unless the user has moved on, and gives the index of the option chosen."""
        if self.state.selected != request.key or self.is_typing or self.app.screen is not self:
            again = f"Press {self.keys.shown('say')} there, and send it again, to see it."
            self.say(f"The answer in {request.key} is stored. {again}")
            return None
        self.say("")
        trial = tried.trials[0]
        self.state.show(ConversationView(None, tried, trial, showing=Showing.TRIED_MESSAGE), len(trial.events) - 1)
        self.sync()
        options = [
            ("d", "Discard it"),
            ("t", f"Keep it as turn {request.after_turn + 2}"),
            ("n", "Keep it as a new fixture"),
        ]
        answer = turns_of(trial.events)[-1]
        called = "".join(f"\ntool: {call.name}" for call in list(answer.calls.values())[:4])
        exchange = f"user: {clip(request.text, 200)}{called}\nagent: {clip(answer.output, 400)}"
        return await self.app.push_screen_wait(Choice(exchange, options))
