"""A case: one conversation to run and to grade, with everything resolved and validated.

That includes what stands in for the world around its agent: an environment and a simulated user.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from studio.domain.case_ids import CaseId, FixtureFile
from studio.domain.checks import Mention, PlacedCheck
from studio.domain.events import SCRIPTED
from studio.domain.messages import Attachment, Message, Text
from studio.domain.mocks import PlacedMock
from studio.domain.problems import Problem, Source, SourceFile
from studio.domain.providers import Route
from studio.domain.script import ScriptedReply
from studio.domain.suite import CodeName, PythonName, Suite
from studio.domain.values import Json, composed

if TYPE_CHECKING:
    from studio.domain.labels import Label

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


@dataclass(slots=True)
class Case:
    """A fixture file loads to a list of these, one for each of its rows and variants."""

    id: CaseId
    file: FixtureFile
    suite: Suite
    source: SourceFile
    description: str
    tags: list[str]
    inputs: list[str]
    input_files: dict[int, list[Attachment]]
    """By turn."""
    instructions: str
    routes: list[Route]
    script: list[ScriptedReply]
    mocks: dict[str, PlacedMock]
    checks: list[PlacedCheck]
    scorers: dict[str, CodeName]
    mentions: list[tuple[Source, Mention]]
    """Tool names that are still to be checked, since an agent's own code names its tools only when it runs."""
    max_steps: int
    resource: str | None
    trials: int
    pass_rate: float | None
    warnings: list[str]
    metadata: dict[str, Json]
    now: str | None
    """The time on the clock of an agent's own code, in ISO 8601."""
    sets_max_steps: bool = False
    """`max_steps` is its own or its suite's, and not the default."""
    scripted_turns: int = 0
    """How many turns come from the script before `routes` take over."""
    scripted_steps: int = 0
    """How many steps of the next turn do too."""
    variables: dict[str, str] = field(default_factory=dict)
    """What has been filled into `instructions`."""
    history_is_script: bool = False
    history: list[Message] = field(default_factory=list)
    """Messages from before the first turn."""
    system_messages: dict[int, str] = field(default_factory=dict)
    """By the turn that each comes before."""
    turn_ends: dict[int, PlacedCheck] = field(default_factory=dict)
    """By turn: the check that ends it, as soon as its calls have been made."""
    environment: Environment | None = None
    simulation: Simulation | None = None
    approve: bool | None = None
    """The answer to a `target`'s requests for approval. Without one, a turn ends at the request."""
    turn_approvals: dict[int, bool] = field(default_factory=dict)
    """By turn: an answer that replaces `approve`."""
    labels: "Sequence[Label]" = ()
    """Those of its fixture's that could be on one of its conversations."""

    @property
    def has_separate_turns(self) -> bool:
        """Each turn starts from the script's earlier turns, and not from the model's."""
        return self.history_is_script and bool(self.routes) and len(self.inputs) > 1 and not self.scripted_turns

    @property
    def model(self) -> str:
        if not self.routes:
            return SCRIPTED
        return self.routes[0].label.removesuffix(":")

    @property
    def checks_in_force(self) -> list[PlacedCheck]:
        """Those that can make it count as checked."""
        if self.routes:
            return self.checks
        return [placed for placed in self.checks if not placed.check.needs_model]

    @property
    def opening(self) -> str | None:
        """The user's first message as labels hold it, unless a model writes it."""
        return composed(self.suite.project.redactor.text(self.inputs[0])) if self.inputs else None

    def is_for_environment(self, tool: str) -> bool:
        return self.environment is not None and tool not in self.mocks and tool not in self.suite.agent.passthrough

    def approval_in(self, turn: int) -> bool | None:
        return self.turn_approvals.get(turn, self.approve)

    def resource_id(self, thread_id: str) -> str:
        return self.resource or f"resource-{thread_id}"

    def user_messages(self) -> list[Message]:
        return [Message("user", [Text(text), *self.input_files.get(turn, ())]) for turn, text in enumerate(self.inputs)]

    @property
    def forgets(self) -> bool:
        """It has several turns, and an agent that starts each one afresh."""
        agent = self.suite.agent
        has_several_turns = len(self.inputs) > 1 or self.simulation is not None
        return has_several_turns and not agent.memory and not agent.is_own


@dataclass(slots=True)
class BrokenFixture:
    """A fixture that did not load."""

    problems: list[Problem]
    tags: list[str] | None
    """None when even they could not be read."""
    by_variant: "dict[str, list[Case] | BrokenFixture]" = field(default_factory=dict)
    """What came of each variant, since some may have loaded."""
    by_row: "dict[str, Case | BrokenFixture]" = field(default_factory=dict)
    """What came of each row of its table, likewise."""


def outcomes_by_id(
    fixture: str, loaded: list[Case] | BrokenFixture, variant: str | None = None
) -> dict[CaseId, Case | BrokenFixture]:
    """Each case of a fixture, or what keeps it from loading."""
    outcomes: dict[CaseId, Case | BrokenFixture] = {}
    if not isinstance(loaded, BrokenFixture):
        outcomes = {case.id: case for case in loaded}
    elif loaded.by_variant:
        for name, each in loaded.by_variant.items():
            outcomes |= outcomes_by_id(fixture, each, name)
    elif loaded.by_row:
        outcomes = {CaseId(fixture, row, variant): each for row, each in loaded.by_row.items()}
    else:
        outcomes = {CaseId(fixture, variant=variant): loaded}
    if len(outcomes) < 2:
        return outcomes
    # The variants of a row stand together.
    positions = {row: position for position, row in enumerate(dict.fromkeys(each.row for each in outcomes))}
    return {each: outcomes[each] for each in sorted(outcomes, key=lambda each: positions[each.row])}
