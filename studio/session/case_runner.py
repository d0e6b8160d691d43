"""Runs one loaded fixture: its trials, on the right kind of agent."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from studio.agents.hosting import Hosting
from studio.domain.case import Case
from studio.domain.case_ids import ListedCase
from studio.domain.events import Event, ModelCall, TurnEnded
from studio.domain.mocks import Mock
from studio.domain.problems import Problem
from studio.domain.results import FixtureResult, Trial
from studio.domain.usage import Usage, total, usage_of
from studio.domain.values import Json, encode
from studio.engine.builtin import run_builtin
from studio.engine.conversation import Conversation
from studio.engine.trial import Driver, new_trial, run_trial
from studio.loading.discovery import relative
from studio.models.caller import CallContext, ModelCaller
from studio.models.spending import RunState
from studio.scoring.grading import fixture_verdict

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
    script = [reply.model_dump(exclude_unset=True) for reply in case.script]
    return agent, case.resource, case.inputs, case.max_steps, encode([mocks, script])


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
        case = job.case
        trial = new_trial(case, index)
        context = CallContext(case.id.key, index, job.run, job.streamer if index == 0 else lambda: None, job.unanswered)
        on_event = partial(job.on_events, trial.events) if index == 0 else lambda: None
        conversation = Conversation(case, job.caller, context, trial.events, on_event)
        drive: Driver = partial(self._drive_own_agent, job, trial) if case.suite.agent.is_own else run_builtin
        await run_trial(trial, conversation, drive, self._hosting)
        return trial

    async def _drive_own_agent(self, job: Job, trial: Trial, conversation: Conversation) -> None:
        from studio.agents.gateway import Gateway
        from studio.agents.own_agent import check_names, run_own_agent

        key, behaviour = (job.case.id.key, trial.index), _behaviour(job.case)
        recorded = self._recorded.get(key)
        if job.may_rescore and recorded and recorded[0] == behaviour and _replies_hold(recorded[1], job):
            # Running it again could cost money, if its prompt holds the time.
            _repeat(*recorded[1:], trial, conversation)
        else:
            self._gateway = self._gateway or Gateway()
            self._agent_slots = self._agent_slots or asyncio.Semaphore(self._concurrency())
            async with self._agent_slots:
                await run_own_agent(conversation, trial, self._gateway, self._hosting)
            self._recorded[key] = (behaviour, trial, conversation)
        check_names(conversation)


def _repeat(old_trial: Trial, old: Conversation, trial: Trial, conversation: Conversation) -> None:
    trial.thread_id, trial.resource_id = old_trial.thread_id, old_trial.resource_id
    conversation.turn, conversation.output_schemas = old.turn, old.output_schemas
    conversation.instructions, conversation.tools = old.instructions, old.tools
    end = max(index for index, event in enumerate(old.events) if isinstance(event, TurnEnded))
    for event in old.events[: end + 1]:
        conversation.record(replace(event, replayed=True) if isinstance(event, ModelCall) else event)
