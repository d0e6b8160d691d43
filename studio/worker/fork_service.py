"""Runs forks, and drafts the fixtures that keep them."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial

from studio.domain.case import BrokenFixture, Case
from studio.domain.events import turns_of
from studio.domain.forks import CallEdit, Fork, MessageEdit, ReplyEdit, check_result
from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.yaml_edits import propose
from studio.engine.steering import Steering
from studio.features.what_if.kept_forks import keep_fork
from studio.session.session import Session
from studio.worker.edit_service import EditService
from studio.worker.side_runs import SideRuns, replays_as


@dataclass
class _Group:
    """Forks that were asked for together, and are cancelled together."""

    runs: SideRuns
    tasks: list[asyncio.Task[Trial]] = field(default_factory=list)


def _forked(case: Case, fork: Fork) -> Case:
    edited = {edit.turn: edit.text for edit in fork.edits if isinstance(edit, MessageEdit)}
    case = replace(case, inputs=[edited.get(turn, text) for turn, text in enumerate(case.inputs)])
    if case.simulation:
        case.simulation = replace(case.simulation, edited=edited)
    if fork.model:
        case.scripted_turns = fork.takeover[0]
        case.scripted_steps = fork.takeover[1]
        case.history_is_script = False
    return case


class ForkService:
    """Handles the requests about forks. `requests.py` says what each one means."""

    def __init__(self, session: Session, edits: EditService) -> None:
        self._session = session
        self._edits = edits
        self._groups: dict[str, _Group] = {}

    async def check_result(self, key: str, name: str, result: Json) -> None:
        tool = (await self._edits.case(key)).suite.tools.get(name)
        check_result(result, tool.output_schema if tool else None)

    async def run(self, fork: Fork, group_id: str, size: int) -> Trial:
        if group_id not in self._groups:
            self._groups[group_id] = _Group(SideRuns(self._session, fork.key, size))
        group = self._groups[group_id]
        task = asyncio.create_task(self._run(fork, group.runs))
        group.tasks.append(task)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise StudioError("Cancelled. Requests already sent still finish into the store.")
        return task.result()

    async def _run(self, fork: Fork, runs: SideRuns) -> Trial:
        case = _forked(await self._edits.case(fork.key, fork.model), fork)
        if fork.model and not case.routes:
            raise StudioError("Name a real model, or none to go on with the script.")
        steering = Steering(fork.edits)
        (trial,) = (await runs.run(partial(runs.job, case, fork.trial, steering))).trials
        newest = fork.edits[-1]
        if not trial.errors and not isinstance(newest, MessageEdit) and newest not in steering.applied:
            raise StudioError("The agent took another path this time, and never came to the edited step.")
        return trial

    def stop(self, group_id: str) -> None:
        if group := self._groups.pop(group_id, None):
            for task in group.tasks:
                task.cancel()

    async def keep(self, fork: Fork, trial: Trial, new_name: str | None) -> FileEdit:
        """The draft is replayed first, and its summary says how that went."""
        case = await self._edits.case(fork.key)
        if case.simulation and not all(isinstance(edit, CallEdit) for edit in fork.edits):
            raise StudioError("An edited message or reply can be kept only in fixed turns. Freeze the fixture first.")
        proposal = propose(case.source, case.file.root, "", partial(keep_fork, case, fork, turns_of(trial.events)))
        drafted = await self._edits.load(fork.key, {proposal.path: proposal.after})
        if isinstance(drafted, BrokenFixture):
            raise StudioError(*drafted.problems)
        if case.routes and any(isinstance(edit, ReplyEdit) for edit in fork.edits):
            proposal.note = "`history: script`: later turns start from your reply, and each is answered anew"
        elif await replays_as(self._session, drafted, trial) is False:
            proposal.note = "the fork's edits; as a fixture they do not replay exactly the same"
        else:
            proposal.note = f"the fork of trial {fork.trial + 1}" if fork.trial else "the fork"
        if new_name is not None:
            proposal.path = self._edits.new_path(case.file, new_name)
            proposal.before = None
        return proposal
