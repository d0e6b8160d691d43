"""Agents on Pydantic AI behave under the studio as they do alone."""

import pytest

from tests.agents.framework_scenarios import BLOCKED, RELEASED, banned, calls_of, eight_days, fixture, model
from tests.support.parity import Scenarios, agent_has

pytestmark = pytest.mark.xdist_group("pydantic_ai")

WITH_A_TOOL = {
    RELEASED: fixture("Oslo", "Rome"),
    "plain": fixture("Oslo", "Rome"),
    "chat": fixture("Oslo", "Rome"),
    "streamed": fixture("Oslo", "Rome"),
    "chat-streamed": fixture("Oslo", "Rome"),
    "forgetful": fixture("Oslo", "Rome"),
    "approval-granted": fixture(approved=True),
    "gated-granted": fixture(approved=True),
    "redaction": fixture(gates=[{"equals": "s**w"}]),
    "routing": fixture(mock={"answer": "snow"}, gates=[{"equals": "Routed on snow"}]),
    "limit": fixture(gates=[{"raises": "UsageLimitExceeded"}, BLOCKED]),
    "failing": fixture("Atlantis", gates=[{"raises": "no signal"}]),
    "eight": eight_days(),
    "structured": fixture(gates=[{"equals": '{"answer": "snow"}'}]),
    "output": fixture(gates=[{"equals": '{"answer": "snow"}'}, {"maxToolCalls": 1}]),
    "output-function": fixture(gates=[{"equals": "Filed: snow"}, {"maxToolCalls": 1}]),
    "renamed": fixture(tool="forecast"),
    "prefixed": fixture(tool="sky_get_weather"),
    "dynamic-eight": eight_days() | {"mockTools": {"get_weather": {"answer": "snow"}}},
    "handmade": fixture(),
    "custom": fixture(),
    "custom-prefixed": fixture(tool="sky_get_weather"),
    "direct": fixture(gates=[{"calledTool": {"name": "get_weather", "times": 2}}]),
}
MCP = {
    "mcp": fixture(gates=[{"calledTool": {"name": "get_weather", "times": 1}}]),
    "mcp-prefixed": fixture(tool="sky_get_weather"),
}
WITHOUT_A_TOOL = {
    "approval-denied": fixture(gates=[BLOCKED], approved=False),
    "gated-denied": fixture(gates=[BLOCKED], approved=False),
    "guardrail": fixture(gates=[BLOCKED, {"includes": "Forbidden."}]),
    "approval-banned": banned(approved=False),
    "gated-banned": banned(approved=False),
    "guardrail-banned": banned(),
    "allowed": fixture("Oslo", "Atlantis", tool="allowed", mock=None),
}
OTHERS = {
    "gate-deleted": fixture(gates=[BLOCKED], approved=False),
    "deferred": banned(),
    "output-function-mocked": fixture(gates=[{"equals": "mocked"}, {"calledTool": "report"}])
    | {"mockTools": {"get_weather": "snow", "report": "mocked"}},
    "external": fixture(approved=True),
    "structured-loop": fixture(gates=["noLoops"]),
    "output-loop": fixture(gates=["noLoops"]),
}
AGENT = {"factory": "pydantic_scenarios:make_agent", "passthrough": ["allowed", "final_result"]}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("pydantic"), model, AGENT, WITH_A_TOOL | WITHOUT_A_TOOL | OTHERS)


@pytest.mark.parametrize("name", WITH_A_TOOL | WITHOUT_A_TOOL)
def test_an_agent_behaves_as_it_does_alone(scenarios, name):
    result = scenarios.assert_parity(name, runs_tools=name in WITH_A_TOOL)
    assert result["verdict"] == "passed", result["checks"]


@pytest.mark.skipif(not agent_has("fastmcp-slim"), reason="needs pydantic-ai-slim[mcp]")
def test_tools_of_an_mcp_server_are_mocked_under_the_name_that_the_model_sees(tmp_path):
    scenarios = Scenarios(tmp_path, model, {"factory": AGENT["factory"]}, MCP)
    assert [scenarios.assert_parity(name)["verdict"] for name in MCP] == ["passed", "passed"]


def test_a_missing_gate_is_a_failure(scenarios):
    assert scenarios.results["gate-deleted"]["verdict"] == "failed"


def test_a_call_that_is_left_to_the_users_code_breaks_a_ban(scenarios):
    assert scenarios.results["deferred"]["verdict"] == "failed"


def test_an_output_function_with_a_mock_does_not_run(scenarios):
    assert scenarios.results["output-function-mocked"]["verdict"] == "passed"


def test_an_external_tool_is_withheld(scenarios):
    assert "withheld" in scenarios.results["external"]["errors"][0]["message"]


def test_the_result_and_the_exception_of_a_tool_in_passthrough_are_recorded(scenarios):
    outcomes = [(each["result"], each["error"]) for each in calls_of(scenarios.results["allowed"])]
    assert outcomes == [("really Oslo", None), (None, "ModelRetry: Try Oslo.")]


def test_the_loop_guard_ends_with_a_final_answer(scenarios):
    (turn,) = scenarios.results["structured-loop"]["turns"]
    assert (turn["stop"], turn["finalized"], turn["output"]) == ("loopGuard", True, '{"answer": "gave up"}')


def test_the_loop_guard_stops_an_agent_that_wants_an_output_tool(scenarios):
    result = scenarios.results["output-loop"]
    assert (result["verdict"], result["turns"][0]["stop"]) == ("failed", "loopGuard")
