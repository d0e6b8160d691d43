"""Marks the output tools that `create_agent` makes for a ToolStrategy."""

from typing import Any

from langchain.agents import structured_output

from studio.agents.host.adapters.langchain.kinds import OutputTool
from studio.agents.host.adapters.seams import require_use


def install() -> None:
    module: Any = structured_output
    require_use(module.OutputToolBinding.from_schema_spec, "StructuredTool")
    module.StructuredTool = OutputTool
