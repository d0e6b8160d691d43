"""Goes on from a conversation with an edit or a further message, and drafts the fixture that keeps it."""

from dataclasses import replace
from functools import partial

from studio.domain.case import Case
from studio.domain.events import SCRIPTED, ToolCall, turns_of
from studio.domain.forks import CallEdit, Fork, MessageEdit, ReplyEdit, check_result
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.yaml_edits import propose
from studio.engine.steering import Steering
from studio.features.scaffold.creating import new_fixture_path
from studio.features.what_if.keeping import keep_fork, keep_turn
from studio.reports.conversation_diff import paired_lines
from studio.session.current import load_case
from studio.session.experiment import Experiment
from studio.session.session import Session
from studio.session.tasks import Background

NO_NEW_MESSAGES = "The scripted model cannot answer a new message. Name a real one."


class Forking:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._groups: dict[str, tuple[Experiment, Background]] = {}

    async def check_result(self, key: str, name: str, result: Json) -> None:
        """Raises StudioError if the result breaks the schema of this tool."""
        tool = (await load_case(self._session, key)).suite.tools.get(name)
        check_result(result, tool.output_schema if tool else None)

    async def script_reads_results(self, key: str) -> bool:
        return any(reply.template for reply in (await load_case(self._session, key)).script)

    async def run(self, fork: Fork, group: str, size: int) -> Trial:
        """The `size` forks of a group share one question about paying, and are stopped together."""
        if group not in self._groups:
            self._groups[group] = (Experiment(self._session, {fork.key: size}), self._session.background())
        experiment, tasks = self._groups[group]
        if_stopped = "Cancelled. Requests already sent still finish into the store."
        return await tasks.result_of(self._run(fork, experiment), if_stopped)

    async def _run(self, fork: Fork, experiment: Experiment) -> Trial:
        case = _forked(await load_case(self._session, fork.key, model=fork.model), fork)
        if fork.model and not case.routes:
            raise StudioError("Name a real model, or none to go on with the script.")
        job = experiment.job(case, [fork.trial])
        job.steering = Steering(fork.edits)
        (trial,) = (await experiment.run(job)).trials
        newest = fork.edits[-1]
        if not trial.errors and not isinstance(newest, MessageEdit) and newest not in job.steering.applied:
            raise StudioError("The agent took another path this time, and never came to the edited step.")
        return trial

    async def stop(self, group: str) -> None:
        if group in self._groups:
            _, tasks = self._groups.pop(group)
            await tasks.close()

    async def keep(self, fork: Fork, trial: Trial, new_name: str | None) -> FileEdit:
        """The fork, which gave this trial, as a change to its fixture or as a new one. Its note says how it replays."""
        case = await load_case(self._session, fork.key)
        if case.simulation and not all(isinstance(edit, CallEdit) for edit in fork.edits):
            raise StudioError("An edited message or reply can be kept only in fixed turns. Freeze the fixture first.")
        edit = propose(case.source, case.file.root, "", partial(keep_fork, case, fork, turns_of(trial.events)))
        drafted = await load_case(self._session, fork.key, {edit.path: edit.after})
        if case.routes and any(isinstance(each, ReplyEdit) for each in fork.edits):
            edit.note = "`history: script`: later turns start from your reply, and each is answered anew"
        elif await self._replays_otherwise(drafted, trial):
            edit.note = "the fork's edits; as a fixture they do not replay exactly the same"
        else:
            edit.note = f"the fork of trial {fork.trial + 1}" if fork.trial else "the fork"
        return _under_name(edit, case, new_name)

    async def _replays_otherwise(self, case: Case, expected: Trial) -> bool:
        """Whether stored replies take the case through another conversation. It runs no real tool to find out."""
        if any(isinstance(event, ToolCall) and event.passthrough for event in expected.events):
            return False
        experiment = Experiment(self._session)
        job = experiment.job(replace(case, checks=[]), [expected.index], replay_only=True)
        (trial,) = (await experiment.run(job)).trials
        pairs = paired_lines(expected, trial)
        return any(old != new for old, new in pairs if any(line and line.turn is not None for line in (old, new)))

    async def try_message(self, key: str, after_turn: int, text: str, model: str | None) -> FixtureResult:
        """With a `model`, the earlier turns still come from the script, and cost nothing."""
        session = self._session
        case = await load_case(session, key, model=model)
        if case.model == SCRIPTED:
            raise StudioError(NO_NEW_MESSAGES)
        if case.simulation:
            raise StudioError("A simulated user writes this fixture's messages. Freeze them first.")
        inputs = [*case.inputs[: after_turn + 1], text]
        case = replace(case, inputs=inputs, checks=[], scripted_turns=after_turn + 1 if model else 0)
        case.turn_ends = {turn: check for turn, check in case.turn_ends.items() if turn <= after_turn}
        case.system_messages = {turn: text for turn, text in case.system_messages.items() if turn <= after_turn}
        experiment = Experiment(session, {key: 1})
        job = experiment.job(case, [0])
        job.on_events = partial(session.listener.progressed, key)
        job.streamer = lambda: partial(session.listener.streamed, key)
        result = await experiment.run(job)
        if result.errors:
            raise StudioError(*result.errors)
        if len(turns_of(result.trials[0].events)) < len(inputs):
            raise StudioError("The loop guard stops the conversation before this message.")
        return result

    async def keep_message(self, key: str, tried: Trial, new_name: str | None) -> FileEdit:
        """The message that was tried, as a turn of this fixture or of a new one."""
        case = await load_case(self._session, key)
        edit = keep_turn(case, turns_of(tried.events), drop_later=new_name is not None)
        return _under_name(edit, case, new_name)


def _under_name(edit: FileEdit, case: Case, new_name: str | None) -> FileEdit:
    if new_name is None:
        return edit
    return FileEdit(new_fixture_path(case.file, new_name), None, edit.after, edit.note)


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
