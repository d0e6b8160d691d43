"""The factory in the manual of release 0.1.0, unchanged."""

# isort: skip_file
from agents import OpenAIResponsesModel, Runner
from openai import AsyncOpenAI

from myapp.weather import weather_agent


def make_agent(context):
    client = AsyncOpenAI(base_url=context.base_url, api_key=context.api_key)
    agent = weather_agent.clone(model=OpenAIResponsesModel("gpt-5.4-mini", client))
    history = []

    async def respond(text):
        result = await Runner.run(agent, [*history, {"role": "user", "content": text}])
        history[:] = result.to_input_list()
        return result.final_output

    return respond
