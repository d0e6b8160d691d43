"""A loop on the official openai SDK. The scenario's name gives the API, and whether it streams."""

import json
from pathlib import Path

import openai

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "parameters": CITY}


def get_weather(city):
    Path("real-tool-ran").touch()
    return "snow"


def chat_step(client, name, history):
    request = {"model": name, "messages": history, "tools": [{"type": "function", "function": FUNCTION}]}
    if "stream" in name:
        with client.chat.completions.stream(**request) as stream:
            message = stream.until_done().current_completion_snapshot.choices[0].message
    else:
        message = client.chat.completions.create(**request).choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or ():
        result = get_weather(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None if message.tool_calls else message.content


def responses_step(client, name, history):
    request = {"model": name, "input": history, "tools": [{"type": "function", **FUNCTION}]}
    if "stream" in name:
        with client.responses.stream(**request) as stream:
            response = stream.get_final_response()
    else:
        response = client.responses.create(**request)
    history += [item.model_dump(exclude_none=True) for item in response.output]
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        result = get_weather(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    return None if calls else response.output_text


def create(context):
    name = context.metadata["scenario"]
    client = openai.OpenAI(base_url=context.base_url, api_key=context.api_key, max_retries=0)
    step = chat_step if "chat" in name else responses_step
    history = []

    def respond(text):
        history.append({"role": "user", "content": text})
        while True:
            try:
                answer = step(client, name, history)
            except openai.APIError as error:
                history.append({"role": "user", "content": f"{type(error).__name__} {error.body} Try in Oslo"})
                continue
            if answer is not None:
                return answer

    return respond
