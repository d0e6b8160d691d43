"""Pydantic AI's toolset for MCP servers. The MCP adapter answers its calls, and this gives them the model's names."""

from importlib import import_module
from typing import Any

from . import mcp
from .pydantic_ai import marked, offered_name


def install() -> None:
    toolset_class = import_module("pydantic_ai.mcp").MCPToolset
    get_tools = toolset_class.get_tools
    call_tool = toolset_class.call_tool

    async def get_marked_tools(toolset: Any, ctx: Any) -> Any:
        offered = await get_tools(toolset, ctx)
        return {name: marked(tool) for name, tool in offered.items()}

    async def call_by_name(toolset: Any, name: str, *args: Any, **keywords: Any) -> Any:
        with mcp.called_as(name, offered_name.get() or name):
            return await call_tool(toolset, name, *args, **keywords)

    toolset_class.get_tools = get_marked_tools
    toolset_class.call_tool = call_by_name
