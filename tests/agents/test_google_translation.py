"""Agents whose API is not their provider's, and turns that the studio cuts short."""

import json
import sys

import pytest

from tests.support.gemini_server import PLACEHOLDER, SIGNATURE, GeminiServer, function_call, reply
from tests.support.planned_model import calls_of
from tests.support.project import ANSWER

AGENT = {"command": [sys.executable, "google_rest.py"], "passthrough": ["double"], "provider": "lab"}
IMAGE = {"inline_data": {"mime_type": "image/png", "data": "-_8="}}


def set_up(project, request=None, agent=None, **fixture):
    project.write("suites/s/suite.yaml", {"agent": AGENT | (agent or {})})
    basics = {"input": "Weather in Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"includes": "snow"}]}
    project.fixture(basics | {"metadata": request or {}} | fixture)


@pytest.fixture
def gemini(own):
    with GeminiServer() as running:
        own.configure(providers={"lab": {"baseUrl": running.url, "api": "gemini", "free": True}})
        yield running


def test_a_gemini_agent_runs_on_chat_completions(own, server):
    config = {"max_output_tokens": 50, "response_modalities": ["TEXT"], "thinking_config": {"thinking_level": "LOW"}}
    set_up(own, {"generation_config": config, "contents": [{"parts": [{"text": "Here."}, IMAGE]}]})
    assert own.result("--model", "lab:small")["verdict"] == "passed"
    body = server.take()[1].body
    assert (body["max_tokens"], body["reasoning_effort"]) == (50, "low")
    assert body["tools"][0]["function"]["parameters"] == {"type": "object", "properties": {"city": {"type": "string"}}}
    system, shown, _, asked, answered = body["messages"]
    assert system == {"role": "system", "content": "Production prompt."}
    assert shown["content"][1]["image_url"]["url"] == "data:image/png;base64,+/8="
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]


@pytest.mark.parametrize(
    ("request_fields", "name"),
    [
        ({"contents": [{"parts": [{"inlineData": {"mimeType": "audio/wav", "data": ""}}]}]}, "`audio/wav`"),
        ({"safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]}, "`safetySettings`"),
    ],
)
def test_what_would_be_lost_is_refused_by_name(own, server, request_fields, name):
    set_up(own, request_fields)
    assert name in own.error("--model", "lab:small")["message"]
    assert server.take() == []


def test_a_gemini_agent_runs_on_a_script(own):
    script = [{"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}, {"template": "It is ${get_weather}"}]
    set_up(own, script=script)
    assert own.result("--model", "scripted")["turns"][0]["output"] == "It is snow"


def test_an_openai_agent_runs_on_gemini(own, gemini):
    set_up(own, agent={"command": [sys.executable, "bare.py"]})
    assert own.result()["verdict"] == "passed"
    body = gemini.take()[1].body
    assert body["systemInstruction"]["parts"][0]["text"]
    assert body["contents"][1]["parts"][0]["thoughtSignature"] == PLACEHOLDER


def test_results_of_calls_without_ids_are_recorded_in_order(own, gemini):
    gemini.replies = [reply(function_call("double", amount=1), function_call("double", signed=False, amount=2))]
    set_up(own)
    assert [json.loads(each["result"]) for each in calls_of(own.result())] == [{"output": 2}, {"output": 4}]


def test_finalization_keeps_signatures_and_the_agents_settings(own, gemini):
    schema = {"type": "OBJECT", "properties": {"answer": {"type": "STRING"}}, "required": ["answer"]}
    config = {"temperature": 0, "response_mime_type": "application/json", "response_schema": schema}
    set_up(own, {"generation_config": config, "tool_config": {"function_calling_config": {"mode": "ANY"}}})
    looping = reply(function_call("get_weather", city="Oslo"), function_call("double", signed=False, amount=1))
    answer = reply({"text": '{"answer": "snow"}'})
    gemini.model = lambda seen: looping if seen.body.get("tools") else answer
    assert json.loads(own.result()["turns"][0]["output"]) == {"answer": "snow"}
    closing = gemini.take()[-1].body
    assert closing["systemInstruction"] == {"parts": [{"text": "Production prompt."}]}
    assert closing["generationConfig"] == {
        "temperature": 0,
        "responseMimeType": "application/json",
        "responseJsonSchema": ANSWER,
    }
    steps = [content for content in closing["contents"] if content["role"] == "model"]
    assert {content["parts"][0]["thoughtSignature"] for content in steps} == {SIGNATURE}
