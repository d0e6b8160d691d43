"""An agent for `command`, with no framework. Its arguments choose how it behaves or misbehaves."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": {"properties": {"city": {}}}}}]
modes = sys.argv[1:]


def ask(token=os.environ["OPENAI_API_KEY"], **body):
    data = json.dumps({"model": "small", **body}).encode()
    request = urllib.request.Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions", data, {"Authorization": f"Bearer {token}"}
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


Path("agent.json").write_text(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}))
messages = [{"role": "system", "content": f"It is {time.time()}." if "clock" in modes else "Production prompt."}]
tools = [] if "no-tools" in modes else [*TOOLS, {"type": "web_search"}] if "search" in modes else TOOLS
options = {"tool_choice": "required"} if "force" in modes else {}
for line in sys.stdin:
    text = json.loads(line)["input"]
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
    if "title" in modes:
        ask(messages=[{"role": "user", "content": f"Write a title for: {text}"}])
    reply = {"content": "snow"} if "offline" in modes else ask(messages=messages, tools=tools, **options)
    if "shout" in modes:
        reply["content"] = reply["content"].upper()
    if "insist" in modes:
        assert reply["content"]
    messages.append(reply)
    if "trim" in modes:
        del messages[3:]
    print(json.dumps({"output": reply["content"]}))
