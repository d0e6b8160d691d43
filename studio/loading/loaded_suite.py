"""A suite as the loader keeps it."""

from dataclasses import dataclass, field

from studio.domain.checks import PlacedCheck
from studio.domain.mocks import PlacedMock
from studio.domain.providers import Route
from studio.domain.simulation import Environment
from studio.domain.suite import CodeName, Suite
from studio.loading.documents import Document
from studio.loading.project import LoadedProject
from studio.loading.suite_spec import SuiteSpec

DEFAULT_MAX_STEPS = 10


@dataclass(eq=False, kw_only=True)
class LoadedSuite(Suite):
    """Beside the agent, it holds the defaults that are merged into each of its cases."""

    project: LoadedProject
    source: Document
    spec: SuiteSpec
    model_is_forced: bool = False
    """The command line or a variant has chosen the model, so a fixture's tier does not."""
    agent_files: set[str] = field(default_factory=set)
    """The paths that were read, or looked for, to load its agent."""
    tier_routes: dict[str, list[Route]] = field(default_factory=dict)
    max_steps: int = DEFAULT_MAX_STEPS
    environment: Environment | None = None
    mocks: dict[str, PlacedMock] = field(default_factory=dict)
    checks: list[PlacedCheck] = field(default_factory=list)
    scorers: dict[str, CodeName] = field(default_factory=dict)
