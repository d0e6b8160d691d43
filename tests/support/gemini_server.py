"""A stand-in for Gemini on loopback. It refuses what Gemini 3 refuses, and what the types of Google's SDK do."""

import json

from google.genai import types
from pydantic.alias_generators import to_camel

from tests.support.model_server import ModelServer, Raw, pieces
from tests.support.parity import Scenarios

SIGNATURE = "c2lnbmVk"
PLACEHOLDER = "skip_thought_signature_validator"
USAGE = {"promptTokenCount": 1000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40, "totalTokenCount": 1100}
_TYPES = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerateContentConfig,
    "safetySettings": types.SafetySetting,
}
_PLAIN_FIELDS = ("cachedContent", "labels", "serviceTier")


def function_call(name, id=None, signed=True, **args):
    part = {"functionCall": {"name": name, "args": args}}
    if id:
        part["functionCall"]["id"] = id
    if signed:
        part["thoughtSignature"] = SIGNATURE
    return part


def chunk(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "index": 0, **candidate}]}


def reply(*parts, finish="STOP"):
    return chunk(*parts, finishReason=finish) | {"usageMetadata": USAGE}


def stream(*events):
    text = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    return Raw(200, text, {"content-type": "text/event-stream"})


def named(content, kind):
    return [value for part in content["parts"] for key, value in part.items() if to_camel(key) == kind]


def weather(seen):
    """Looks up each capitalized word after a question's first, all at once, and then repeats the results."""
    last = seen.body["contents"][-1]
    if results := named(last, "functionResponse"):
        return reply({"text": f"The weather: {json.dumps([each['response'] for each in results])}"})
    cities = [word.strip("?,") for word in last["parts"][0]["text"].split()[1:] if word.istitle()]
    if not seen.body.get("tools") or not cities:
        return reply({"text": '{"answer": "unknown"}'})
    calls = [function_call("get_weather", signed=city == cities[0], city=city) for city in cities]
    return reply({"text": "I should look.", "thought": True}, *calls)


def _check_contents(contents, needs_signatures):
    calls = []
    for content in contents:
        assert content.get("role", "user") in ("user", "model"), "unknown role"
        assert content["parts"], "parts must not be empty"
        if content.get("role") == "model":
            calls += [part for part in content["parts"] if "functionCall" in part]
            continue
        asked = [(part["functionCall"]["name"], part["functionCall"].get("id")) for part in calls]
        answered = [(each["name"], each.get("id")) for each in named(content, "functionResponse")]
        assert asked == answered, "each call needs its response in the next content"
        if calls and needs_signatures:
            assert calls[0].get("thoughtSignature"), "a function call is missing its thought signature"
        calls = []


def _check(seen):
    for written, value in seen.body.items():
        name = to_camel(written)
        if name in _PLAIN_FIELDS:
            continue
        assert name in _TYPES, f"unknown name {name}"
        for item in value if isinstance(value, list) else [value]:
            _TYPES[name].model_validate_json(json.dumps(item))
    assert seen.body.get("tools") or not seen.body.get("toolConfig"), "toolConfig is set without tools"
    _check_contents(seen.body["contents"], needs_signatures="gemini-2" not in seen.path)


def _chunks(body):
    events = []
    for part in body["candidates"][0]["content"]["parts"]:
        if "text" in part:
            events += [chunk(part | {"text": piece}) for piece in pieces(part["text"])]
        else:
            events.append(chunk(part))
    return [*events, reply({"text": ""}, finish=body["candidates"][0]["finishReason"])]


def answer(seen, model):
    """What `model` replies, in the form that the request asks for, unless the request is not valid."""
    try:
        if "generatecontent" in seen.path.lower():
            _check(seen)
    except (AssertionError, ValueError) as error:
        return Raw(400, {"error": {"code": 400, "message": str(error), "status": "INVALID_ARGUMENT"}})
    body = model(seen)
    if isinstance(body, Raw):
        return body
    if "alt=sse" in seen.path:
        return stream(*_chunks(body))
    return Raw(200, body)


class GeminiServer(ModelServer):
    """Answers from `replies` while they last, then by `model`."""

    def __init__(self):
        super().__init__()
        self.replies = []
        self.model = weather
        self.behaviour = lambda seen: answer(seen, self._next_reply)

    def _next_reply(self, seen):
        return self.replies.pop(0) if self.replies else self.model(seen)


class GeminiScenarios(Scenarios):
    """For agents that name their scenario as the model in the address."""

    def __init__(self, root, model, agent, fixtures):
        super().__init__(root, lambda seen: answer(seen, model), agent, fixtures, api="gemini")

    @staticmethod
    def _requests(seen, name):
        """Without the API's version, which the provider's address decides."""
        return [(each.path.partition("/models/")[2], each.body) for each in seen if f"/{name}:" in each.path]

    def assert_replays(self):
        """Offline, a request that is not in the store is an error."""
        again = json.loads(self.project.process("run", "--json", "-", "--concurrency", "1", "--offline").stdout)[
            "fixtures"
        ]
        verdicts = {each["id"].removeprefix("s/"): each["verdict"] for each in again}
        assert "passed" in verdicts.values()
        assert verdicts == {name: result["verdict"] for name, result in self.results.items()}
