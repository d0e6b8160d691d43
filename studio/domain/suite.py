"""What cases share: their project, with its providers and its Python, and the agent of their suite."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from studio.domain.agent_spec import AgentSpec
from studio.domain.checks import Mention
from studio.domain.events import MAX_REPEATS
from studio.domain.fields import Amount, Count, FileSpec, Named, Positive, Seconds, Words
from studio.domain.problems import Source, SourceFile
from studio.domain.providers import Price, Provider, ProviderSpec, Route
from studio.domain.redaction import Redactor
from studio.domain.schemas import Schema
from studio.inside.definitions import Definition


# How studio.yaml is written.
class ProjectSpec(FileSpec):
    providers: Named[ProviderSpec] = Field(description="Further providers by name, or changes to the built-in ones.")
    tiers: Named[Words] = Field(description="The model that each `metadata.modelTier` selects.")
    judge: Words | None = Field(None, description="The model of the checks that ask a judge, as provider:name.")
    simulator: Words | None = Field(None, description="The model that plays a simulated user.")
    prices: Named[Price] = Field(description="What each provider:name costs, where the studio does not know it.")
    concurrency: Positive = Field(16, description="How many conversations run at once.")
    confirm_above: Count = Field(20, description="Watching asks before it pays for more conversations than this.")
    watch_budget: Count = Field(500, description="How many paid calls watching may make before it asks again.")
    history_megabytes: Amount = Field(100, description="The size past which the oldest results are dropped.")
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
    redactor: Redactor
    """Knows the providers' keys and every other secret of the shell and .env, in use or not."""


@dataclass(frozen=True, slots=True)
class PythonName:
    """A name in a module of the user's, or in a file of the suite's scorers/."""

    module: str
    name: str


@dataclass(frozen=True, slots=True)
class Export:
    """A name in a TypeScript or JavaScript file of the user's, written as `FILE#NAME`."""

    path: str
    name: str


CodeName = PythonName | Export


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    input_schema: Schema | None = None
    output_schema: Schema | None = None
    cap: int | None = None
    max_repeats: int = MAX_REPEATS
    strict: bool = False
    read_only: bool = False
    gated: bool = False
    output_export: Export | None = None
    """Its output schema in TypeScript, which may hold rules that JSON Schema cannot."""


@dataclass(eq=False, kw_only=True)
class Suite:
    """The agent of a suite, with its files and schemas resolved."""

    folder: str
    project: Project
    source: SourceFile
    agent: AgentSpec
    variant: str | None = None
    instructions: str = ""
    instructions_file: str | None = None
    """From the project's root."""
    tools: dict[str, Tool] = field(default_factory=dict)
    output_schema: Schema | None = None
    routes: list[Route] = field(default_factory=list)
    """Empty for the scripted model. For an agent's own code, a route without a name leaves the model to the agent."""
    factory: PythonName | None = None
    """What a Python host starts the agent from: its `factory` or its `target`."""
    export: Export | None = None
    """Its `target`, if that runs in Node."""
    definitions: list[Definition] = field(default_factory=list)
    """Where the functions that its tools name are defined."""
    tools_in_source: Callable[[], Mapping[str, list[str]]] = dict
    """Searches an agent's own Python for tools, and gives the `def`s of each."""
    patcher: CodeName | None = None
    code_digests: list[int | None] = field(default_factory=list)
    """Of the files that make up an agent's own code."""
    code_files: list[str] = field(default_factory=list)
    """The names of those that its command and `watch` give, so that renaming one is a change."""
    judges: dict[str | None, Route] = field(default_factory=dict)
    """By the `model` of a check. None stands for the project's judge."""
    mentions: list[tuple[Source, Mention]] = field(default_factory=list)
