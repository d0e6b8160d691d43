"""An agent for `command` with no SDK, so that the time is the gateway's. Its argument names the wire format."""

import json
import os
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

TOOL = {"name": "get_weather", "description": "The weather."}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
OPENAI = os.environ["OPENAI_BASE_URL"]
TOOLS = os.environ["STUDIO_TOOLS_URL"]
connection = HTTPConnection(urlsplit(OPENAI).netloc)
history = []


def send(url, body, method="POST"):
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    connection.request(method, urlsplit(url).path, json.dumps(body).encode(), headers)
    return json.load(connection.getresponse())


def get_weather(args):
    return send(f"{TOOLS}/get_weather", args)["result"]


def chat(text):
    request = {"model": "small", "tools": [{"type": "function", "function": TOOL | {"parameters": CITY}}]}

    def ask(message):
        history.append(message)
        history.append(send(f"{OPENAI}/chat/completions", request | {"messages": history})["choices"][0]["message"])
        return history[-1]

    (call,) = ask({"role": "user", "content": text})["tool_calls"]
    result = get_weather(json.loads(call["function"]["arguments"]))
    return ask({"role": "tool", "tool_call_id": call["id"], "content": result})["content"]


def responses(text):
    request = {"model": "small", "tools": [TOOL | {"type": "function", "parameters": CITY}]}

    def ask(item):
        history.append(item)
        history.extend(send(f"{OPENAI}/responses", request | {"input": history})["output"])
        return history[-1]

    call = ask({"role": "user", "content": text})
    result = get_weather(json.loads(call["arguments"]))
    return ask({"type": "function_call_output", "call_id": call["call_id"], "output": result})["content"][0]["text"]


def messages(text):
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    request = {"model": "small", "max_tokens": 100, "tools": [TOOL | {"input_schema": CITY}]}

    def ask(block):
        history.append({"role": "user", "content": [block]})
        history.append({"role": "assistant", "content": send(url, request | {"messages": history})["content"]})
        return history[-1]["content"][-1]

    call = ask({"type": "text", "text": text})
    return ask({"type": "tool_result", "tool_use_id": call["id"], "content": get_weather(call["input"])})["text"]


def gemini(text):
    url = f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/small:generateContent"
    request = {"tools": [{"functionDeclarations": [TOOL | {"parametersJsonSchema": CITY}]}]}

    def ask(part):
        history.append({"role": "user", "parts": [part]})
        history.append(send(url, request | {"contents": history})["candidates"][0]["content"])
        return history[-1]["parts"][-1]

    call = ask({"text": text})["functionCall"]
    return ask({"functionResponse": {"name": call["name"], "response": {"output": get_weather(call["args"])}}})["text"]


take_turn = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}[sys.argv[1]]
for line in sys.stdin:
    if not history:
        send(TOOLS, ["get_weather"], "PUT")
    print(json.dumps({"output": take_turn(json.loads(line)["input"])}), flush=True)
