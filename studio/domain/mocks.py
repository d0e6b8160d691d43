"""What answers a tool call in place of the real tool."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from studio.domain.conditions import Condition
from studio.domain.events import ToolCall
from studio.domain.fields import Data, Flag, Named, Spec, Text, Words
from studio.domain.messages import Attachment
from studio.domain.problems import Invalid
from studio.domain.results import MockOutline
from studio.domain.templates import arguments_in
from studio.domain.values import Json, as_text

OUTCOME_KEYS = {"response", "responses", "error", "template"}
_CLASS = re.compile(r"([\w.]+:|.+#)?[\w.]+")


# One entry of a mock's `patterns`: the calls that it matches, and what it answers.
class Pattern(Spec):
    when: Named[Condition] = Field(description="A condition for each argument, by name or dotted path. All must hold.")
    closest_to: Named[Text] = Field(description="Of the matching patterns, the most similar to the argument answers.")
    response: Data = Field(None, description="What the tool returns. {$error: TEXT} makes the call fail.")
    responses: Annotated[list[Data], Field(min_length=1)] = Field(
        default_factory=list, description="One response for each call in turn. Later calls get `default`."
    )
    template: Data = Field(None, description="A response whose strings may hold ${args.NAME}.")
    error: Words | None = Field(None, description="The call fails with this message.")
    label: Words | None = Field(None, description="The pattern's name in reports.")
    once: Flag = Field(False, description="It answers one call. Later calls get `default`.")
    repeat_last: Flag = Field(False, description="The last of `responses` answers all later calls.")

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        given = OUTCOME_KEYS & self.model_fields_set
        if len(given) != 1 or (given == {"error"} and self.error is None):
            raise Invalid("a pattern needs exactly one of `response`, `responses`, `template` and `error`")
        if given == {"template"}:
            if self.template is None:
                raise Invalid("`template` is empty", "template")
            list(arguments_in(self.template))
        if self.once and len(self.responses) > 1:
            raise Invalid("`once` would leave all but the first of `responses` unused", "once")
        if self.repeat_last and (self.once or not self.responses):
            raise Invalid("`repeatLast` goes with `responses`, and not with `once`", "repeatLast")
        if self.label in ("default", "static", "capped"):
            raise Invalid(f"reports use `{self.label}` for something else; choose another label", "label")
        return self

    @property
    def uses(self) -> int | None:
        """How many calls it answers before it is spent."""
        if self.once:
            return 1
        if self.repeat_last:
            return None
        return len(self.responses) or None


class Raised(NamedTuple):
    message: str
    type: str | None = None
    """The user's own exception class, as `module:name`."""


def error_in(response: Json) -> Raised | None:
    """For a response that is written as `{$error: TEXT}` or `{$error: {type, message}}`. Raises Invalid."""
    if not isinstance(response, dict) or "$error" not in response:
        return None
    error = response["$error"]
    if len(response) > 1:
        raise Invalid("`$error` stands in place of a response, so it can have no key beside it", "$error")
    if not isinstance(error, dict) or "type" not in error:
        return Raised(as_text(error))
    if not error.keys() <= {"type", "message"} or not _CLASS.fullmatch(str(error["type"])):
        raise Invalid('expected `{type: "module:Class", message: TEXT}`. Put any other data in quotes', "$error")
    return Raised(as_text(error.get("message", "")), error["type"])


def response_of(call: ToolCall) -> Json:
    """What a mock would have to hold to answer as this call was answered."""
    if call.error is None:
        return call.result
    if call.error_type is None:
        return {"$error": call.error}
    message = call.error.removeprefix(f"{re.split('[:.]', call.error_type)[-1]}: ")
    return {"$error": {"type": call.error_type, "message": message}}


class Mock:
    """Any of the three forms. A static mock has no patterns, and its response is `default`."""

    __slots__ = ("cap", "default", "form", "patterns")

    def __init__(
        self, form: Literal["static", "capped", "patterns"], default: Json, patterns: list[Pattern], cap: int | None
    ) -> None:
        self.form = form
        self.default = default
        self.patterns = patterns
        self.cap = cap

    def __repr__(self) -> str:
        return repr((self.form, self.default, self.patterns, self.cap))


@dataclass(slots=True)
class PlacedMock:
    """A mock with the outline that says where it is written."""

    mock: Mock
    outline: MockOutline
    files: dict[str, Attachment] = field(default_factory=dict)
    """The images and documents that its responses name, by path."""


def with_files(response: Json, stand_in: Callable[[str], Json]) -> Json:
    """A copy of a response, with what `stand_in` gives for the path in place of each `{$file: PATH}`."""
    if isinstance(response, list):
        return [with_files(item, stand_in) for item in response]
    if not isinstance(response, dict):
        return response
    if response.keys() == {"$file"}:
        return stand_in(str(response["$file"]))
    return {key: with_files(value, stand_in) for key, value in response.items()}
