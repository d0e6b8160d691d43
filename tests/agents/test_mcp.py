"""The MCP client, with a real server."""

import os
import subprocess
import sys

import pytest

from tests.agents.test_anthropic import HandlerWithPut
from tests.support.model_server import Raw
from tests.support.parity import Scenarios
from tests.support.planned_model import calls_of, fixture, follow_the_plan

pytestmark = pytest.mark.xdist_group("mcp")
STOCK = ("stock", {"item": "hat"})
MOCKED = {
    "text": fixture(STOCK, mocks={"stock": "plenty"}),
    "object": fixture(("order", {"number": 1}), mocks={"order": {"status": "sent"}}),
    "list": fixture(("sizes", {}), mocks={"sizes": {"patterns": [], "default": [8, 9]}}),
    "error": fixture(
        ("cancel", {}), mocks={"cancel": {"patterns": [{"when": {}, "error": "too late"}], "default": "unused"}}
    ),
}
OTHERS = {
    "denied": fixture(STOCK, mocks={"stock": "plenty"}, approved=False),
    "passthrough": fixture(("harmless", {"divisor": 2}), ("harmless", {"divisor": 0})),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "mcp_loop:make", "passthrough": ["harmless"]}
    return Scenarios(tmp_path_factory.mktemp("mcp"), follow_the_plan, agent, MOCKED | OTHERS, api="chat")


@pytest.mark.parametrize("name", MOCKED)
def test_a_mock_arrives_as_the_servers_result_would(scenarios, name):
    (call,) = calls_of(scenarios.assert_parity(name))
    assert not call["blocked"]


def test_a_call_that_the_agent_refuses_is_blocked(scenarios):
    (call,) = calls_of(scenarios.assert_parity("denied", runs_tools=False))
    assert call["blocked"]


def test_a_tool_in_passthrough_reaches_the_server_and_is_recorded(scenarios):
    worked, failed = calls_of(scenarios.assert_parity("passthrough", runs_tools=False))
    assert worked["result"] == 4
    assert "harmless" in failed["error"]


def test_a_version_that_works_otherwise_is_imported_and_calls_no_tool(tmp_path, server):
    (tmp_path / "mcp/client").mkdir(parents=True)
    (tmp_path / "mcp/__init__.py").touch()
    (tmp_path / "mcp/client/session.py").write_text("class ClientSession:\n    async def call_tool(self, name): pass\n")
    code = """
import asyncio
from studio.inside.adapters import adapt_frameworks
adapt_frameworks()
from mcp.client.session import ClientSession
asyncio.run(ClientSession().call_tool("stock"))
"""
    server.RequestHandlerClass = HandlerWithPut
    server.behaviour = lambda seen: Raw(200, {})
    environment = os.environ | {"STUDIO_TOOLS_URL": server.url}
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "Refusal: the studio cannot answer `stock`" in process.stderr
