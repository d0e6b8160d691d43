"""Agents on Google's ADK, one for each scenario."""

import functools
import sys
from pathlib import Path

from google.adk import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.labs.openai import OpenAILlm
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, BaseTool, FunctionTool, ToolContext
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters
from pydantic import BaseModel


def mark():
    Path("real-tool-ran").touch()


class Order(BaseModel):
    status: str


def refund(amount: int, tool_context: ToolContext) -> dict:
    """Refunds."""
    mark()
    return {"paid": "ann@example.com"}


async def cancel() -> str:
    """Cancels."""
    mark()
    raise RuntimeError("too late")


async def track():
    """Reports as it goes."""
    mark()
    yield {"at": "depot"}


def harmless(amount: int) -> int:
    """Doubles."""
    return amount * 2


class Stock(BaseTool):
    def _get_declaration(self):
        return types.FunctionDeclaration(name=self.name, description=self.description)

    async def run_async(self, *, args, tool_context):
        mark()
        return {"left": 3}


class OwnWayIn(FunctionTool):
    async def run_async(self, *, args, tool_context):
        mark()


def guardrail(tool, args, tool_context):
    return {"error": "Too much"} if args["amount"] > 100 else None


def limit(tool, args, tool_context):
    tool_context.state["calls"] = tool_context.state.get("calls", 0) + 1
    return {"error": "Enough"} if tool_context.state["calls"] > 1 else None


def stop(tool, args, tool_context, tool_response):
    tool_context.actions.skip_summarization = True


def route(tool, args, tool_context, tool_response):
    if "paid" in tool_response:
        tool_context.actions.transfer_to_agent = "billing"


def settings(scenario, model):
    billing = Agent(name="billing", model=model, tools=[refund])
    confirmed = {"tools": [FunctionTool(refund, require_confirmation=lambda amount, tool_context: amount > 5)]}
    server = StdioServerParameters(command=sys.executable, args=["shop_server.py"])
    shop = McpToolset(
        connection_params=StdioConnectionParams(server_params=server, timeout=60), tool_name_prefix="shop"
    )
    return {
        "granted": confirmed,
        "denied": confirmed,
        "guardrail": {"before_tool_callback": guardrail},
        "queued": {"tools": [functools.wraps(refund)(lambda **_: "Sent to a queue")]},
        "calls_the_function": {"before_tool_callback": lambda tool, args, tool_context: refund(8, tool_context)},
        "limit": {"before_tool_callback": limit},
        "stop": {"after_tool_callback": stop},
        "redaction": {"after_tool_callback": lambda tool_response, **_: dict.fromkeys(tool_response, "hidden")},
        "routing": {"after_tool_callback": route, "sub_agents": [billing]},
        "forgets": {"include_contents": "none"},
        "handled_error": {"on_tool_error_callback": lambda error, **_: {"failed": str(error)}},
        "structured": {"output_schema": Order},
        "hand_off": {"sub_agents": [billing]},
        "expert": {"tools": [AgentTool(billing)]},
        "mocked_expert": {"tools": [AgentTool(billing)]},
        "own_way_in": {"tools": [OwnWayIn(refund)]},
        "same_name": {"tools": [shop, OwnWayIn(cancel)]},
        "mcp": {"tools": [shop]},
    }.get(scenario.removeprefix("ban_"), {})


async def make(context):
    scenario = context.metadata["scenario"]
    model = Gemini(model=scenario) if context.metadata.get("gemini") else OpenAILlm(model=scenario)
    tools = [refund, cancel, track, harmless, Stock(name="stock", description="Counts.")]
    runner = InMemoryRunner(Agent(name="front", model=model, **{"tools": tools} | settings(scenario, model)))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ann")
    config = RunConfig(streaming_mode=StreamingMode.SSE if scenario == "streaming" else StreamingMode.NONE)

    async def send(part):
        message = types.Content(role="user", parts=[part])
        run = runner.run_async(user_id="ann", session_id=session.id, new_message=message, run_config=config)
        return [part async for event in run if event.content for part in event.content.parts if part.text != ""]

    async def respond(text):
        parts = await send(types.Part(text=text))
        for call in [part.function_call for part in parts if part.function_call]:
            if call.name == "adk_request_confirmation":
                answer = {"confirmed": context.metadata["approved"]}
                response = types.FunctionResponse(id=call.id, name=call.name, response=answer)
                parts = await send(types.Part(function_response=response))
        return parts[-1].text or parts[-1].function_response.response

    return respond
