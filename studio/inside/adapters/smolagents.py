"""smolagents ends a turn with a tool of its own, and offers each managed agent as a tool."""

import importlib
from collections.abc import Iterator
from functools import wraps
from typing import Any

from .. import tools


def _team(agent: Any) -> Iterator[Any]:
    yield agent
    for managed in agent.managed_agents.values():
        yield from _team(managed)


def install() -> None:
    smolagents: Any = importlib.import_module("smolagents")
    run = smolagents.MultiStepAgent.run

    @wraps(run)
    def declare_and_run(agent: Any, *args: Any, **options: Any) -> Any:
        team = list(_team(agent))
        # A `final_answer` of the user's own could do anything, so it is a tool like any other.
        only_answers = all(type(each.tools.get("final_answer")) is smolagents.FinalAnswerTool for each in team)
        tools.declare(handled=agent.managed_agents, outputs=["final_answer"] if only_answers else [], framework=False)
        return run(agent, *args, **options)

    smolagents.MultiStepAgent.run = declare_and_run
