"""How users write mocks, fixtures, suite.yaml and model configs."""

import re
from difflib import get_close_matches
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator

from studio.checks.registry import Gate, Scorer
from studio.domain import limits
from studio.domain.agent_spec import AgentKeys, AgentSpec, ModelList
from studio.domain.case_ids import DEFAULT_VARIANT
from studio.domain.events import SCRIPTED
from studio.domain.fields import (
    Count,
    Data,
    FileSpec,
    Flag,
    Fraction,
    Items,
    Moment,
    Named,
    Positive,
    Spec,
    Text,
    Words,
)
from studio.domain.mocks import OUTCOME_KEYS, Mock, Pattern
from studio.domain.problems import Invalid, WrongType
from studio.domain.scalars import plain
from studio.domain.script import ScriptedReply
from studio.domain.values import Json, brief

_TELLING_KEYS = OUTCOME_KEYS - {"template"}  # Plain data often has a `template`.

_FILES = "Images and PDFs that go with the input, by path from the project root."
_CAP = "Calls in a conversation past this many get an error."
_APPROVE = "The answer to a `target`'s requests for approval. Without it, the turn ends at the request."


# A mock that answers by the call's arguments.
class PatternMock(Spec):
    patterns: Items[Pattern] = Field(description="The first whose conditions all hold answers the call.")
    default: Data = Field(description="The response to a call that no pattern answers.")
    max_executions: Count | None = Field(None, description=_CAP)


# A mock with one response, which it gives only so many times.
class CappedMock(Spec):
    response: Data = Field(description="What the tool returns.")
    max_executions: Count = Field(description=_CAP)


def _lists_patterns(value: Json, is_placed_as_patterns: bool) -> bool:
    """Data may have a `when` of its own, such as a date, so it takes a second sign."""
    if not isinstance(value, list):
        return False
    for entry in value:
        if isinstance(entry, dict):
            has_outcome = not _TELLING_KEYS.isdisjoint(entry)
            signs = ["when" in entry, has_outcome, is_placed_as_patterns]
            if signs.count(True) >= 2:
                return True
    return False


def _refuse_near_miss(value: Json) -> None:
    """Raises Invalid for a static response that was probably meant as a pattern mock or a capped one."""
    if _lists_patterns(value, is_placed_as_patterns=False):
        raise Invalid("this list of patterns needs to be under `patterns`, with a `default` beside it")
    if not isinstance(value, dict):
        return
    for key, child in value.items():
        if not isinstance(child, list):
            continue
        is_placed_as_patterns = "default" in value or bool(get_close_matches(key, ["patterns"]))
        if _lists_patterns(child, is_placed_as_patterns):
            if key != "patterns":
                raise Invalid(f"unknown key `{key}`. Did you mean `patterns`?", key)
            near = get_close_matches("default", value, n=1)
            hint = f". Did you mean `default` for `{near[0]}`?" if near else ""
            raise Invalid(f"a mock with `patterns` needs a `default`, for calls that match none{hint}", *near)
    if "maxExecutions" in value:
        raise Invalid("`maxExecutions` is among the data. Write `{response: DATA, maxExecutions: N}`", "maxExecutions")
    if "response" in value and len(value) == 2:
        near = get_close_matches("maxExecutions", value, n=1, cutoff=0.8)
        if near:
            raise Invalid(f"unknown key `{near[0]}`. Did you mean `maxExecutions`?", near[0])
    is_lone_pattern = isinstance(value.get("when"), dict) and not _TELLING_KEYS.isdisjoint(value)
    has_patterns_as_mapping = isinstance(value.get("patterns"), dict) and "default" in value
    if is_lone_pattern or has_patterns_as_mapping:
        raise Invalid("patterns go in a list under `patterns`, with a `default` beside it")


def _read_mock(value: Json) -> Mock:
    """Tells the three forms of mock apart by their keys."""
    if isinstance(value, dict):
        if "default" in value and "patterns" in value and isinstance(value["patterns"], list | None):
            mock = PatternMock.model_validate(value)
            return Mock("patterns", mock.default, mock.patterns, mock.max_executions)
        if value.keys() == {"response", "maxExecutions"}:
            capped = CappedMock.model_validate(value)
            return Mock("capped", capped.response, [], capped.max_executions)
    try:
        _refuse_near_miss(value)
    except Invalid as near_miss:
        raise Invalid(
            f"{near_miss} (If this is data, write `{{patterns: [], default: DATA}}`.)", *near_miss.path
        ) from None
    return Mock("static", plain(value), [], None)


