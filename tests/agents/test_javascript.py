"""Commands on the Vercel AI SDK and Mastra, whose tools are wrapped with the released `studio-tools.mjs`."""

import json

import pytest

from studio.wire.registry import WIRES
from tests.support.model_server import Raw, responses_body, weather
from tests.support.node import install, needs_packages, write_studio_tools
from tests.support.parity import assert_parity

PATTERNS = [{"when": {"city": "Oslo"}, "response": "snow"}, {"when": {"city": "Atlantis"}, "error": "no such city"}]
MOCKS = {"get_weather": {"patterns": PATTERNS, "default": "sun"}}
OSLO = {"inputs": ["Weather in Oslo?"], "mockTools": MOCKS, "gates": [{"maxToolCalls": 9}]}
THREE_CITIES = OSLO | {"inputs": ["Weather in Oslo?", "And Atlantis?", "And Rome?"]}
TWO_CITIES = OSLO | {"inputs": ["Weather in Oslo?", "And Rome?"]}

pytestmark = needs_packages
both = pytest.mark.parametrize("sample", ["ai_sdk", "mastra"])


@pytest.fixture(autouse=True)
def installed(own, monkeypatch):
    monkeypatch.setenv("MASTRA_TELEMETRY_DISABLED", "1")
    install(own)
    write_studio_tools(own)


def node(sample, *modes):
    return {"command": ["node", f"{sample}.mjs", *modes]}


def run(project, agent, fixture):
    project.suite(agent=agent)
    project.fixture(fixture)
    return project.result()


def weather_in_items(seen):
    """The AI SDK refers to items by id, so each needs its own. It also needs every event of a stream."""
    body = responses_body(weather(seen)) | {"created_at": 1, "model": "small"}
    for item in body["output"]:
        item |= {"id": f"{item['id']}_{len(seen.history)}", "status": "completed"}
    if seen.body.get("stream"):
        return Raw(200, WIRES["responses"].write_stream(body).decode(), {"content-type": "text/event-stream"})
    return Raw(200, body)


def outputs_of(result):
    return [turn["output"] for turn in result["turns"]]


@both
def test_results_and_errors_reach_the_model_as_they_do_alone(own, server, sample):
    server.behaviour = weather_in_items
    result = assert_parity(own, server, node(sample, "responses", "stream"), THREE_CITIES, api="responses")
    for output, words in zip(outputs_of(result), ["snow", "no such city", "sun"], strict=True):
        assert words in output


def test_a_live_call_follows_a_replay_on_the_responses_api(own, server):
    server.behaviour = weather_in_items
    own.configure(providers={"lab": {"baseUrl": server.url, "api": "responses", "free": True}})
    run(own, node("ai_sdk", "responses"), TWO_CITIES)
    assert "item_reference" in json.dumps(server.take()[-1].body)
    result = run(own, node("ai_sdk", "responses"), TWO_CITIES | {"inputs": ["Weather in Oslo?", "And Lima?"]})
    assert outputs_of(result) == ["The weather: snow", "The weather: sun"]
    assert len(server.requests) == 2
    # The provider may no longer hold the replayed items, so they are sent whole.
    sent = json.dumps(server.requests[0].body)
    assert "item_reference" not in sent
    assert "The weather: snow" in sent
