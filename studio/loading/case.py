"""What the loader gives the engine: everything resolved and validated."""

from dataclasses import dataclass, field

from studio.domain.events import MAX_REPEATS, SCRIPTED
from studio.domain.problems import Problem, Source
from studio.domain.results import MockOutline
from studio.domain.schemas import Schema
from studio.domain.values import Json
from studio.loading.discovery import Found
from studio.loading.documents import Document
from studio.loading.fixture_spec import ScriptedReply
from studio.loading.mock_spec import Mock
from studio.loading.project import Price, Project, Provider
from studio.loading.suite_spec import SuiteSpec
from studio.scoring.base import Mention
from studio.scoring.grading import PlacedCheck


@dataclass(eq=False)
class Route:
    """One model of a list, with its options as its provider's wire spells them."""

    provider: Provider
    name: str
    options: dict[str, Json] = field(default_factory=dict)
    max_retries: int = 2
    price: Price | None = None

    @property
    def label(self) -> str:
        return f"{self.provider.name}:{self.name}"


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    input_schema: Schema | None = None
    output_schema: Schema | None = None
    cap: int | None = None
    max_repeats: int = MAX_REPEATS


@dataclass(frozen=True, slots=True)
class Target:
    """A name in a module of the user's, or in a file of the suite's scorers/."""

    module: str
    name: str


@dataclass(slots=True)
class PlacedMock:
    mock: Mock
    outline: MockOutline


@dataclass(eq=False)
class Suite:
    folder: str
    project: Project
    document: Document
    spec: SuiteSpec
    instructions: str = ""
    tools: dict[str, Tool] = field(default_factory=dict)
    output_schema: Schema | None = None
    routes: list[Route] = field(default_factory=list)
    """Empty for the scripted model. For an agent's own code, a route without a name leaves the model to the agent."""
    tier_routes: dict[str, list[Route]] = field(default_factory=dict)
    max_steps: int = 10
    patcher: Target | None = None
    factory: Target | None = None
    code_digests: list[int | None] = field(default_factory=list)
    """Of the files that make up an agent's own code."""
    mocks: dict[str, PlacedMock] = field(default_factory=dict)
    checks: list[PlacedCheck] = field(default_factory=list)
    judges: dict[str | None, Route] = field(default_factory=dict)
    scorers: dict[str, Target] = field(default_factory=dict)
    mentions: list[tuple[Source, Mention]] = field(default_factory=list)


@dataclass(slots=True)
class Case:
    found: Found
    suite: Suite
    document: Document
    description: str
    tags: list[str]
    inputs: list[str]
    instructions: str
    routes: list[Route]
    script: list[ScriptedReply]
    mocks: dict[str, PlacedMock]
    checks: list[PlacedCheck]
    scorers: dict[str, Target]
    mentions: list[tuple[Source, Mention]]
    max_steps: int
    resource: str | None
    trials: int
    pass_rate: float | None
    warnings: list[str]
    scripted_turns: int = 0
    """How many turns come from the script before `routes` take over."""

    @property
    def model(self) -> str:
        return self.routes[0].label.removesuffix(":") if self.routes else SCRIPTED

    @property
    def forgets(self) -> bool:
        agent = self.suite.spec.agent
        return len(self.inputs) > 1 and not agent.memory and not agent.is_own

    def problem(self, message: str, source: Source) -> Problem:
        document = self.document if source.file == self.document.file else self.suite.document
        return document.problem(message, source.path)


@dataclass(slots=True)
class Broken:
    """A fixture that did not load."""

    problems: list[Problem]
    tags: list[str] | None
    """None when even they could not be read."""
