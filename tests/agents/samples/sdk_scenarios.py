"""Agents on the OpenAI Agents SDK. Words in the scenario's name choose what each one does."""

import dataclasses
import functools
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import agents
from agents import Agent, FunctionTool, RunContextWrapper, Runner, function_tool
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from pydantic import BaseModel

CLIENT = AsyncOpenAI()


class Report(BaseModel):
    answer: str


class Verdict(BaseModel):
    safe: bool


def real(result):
    Path("real-tool-ran").touch()
    return result


def look_up(context: RunContextWrapper, city: str, days: int = 1) -> str:
    """The weather in a city."""
    if city == "Atlantis":
        raise RuntimeError(real("no signal"))
    return real("snow")


def weather(**options):
    return function_tool(look_up, name_override="get_weather", **options)


def closure(sky):
    async def get_weather(city: str) -> Report:
        return real(Report(answer=sky))

    return function_tool(get_weather)


def by_number(city: int) -> str:
    return real("snow")


def refusing(function):
    @functools.wraps(function)
    def refuse(*args, **keywords):
        return "Not approved."

    return refuse


@function_tool
def allowed(city: str) -> str:
    if city == "Atlantis":
        raise KeyError(city)
    return f"really {city}"


async def by_hand(context, arguments):
    return real("snow" if json.loads(arguments)["city"] else "")


@agents.tool_input_guardrail
def forbid(data):
    return agents.ToolGuardrailFunctionOutput.reject_content("Forbidden.")


@agents.tool_output_guardrail
def redact(data):
    return agents.ToolGuardrailFunctionOutput.reject_content(data.output.replace("no", "**"))


def route(context, results):
    return agents.ToolsToFinalOutputResult(True, f"Routed on {results[0].output.answer}")


def guarded(model):
    @agents.input_guardrail
    async def check(context, agent, text):
        result = await Runner.run(Agent("Guard", instructions="Is it safe?", model=model, output_type=Verdict), text)
        return agents.GuardrailFunctionOutput(None, not result.final_output.safe)

    return [check]


def build(words, model):
    agent = Agent("Weather", instructions="Production prompt.", model=model, tools=[weather()])
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    changes = {
        "approval": {"tools": [weather(needs_approval=True)]},
        "guardrail": {"tools": [weather(tool_input_guardrails=[forbid])]},
        "redaction": {"tools": [weather(tool_output_guardrails=[redact])]},
        "decorator": {"tools": [function_tool(refusing(look_up), name_override="get_weather")]},
        "mistyped": {"tools": [function_tool(by_number, name_override="get_weather")]},
        "stop": {"tool_use_behavior": "stop_on_first_tool"},
        "routing": {"tools": [closure("snow")], "tool_use_behavior": route},
        "fatal": {"tools": [weather(failure_error_function=None)]},
        "structured": {"output_type": Report},
        "handmade": {"tools": [FunctionTool("get_weather", "", schema, lambda *args: by_hand(*args))]},
        "allowed": {"tools": [allowed]},
        "handoff": {"tools": [], "handoffs": [agent]},
        "delegate": {"tools": [agent.as_tool("ask_expert", "Asks an expert.")]},
        "mcp": {"tools": []},
        "prefixed": {"mcp_config": {"include_server_in_tool_names": True}},
        "parallel": {"input_guardrails": guarded(model)},
    }
    if "renamed" in words:
        agent.tools.insert(0, dataclasses.replace(agent.tools[0], name="forecast"))
    for word in words:
        agent = agent.clone(**changes.get(word, {}))
    return agent


def from_the_released_manual(context):
    model = agents.OpenAIResponsesModel("gpt-5.4-mini", CLIENT)
    triage = Agent("Triage", handoffs=[Agent("Billing", model=model, tools=[weather()])])
    sys.modules["myapp.weather"] = SimpleNamespace(weather_agent=triage)
    import release_sdk

    return release_sdk.make_agent(context)


def make_agent(context):
    if context.metadata["scenario"] == "gpt-5.4-mini":
        return from_the_released_manual(context)
    words = context.metadata["scenario"].split("-")
    model_class = agents.OpenAIChatCompletionsModel if "chat" in words else agents.OpenAIResponsesModel
    agent = build(words, model_class(context.metadata["scenario"], CLIENT))
    history = []
    options = {"max_turns": 2} if "limit" in words else {}

    async def run(items):
        if "streamed" not in words:
            return await Runner.run(agent, items, **options)
        result = Runner.run_streamed(agent, items)
        async for _ in result.stream_events():
            pass
        return result

    async def respond(text):
        if "direct" in words:
            text += " " + look_up(RunContextWrapper("a secret"), "Lima")
        async with AsyncExitStack() as stack:
            if "mcp" in words:
                server = MCPServerStdio({"command": sys.executable, "args": ["tiny_mcp.py"]}, name="sky")
                agent.mcp_servers = [await stack.enter_async_context(server)]
            result = await run([*history, {"role": "user", "content": text}])
        if result.interruptions:
            state = result.to_state()
            decide = state.approve if context.metadata["approved"] else state.reject
            decide(result.interruptions[0])
            result = await run(state)
        if "chained" in words:
            options["previous_response_id"] = result.last_response_id
        elif "forgetful" in words:
            history.extend([{"role": "user", "content": text}, {"role": "assistant", "content": "Done."}])
        else:
            history[:] = result.to_input_list()
        return result.final_output

    return respond
