"""Grades a conversation that has ended."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from studio.checks.grading import implicit_gates, mark_doubtful_calls, run_check, trial_verdict
from studio.checks.judges import Judged
from studio.domain.checks import PlacedCheck
from studio.domain.events import Turn, turns_of
from studio.domain.messages import Message
from studio.domain.problems import UnusableReply
from studio.domain.providers import Route
from studio.domain.results import Trial
from studio.domain.values import Json
from studio.engine.conversation import Conversation
from studio.models.caller import Answer
from studio.models.request import RequestSetup
from studio.wire.values import Prompt

PythonScorer = Callable[[str, Json, dict[str, Json]], Awaitable[tuple[float, str]]]
"""Runs a function of the user's, by name, on a run and with its arguments."""


async def ask_judge(
    conversation: Conversation, route: Route, instructions: str, question: str, read: Callable[[str], tuple[float, str]]
) -> tuple[float, str]:
    def read_whole(answer: Answer) -> tuple[float, str]:
        if answer.reply.finish != "reply":
            raise UnusableReply(f"the judge's reply was {answer.reply.finish}")
        return read(answer.event.text)

    setup = RequestSetup(Prompt(instructions))
    return await conversation.ask_for_usable(route, setup, [Message.of("user", question)], "judge", read_whole)


@dataclass(slots=True)
class _ConversationServices:
    """What the checks of one conversation may use."""

    conversation: Conversation
    python_scorer: PythonScorer

    @property
    def instructions(self) -> str:
        return self.conversation.instructions

    @property
    def tool_descriptions(self) -> dict[str, str]:
        return {name: tool.description for name, tool in self.conversation.tools.items()}

    @property
    def agent_remembers(self) -> bool:
        return not self.conversation.case.forgets

    async def ask_judge(
        self, model: str | None, instructions: str, question: str, read: Callable[[str], tuple[float, str]]
    ) -> tuple[float, str]:
        return await ask_judge(
            self.conversation, self.conversation.case.suite.judges[model], instructions, question, read
        )

    async def run_scorer(self, function: str, run: Json, args: dict[str, Json]) -> tuple[float, str]:
        return await self.python_scorer(function, run, args)


def _turns_for(placed: PlacedCheck, turns: list[Turn], conversation: Conversation) -> list[Turn]:
    """A judge of one turn must get the past that the model had, or it would fault what rests on that."""
    if placed.turn in conversation.scripted_pasts and isinstance(placed.check, Judged):
        return conversation.scripted_pasts[placed.turn] + turns[placed.turn :]
    return turns


async def grade(trial: Trial, conversation: Conversation, python_scorer: PythonScorer) -> None:
    """Fills in the trial's checks and verdict. Raises StudioError or SourceError, and then fills in neither."""
    case = conversation.case
    turns = turns_of(trial.events)
    mark_doubtful_calls(turns, case.checks, case.suite.tools)
    services = _ConversationServices(conversation, python_scorer)
    checks = [await run_check(check, _turns_for(check, turns, conversation), services) for check in case.checks]
    if case.labels:
        from studio.checks.labels import apply_labels

        apply_labels(case, turns, checks)
    trial.checks = checks + implicit_gates(
        turns, len(case.inputs), conversation.output_schemas, ran_out_of_turns=conversation.ran_out_of_turns
    )
    trial.verdict = trial_verdict(trial.checks, case.checks_in_force)
