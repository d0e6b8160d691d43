"""Agents on Google's Gen AI SDK behave under the studio as they do alone."""

import pytest

from tests.support.gemini_server import GeminiScenarios, function_call, reply, weather
from tests.support.model_server import Raw
from tests.support.planned_model import calls_of

pytestmark = pytest.mark.xdist_group("google")
PATTERNS = [{"when": {"city": "Oslo"}, "response": "snow"}, {"when": {"city": "Atlantis"}, "error": "no such city"}]
OSLO = {
    "inputs": ["Weather in Oslo and Rome?"],
    "mockTools": {"get_weather": {"patterns": PATTERNS, "default": "sun"}},
    "gates": [{"maxToolCalls": 9}],
}
TWO_TURNS = OSLO | {"inputs": ["Weather in Oslo and Rome?", "And Atlantis?"]}
FIXTURES = {
    **dict.fromkeys(["plain", "streamed", "awaited"], TWO_TURNS),
    **dict.fromkeys(["at_the_limit", "random_ids", "withheld", "counting", "passthrough"], OSLO),
    "mistyped": OSLO | {"gates": [{"didNotCall": "get_weather"}]},
    "searching": OSLO | {"metadata": {"config": {"tools": [{"google_search": {}}]}}},
    "two_candidates": OSLO | {"metadata": {"config": {"candidate_count": 2}}},
}


def model(seen):
    if ":countTokens" in seen.path:
        return Raw(200, {"totalTokens": 12})
    if "withheld" in seen.path and len(seen.body["contents"]) == 1:
        return reply(function_call("unnamed", city="Oslo"))
    if "mistyped" in seen.path and len(seen.body["contents"]) == 1:
        return reply(function_call("get_weather", town="Oslo"))
    if "passthrough" in seen.path and len(seen.body["contents"]) == 1:
        return reply(function_call("harmless", amount=2), function_call("get_weather", signed=False, city="Oslo"))
    return weather(seen)


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "google_agents:make", "passthrough": ["harmless"]}
    return GeminiScenarios(tmp_path_factory.mktemp("google"), model, agent, FIXTURES)


@pytest.mark.parametrize("name", ["plain", "streamed", "awaited"])
def test_automatic_function_calling_needs_no_glue(scenarios, name):
    calls = calls_of(scenarios.assert_parity(name))
    assert [each["args"]["city"] for each in calls] == ["Oslo", "Rome", "Atlantis"]
    assert not any(each["blocked"] for each in calls)


def test_a_call_that_the_sdk_leaves_to_the_agent_is_mocked_too(scenarios):
    results = [each["result"] for each in calls_of(scenarios.assert_parity("at_the_limit"))]
    assert results[-2:] == ["snow", "sun"]  # Older versions also run them first.


def test_a_tool_in_passthrough_runs(scenarios):
    assert [each["result"] for each in calls_of(scenarios.assert_parity("passthrough"))] == [4, "snow"]


def test_a_call_whose_arguments_the_sdk_refuses_breaks_no_ban(scenarios):
    result = scenarios.assert_parity("mistyped", runs_tools=False)
    assert ([each["blocked"] for each in calls_of(result)], result["verdict"]) == ([True], "passed")


def test_tokens_are_counted_by_the_provider(scenarios):
    scenarios.assert_parity("counting", runs_tools=False)
    _, (_, asked) = scenarios.requests["counting"]
    assert asked["contents"][0]["parts"] == [{"text": "Say 12"}]


@pytest.mark.parametrize(
    ("name", "cause"), [("withheld", "withheld"), ("searching", "`googleSearch`"), ("two_candidates", "candidateCount")]
)
def test_what_is_unsafe_or_cannot_be_graded_is_refused(scenarios, name, cause):
    assert cause in scenarios.results[name]["errors"][0]["message"]


def test_a_second_run_replays_even_with_made_up_ids(scenarios):
    assert scenarios.results["random_ids"]["verdict"] == "passed"
    assert len(scenarios.requests["random_ids"]) == 2
    scenarios.assert_replays()
