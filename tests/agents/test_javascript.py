"""Agents on the Vercel AI SDK and Mastra.

To run these, set STUDIO_TEST_MASTRA to a node_modules folder with ai, @mastra/core, @ai-sdk/openai and zod.
"""

import json
import os

import pytest

from studio.wire.registry import WIRES
from tests.support.model_server import Raw, call, responses_body, say, weather
from tests.support.parity import REAL_TOOL_RAN, assert_parity

MODULES = os.environ.get("STUDIO_TEST_MASTRA")
PATTERNS = [{"when": {"city": "Oslo"}, "response": "snow"}, {"when": {"city": "Atlantis"}, "error": "no such city"}]
MOCKS = {"get_weather": {"patterns": PATTERNS, "default": "sun"}}
OSLO = {"inputs": ["Weather in Oslo?"], "mockTools": MOCKS, "gates": [{"maxToolCalls": 9}]}
THREE_CITIES = OSLO | {"inputs": ["Weather in Oslo?", "And Atlantis?", "And Rome?"]}
TWO_CITIES = OSLO | {"inputs": ["Weather in Oslo?", "And Rome?"]}

pytestmark = pytest.mark.skipif(not MODULES, reason="STUDIO_TEST_MASTRA is not set")
both = pytest.mark.parametrize("sample", ["ai_sdk", "mastra"])


@pytest.fixture(autouse=True)
def installed(own, monkeypatch):
    monkeypatch.setenv("MASTRA_TELEMETRY_DISABLED", "1")
    (own.root / "node_modules").symlink_to(MODULES)
    own.cli("js-tools")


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


def calls_of(result, key):
    return [each[key] for turn in result["turns"] for each in turn["toolCalls"]]


def outputs_of(result):
    return [turn["output"] for turn in result["turns"]]


@both
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("mode", ["whole", "stream"])
def test_results_and_errors_reach_the_model_as_they_do_alone(own, server, sample, api, mode):
    if api == "responses":
        server.behaviour = weather_in_items
    result = assert_parity(own, server, node(sample, api, mode), THREE_CITIES, api=api)
    for output, words in zip(outputs_of(result), ["snow", "no such city", "sun"], strict=True):
        assert words in output


@both
@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_step_runs(own, server, sample, approved):
    fixture = OSLO | {"metadata": {"approved": approved}}
    result = assert_parity(own, server, node(sample, "approval"), fixture, runs_tools=approved)
    assert calls_of(result, "blocked") == [not approved]


@both
def test_a_tool_guardrail_runs(own, server, sample):
    assert calls_of(assert_parity(own, server, node(sample, "guardrail"), TWO_CITIES), "blocked") == [True, False]


@both
def test_a_call_limit_holds(own, server, sample):
    server.behaviour = lambda seen: call("get_weather", f"call_{len(seen.history)}", city=f"City{len(seen.history)}")
    assert calls_of(assert_parity(own, server, node(sample, "limit"), OSLO), "result") == ["sun", "sun"]


@both
@pytest.mark.parametrize(("mode", "output"), [("stop-on-tool", "snow"), ("redact", "The weather: [hidden]")])
def test_the_agent_decides_what_becomes_of_a_result(own, server, sample, mode, output):
    assert outputs_of(assert_parity(own, server, node(sample, mode), OSLO)) == [output]


@both
def test_routing_on_a_result(own, server, sample):
    server.behaviour = lambda seen: say(seen.history[0]["content"]) if seen.follows_a_result else weather(seen)
    assert outputs_of(assert_parity(own, server, node(sample, "route"), OSLO)) == ["Warn of snow."]


@both
def test_an_agent_that_forgets_results_is_given_no_memory(own, server, sample):
    def count_results(seen):
        return say(str(sum(message["role"] == "tool" for message in seen.history)))

    server.behaviour = lambda seen: count_results(seen) if seen.follows_a_result else weather(seen)
    assert outputs_of(assert_parity(own, server, node(sample, "forget"), TWO_CITIES)) == ["1", "1"]


@both
def test_structured_output(own, server, sample):
    server.behaviour = lambda seen: (
        say(json.dumps({"answer": seen.last_text})) if seen.follows_a_result else weather(seen)
    )
    assert outputs_of(assert_parity(own, server, node(sample, "structured"), OSLO)) == ["snow"]


def test_a_streaming_tool(own, server):
    assert outputs_of(assert_parity(own, server, node("ai_sdk", "generator"), OSLO)) == ["The weather: snow"]


def test_mastra_validates_the_result_of_a_mock(own, server):
    assert "validation failed" in outputs_of(assert_parity(own, server, node("mastra", "bad-output"), OSLO))[0]


def test_a_mastra_sub_agent_runs_with_its_tools_mocked(own, server):
    def delegate(seen):
        if "agent-expert" in json.dumps(seen.body["tools"]) and not seen.follows_a_result:
            return call("agent-expert", "call_0", prompt="Weather in Oslo?")
        return weather(seen)

    server.behaviour = delegate
    result = assert_parity(own, server, node("mastra", "sub-agent"), OSLO)
    assert calls_of(result, "name") == ["agent-expert", "get_weather"]


def test_a_mastra_workflow_is_withheld(own, server):
    server.queue = [call("workflow-survey", inputData={"city": "Oslo"})]
    assert (
        "`workflow-survey`. The call was withheld" in run(own, node("mastra", "workflow"), OSLO)["errors"][0]["message"]
    )


@both
def test_a_live_call_follows_a_replay_on_the_responses_api(own, server, sample):
    server.behaviour = weather_in_items
    own.configure(providers={"lab": {"baseUrl": server.url, "api": "responses", "free": True}})
    run(own, node(sample, "responses"), TWO_CITIES)
    assert "item_reference" in json.dumps(server.take()[-1].body)
    result = run(own, node(sample, "responses"), TWO_CITIES | {"inputs": ["Weather in Oslo?", "And Lima?"]})
    assert outputs_of(result) == ["The weather: snow", "The weather: sun"]
    assert len(server.requests) == 2
    # The provider may no longer hold the replayed items, so they are sent whole.
    sent = json.dumps(server.requests[0].body)
    assert "item_reference" not in sent
    assert "The weather: snow" in sent


@pytest.mark.parametrize(("sample", "sky"), [("ai_sdk", "snow"), ("mastra", "snow!")])
def test_passthrough_runs_the_body_and_applies_each_schema_once(own, sample, sky):
    agent = node(sample, "transform") | {"passthrough": ["get_weather"]}
    result = run(own, agent, OSLO | {"mockTools": {}})
    assert (calls_of(result, "args"), calls_of(result, "result")) == ([{"city": "Oslo!"}], [sky])
    assert outputs_of(result) == [f"The weather: {sky}"]
    (own.root / REAL_TOOL_RAN).unlink()


@both
def test_now_pins_the_date(own, server, sample):
    result = run(own, node(sample, "dated") | {"now": "2026-01-15T09:00:00Z"}, TWO_CITIES)
    assert outputs_of(result) == ["The weather: snow", "The weather: sun"]
    assert server.requests[0].history[0]["content"] == "It is 2026-01-15T09:00:00.000Z."


@both
def test_an_unwrapped_agent_is_told_how_to_upgrade(own, sample):
    (error,) = run(own, node(sample, "unwrapped"), OSLO)["errors"]
    assert "studio js-tools" in error["message"]
