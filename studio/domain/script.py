"""The replies that a fixture writes out for the scripted model."""

from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from studio.domain.conditions import Condition
from studio.domain.fields import Data, Items, Named, Spec, Text, Words
from studio.domain.problems import Invalid
from studio.domain.scalars import Cell
from studio.domain.values import Json


def _with_row_escaped(value: Json) -> Json:
    return value.in_template if type(value) is Cell else value


Template = Annotated[Text, BeforeValidator(_with_row_escaped)]


# A tool call that the scripted model makes.
class ScriptedCall(Spec):
    shorthand: ClassVar = "name"

    name: Words = Field(description="The tool's name.")
    args: Data = Field(default_factory=dict, description="A mapping, or a string to send as the raw arguments.")


# What the scripted model answers to one request.
class ScriptedReply(Spec):
    text: Text | None = Field(None, description="What the model says.")
    template: Template | None = Field(None, description="Text with ${tool.path} filled from that tool's latest result.")
    tool_calls: Items[ScriptedCall] = Field(description="The calls that it makes. A reply without any closes its turn.")
    when: Named[Condition] = Field(
        description="Conditions on tools' latest results. If one fails, the reply is skipped."
    )
    audience: Words | None = Field(
        None, alias="for", description="Gives this reply to the request whose instructions hold these words."
    )

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.text is not None and self.template is not None:
            raise Invalid("a reply takes `text` or `template`, not both", "template")
        if not self.model_fields_set - {"when", "audience"}:
            raise Invalid("a reply needs `text`, `template` or `toolCalls`")
        return self
