"""One conversation, run and graded."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from studio.domain.case import Case
from studio.domain.events import turns_of
from studio.domain.problems import Problem, SourceError, StudioError
from studio.domain.results import Trial
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.loading.files import Dependent
from studio.loading.locating import locate
from studio.loading.references import UserCode
from studio.models.messages import Message, RequestSetup
from studio.scoring.grading import implicit_gates, run_check, trial_verdict

Driver = Callable[[Conversation], Awaitable[None]]
"""Takes a conversation through its turns."""


@dataclass(slots=True)
class _Services:
    conversation: Conversation
    code: UserCode

    @property
    def instructions(self) -> str:
        return self.conversation.instructions

    @property
    def tool_descriptions(self) -> dict[str, str]:
        return {name: tool.description for name, tool in self.conversation.tools.items()}

    @property
    def agent_remembers(self) -> bool:
        return not self.conversation.case.forgets

    async def ask_judge(self, model: str | None, instructions: str, question: str) -> str:
        route = self.conversation.case.suite.judges[model]
        answer = await self.conversation.ask([route], RequestSetup(instructions), [Message("user", question)], "judge")
        if answer.reply.finish != "reply":
            raise StudioError(f"the judge's reply was {answer.reply.finish}")
        return answer.event.text

    async def run_scorer(self, function: str, run: Json, args: dict[str, Json]) -> tuple[float, str]:
        case = self.conversation.case
        reader = Dependent.fixture(case.file)
        target, log = case.scorers[function], self.conversation.log
        score, reason = await self.code.call(case.suite, reader, "score", target, run, args, log=log)
        return score, reason


def new_trial(case: Case, index: int) -> Trial:
    thread_id = f"thread-{os.urandom(8).hex()}"
    return Trial(index, thread_id, case.resource or f"resource-{thread_id}", [])


async def run_trial(trial: Trial, conversation: Conversation, drive: Driver, code: UserCode) -> None:
    """Fills in the trial. An error leaves it with its events so far and no scores."""
    case = conversation.case
    try:
        await drive(conversation)
        turns = turns_of(trial.events)
        services = _Services(conversation, code)
        checks = [await run_check(check, turns, services) for check in case.checks]
        trial.checks = checks + implicit_gates(turns, len(case.inputs), conversation.output_schemas)
        trial.verdict = trial_verdict(trial.checks, case.checks)
    except SourceError as error:
        trial.errors = [locate(case, str(error), error.source)]
    except StudioError as error:
        trial.errors = [each if each.file else Problem(each.message, case.source.file) for each in error.problems]
