"""Agents on the OpenAI Agents SDK behave under the studio as they do alone."""

import pytest

from tests.agents.framework_scenarios import BLOCKED, RELEASED, banned, calls_of, eight_days, fixture, model
from tests.support.parity import Scenarios

pytestmark = pytest.mark.xdist_group("agents_sdk")

WITH_A_TOOL = {
    RELEASED: fixture("Oslo", "Rome"),
    "plain": fixture("Oslo", "Rome"),
    "chat": fixture("Oslo", "Rome"),
    "streamed": fixture("Oslo", "Rome"),
    "chat-streamed": fixture("Oslo", "Rome"),
    "forgetful": fixture("Oslo", "Rome"),
    "chained": fixture("Oslo", "Rome"),
    "approval-granted": fixture(approved=True),
    "redaction": fixture(gates=[{"equals": "s**w"}]),
    "stop": fixture(gates=[{"equals": "snow"}]),
    "routing": fixture(mock={"answer": "snow"}, gates=[{"equals": "Routed on snow"}]),
    "limit": fixture(gates=[{"raises": "MaxTurnsExceeded"}]),
    "failing": fixture("Atlantis"),
    "fatal": fixture("Atlantis", gates=[{"raises": "no signal"}]),
    "eight": eight_days(),
    "structured": fixture(gates=[{"equals": '{"answer": "snow"}'}]),
    "renamed": fixture(tool="forecast"),
    "handmade": fixture(),
    "direct": fixture(gates=[{"calledTool": {"name": "get_weather", "times": 2}}]),
    "handoff": fixture(gates=[{"calledTool": "transfer_to_weather"}, {"calledTool": "get_weather"}]),
    "delegate": fixture(gates=[{"calledTool": "ask_expert"}, {"calledTool": "get_weather"}]),
    "mcp": fixture(gates=[{"calledTool": {"name": "get_weather", "times": 1}}]),
    "mcp-prefixed": fixture(tool="mcp_sky__get_weather"),
}
WITHOUT_A_TOOL = {
    "approval-denied": fixture(gates=[BLOCKED], approved=False),
    "guardrail": fixture(gates=[BLOCKED, {"equals": "Forbidden."}]),
    "decorator": fixture(gates=[BLOCKED, {"equals": "Not approved."}]),
    "approval-banned": banned(approved=False),
    "guardrail-streamed": banned(),
    "mistyped": banned(),
    "allowed": fixture("Oslo", "Atlantis", tool="allowed", mock=None),
}
OTHERS = {
    "gate-deleted": fixture(gates=[BLOCKED], approved=False),
    "decorator-banned": banned(),
    "handoff-mocked": fixture(tool="transfer_to_weather", mock="done"),
    "handoff-stubborn": fixture(gates=[{"calledTool": "transfer_to_weather"}, {"calledTool": "get_weather"}]),
    "delegate-mocked": fixture(tool="ask_expert", mock="hail"),
    "structured-loop": fixture(gates=["noLoops"]),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "sdk_scenarios:make_agent", "passthrough": ["allowed", "transfer_to_billing"]}
    return Scenarios(tmp_path_factory.mktemp("sdk"), model, agent, WITH_A_TOOL | WITHOUT_A_TOOL | OTHERS)


@pytest.mark.parametrize("name", WITH_A_TOOL | WITHOUT_A_TOOL)
def test_an_agent_behaves_as_it_does_alone(scenarios, name):
    result = scenarios.assert_parity(name, runs_tools=name in WITH_A_TOOL)
    assert result["verdict"] == "passed", result["checks"]


@pytest.mark.parametrize("name", ["gate-deleted", "handoff-stubborn"])
def test_a_missing_gate_or_hand_off_is_a_failure(scenarios, name):
    assert scenarios.results[name]["verdict"] == "failed"


def test_a_call_that_a_decorator_took_is_not_known_to_have_been_refused(scenarios):
    assert scenarios.results["decorator-banned"]["verdict"] == "failed"


def test_a_mock_of_a_hand_off_is_refused(scenarios):
    assert "Remove the mock" in scenarios.results["handoff-mocked"]["errors"][0]["message"]


def test_a_call_by_the_code_itself_is_recorded_without_its_context(scenarios):
    assert [each["args"] for each in calls_of(scenarios.results["direct"])] == [
        {"city": "Lima", "days": 1},
        {"city": "Oslo", "days": 1},
    ]


def test_the_result_and_the_exception_of_a_tool_in_passthrough_are_recorded(scenarios):
    outcomes = [(each["result"], each["error"]) for each in calls_of(scenarios.results["allowed"])]
    assert outcomes == [("really Oslo", None), (None, "KeyError: 'Atlantis'")]


def test_an_agent_as_a_tool_does_not_run_if_it_has_a_mock(scenarios):
    assert scenarios.results["delegate-mocked"]["turns"][0]["output"] == "hail"
    assert len(scenarios.requests["delegate-mocked"]) == 2


def test_the_loop_guard_ends_with_a_final_answer(scenarios):
    (turn,) = scenarios.results["structured-loop"]["turns"]
    assert (turn["stop"], turn["finalized"], turn["output"]) == ("loopGuard", True, '{"answer": "gave up"}')


def test_a_chain_of_response_ids_goes_on_live_after_a_replayed_turn(own, server):
    server.behaviour = model
    own.use_server(server, api="responses")
    own.suite(agent={"factory": "sdk_scenarios:make_agent", "model": None})
    own.fixture(fixture("Oslo", scenario="chained"))
    assert own.result()["verdict"] == "passed"
    server.take()
    own.fixture(fixture("Oslo", "Rome", scenario="chained"))
    assert own.result()["verdict"] == "passed"
    first, _ = server.take()
    assert "previous_response_id" not in first.body
    assert [item["content"] for item in first.history if item.get("role") == "user"] == ["Oslo", "Rome"]


def test_a_parallel_guardrail_gets_its_own_reply_from_a_script(own):
    own.suite(agent={"factory": "sdk_scenarios:make_agent", "provider": "scripted"})
    verdict = {"text": '{"safe": true}'}
    steps = [{"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}, {"template": "${get_weather}"}]
    base = fixture(gates=[{"equals": "snow"}], scenario="parallel")
    own.fixture(base | {"script": [verdict, *steps]}, "a")
    own.fixture(base | {"script": [*steps, verdict]}, "b")
    assert [each["verdict"] for each in own.run("--concurrency", "1")["fixtures"]] == ["passed", "passed"]


def test_a_package_of_the_users_own_that_is_called_agents_is_left_alone(own):
    own.write("agents/__init__.py", "from own_loop import make_agent")
    own.suite(agent={"factory": "agents:make_agent", "provider": "scripted"})
    own.fixture(fixture(gates=["noLoops"], scenario="plain") | {"script": [{"text": "Hi"}]})
    assert own.result()["verdict"] == "passed"


def test_an_unknown_version_runs_and_its_tools_are_withheld_until_they_are_named(own):
    own.write("agents/__init__.py", "def set_default_openai_key(): ...\nfrom own_loop import make_agent")
    agent = {"factory": "agents:make_agent", "provider": "scripted"}
    script = [{"toolCalls": [{"name": "plain", "args": {"city": "Oslo"}}]}, {"text": "Hi"}]
    own.fixture(fixture(tool="plain", scenario="plain") | {"script": script})
    own.suite(agent=agent)
    assert "withheld" in own.error()["message"]
    own.suite(agent=agent | {"tools": {"plain": {"function": "own_loop:plain"}}})
    assert own.result()["verdict"] == "passed"
