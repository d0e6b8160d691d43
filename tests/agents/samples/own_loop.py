"""A hand-written loop, with its tools held in every way that Python allows."""

import asyncio
import functools
import inspect
import json
import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path

approved = False


def real(result):
    Path("real-tool-ran").touch()
    return result


def gate(function):
    @functools.wraps(function)
    def checked(**args):
        return function(**args) if approved else "Not approved."

    return checked


def bare_gate(function):
    def checked(**args):
        return function(**args) if approved else "Not approved."

    return checked


def plain(city: str, /, days: int = 1, *rest, unit="C", **more) -> str:
    """The weather in a city."""
    return real("snow")


async def awaited(city):
    return real("snow")


@gate
def gated(city):
    return real("snow")


@bare_gate
@bare_gate
def barely_gated(city):
    return real("snow")


def broken(city):
    raise RuntimeError(real("no signal"))


@dataclass
class Forecast:
    sky: str


def typed(city) -> Forecast:
    return real(Forecast("snow"))


def in_unit(unit, city):
    return real("snow")


def enclose(sky):
    return lambda city: real(sky)


class Station:
    def method(self, city):
        super().__init__()
        return real("snow")


def allowed(city):
    return f"really {city}"


closure = enclose("snow")
TOOLS = {
    "plain": lambda city, held=plain: held(city),
    "awaited": awaited,
    "gated": gated,
    "barely_gated": barely_gated,
    "broken": broken,
    "typed": lambda city: typed(city).sky,
    "in_unit": functools.partial(in_unit, "C"),
    "closure": closure,
    "method": Station().method,
    "allowed": allowed,
    "unnamed": lambda city: real("snow"),
}


def make_agent(context):
    global approved
    approved = context.metadata.get("approved")
    description = f"{plain.__doc__} {inspect.signature(plain)} {inspect.iscoroutinefunction(awaited)}"
    offers = [{"type": "function", "function": {"name": name, "description": description}} for name in TOOLS]

    def ask(messages):
        data = json.dumps({"model": context.metadata["scenario"], "messages": messages, "tools": offers}).encode()
        headers = {"Authorization": f"Bearer {context.api_key}"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", data, headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

    def respond(text):
        messages = [{"role": "user", "content": text}]
        while (reply := ask(messages)).get("tool_calls"):
            (call,) = reply["tool_calls"]
            try:
                result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except RuntimeError as error:
                result = f"Failed: {error}"
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return reply["content"]

    return respond
