"""Requests and replies in a form that every wire format can be read into and written from."""

from dataclasses import dataclass, field

from studio.domain.events import Finish
from studio.domain.messages import Message
from studio.domain.suite import Tool
from studio.domain.values import Json, dumps

OUTPUT = "output schema"
"""The field that holds the output's schema, in any API."""
NO_PARAMETERS: dict[str, Json] = {"type": "object", "properties": {}}


def tool_field(index: int) -> str:
    return f"tools.{index}"


class BadReply(ValueError):
    """A provider answered 200 with something that is not a reply."""

    def __init__(self, message: str, status: Json = None) -> None:
        super().__init__(message)
        self.status = status
        """The status that an error in the body names for itself."""


@dataclass(slots=True)
class Reply:
    message: Message
    finish: Finish = "reply"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its prompt cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that it wrote to that cache."""
    long_cache_write_tokens: int = 0
    """The part of those that it keeps for an hour, at a higher price."""
    service_tier: str | None = None
    finish_reason: str = ""
    """For a reply that is not whole: why, in the provider's words."""
    billed: float | None = None
    """What the provider says that it cost, in US dollars."""
    has_other_charges: bool = False
    """It is billed for more than tokens of text, such as for a web search."""


@dataclass(slots=True)
class ToolOffer:
    """A function that the model may call."""

    name: str
    description: str
    parameters: Json
    strict: bool = False

    @classmethod
    def read(cls, name: str, description: Json, parameters: Json, strict: Json = False) -> "ToolOffer":
        """From a declaration in any API, which needs no more than a name."""
        return cls(name, description or "", parameters or NO_PARAMETERS, bool(strict))

    @classmethod
    def of(cls, tool: Tool) -> "ToolOffer":
        parameters = tool.input_schema.document if tool.input_schema else NO_PARAMETERS
        return cls(tool.name, tool.description, parameters, tool.strict)


@dataclass(slots=True)
class OutputFormat:
    """The JSON Schema that the model's answer must fit."""

    schema: Json
    name: str = "output"
    strict: bool = False


def ask_for_format(output: OutputFormat) -> str:
    schema = dumps(output.schema)
    return f"Give your final answer as JSON alone, with no other text. It must fit this JSON Schema:\n{schema}"


@dataclass(slots=True)
class Prompt:
    """What a request tells the model beside its history."""

    instructions: str = ""
    tools: list[ToolOffer] = field(default_factory=list)
    output: OutputFormat | None = None


@dataclass(slots=True)
class AgentRequest:
    """A request that an agent's own code sent to the gateway."""

    prompt: Prompt
    messages: list[Message]
    options: dict[str, Json]
    """Its other fields, named so that `wire_options` can put them into another API."""
    hosted_tools: list[str]
    """The types of its tools that are not functions. The provider runs those, or they bypass the mocks."""
    untranslatable: list[str] = field(default_factory=list)
    """What else it holds that only its own API has, such as a tool search."""


def token_count(value: Json) -> int | None:
    return value if type(value) is int and value >= 0 else None
