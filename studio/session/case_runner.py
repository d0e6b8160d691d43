"""Runs one loaded fixture: its trials, on the right kind of agent."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from studio.agents.hosting import Hosting
from studio.agents.names import check_names
from studio.domain.case import Case
from studio.domain.case_ids import ListedCase
from studio.domain.events import Event, ModelCall, TurnEnded
from studio.domain.mocks import Mock
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import FixtureResult, Trial
from studio.domain.usage import Usage, total, usage_of
from studio.domain.values import Json, encode
from studio.engine.builtin import BuiltInAgent
from studio.engine.conversation import Conversation
from studio.engine.grading import grade
from studio.engine.turn_loop import FixedUser, converse
from studio.loading.discovery import relative
from studio.loading.files import Dependent
from studio.loading.locating import locate
from studio.models.caller import CallContext, ModelCaller
from studio.models.spending import RunState
from studio.scoring.grading import fixture_verdict
from studio.scoring.raises import Raises

if TYPE_CHECKING:
    from studio.agents.gateway import Gateway


@dataclass(slots=True)
class Job:
    case: Case
    caller: ModelCaller
    run: RunState
    trials: int
    may_rescore: bool
    on_events: Callable[[list[Event]], None]
    streamer: Callable[[], Callable[[str], None] | None]
    unanswered: Usage = field(default_factory=Usage)


def failure(listed: ListedCase, problems: list[Problem], tags: list[str] | None = None) -> FixtureResult:
    """The result of a case that never got as far as a conversation."""
    return FixtureResult(
        id=listed.id.name,
        variant=listed.id.variant,
        suite=listed.file.id.partition("/")[0],
        file=relative(listed.file.path, listed.file.root),
        verdict="error",
        errors=problems,
        tags=tags or [],
    )


def _behaviour(case: Case) -> tuple[object, ...]:
    """All that decides the conversation of an agent's own code, as far as the studio can see."""
    suite = case.suite
    schema = suite.output_schema and suite.output_schema.document
    agent = (suite.agent, schema, suite.code_digests, suite.project, [route.label for route in case.routes])
    mocks = {name: _as_written(placed.mock) for name, placed in case.mocks.items()}
    exceptions = [(each.turn, each.check.text) for each in case.checks if isinstance(each.check, Raises)]
    script = [reply.model_dump(exclude_unset=True) for reply in case.script]
    return (
        agent,
        case.resource,
        case.inputs,
        case.max_steps,
        encode([mocks, script, case.metadata, case.now, exceptions]),
    )


def _as_written(mock: Mock) -> Json:
    return [mock.form, mock.default, mock.cap, [pattern.model_dump(exclude_unset=True) for pattern in mock.patterns]]


def _replies_hold(trial: Trial, job: Job) -> bool:
    calls = [event for event in trial.events if isinstance(event, ModelCall)]
    return all(job.caller.still_replays(call, job.case.id.key) for call in calls)


