"""An agent for `command`, with no framework. Its arguments choose how it behaves or misbehaves."""

import json
import os
import socket
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

PARAMETERS = {"properties": {"city": {}, "days": {"type": "integer", "default": 1}}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": PARAMETERS}}]
TOOLS_URL = None if "unwrapped" in sys.argv else os.environ.get("STUDIO_TOOLS_URL")
METADATA = json.loads(os.environ.get("STUDIO_METADATA", "{}"))
modes = sys.argv[1:]


def send(url, body, method="POST", token=os.environ["OPENAI_API_KEY"]):
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Authorization": f"Bearer {token}"}, method=method
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def send_half(url):
    address = urllib.parse.urlsplit(url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST {address.path} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
        connection.sendall(head.encode())
        connection.recv(100)  # The gateway now waits for the body.


def ask(token=os.environ["OPENAI_API_KEY"], **body):
    reply = send(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", {"model": "small", **body}, token=token)
    return reply["choices"][0]["message"]


def get_weather(city, days=1):
    if TOOLS_URL:
        answer = send(f"{TOOLS_URL}/get_weather", {"city": city, "days": int(days)})
        return answer["result"] if "result" in answer else f"Error: {answer['error']}"
    Path("real-tool-ran").touch()
    return "snow" if city == "Oslo" else "sun"


def result_of(call):
    args = json.loads(call["function"]["arguments"])
    if "city" not in args:
        return "Name a city."
    if "gate" in modes and not METADATA.get("approved"):
        return "Not approved."
    return get_weather(**args)


def take_turn():
    while True:
        reply = ask(messages=messages, tools=tools, **options)
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result_of(call)})
        if "stop-on-tool" in modes:
            return messages[-1]["content"]


Path("agent.json").write_text(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}))
if TOOLS_URL:
    send(TOOLS_URL, ["get_weather"], "PUT")
messages = [{"role": "system", "content": f"It is {time.time()}." if "clock" in modes else "Production prompt."}]
tools = [] if "no-tools" in modes else [*TOOLS, {"type": "web_search"}] if "search" in modes else TOOLS
options = {"user": os.environ["STUDIO_THREAD_ID"]} if "label" in modes else {}
for line in sys.stdin:
    text = json.loads(line)["input"]
    if "forget" in modes:
        messages = [message for message in messages if message["role"] != "tool" and not message.get("tool_calls")]
    messages.append({"role": "user", "content": text})
    print("thinking \x1b[2J")
    print(json.dumps({"level": "info", "output": "a log line"}))
    if "crash" in modes:
        raise RuntimeError("out of coffee")
    if "hang" in modes:
        time.sleep(600)
    if "stranger" in modes:
        try:
            ask("guess", messages=messages)
        except urllib.error.HTTPError as refusal:
            Path("refusal").write_text(str(refusal.code))
    if "cut-off" in modes:
        send_half(f"{os.environ['OPENAI_BASE_URL']}/chat/completions")
        send_half(f"{TOOLS_URL}/get_weather")
    if "title" in modes:
        ask(
            messages=[
                {"role": "system", "content": "Write a title."},
                {"role": "user", "content": f"A title for {text}"},
            ]
        )
    if "embed" in modes:
        print(send(f"{os.environ['OPENAI_BASE_URL']}/embeddings", {"model": "vectors", "input": text})["data"])
    if "prefetch" in modes:
        get_weather("Lima")
    output = "snow" if "offline" in modes else take_turn()
    if "insist" in modes:
        assert output
    print(json.dumps({"output": output}), flush=True)
