"""Marks the output tools that `create_agent` makes for a ToolStrategy."""

from typing import Any

from langchain.agents import structured_output

from ..seams import require_use
from .kinds import OutputTool


def install() -> None:
    module: Any = structured_output
    require_use(module.OutputToolBinding.from_schema_spec, "StructuredTool")
    module.StructuredTool = OutputTool
