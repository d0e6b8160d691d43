"""An MCP server, for version 1 or 2 of the SDK. `harmless` leaves no mark, and is for `passthrough`."""

from pathlib import Path

from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("shop")


class Order(BaseModel):
    status: str


@server.tool()
def stock(item: str) -> str:
    Path("real-tool-ran").touch()
    return "plenty"


@server.tool()
def order(number: int) -> Order:
    Path("real-tool-ran").touch()
    return Order(status="sent")


@server.tool()
def sizes() -> list[int]:
    Path("real-tool-ran").touch()
    return [8, 9]


@server.tool()
def cancel() -> CallToolResult:
    Path("real-tool-ran").touch()
    return CallToolResult(content=[TextContent(type="text", text="too late")], isError=True)


@server.tool()
def harmless(divisor: int) -> int:
    return 8 // divisor


if __name__ == "__main__":
    server.run()
