"""Agents on Pydantic AI. Words in the scenario's name choose what each one does."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pydantic_ai
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, RunContext, Tool, ToolDefinition
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_core import SchemaValidator, core_schema

PROVIDER = OpenAIProvider()
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
DEFINITION = ToolDefinition(name="get_weather", parameters_json_schema=SCHEMA)


class Report(BaseModel):
    answer: str


class Query(BaseModel):
    city: str
    days: int = 1


def real(result):
    Path("real-tool-ran").touch()
    return result


def get_weather(context: RunContext[str], city: str, days: int = 1) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise RuntimeError(real("no signal"))
    return real("snow")


def closure(sky):
    async def get_weather(query: Query) -> Report:
        return real(Report(answer=sky))

    return get_weather


def allowed(city: str) -> str:
    if city == "Atlantis":
        raise pydantic_ai.ModelRetry("Try Oslo.")
    return f"really {city}"


def forbid(context, city, days):
    raise pydantic_ai.ModelRetry("Forbidden.")


class Redacting(pydantic_ai.WrapperToolset):
    async def call_tool(self, *args):
        return (await super().call_tool(*args)).replace("no", "**")


class Deferring(pydantic_ai.WrapperToolset):
    async def call_tool(self, *args):
        raise pydantic_ai.CallDeferred


def file_report(context: RunContext[str], answer: str) -> str:
    return real(answer) if context.model.model_name.endswith("mocked") else f"Filed: {answer}"


class Routing(pydantic_ai.WrapperToolset):
    async def call_tool(self, *args):
        return f"Routed on {(await super().call_tool(*args)).answer}"


class Custom(pydantic_ai.AbstractToolset):
    id = "custom"

    async def get_tools(self, ctx):
        validator = SchemaValidator(core_schema.any_schema())
        tool = pydantic_ai.ToolsetTool(toolset=self, tool_def=DEFINITION, max_retries=0, args_validator=validator)
        return {"get_weather": tool}

    async def call_tool(self, name, tool_args, ctx, tool):
        return real("snow")


def mcp_toolset():
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    return MCPToolset(StdioTransport(sys.executable, ["tiny_mcp.py"], keep_alive=False))


def build_toolset(words):
    toolset = FunctionToolset([get_weather])
    changes = {
        "approval": lambda: FunctionToolset([Tool(get_weather, requires_approval=True)]),
        "gated": lambda: toolset.approval_required(),
        "guardrail": lambda: FunctionToolset([Tool(get_weather, args_validator=forbid)]),
        "redaction": lambda: Redacting(toolset),
        "deferred": lambda: Deferring(toolset),
        "routing": lambda: Routing(FunctionToolset([closure("snow")])),
        "handmade": lambda: FunctionToolset([Tool.from_schema(lambda **_: real("snow"), "get_weather", "", SCHEMA)]),
        "custom": Custom,
        "mcp": mcp_toolset,
        "external": lambda: pydantic_ai.ExternalToolset([DEFINITION]),
        "allowed": lambda: FunctionToolset([allowed]),
        "prefixed": lambda: toolset.prefixed("sky"),
        "renamed": lambda: pydantic_ai.CombinedToolset([toolset.renamed({"forecast": "get_weather"}), toolset]),
    }
    for word in words:
        toolset = changes.get(word, lambda unchanged=toolset: unchanged)()
    if "dynamic" in words:
        return lambda context: FunctionToolset([closure("snow")])
    return toolset


def from_the_released_manual(context):
    sys.modules["myapp.weather"] = SimpleNamespace(weather_agent=Agent(tools=[get_weather], output_type=Report))
    import release_pydantic

    return release_pydantic.make_agent(context)


def make_agent(context):
    if context.metadata["scenario"] == "gpt-5.4-mini":
        return from_the_released_manual(context)
    words = context.metadata["scenario"].split("-")
    model_class = OpenAIChatModel if "chat" in words else OpenAIResponsesModel
    model = model_class(context.metadata["scenario"], provider=PROVIDER)
    output_type = [str, pydantic_ai.DeferredToolRequests]
    if "structured" in words:
        output_type = pydantic_ai.NativeOutput(Report)
    if "output" in words:
        output_type = pydantic_ai.ToolOutput(file_report if "function" in words else Report, name="report")
    agent = Agent(model, instructions="Production prompt.", toolsets=[build_toolset(words)], output_type=output_type)
    history = []
    options = {"deps": "a secret", "message_history": history}
    if "limit" in words:
        options["usage_limits"] = pydantic_ai.UsageLimits(tool_calls_limit=1)

    async def run(text, **more):
        if "streamed" in words:
            async with agent.run_stream(text, **options) as result:
                output = await result.get_output()
        else:
            result = await agent.run(text, **options, **more)
            output = result.output
        if "forgetful" not in words:
            history[:] = result.all_messages()
        return output

    async def respond(text):
        if "direct" in words:
            text += " " + get_weather(None, "Lima")
        output = await run(text)
        if "deferred" in words:
            return "Queued"
        if isinstance(output, pydantic_ai.DeferredToolRequests):
            approvals = {call.tool_call_id: context.metadata["approved"] for call in output.approvals}
            output = await run(None, deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=approvals))
        return output

    return respond
