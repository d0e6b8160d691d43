"""Runs one loaded fixture: its trials, on the right kind of agent."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from studio.agents.environments import open_environment, state_folder
from studio.agents.hosting import Hosting
from studio.agents.processes.child import MustStartAgain
from studio.agents.processes.journals import Observation
from studio.agents.tool_names import check_names
from studio.checks.grading import fixture_verdict
from studio.domain.case import Case
from studio.domain.case_ids import CaseId, ListedCase
from studio.domain.events import CallFailed, Event, ModelCall, turns_of
from studio.domain.messages import Message
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import FixtureResult, Trial, new_thread_id
from studio.domain.schemas import Schema
from studio.domain.suite import Export, Suite, Tool
from studio.domain.usage import Usage, total, usage_of
from studio.domain.values import Json
from studio.engine.builtin import BuiltInAgent
from studio.engine.conversation import Conversation
from studio.engine.grading import grade
from studio.engine.simulated_user import SimulatedUser
from studio.engine.steering import Steering
from studio.engine.turn_loop import FixedUser, User, converse, converse_separately
from studio.loading.discovery import relative
from studio.loading.documents import locate
from studio.loading.files import Dependent
from studio.models.caller import CallContext, CallError
from studio.models.spending import RunState
from studio.session.fingerprints import origin_of
from studio.session.rescoring import Recordings, find_drift
from studio.session.tasks import together
from studio.session.workspace import Workspace

if TYPE_CHECKING:
    from studio.agents.gateway.server import Gateway


@dataclass(slots=True)
class Job:
    case: Case
    workspace: Workspace
    run: RunState
    trials: int
    may_rescore: bool = False
    on_events: Callable[[list[Event]], None] = lambda events: None
    streamer: Callable[[], Callable[[str], None] | None] = lambda: None
    unanswered: Usage = field(default_factory=Usage)
    numbers: Sequence[int] = ()
    """Which trials to run, if not the first ones."""
    scoring_suite: Suite | None = None
    """Where the scorers' code is, if the case's agent comes from another version of the project."""
    is_experiment: bool = False
    """The run is not the fixture's own, so it leaves nothing behind but replies."""
    steering: Steering | None = None
    user: User | None = None
    """In place of the fixture's messages."""


class Offer(NamedTuple):
    """What the requests of an agent's own code showed of it."""

    tools: dict[str, Tool]
    output_schemas: dict[int, Schema]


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


