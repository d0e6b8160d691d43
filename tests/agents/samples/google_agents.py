"""Weather agents on Google's Gen AI SDK, one for each scenario."""

import uuid
from pathlib import Path

from google import genai


def get_weather(city: str) -> str:
    """The weather in a city."""
    Path("real-tool-ran").touch()
    if city == "Atlantis":
        raise RuntimeError("no such city")
    return "snow" if city == "Oslo" else "sun"


def harmless(amount: int) -> int:
    """Doubles."""
    return amount * 2


def unnamed(city: str) -> str:
    """Neither the suite nor automatic calling tells the studio of this one."""
    Path("real-tool-ran").touch()
    return city


def by_hand(client, scenario, tool, calling):
    """Runs the calls itself, and makes up ids for them as some frameworks do."""
    history = []
    config = {"tools": [tool], "automatic_function_calling": calling}

    def respond(text):
        history.append({"role": "user", "parts": [{"text": text}]})
        while True:
            response = client.models.generate_content(model=scenario, contents=history, config=config)
            history.append(response.candidates[0].content)
            if not response.function_calls:
                return response.text
            parts = []
            for call in response.function_calls:
                if scenario == "random_ids":
                    call.id = uuid.uuid4().hex
                result = {"id": call.id, "name": call.name, "response": {"output": tool(**call.args)}}
                parts.append({"function_response": result})
            history.append({"role": "user", "parts": parts})

    return respond


def make(context):
    scenario = context.metadata["scenario"]
    client = genai.Client()
    if scenario in ("at_the_limit", "random_ids"):
        return by_hand(client, scenario, get_weather, {"maximum_remote_calls": 1})
    if scenario == "withheld":
        return by_hand(client, scenario, unnamed, {"disable": True})
    config = {"tools": [get_weather, harmless], "system_instruction": "Production prompt.", "temperature": 0}
    config |= context.metadata.get("config", {})
    chats = client.aio.chats if scenario == "awaited" else client.chats
    chat = chats.create(model=scenario, config=config)

    def respond(text):
        if scenario == "streamed":
            return "|".join(chunk.text or "" for chunk in chat.send_message_stream(text))
        if scenario == "counting":
            text = f"Say {client.models.count_tokens(model=scenario, contents=text).total_tokens}"
        return chat.send_message(text).text

    async def respond_later(text):
        return (await chat.send_message(text)).text

    respond_later.client = client  # The client closes once nothing refers to it.
    return respond_later if scenario == "awaited" else respond
