"""An agent that calls generateContent by hand, in snake case. The fixture's metadata adds to its requests."""

import json
import os
import sys
from urllib.request import Request, urlopen

TOOLS_URL = os.environ["STUDIO_TOOLS_URL"]
MODEL_URL = f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1/models/small:generateContent?key={os.environ['GEMINI_API_KEY']}"
CITY = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}


def send(url, body, method="POST"):
    with urlopen(Request(url, json.dumps(body).encode(), method=method)) as response:
        return json.load(response)


def result_of(call):
    if call["name"] == "double":
        output = call["args"]["amount"] * 2
    else:
        output = send(f"{TOOLS_URL}/{call['name']}", call["args"])["result"]
    return {"function_response": {"name": call["name"], "response": {"output": output}}}


def respond(request, text):
    request["contents"].append({"parts": [{"text": text}]})
    while True:
        content = send(MODEL_URL, request)["candidates"][0]["content"]
        request["contents"].append(content)
        calls = [part["functionCall"] for part in content["parts"] if "functionCall" in part]
        if not calls:
            return content["parts"][-1]["text"]
        request["contents"].append({"role": "user", "parts": [result_of(call) for call in calls]})


request = {
    "system_instruction": {"parts": [{"text": "Production prompt."}]},
    "tools": [{"function_declarations": [{"name": "get_weather", "parameters": CITY}, {"name": "double"}]}],
    "contents": [],
    **json.loads(os.environ["STUDIO_METADATA"]),
}
for line in sys.stdin:
    send(TOOLS_URL, ["get_weather"], "PUT")
    print(json.dumps({"output": respond(request, json.loads(line)["input"])}), flush=True)
