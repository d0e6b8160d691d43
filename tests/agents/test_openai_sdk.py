"""The official openai SDK at the gateway."""

import pytest

from tests.support.model_server import Raw, event_stream, weather
from tests.support.parity import Scenarios

pytestmark = pytest.mark.xdist_group("openai_sdk")
WHOLE = ["chat", "chat-stream", "responses", "responses-stream"]
BOTCHED = ["botched-chat", "botched-chat-stream", "botched-responses"]
ERROR = {"error": {"code": "tool_use_failed", "message": "No such tool", "failed_generation": "<call>"}}


def behaviour(seen):
    if "botched" not in seen.body["model"] or len(seen.history) > 1:
        return weather(seen)
    if seen.body.get("stream"):
        return event_stream({"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Hm"}}]}, ERROR)
    return Raw(400, ERROR)


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "openai_loop:create", "tools": {"get_weather": {"function": "openai_loop:get_weather"}}}
    fixture = {
        "inputs": ["Weather in Oslo?", "And Rome?"],
        "mockTools": {"get_weather": "snow"},
        "gates": [{"calledTool": {"name": "get_weather", "times": 2}}],
    }
    return Scenarios(tmp_path_factory.mktemp("openai"), behaviour, agent, dict.fromkeys(WHOLE + BOTCHED, fixture))


@pytest.mark.parametrize("name", WHOLE)
def test_a_conversation_is_as_it_is_alone(scenarios, name):
    assert scenarios.assert_parity(name)["verdict"] == "passed"


@pytest.mark.parametrize("name", BOTCHED)
def test_the_agent_gets_the_error_of_a_botched_call_as_it_does_alone(scenarios, name):
    assert scenarios.assert_parity(name)["verdict"] == "passed"
    assert "No such tool" in str(scenarios.requests[name][1])
