"""Agents on the Anthropic SDK's tool runner, one for each scenario."""

import sys
from pathlib import Path

from anthropic import Anthropic, AsyncAnthropic, beta_async_tool, beta_tool
from anthropic.lib.tools import BetaFunctionTool, ToolError


def mark():
    Path("real-tool-ran").touch()


def pay(amount: int) -> str:
    """Refunds."""
    mark()
    return '{"paid": true}'


pay_back = beta_tool(pay, name="refund")


@beta_tool
def cancel() -> str:
    """Cancels."""
    mark()
    raise ToolError("too late")


@beta_async_tool
async def track() -> str:
    """Tracks."""
    mark()
    return "depot"


class OwnWayIn(BetaFunctionTool):
    def call(self, input):
        return "never declared"


def make(context):
    scenario = context.metadata["scenario"]

    def start(client, tools, text, **options):
        messages = [{"role": "user", "content": text}]
        return client.beta.messages.tool_runner(
            model=scenario, max_tokens=99, tools=tools, messages=messages, **options
        )

    def respond(text):
        if scenario == "plain":
            return pay(3)
        if scenario == "direct":
            return pay_back(1) + pay_back.call({"amount": 2})
        tools = [pay_back, cancel, OwnWayIn(lambda: "", name="own_way_in")]
        runner = start(Anthropic(), tools, text, max_iterations=context.metadata.get("limit", 9))
        for message in runner:
            if message.stop_reason == "tool_use" and not context.metadata.get("approved", True):
                return "Not allowed"
            if scenario == "stop":
                return runner.generate_tool_call_response()["content"][0]["content"]
        return getattr(message.content[0], "text", "Out of steps")

    async def respond_async(text):
        runner = start(AsyncAnthropic(), [track], text, stream=scenario == "streaming")
        return (await runner.until_done()).content[0].text

    async def respond_with_mcp(text):
        from anthropic.lib.tools.mcp import async_mcp_tool
        from mcp import ClientSession, StdioServerParameters
        from mcp.client.stdio import stdio_client

        server = StdioServerParameters(command=sys.executable, args=["shop_server.py"])
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            tools = [async_mcp_tool(tool, session) for tool in (await session.list_tools()).tools]
            return (await start(AsyncAnthropic(), tools, text).until_done()).content[0].text

    return {"async": respond_async, "streaming": respond_async, "mcp": respond_with_mcp}.get(scenario, respond)
