"""A weather agent on Pydantic AI."""

from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider


class Report(BaseModel):
    answer: str


def get_weather(city: str) -> str:
    """The weather in a city."""
    Path("real-tool-ran").touch()
    return "real"


def factory(model_class, output_type=str):
    def make_agent(context):
        model = model_class("small", provider=OpenAIProvider(base_url=context.base_url, api_key=context.api_key))
        agent = Agent(model, instructions="Production prompt.", tools=[get_weather], output_type=output_type)
        history = []

        def respond(text):
            result = agent.run_sync(text, message_history=history)
            history[:] = result.all_messages()
            return result.output

        return respond

    return make_agent


plain = factory(OpenAIChatModel)
structured = factory(OpenAIResponsesModel, NativeOutput(Report))
output_tool = factory(OpenAIChatModel, Report)
