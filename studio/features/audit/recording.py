"""A conversation that passed, with what is known of its agent."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from studio.domain.case import Case
from studio.domain.events import ToolCall, Turn, turns_of
from studio.domain.results import Trial
from studio.domain.schemas import Schema
from studio.domain.suite import Tool
from studio.session.case_runner import CaseRunner


@dataclass(slots=True)
class Recording:
    case: Case
    turns: list[Turn]
    tools: dict[str, Tool]
    """Every tool that the agent has or called."""
    output_schemas: dict[int, Schema]
    """By turn."""
    scorers_that_judge: Collection[str] = ()
    """The labels of the scorers that asked a model."""

    @classmethod
    def of(cls, case: Case, trial: Trial, runner: CaseRunner) -> "Recording":
        """`runner` ran the trial, and so knows what an agent's own code offered its model."""
        turns = turns_of(trial.events)
        tools = dict(case.suite.tools)
        schemas: dict[int, Schema] = {}
        if case.suite.output_schema:
            schemas = dict.fromkeys(range(len(turns)), case.suite.output_schema)
        if case.suite.agent.is_own and (offer := runner.offers.get(case.id.key)):
            schemas = offer.output_schemas
            for name, offered in offer.tools.items():
                declared = tools.get(name, offered)
                tools[name] = replace(declared, input_schema=offered.input_schema or declared.input_schema)
        for event in trial.events:
            if isinstance(event, ToolCall) and not event.rejected and event.name not in tools:
                tools[event.name] = Tool(event.name)
        return cls(case, turns, tools, schemas, runner.scorers_that_judge[case.id.key])

    def is_read_only(self, name: str) -> bool:
        return self.tools[name].read_only

    def can_run(self, name: str) -> bool:
        """An agent's own code runs no tool that is neither mocked nor in `passthrough`."""
        agent = self.case.suite.agent
        return not agent.is_own or name in self.case.mocks or name in agent.passthrough or bool(self.case.environment)


def calls_that_ran(turn: Turn) -> dict[int, ToolCall]:
    return {index: call for index, call in turn.calls.items() if not call.rejected and not call.blocked}