WrittenMock = Annotated[Mock, PlainValidator(_read_mock), WithJsonSchema({"x-ref": "Mock"})]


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
    persona: Words | None = Field(None, description="How the user talks and behaves.")
    max_turns: Annotated[Positive, Field(le=limits.SIMULATED_TURNS)] = Field(
        10, description="The most turns that the conversation may take."
    )
    model: Words | None = Field(None, description="By default, `simulator` in studio.yaml.")


class Checked(Spec):
    """Anything that can hold checks: a suite, a fixture or a turn."""

    gates: Items[Gate] = Field(description="Checks that must score 1.")
    scorers: Items[Scorer] = Field(description="Checks that must reach a threshold.")


class Evaluated(Checked, FileSpec):
    """What suites and fixtures share."""

    description: Text = Field("", description="What it tests, for its readers.")
    mock_tools: Named[WrittenMock] = Field(description="What each tool answers. Real tools never run.")
    environment: EnvironmentSpec | None = Field(
        None, description="Code that answers tools without a mock, and keeps state."
    )
    trials: Annotated[Positive, Field(le=limits.TRIALS)] | None = Field(
        None, description="How many times a fixture is run."
    )
    pass_rate: Annotated[Fraction, Field(gt=0)] | None = Field(None, description="The share of trials that must pass.")


# One message of the user's, with the checks on the agent's answer to it.
class TurnSpec(Checked):
    system: Words | None = Field(None, description="A system message that comes before this input.")
    input: Words = Field("", description="The user's message.")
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

    max_steps: Positive | None = Field(None, description="Model calls per turn, in place of the suite's.")
    model_tier: Words | None = Field(
        None, description="One of the `tiers` in studio.yaml, whose model runs the fixture."
    )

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
    resource: Words = Field(description="The user's id. The suite's `resources` may have a file for it.")


# A whole fixture file.
class FixtureSpec(Evaluated):
    cases: Words | list[dict[str, Data]] | None = Field(None, description="A table, whose rows fill each {{name}}.")
    tags: Items[Words] = Field(description="Names that --tag selects it by.")
    skip: Reason | None = Field(None, description="Why the fixture is listed but not run.")
    metadata: Metadata | None = Field(None, description="`maxSteps`, `modelTier` and any keys of your own.")
    memory: Memory | None = Field(None, description="Names the user whom the agent remembers.")
    now: Moment | None = Field(None, description="The time on the clock of the agent's own code.")
    variables: Named[Text] = Field(description="Text for each {{name}} in the agent's instructions.")
    history: History | None = Field(None, description="Earlier messages, or `script` to test each turn on its own.")
    input: Words | None = Field(None, description="The user's one message.")
    files: Items[Words] = Field(description=_FILES)
    inputs: Annotated[list[Words], Field(min_length=1)] | None = Field(
        None, description="The user's messages, one for each turn."
    )
    turns: Annotated[list[TurnSpec], Field(min_length=1)] | None = Field(
        None, description="The user's messages, each with checks of its own."
    )
    user: UserSpec | None = Field(None, description="Has a model play the user.")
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


class ModelConfig(FileSpec):
    """What `modelConfig` names: the models to try, and their options."""

    model: ModelList
    default_options: Named[Data]

    @classmethod
    def expand(cls, value: Json) -> Json:
        return super().expand(value) if isinstance(value, dict) else {"model": value}


# A whole suite.yaml.
class SuiteSpec(Evaluated):
    agent: AgentSpec = Field(description="The agent that the suite's fixtures test.")
    variants: Named[AgentKeys] = Field(description="Other agents for --variant. Each replaces keys of `agent`.")
    max_steps: Positive | None = Field(None, description="Model calls per turn; 10 by default.")
    passing_threshold: Fraction = Field(0.7, description="For scorers without a threshold of their own.")
    response_patcher: Words | None = Field(
        None, description="A function of (tool_name, response) that amends each mock: module:name or FILE#EXPORT."
    )
    resources: Named[Words] = Field(description="For each user, a file of what the agent already remembers.")

    @model_validator(mode="after")
    def _usable_variant_names(self) -> Self:
        for name in self.variants:
            if name in (DEFAULT_VARIANT, SCRIPTED):
                raise Invalid(f"`{name}` has a meaning of its own for --variant. Pick another name", "variants", name)
            if not re.fullmatch(r"\w[\w.-]{0,59}", name):
                raise Invalid("a variant's name is up to 60 letters, digits, `_`, `.` and `-`", "variants", name)
        return self
