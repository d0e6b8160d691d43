"""Weather agents on the Anthropic SDK, one for each scenario."""

from pathlib import Path

from anthropic import Anthropic, beta_tool

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def look_up(city):
    Path("real-tool-ran").touch()
    return "snow" if city == "Oslo" else "sun"


@beta_tool
def get_weather(city: str) -> str:
    """The weather in a city."""
    Path("real-tool-ran").touch()
    return "snow" if city == "Oslo" else "sun"


def make(context):
    scenario = context.metadata["scenario"]
    client = Anthropic(max_retries=0)
    options = {"model": scenario, "max_tokens": 2000, "system": "Production prompt."}
    options |= context.metadata.get("options", {})
    tools = [{"name": "look_up", "input_schema": CITY}, *context.metadata.get("tools", [])]
    messages = []

    def ask():
        if "stream" not in scenario:
            return client.messages.create(messages=messages, tools=tools, **options)
        with client.messages.stream(messages=messages, tools=tools, **options) as stream:
            return stream.get_final_message()

    def loop(text):
        messages.append({"role": "user", "content": context.metadata.get("content", text)})
        while True:
            message = ask()
            messages.append({"role": "assistant", "content": message.content})
            calls = [block for block in message.content if block.type == "tool_use"]
            if not calls:
                return message.content[-1].text
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": look_up(**call.input)} for call in calls
            ]
            messages.append({"role": "user", "content": results})

    def run(text):
        question = [{"role": "user", "content": text}]
        runner = client.beta.messages.tool_runner(
            tools=[get_weather], messages=question, stream="stream" in scenario, **options
        )
        return runner.until_done().content[-1].text

    def count(text):
        question = [{"role": "user", "content": text}]
        counted = client.beta.messages.count_tokens(model=scenario, messages=question)
        return f"{counted.input_tokens} {loop(text)}"

    return {"loop": loop, "runner": run, "count": count}[scenario.partition("-")[0]]
