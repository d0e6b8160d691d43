"""What stands in for the world around an agent: tools with state, and a simulated user."""

from dataclasses import dataclass, field

from studio.domain.problems import Source
from studio.domain.providers import Route
from studio.domain.suite import PythonName
from studio.domain.values import Json

JOINED = "joined"
"""Stands in place of a turn's number for the state that the calls of separate turns lead to together."""


@dataclass(slots=True)
class Environment:
    """Python of the user's that answers every tool without a mock."""

    factory: PythonName
    args: dict[str, Json]
    source: Source
    code_digests: list[int | None]


@dataclass(slots=True)
class Simulation:
    """The user that a model plays, once the fixture's own messages have been said."""

    goal: str
    persona: str | None
    max_turns: int
    route: Route
    edited: dict[int, str] = field(default_factory=dict)
    """By turn: what a fork has the user say in place of the model's message."""
