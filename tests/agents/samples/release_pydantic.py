"""The factory in the manual of release 0.1.0, unchanged."""

# isort: skip_file
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from myapp.weather import weather_agent


def make_agent(context):
    provider = OpenAIProvider(base_url=context.base_url, api_key=context.api_key)
    model, history = OpenAIChatModel("gpt-5.4-mini", provider=provider), []

    async def respond(text):
        result = await weather_agent.run(text, model=model, message_history=history)
        history[:] = result.all_messages()
        return result.output

    return respond
