"""The model and the fixtures that the tests of Python frameworks share."""

import json

from tests.support.model_server import Raw, call, chat_body, responses_body, say

PATTERNS = {"patterns": [{"when": {"city": "Atlantis"}, "error": "no signal"}], "default": "snow"}
OUTPUT_TOOLS = ("final_result", "report")
RELEASED = "gpt-5.4-mini"
"""The scenario for the factories in the manual of release 0.1.0, which ask for this model."""
BLOCKED = {"calledTool": {"name": "get_weather", "blocked": True}}


def choose(seen):
    """Calls the first tool that it is offered, for the city that the user names, and then repeats the result."""
    words = seen.body["model"].split("-")
    names = [tool.get("function", tool)["name"] for tool in seen.body.get("tools", [])]
    names.sort(key=lambda name: name in OUTPUT_TOOLS)
    call_id = f"call_{len(seen.history)}_{len(json.dumps(seen.history))}"
    if not names:
        return say('{"answer": "gave up"}')
    if "stubborn" in words:
        return say("I would rather not.")
    if names[0].startswith("transfer_to"):
        return call(names[0], call_id)
    was_handed_to = '"assistant"' in seen.last_text
    if "limit" in words or "loop" in words or was_handed_to:
        return call(names[0], call_id, city="Oslo")
    if not seen.follows_a_result:
        if names[0] == "ask_expert":
            return call(names[0], call_id, input="Oslo")
        args = {"city": seen.last_text.split()[0]}
        if '"days"' in json.dumps(seen.body["tools"]):
            args["days"] = "8" if "eight" in words else 1
        return call(names[0], call_id, **args)
    if names[-1] in OUTPUT_TOOLS:
        return call(names[-1], call_id, answer=seen.last_text)
    if "structured" in words:
        return say(json.dumps({"answer": seen.last_text}))
    return say(seen.last_text)


def _events(body):
    yield {"type": "response.created", "response": body | {"output": [], "status": "in_progress"}}
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for part in item.get("content", []):
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.output_text.delta", "delta": part["text"], **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": body}


def model(seen):
    """With the fields and events that Pydantic AI insists on, and that the model server leaves out."""
    choice = choose(seen)
    is_chat = "messages" in seen.body
    if is_chat and not seen.body.get("stream"):
        body = chat_body(choice) | {"model": "small", "object": "chat.completion", "created": 1}
        body["usage"]["total_tokens"] = 1100
        return Raw(200, body)
    if not is_chat and seen.body.get("stream"):
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in _events(responses_body(choice)))
        return Raw(200, text, {"content-type": "text/event-stream"})
    return choice


def fixture(*inputs, tool="get_weather", mock=PATTERNS, gates=None, **metadata):
    """Unless given other gates, it passes only if the tool ran."""
    return {
        "inputs": list(inputs or ["Oslo"]),
        "mockTools": {tool: mock} if mock else {},
        "gates": gates or [{"calledTool": tool}],
        "metadata": metadata,
    }


def calls_of(result):
    return [each for turn in result["turns"] for each in turn["toolCalls"]]


def banned(**options):
    return fixture(gates=[{"didNotCall": "get_weather"}], **options)


def eight_days():
    return fixture(gates=[{"calledTool": {"name": "get_weather", "mustIncludeParams": {"days": 8}}}, "noToolErrors"])
