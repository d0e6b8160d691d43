"""A project: its settings, its providers and the environment of its code."""

from dataclasses import dataclass, field

from pydantic import Field

from studio.domain.fields import Amount, Count, FileSpec, Named, Positive, Seconds, Words
from studio.domain.providers import Price, Provider, ProviderSpec


# How studio.yaml is written.
class ProjectSpec(FileSpec):
    providers: Named[ProviderSpec]
    tiers: Named[Words]
    judge: Words | None = None
    simulator: Words | None = Field(None, description="The model that plays a simulated user.")
    prices: Named[Price]
    concurrency: Positive = 16
    confirm_above: Count = 20
    watch_budget: Count = 500
    history_megabytes: Amount = 100
    python: Words | None = Field(None, description="The interpreter, or the environment, that runs your own Python.")
    python_timeout: Seconds = Field(30, description="Seconds for an import, a scorer, a patcher or an environment.")


@dataclass(eq=False, kw_only=True)
class Project:
    """A loaded project, which all of its suites share."""

    root: str
    spec: ProjectSpec
    providers: dict[str, Provider]
    python: str
    """The interpreter for the project's own code."""
    environment: dict[str, str] = field(repr=False)
    """For the project's own code."""
    environment_without_keys: dict[str, str] = field(repr=False)
    """For an agent's own code, which must reach its model through the gateway."""
