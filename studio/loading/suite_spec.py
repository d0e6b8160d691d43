"""How suite.yaml and model configs are written."""

from pydantic import Field

from studio.domain.agent_spec import AgentSpec, ModelList
from studio.domain.fields import (
    Data,
    FileSpec,
    Fraction,
    Named,
    Positive,
    Words,
)
from studio.domain.values import Json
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
    max_steps: Positive | None = Field(None, description="Model calls per turn; 10 by default.")
    passing_threshold: Fraction = Field(0.7, description="For scorers without a threshold of their own.")
    response_patcher: Words | None = Field(None, description="module:name of (tool_name, response) -> response.")
    resources: Named[Words] = Field(description="For each user, a file of what the agent already remembers.")
