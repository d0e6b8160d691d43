"""How a fixture file is written."""

from difflib import get_close_matches
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from studio.checks.registry import Gate, Scorer
from studio.domain import limits
from studio.domain.fields import Data, FileSpec, Flag, Fraction, Items, Moment, Named, Positive, Spec, Text, Words
from studio.domain.problems import Invalid, WrongType
from studio.domain.scalars import plain
from studio.domain.script import ScriptedReply
from studio.domain.values import Json, brief
from studio.loading.mock_spec import WrittenMock

_FILES = "Images and PDFs that go with the input, by path from the project root."
_APPROVE = "The answer to a `target`'s requests for approval. Without it, the turn ends at the request."


def _as_reason(value: Json) -> Json:
    """`skip: false` would otherwise skip the fixture, for the reason "false"."""
    if isinstance(plain(value), bool) or str(value).lower() in ("yes", "no"):
        raise WrongType("expected the reason in words. To run the fixture, take `skip` out")
    return value


Reason = Annotated[Words, BeforeValidator(_as_reason)]


def _as_history(value: Json) -> Json:
    if value != "script" and not isinstance(value, list):
        raise WrongType(f"expected `script` or a list of messages, found {brief(plain(value))}")
    return plain(value)


History = Annotated[Literal["script"] | list[Json], BeforeValidator(_as_history)]


# Python that answers every tool without a mock, and keeps state.
class EnvironmentSpec(Spec):
    shorthand: ClassVar = "factory"

    factory: Words = Field(description="module:name of what makes an object with call(name, args) and state().")
    args: Named[Data] = Field(description="The factory's keyword arguments.")


# A user that a model plays.
class UserSpec(Spec):
    goal: Words = Field(description="What the user wants, and the facts that they know.")
    persona: Words | None = None
    max_turns: Annotated[Positive, Field(le=limits.SIMULATED_TURNS)] = 10
    model: Words | None = Field(None, description="By default, `simulator` in studio.yaml.")


class Checked(Spec):
    """Anything that can hold checks: a suite, a fixture or a turn."""

    gates: Items[Gate] = Field(description="Checks that must score 1.")
    scorers: Items[Scorer] = Field(description="Checks that must reach a threshold.")


class Evaluated(Checked, FileSpec):
    """What suites and fixtures share."""

    description: Text = ""
    mock_tools: Named[WrittenMock] = Field(description="What each tool answers. Real tools never run.")
    environment: EnvironmentSpec | None = None
    trials: Annotated[Positive, Field(le=limits.TRIALS)] | None = None
    pass_rate: Annotated[Fraction, Field(gt=0)] | None = Field(None, description="The share of trials that must pass.")


# One message of the user's, with the checks on the agent's answer to it.
class TurnSpec(Checked):
    system: Words | None = Field(None, description="A system message that comes before this input.")
    input: Words = ""
    files: Items[Words] = Field(description=_FILES)
    approve: Flag | None = Field(None, description=_APPROVE)

    @model_validator(mode="after")
    def _says_or_answers(self) -> Self:
        if not self.input and (self.approve is None or self.files):
            raise Invalid("`input` is missing")
        return self


# A fixture's `metadata`, which may also hold keys of the user's own.
class Metadata(Spec):
    model_config = ConfigDict(extra="allow")

    max_steps: Positive | None = None
    model_tier: Words | None = None

    def as_written(self) -> dict[str, Json]:
        known = self.model_dump(by_alias=True, exclude_unset=True, include=set(type(self).model_fields))
        return {**known, **plain(self.model_extra or {})}

    def likely_typos(self) -> list[str]:
        """A warning for each of the user's own keys that is nearly a known one."""
        warnings = []
        for key in self.model_extra or ():
            near = get_close_matches(key, self.keys(), n=1, cutoff=0.8)
            if near:
                warnings.append(f"metadata.{key} has no effect. Did you mean `{near[0]}`?")
        return warnings


# Names the user whose remembered facts the agent starts with.
class Memory(Spec):
    resource: Words


# A whole fixture file.
class FixtureSpec(Evaluated):
    cases: Words | list[dict[str, Data]] | None = Field(None, description="A table, whose rows fill each {{name}}.")
    tags: Items[Words]
    skip: Reason | None = Field(None, description="Why the fixture is listed but not run.")
    metadata: Metadata | None = None
    memory: Memory | None = None
    now: Moment | None = Field(None, description="The time on the clock of the agent's own code.")
    variables: Named[Text] = Field(description="Text for each {{name}} in the agent's instructions.")
    history: History | None = Field(None, description="Earlier messages, or `script` to test each turn on its own.")
    input: Words | None = None
    files: Items[Words] = Field(description=_FILES)
    inputs: Annotated[list[Words], Field(min_length=1)] | None = None
    turns: Annotated[list[TurnSpec], Field(min_length=1)] | None = None
    user: UserSpec | None = None
    approve: Flag | None = Field(None, description=_APPROVE)
    script: Items[ScriptedReply] = Field(description="One reply per model call. Read only by the scripted model.")

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        given = [key for key in ("input", "inputs", "turns") if key in self.model_fields_set]
        if self.user and not given and not self.files:
            return self
        if len(given) != 1:
            instead = f", not {' and '.join(given)}" if given else ""
            raise Invalid(f"a fixture needs exactly one of `input`, `inputs` and `turns`{instead}", *given[-1:])
        if getattr(self, given[0]) is None:
            raise Invalid(f"`{given[0]}` is empty", given[0])
        if self.files and not self.input:
            raise Invalid("`files` goes with `input`. With several turns, put it in one of the `turns`", "files")
        if self.turns and not self.turns[0].input:
            raise Invalid("the first turn needs an `input`, since there is no request to answer yet", "turns", 0)
        return self

    @property
    def user_messages(self) -> list[str]:
        if self.input:
            return [self.input]
        if self.inputs:
            return self.inputs
        return [turn.input for turn in self.turns or ()]
