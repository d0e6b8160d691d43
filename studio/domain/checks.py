"""What every check is, and what it is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

from studio.domain.check_traits import CHECK_TRAITS, Traits
from studio.domain.events import ToolCall, Turn
from studio.domain.fields import Spec
from studio.domain.problems import KeyPath, Source
from studio.domain.results import Kind, Miss
from studio.domain.values import Json, brief


class Score(NamedTuple):
    """What a check gives: a value from 0 to 1, its reason, and the index of the event that shows it."""

    value: float
    reason: str
    evidence: int | None = None
    miss: Miss | None = None
    tool: str | None = None
    """The tool whose expected call is missing."""


class Mention(NamedTuple):
    """A tool, or one of its parameters, named at `path`. The loader checks that it exists."""

    path: KeyPath
    tool: str
    parameter: str | None = None


@dataclass(slots=True)
class Scope:
    """The turns that a check sees."""

    turns: list[Turn]
    earlier: list[Turn] = field(default_factory=list)
    """The turns before them, which are not graded."""

    @property
    def output(self) -> str:
        return "\n".join([turn.output for turn in self.turns])

    @property
    def output_event(self) -> int:
        return self.turns[-1].output_event

    @property
    def calls(self) -> dict[int, ToolCall]:
        """The tool calls by the index of their event, less those that the agent blocked: with them nothing happened."""
        return {index: call for turn in self.turns for index, call in turn.calls.items() if not call.blocked}

    @property
    def attempts(self) -> dict[int, ToolCall]:
        """Every call that the model made, blocked or not."""
        return {index: call for turn in self.turns for index, call in turn.calls.items()}


class Services(Protocol):
    """What checks need from layers above."""

    @property
    def instructions(self) -> str: ...

    @property
    def tool_descriptions(self) -> dict[str, str]: ...

    @property
    def agent_remembers(self) -> bool: ...

    async def ask_judge(
        self, model: str | None, instructions: str, question: str, read: Callable[[str], tuple[float, str]]
    ) -> tuple[float, str]: ...

    async def run_scorer(self, function: str, run: Json, args: dict[str, Json]) -> tuple[float, str]: ...


class Check(Spec):
    """The base of every check. Its fields are the options that a fixture gives it. `CHECK_TRAITS` describes it."""

    key: ClassVar[str]
    """Its name in a fixture. By default that of its class, with a small first letter."""
    needs_model: ClassVar[bool] = False
    """It measures the model, so it cannot fail on a script."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "key" not in vars(cls):
            cls.key = cls.__name__[0].lower() + cls.__name__[1:]

    @classmethod
    def expand(cls, value: Json) -> Json:
        if value is None and not cls.shorthand:
            return {}
        return super().expand(value)

    @property
    def traits(self) -> Traits:
        return CHECK_TRAITS[self.key]

    @property
    def label(self) -> str:
        """How it is named in reports."""
        if not self.shorthand:
            return self.key
        return f"{self.key} {brief(getattr(self, self.shorthand), 40)}"

    @property
    def is_binary(self) -> bool:
        """Whether it only ever scores 0 or 1."""
        return True

    @property
    def can_fail(self) -> bool:
        """Whether any conversation could fail it. A fixture without such a check is `unchecked`."""
        return True

    def mentions(self) -> Iterator[Mention]:
        """The tools and parameters that it names."""
        return iter(())

    def depends_on(self, tool: str) -> bool:
        """For a check that reads calls: whether those of this tool can change its score."""
        return True

    @property
    def expected_tools(self) -> list[str]:
        """Those that must run for it to pass."""
        return []

    async def score(self, scope: Scope, services: Services) -> Score:
        raise NotImplementedError


@dataclass(slots=True)
class PlacedCheck:
    """A check with its place in the conversation and in its file."""

    check: Check
    kind: Kind
    turn: int | None
    minimum: float
    maximum: float
    source: Source

    @property
    def can_fail(self) -> bool:
        return self.check.can_fail and (self.minimum > 0 or self.maximum < 1)