class CaseRunner:
    def __init__(self, hosting: Hosting, concurrency: Callable[[], int]) -> None:
        self._hosting = hosting
        self._concurrency = concurrency
        self._gateway: Gateway | None = None
        self._agent_slots: asyncio.Semaphore | None = None
        self._recorded: dict[tuple[str, int], tuple[tuple[object, ...], Trial, Conversation]] = {}

    async def close(self) -> None:
        if self._gateway:
            await self._gateway.close()

    def forget_conversations(self) -> None:
        self._recorded.clear()

    async def run(self, job: Job) -> FixtureResult:
        case = job.case
        started = time.perf_counter()
        if job.trials == 1:
            trials = [await self._trial(job, 0)]
        else:
            tasks = [asyncio.create_task(self._trial(job, index)) for index in range(job.trials)]
            try:
                trials = await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
        return FixtureResult(
            id=case.id.name,
            variant=case.id.variant,
            suite=case.file.id.partition("/")[0],
            file=case.source.file,
            verdict=fixture_verdict(trials, case.pass_rate),
            model=case.model,
            description=case.description,
            tags=case.tags,
            trials=trials,
            errors=list({str(error): error for trial in trials for error in trial.errors}.values()),
            warnings=case.warnings,
            usage=total([job.unanswered, *(usage_of(trial.events) for trial in trials)]),
            mocks={name: placed.outline for name, placed in case.mocks.items()},
            turn_count=len(case.inputs),
            max_steps=case.max_steps,
            forgets=case.forgets,
            required_pass_rate=case.pass_rate,
            seconds=round(time.perf_counter() - started, 4),
        )

    async def _trial(self, job: Job, index: int) -> Trial:
        """An error leaves the trial with its events so far, and no scores."""
        case = job.case
        thread_id = f"thread-{os.urandom(8).hex()}"
        trial = Trial(index, thread_id, case.resource or f"resource-{thread_id}", [])
        conversation = _new_conversation(job, trial)
        try:
            if case.suite.agent.is_own:
                await self._converse_with_own_agent(job, trial, conversation)
            else:
                await converse(conversation, FixedUser(case.inputs), BuiltInAgent(conversation))
            await grade(trial, conversation, partial(self._run_scorer, conversation))
            if case.suite.agent.is_own:
                check_names(conversation, trial)
        except SourceError as error:
            trial.errors = [locate(case, str(error), error.source)]
        except StudioError as error:
            trial.errors = [each if each.file else Problem(each.message, case.source.file) for each in error.problems]
        if trial.errors:
            trial.verdict = "error"
            trial.checks = []
        return trial

    async def _run_scorer(
        self, conversation: Conversation, function: str, run: Json, args: dict[str, Json]
    ) -> tuple[float, str]:
        case = conversation.case
        dependent = Dependent.fixture(case.file)
        score, reason = await self._hosting.call(
            case.suite, dependent, "score", case.scorers[function], run, args, log=conversation.log
        )
        return score, reason

    async def _converse_with_own_agent(self, job: Job, trial: Trial, conversation: Conversation) -> None:
        from studio.agents.gateway import Gateway
        from studio.agents.own_agent import own_agent

        key = (job.case.id.key, trial.index)
        behaviour = _behaviour(job.case)
        recorded = self._recorded.get(key)
        if job.may_rescore and recorded and recorded[0] == behaviour and _replies_hold(recorded[1], job):
            # Running it again could cost money, if its prompt holds the time.
            _repeat(*recorded[1:], trial, conversation)
        else:
            self._gateway = self._gateway or Gateway()
            self._agent_slots = self._agent_slots or asyncio.Semaphore(self._concurrency())
            async with self._agent_slots, own_agent(conversation, trial, self._gateway, self._hosting) as agent:
                await converse(conversation, FixedUser(job.case.inputs), agent)
            self._recorded[key] = (behaviour, trial, conversation)
        check_names(conversation)


def _new_conversation(job: Job, trial: Trial) -> Conversation:
    """Only the first trial is shown while it runs."""
    is_shown = trial.index == 0
    streamer = job.streamer if is_shown else lambda: None
    on_event = partial(job.on_events, trial.events) if is_shown else lambda: None
    context = CallContext(job.case.id.key, trial.index, job.run, streamer, job.unanswered)
    return Conversation(job.case, job.caller, context, trial.events, on_event)


def _repeat(old_trial: Trial, old: Conversation, trial: Trial, conversation: Conversation) -> None:
    trial.thread_id = old_trial.thread_id
    trial.resource_id = old_trial.resource_id
    conversation.turn = old.turn
    conversation.output_schemas = old.output_schemas
    conversation.instructions = old.instructions
    conversation.tools = old.tools
    conversation.unoffered_tools = old.unoffered_tools
    end = max(index for index, event in enumerate(old.events) if isinstance(event, TurnEnded))
    for event in old.events[: end + 1]:
        conversation.record(replace(event, replayed=True) if isinstance(event, ModelCall) else event)
