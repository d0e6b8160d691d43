"""How a suite describes its agent."""

import re
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from studio.domain.events import MAX_REPEATS
from studio.domain.fields import (
    Count,
    Data,
    Flag,
    Items,
    Moment,
    Named,
    Positive,
    Seconds,
    Spec,
    Text,
    Words,
)
from studio.domain.problems import Invalid
from studio.domain.values import Json

_SCHEMA = "Inline JSON Schema, a .json or .yaml file, module:PydanticModel, or FILE#EXPORT."


_OWN_AGENT_KEYS = ("provider", "watch", "passthrough", "allow", "timeout", "now")


CODE_KEYS = ("target", "command", "factory")
"""Each names an agent of the user's own."""


_BUILT_IN_KEYS = ("instructions", "model", "model_config_ref", "default_options")


_HOST = r"\*|(\*\.)?[\w-]+(\.[\w-]+)*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]+|(localhost|127\.0\.0\.1):\d+"


def _host(name: str) -> str:
    if not re.fullmatch(_HOST, name.lower()):
        raise Invalid("`allow` lists hosts, such as search.example.com or *.example.com, with no scheme, port or path")
    return name


class ModelEntry(Spec):
    shorthand: ClassVar = "model"

    model: Words = Field(description="provider:name, or scripted.")
    max_retries: Count = Field(
        2, description="How often a failed request is sent again before the next model is tried."
    )
    id: Text = Field("", description="A name of your own for this entry.")
    enabled: Flag = Field(True, description="With false, this model is left out.")
    model_settings: Named[Data] = Field(description="Options for this model alone, such as temperature.")
    provider_options: Named[Data] = Field(description="Options for this model alone, by provider.")


ModelList = Annotated[
    list[ModelEntry],
    Field(min_length=1),
    BeforeValidator(
        lambda value: value if isinstance(value, list) else [value],
        json_schema_input_type=ModelEntry | list[ModelEntry],
    ),
]


class ToolSpec(Spec):
    description: Text = Field("", description="What the model is told of the tool.")
    input_schema: Data = Field(None, description=_SCHEMA)
    output_schema: Data = Field(None, description=_SCHEMA)
    function: Words | None = Field(None, description="The function that a mock replaces: module:name or FILE#EXPORT.")
    strict: Flag = Field(False, description="The provider makes the arguments fit `inputSchema`.")
    read_only: Flag = Field(False, description="It changes nothing, so `madeCalls` allows further calls of it.")
    gated: Flag = Field(False, description="Your app may block its calls, which `didNotCall` then ignores.")
    max_executions: Count | None = Field(None, description="Calls in a conversation past this many get an error.")
    max_repeats: Positive = Field(MAX_REPEATS, description="How often the loop guard allows the same call in a turn.")

    @classmethod
    def expand(cls, value: Json) -> Json:
        return {} if value is None else value


def _tools_or_file(value: Json, read_tools: ValidatorFunctionWrapHandler) -> Json:
    return value if isinstance(value, str) and value else read_tools(value)


if TYPE_CHECKING:
    ToolsOrFile = dict[str, ToolSpec] | str
else:  # A union would put the name of its member into the path of each error.
    ToolsOrFile = Annotated[
        Named[ToolSpec],
        WrapValidator(_tools_or_file, json_schema_input_type=dict[str, ToolSpec] | str | None),
        WrapSerializer(_tools_or_file),
    ]


# What a variant may replace.
class AgentKeys(Spec):
    instructions: Words | None = Field(None, description="The instruction file, relative to the project root.")
    model: ModelList | None = Field(None, description="provider:name, scripted, or a list with fallbacks.")
    model_config_ref: Words | None = Field(
        None, alias="modelConfig", description="Models and options to import: a file, module:name or FILE#EXPORT."
    )
    default_options: dict[str, Data] | None = Field(None, description="Options for the model, such as temperature.")
    memory: Flag = Field(False, description="Whether a turn sees the turns before it.")
    structured_output: Data = Field(None, description=_SCHEMA)
    tools: ToolsOrFile = Field(description="The tools by name, or a JSON file that lists them.")
    target: Words | None = Field(None, description="Your own agent, as module:name or FILE#EXPORT.")
    command: Annotated[list[Words], Field(min_length=1)] | None = Field(
        None, description="The program and arguments of an agent in any language."
    )
    factory: Words | None = Field(None, description="A Python function that makes your own agent, as module:name.")
    provider: Words | None = Field(None, description="Where its requests go. By default, to each API's vendor.")
    now: Moment | None = Field(None, description="The time on the agent's clock.")
    watch: Items[Words] = Field(description="Globs of further files that cause a rerun.")
    passthrough: Items[Words] = Field(description="The tools whose real body runs.")
    allow: Items[Annotated[Words, AfterValidator(_host)]] = Field(
        description="The hosts off this machine that the agent may reach."
    )
    reuse_process: Flag = Field(False, description="A Python agent's process serves many conversations in turn.")
    timeout: Seconds = Field(120, description="Seconds that the agent's own code may take between model calls.")


class AgentSpec(AgentKeys):
    @property
    def written_tools(self) -> dict[str, ToolSpec]:
        """Empty where `tools` names a file."""
        return {} if isinstance(self.tools, str) else self.tools

    @property
    def code_key(self) -> str:
        """The key that names the agent's own code. Empty for the built-in agent."""
        return next((key for key in CODE_KEYS if getattr(self, key)), "")

    @property
    def is_own(self) -> bool:
        return bool(self.code_key)

    @property
    def reference(self) -> str | None:
        """Its `target` or `factory`, in either language."""
        return self.target or self.factory

    @property
    def python_name(self) -> str | None:
        """The `module:name` of an agent that runs in a Python host."""
        return self.factory or (None if "#" in (self.target or "") else self.target)

    @model_validator(mode="after")
    def _one_kind_of_agent(self) -> Self:
        given = [key for key in CODE_KEYS if getattr(self, key)]
        if len(given) > 1:
            raise Invalid(f"an agent has `{given[0]}` or `{given[1]}`, not both", given[1])
        for field in _BUILT_IN_KEYS if self.is_own else _OWN_AGENT_KEYS:
            if field in self.model_fields_set:
                key = type(self).model_fields[field].alias or field
                why = "the agent's own code sets that" if self.is_own else "it needs `target`, `factory` or `command`"
                raise Invalid(f"`{key}` has no effect here: {why}", key)
        if self.reuse_process and not self.python_name:
            raise Invalid("`reuseProcess` has no effect here: it needs an agent in Python", "reuseProcess")
        for name, tool in self.written_tools.items():
            if tool.function and not self.reference:
                message = "`function` names a function of a `target` or `factory` agent"
                raise Invalid(message, "tools", name, "function")
            if tool.gated and not self.is_own:
                raise Invalid("`gated` has no effect here: only an agent's own code has gates", "tools", name, "gated")
            if tool.strict and self.is_own:
                raise Invalid("`strict` has no effect here: the agent's own code sets that", "tools", name, "strict")
        if not self.is_own and not self.instructions:
            raise Invalid("`instructions` is missing: it names the agent's instruction file")
        if self.model and self.model_config_ref:
            raise Invalid("an agent has `model` or `modelConfig`, not both", "modelConfig")
        return self
