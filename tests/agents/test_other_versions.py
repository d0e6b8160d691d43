"""A short pass over each framework in STUDIO_TEST_PYTHON: one call that a mock answers, and one that is refused."""

import os

import pytest

from tests.agents import framework_scenarios as weather
from tests.agents import test_adk, test_google, test_langchain, test_mcp
from tests.support.gemini_server import GeminiScenarios
from tests.support.parity import Scenarios
from tests.support.planned_model import follow_the_plan

pytestmark = pytest.mark.skipif("STUDIO_TEST_PYTHON" not in os.environ, reason="needs STUDIO_TEST_PYTHON")


def assert_passes(scenarios, answered, refused=None):
    assert scenarios.assert_parity(answered)["verdict"] == "passed"
    if refused:
        assert scenarios.assert_parity(refused, runs_tools=False)["verdict"] == "passed"


@pytest.mark.parametrize("factory", ["sdk_scenarios:make_agent", "pydantic_scenarios:make_agent"])
def test_the_agents_sdk_and_pydantic_ai(tmp_path, factory):
    fixtures = {"plain": weather.fixture(), "approval": weather.banned(approved=False)}
    assert_passes(Scenarios(tmp_path, weather.model, {"factory": factory}, fixtures), *fixtures)


@pytest.mark.parametrize(
    ("factory", "tests"), [("langchain_agents:make", test_langchain), ("adk_agents:make", test_adk)]
)
def test_langchain_and_adk(tmp_path, factory, tests):
    fixtures = {"redaction": tests.PARITY["redaction"][0], "ban_guardrail": tests.BANS["ban_guardrail"][0]}
    assert_passes(Scenarios(tmp_path, follow_the_plan, {"factory": factory}, fixtures, api="chat"), *fixtures)


def test_google_genai(tmp_path):
    fixtures = {name: test_google.FIXTURES[name] for name in ("plain", "mistyped")}
    assert_passes(GeminiScenarios(tmp_path, test_google.model, {"factory": "google_agents:make"}, fixtures), *fixtures)


def test_the_mcp_client(tmp_path):
    fixtures = {"object": test_mcp.MOCKED["object"]}
    assert_passes(Scenarios(tmp_path, follow_the_plan, {"factory": "mcp_loop:make"}, fixtures, api="chat"), "object")
