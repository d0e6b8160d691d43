"""Agents on @ai-sdk/google."""

import pytest

from tests.agents.test_google import TWO_TURNS
from tests.support.gemini_server import GeminiServer, weather
from tests.support.node import install, needs_packages, write_studio_tools
from tests.support.parity import assert_parity
from tests.support.planned_model import calls_of

pytestmark = needs_packages


@pytest.fixture
def gemini(own):
    install(own)
    write_studio_tools(own)
    with GeminiServer() as running:
        yield running


def with_ids(seen):
    """Else the SDK makes up random ones, and no two runs send the same requests."""
    body = weather(seen)
    for index, part in enumerate(body["candidates"][0]["content"]["parts"]):
        if "functionCall" in part:
            part["functionCall"]["id"] = f"id-{len(seen.body['contents'])}-{index}"
    return body


def test_an_agent_behaves_as_it_does_alone(own, gemini):
    gemini.model = with_ids
    result = assert_parity(own, gemini, {"command": ["node", "google_ai_sdk.mjs", "stream"]}, TWO_TURNS, api="gemini")
    assert [each["args"]["city"] for each in calls_of(result)] == ["Oslo", "Rome", "Atlantis"]


def test_a_second_run_replays_although_the_sdk_makes_up_ids(own, gemini):
    own.use_server(gemini, api="gemini")
    own.write("suites/s/suite.yaml", {"agent": {"provider": "lab", "command": ["node", "google_ai_sdk.mjs"]}})
    own.fixture(TWO_TURNS)
    for requests in (4, 0):
        assert own.result()["verdict"] == "passed"
        assert len(gemini.take()) == requests
