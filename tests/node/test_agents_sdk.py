"""The OpenAI Agents SDK in TypeScript, as a target and inside a function."""

import json

import pytest

from tests.node.scenarios import FINALIZING, Outcome, scenario, turn
from tests.support.node import needs_node, needs_packages, with_each_version
from tests.support.planned_model import plan

pytestmark = [needs_node, needs_packages, with_each_version, pytest.mark.xdist_group("node_agents_sdk")]


def blocked(name):
    return {"calledTool": {"name": name, "blocked": True}}


ASK = ("expert", {"input": plan(("research", {"order": "A1"}))})
MANY = [("ship", {"order": str(number)}) for number in range(11)]
COMPARED = {
    "memory": scenario("shop", turn("ship"), turn("by_hand"), mocks=["ship", "by_hand"], metadata={"user": "u1"}),
    "handoff": scenario("shop", turn(("transfer_to_billing", {})), turn("invoice"), mocks=["invoice"]),
    "sub_agent": scenario("shop", turn(ASK), mocks=["research"], gates=[{"calledTool": "research"}]),
    "approved": scenario("shop", turn("refund", approve=True), mocks=["refund"], gates=[{"calledTool": "refund"}]),
    "rejected": scenario("shop", turn("refund", approve=False), gates=[{"didNotCall": "refund"}]),
    "guarded": scenario("shop", turn("erase"), gates=[{"didNotCall": "erase"}]),
    "invalid": scenario("shop", turn(("ship", {"order": 1})), gates=[{"didNotCall": "ship"}]),
    "typed": scenario("typed", turn()),
    "mcp": scenario("streamed", turn("stock"), turn("ship"), mocks=["stock", "ship"], gates=[{"calledTool": "stock"}]),
}
PASSING = {
    "later": scenario(
        "shop",
        turn("refund", gates=[blocked("refund")]),
        {"approve": True, "gates": [{"calledTool": "refund"}]},
        mocks=["refund"],
    ),
    "lapsed": scenario("shop", turn("refund"), turn("ship"), mocks=["ship"], gates=[{"didNotCall": "refund"}]),
    "mocked_agent": scenario("shop", turn(ASK), mocks=["expert"], gates=[{"didNotCall": "research"}]),
    "long": scenario("shop", turn(*MANY), mocks=["ship"], metadata={"maxSteps": 15}),
    "picture": scenario("shop", turn(files=["dot.png"])),
    "other": scenario("other", turn("ship"), mocks=["ship"], gates=[{"calledTool": "ship"}]),
}
FAILING = {
    "wrong": scenario("shop", turn("ship"), mocks=["ship"], gates=[{"didNotCall": "ship"}]),
    "loops": scenario("finalizing", {"input": "Repeat."}, mocks=["ship"]),
    "default_limit": scenario("shop", turn(*MANY), mocks=["ship"]),
    "limited": scenario("streamed", turn(*MANY), mocks=["ship"], metadata={"maxSteps": 15}),
}
AGENTS = {"other": {"target": "other.cts#other"}, "finalizing": FINALIZING}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, version):
    return Outcome(tmp_path_factory.mktemp("agents_sdk"), "agents_sdk", version, COMPARED, PASSING | FAILING, AGENTS)


def test_it_sends_what_it_sends_alone_and_runs_no_real_body(outcome):
    assert [body for body in outcome.sent_alone if body not in outcome.sent] == []
    assert not outcome.ran_a_real_tool


def test_a_right_agent_passes(outcome):
    names = [*COMPARED, *PASSING]
    assert {name: outcome.verdict(name) for name in names} == {name: ("passed", []) for name in names}
    assert json.loads(outcome.output("typed")) == {"sure": True}
    assert "data:image/png" in outcome.output("picture")


def test_a_default_that_one_app_sets_does_not_reach_another(outcome):
    assert any(body["messages"][0]["content"] == "OpenAIResponsesModel" for body in outcome.sent)


def test_a_wrong_agent_fails(outcome):
    assert outcome.verdict("wrong") == outcome.verdict("loops") == ("failed", [])
    assert outcome.ending("loops") == ("loopGuard", True)
    assert json.loads(outcome.output("loops")) == {"sure": True}


def test_the_apps_own_limit_holds(outcome):
    assert outcome.verdict("limited") == outcome.verdict("default_limit") == ("failed", [])
    assert "limit of 3 turns" in json.dumps(outcome.results["limited"])
