"""How suite.yaml and model configs are written."""

import re
from typing import Self

from pydantic import Field, model_validator

from studio.domain.agent_spec import AgentKeys, AgentSpec, ModelList
from studio.domain.events import SCRIPTED
from studio.domain.fields import (
    Data,
    FileSpec,
    Fraction,
    Named,
    Positive,
    Words,
)
from studio.domain.problems import Invalid
from studio.domain.values import Json
from studio.domain.variants import DEFAULT
from studio.loading.fixture_spec import Evaluated


class ModelConfig(FileSpec):
    """What `modelConfig` names: the models to try, and their options."""

    model: ModelList
    default_options: Named[Data]

    @classmethod
    def expand(cls, value: Json) -> Json:
        return super().expand(value) if isinstance(value, dict) else {"model": value}


# A whole suite.yaml.
class SuiteSpec(Evaluated):
    agent: AgentSpec
    variants: Named[AgentKeys] = Field(description="Other agents for --variant. Each replaces keys of `agent`.")
    max_steps: Positive | None = Field(None, description="Model calls per turn; 10 by default.")
    passing_threshold: Fraction = Field(0.7, description="For scorers without a threshold of their own.")
    response_patcher: Words | None = Field(None, description="module:name or FILE#EXPORT of (tool_name, response).")
    resources: Named[Words] = Field(description="For each user, a file of what the agent already remembers.")

    @model_validator(mode="after")
    def _usable_variant_names(self) -> Self:
        for name in self.variants:
            if name in (DEFAULT, SCRIPTED):
                raise Invalid(f"`{name}` has a meaning of its own for --variant. Pick another name", "variants", name)
            if not re.fullmatch(r"\w[\w.-]{0,59}", name):
                raise Invalid("a variant's name is up to 60 letters, digits, `_`, `.` and `-`", "variants", name)
        return self
