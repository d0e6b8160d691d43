"""A weather agent on the OpenAI Agents SDK."""

from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from pydantic import BaseModel

set_tracing_disabled(True)


class Report(BaseModel):
    answer: str


@function_tool
def get_weather(city: str) -> str:
    """The weather in a city."""
    Path("real-tool-ran").touch()
    return "real"


def factory(model_class, output_type=None, streams=False, hands_off=False):
    def make_agent(context):
        model = model_class("small", AsyncOpenAI(base_url=context.base_url, api_key=context.api_key))
        agent = Agent(
            "Weather", instructions="Production prompt.", tools=[get_weather], model=model, output_type=output_type
        )
        if hands_off:
            agent = Agent("Triage", instructions="Route the user.", handoffs=[agent], model=model)
        history = []

        async def respond(text):
            items = [*history, {"role": "user", "content": text}]
            if streams:
                result = Runner.run_streamed(agent, items)
                async for _ in result.stream_events():
                    pass
            else:
                result = await Runner.run(agent, items)
            history[:] = result.to_input_list()
            return result.final_output

        return respond

    return make_agent


plain = factory(OpenAIResponsesModel)
structured = factory(OpenAIResponsesModel, Report, streams=True)
chat = factory(OpenAIChatCompletionsModel, streams=True)
triage = factory(OpenAIResponsesModel, hands_off=True)