class CaseRunner:
    def __init__(self, hosting: Hosting, concurrency: Callable[[], int]) -> None:
        self._hosting = hosting
        self._concurrency = concurrency
        self._gateway: Gateway | None = None
        self._agent_slots: asyncio.Semaphore | None = None
        self._recordings = Recordings()
        self.offers: dict[str, Offer] = {}
        """Of the latest conversation of each case that has an agent's own code."""
        self.scorers_that_judge: defaultdict[str, set[str]] = defaultdict(set)
        """By case, the labels of the scorers that asked a model when they last ran."""

    async def close(self) -> None:
        if self._gateway:
            await self._gateway.close()

    async def run(self, job: Job) -> FixtureResult:
        case = job.case
        started = time.perf_counter()
        numbers = job.numbers or range(job.trials)
        if len(numbers) == 1:
            trials = [await self._trial(job, numbers[0])]
        else:
            trials = await together(self._trial(job, index) for index in numbers)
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
            warnings=[*case.warnings, *_warnings_of(trials)],
            usage=total([job.unanswered, *(usage_of(trial.events) for trial in trials)]),
            mocks={name: placed.outline for name, placed in case.mocks.items()},
            turn_count=_turn_count(case, trials),
            max_steps=case.max_steps,
            forgets=case.forgets,
            required_pass_rate=case.pass_rate,
            seconds=round(time.perf_counter() - started, 4),
        )

    async def _trial(self, job: Job, index: int) -> Trial:
        """An error leaves the trial with its events so far, and no scores."""
        case = job.case
        trial = _new_trial(case, index)
        conversation = _new_conversation(job, trial)
        try:
            with state_folder(case) as conversation.state_folder:
                if case.suite.agent.is_own:
                    await self._converse_with_own_agent(job, trial, conversation)
                elif case.has_separate_turns:
                    await converse_separately(conversation, partial(self._converse_with_built_in_agent, job))
                else:
                    await self._converse_with_built_in_agent(job, conversation)
                await grade(trial, conversation, partial(self._run_scorer, job, trial, conversation))
            if case.suite.agent.is_own:
                check_names(conversation, trial)
        except MustStartAgain:
            return await self._trial(job, index)
        except SourceError as error:
            trial.errors = [locate(case, str(error), error.source)]
        except StudioError as error:
            trial.errors = [each if each.file else Problem(each.message, case.source.file) for each in error.problems]
        if trial.errors:
            trial.verdict = "error"
            trial.checks = []
        return trial

    @asynccontextmanager
    async def _environment(self, job: Job, conversation: Conversation) -> AsyncIterator[None]:
        """Gives the conversation the case's environment, if it has one."""
        case = conversation.case
        if case.environment is None:
            yield
            return
        async with open_environment(case, job.scoring_suite or case.suite, self._hosting, conversation.log) as opened:
            conversation.mocks.environment = opened
            yield
            turns = turns_of(conversation.events)
            if job.case.has_separate_turns:
                turns = turns[-1:]
            await opened.note_states(turns, conversation.state_folder)

    async def _converse_with_built_in_agent(self, job: Job, conversation: Conversation) -> None:
        async with self._environment(job, conversation):
            await converse(conversation, _user(job, conversation), BuiltInAgent(conversation))

    async def _run_scorer(
        self, job: Job, trial: Trial, conversation: Conversation, label: str, run: Json, args: dict[str, Json]
    ) -> tuple[float, str]:
        case = conversation.case
        dependent = Dependent.fixture(case.file)
        run["state_folder"] = conversation.state_folder
        suite = job.scoring_suite or case.suite
        scorer = case.scorers[label]
        if not isinstance(scorer, Export):
            score, reason = await self._hosting.call(suite, dependent, "score", scorer, run, args, log=conversation.log)
            return score, reason
        from studio.agents.node.exports import score_with_models

        gateway = self._own_gateway()
        earlier = len(conversation.events)
        try:
            score, reason = await score_with_models(
                conversation, trial, gateway, self._hosting.node, suite, scorer, run, args
            )
        finally:
            self.scorers_that_judge[case.id.key].discard(label)
            if any(isinstance(event, ModelCall | CallFailed) for event in conversation.events[earlier:]):
                self.scorers_that_judge[case.id.key].add(label)
        return score, reason

    def _own_gateway(self) -> "Gateway":
        from studio.agents.gateway.server import Gateway

        self._gateway = self._gateway or Gateway()
        return self._gateway

    async def look_at_target(self, job: Job, cases: list[Case]) -> dict[CaseId, list[Problem]]:
        """Starts the job's TypeScript agent, and holds these cases of its suite against its tools."""
        from studio.agents.node.first_look import problems_at_first_look

        trial = _new_trial(job.case, 0)
        conversation = _new_conversation(job, trial)
        conversation.start_turn(Message.of("user", ""))
        return await problems_at_first_look(conversation, trial, cases, self._hosting.node)

    async def _converse_with_own_agent(self, job: Job, trial: Trial, conversation: Conversation) -> None:
        if job.is_experiment:
            await self._run_own_agent(job, trial, conversation)
        else:
            is_repeated = job.may_rescore and self._recordings.repeat(trial, conversation, job.workspace.caller)
            if not is_repeated:
                self._recordings.drop(trial, conversation)
                await self._run_own_agent(job, trial, conversation)
            self.offers[job.case.id.key] = Offer(conversation.tools, conversation.output_schemas)
        check_names(conversation)

    async def _run_own_agent(self, job: Job, trial: Trial, conversation: Conversation) -> None:
        observations: list[Observation] = []

        async def run_one_turn(part: Conversation) -> None:
            await self._run_process(job, _new_trial(job.case, trial.index), part, observations)

        try:
            if job.case.has_separate_turns:
                await converse_separately(conversation, run_one_turn)
            else:
                await self._run_process(job, trial, conversation, observations)
        except (SourceError, StudioError) as error:
            observation = Observation.of_all(observations)
            _report(observation, job, trial)
            # A tracing service may also hold what the agent needs, such as its prompt.
            trial.warnings += [str(each.problem(job.case, job.run.offline)) for each in observation.refusals.values()]
            if trial.drift and job.run.offline and isinstance(error, CallError):
                raise StudioError(f"{error}, because {trial.drift}") from None
            raise
        observation = Observation.of_all(observations)
        _report(observation, job, trial)
        if not job.is_experiment:
            self._recordings.keep(trial, conversation, observation)

    async def _run_process(
        self, job: Job, trial: Trial, conversation: Conversation, observations: list[Observation]
    ) -> None:
        from studio.agents.own_agent import own_agent

        self._agent_slots = self._agent_slots or asyncio.Semaphore(self._concurrency())
        async with self._agent_slots:
            observation = Observation(self._hosting.journals.readings(job.case.suite))
            observations.append(observation)
            async with (
                self._environment(job, conversation),
                own_agent(conversation, trial, self._own_gateway(), self._hosting, observation) as agent,
            ):
                await converse(conversation, _user(job, conversation), agent)


def _new_trial(case: Case, index: int) -> Trial:
    thread_id = new_thread_id()
    return Trial(index, thread_id, case.resource_id(thread_id), [])


def _turn_count(case: Case, trials: list[Trial]) -> int:
    if case.simulation:
        return max(len(turns_of(trial.events)) for trial in trials)
    return len(case.inputs)


def _user(job: Job, conversation: Conversation) -> User:
    if conversation.case.simulation and not job.user:
        return SimulatedUser(conversation, conversation.case.simulation)
    return job.user or FixedUser(conversation.case.user_messages())


def _report(observation: Observation, job: Job, trial: Trial) -> None:
    """Puts what was observed in the trial. Raises StudioError for a refused connection."""
    case = job.case
    if observation.refused_hosts:
        refusals = [observation.refusals[host] for host in observation.refused_hosts]
        raise StudioError(*(refusal.problem(case, job.run.offline) for refusal in refusals))
    if observation.is_observed and not job.steering:
        trial.origin = origin_of(case, observation.digests)
        if not job.run.fresh:
            trial.drift = find_drift(case, trial, job.workspace)


def _warnings_of(trials: list[Trial]) -> list[str]:
    """Each only once, and the drift of only one trial."""
    warnings = dict.fromkeys(warning for trial in trials for warning in trial.warnings)
    drifts = [trial.drift for trial in trials if trial.drift]
    return [*warnings, *drifts[:1]]


def _new_conversation(job: Job, trial: Trial) -> Conversation:
    """Only the first trial is shown while it runs."""
    is_shown = trial.index == 0
    streamer = job.streamer if is_shown else lambda: None
    on_event = partial(job.on_events, trial.events) if is_shown else lambda: None
    context = CallContext(job.case.id.key, trial.index, job.run, streamer, job.unanswered)
    conversation = Conversation(job.case, job.workspace.caller, context, trial.events, on_event)
    conversation.steer(job.steering)
    return conversation
