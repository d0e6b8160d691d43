"""LangChain and LangGraph in TypeScript, as a target and inside a function."""

import json

import pytest

from tests.node.scenarios import FINALIZING, ORDER, Outcome, scenario, turn
from tests.support.node import needs_node, needs_packages, with_each_version
from tests.support.planned_model import plan

pytestmark = [needs_node, needs_packages, with_each_version, pytest.mark.xdist_group("node_langchain")]

ASK = ("expert", {"input": plan(("research", ORDER))})
MANY = [("ship", {"order": str(number)}) for number in range(13)]
COMPARED = {
    "memory": scenario("shop", turn("ship"), turn("track"), mocks=["ship", "track"]),
    "sub_agent": scenario("shop", turn(ASK), mocks=["research"], gates=[{"calledTool": "research"}]),
    "approved": scenario("shop", turn("refund", approve=True), mocks=["refund"], gates=[{"calledTool": "refund"}]),
    "rejected": scenario("shop", turn("refund", approve=False), gates=[{"didNotCall": "refund"}]),
    "guarded": scenario("guarded", turn("ship"), gates=[{"didNotCall": "ship"}]),
    "todos": scenario("shop", turn(("write_todos", {"todos": []}))),
    "typed": scenario("typed", turn()),
    "store": scenario("react", turn("ship"), turn(), mocks=["ship"], metadata={"user": "u1"}),
    "invalid": scenario("graph", turn(("sneaky", {"order": 1})), gates=[{"didNotCall": "sneaky"}]),
    "handoff": scenario("graph", turn("transfer"), gates=[{"calledTool": "transfer"}, {"includes": "Transferred"}]),
    "by_hand": scenario("loop", turn("ship"), mocks=["ship"], gates=[{"calledTool": "ship"}]),
}
PASSING = {
    "later": scenario(
        "shop",
        turn("refund", gates=[{"calledTool": {"name": "refund", "blocked": True}}]),
        {"approve": True, "gates": [{"calledTool": "refund"}]},
        mocks=["refund"],
    ),
    "gate_opened": scenario("gated", turn("erase", approve=True), mocks=["wipe"], gates=[{"calledTool": "wipe"}]),
    "gate_shut": scenario("gated", turn("erase", approve=False), gates=[{"didNotCall": "wipe"}, {"includes": "kept"}]),
    "gate_waits": scenario("gated", turn("erase"), gates=[{"calledTool": {"name": "erase", "blocked": True}}]),
    "named": scenario("direct", turn("track"), mocks=["track"], gates=[{"calledTool": "track"}]),
    "typed_again": scenario("typed", {"input": "Again."}),
    "no_handoff": scenario("graph", turn("sneaky"), mocks=["sneaky"]),
    "long": scenario("react", turn(*MANY), mocks=["ship"], metadata={"maxSteps": 15}),
    "picture": scenario("shop", turn(files=["dot.png"])),
}
FAILING = {
    "wrong": scenario("shop", turn("ship"), mocks=["ship"], gates=[{"didNotCall": "ship"}]),
    "loops": scenario("finalizing", {"input": "Repeat."}, mocks=["ship"]),
    "limited": scenario("limited", turn(*MANY), mocks=["ship"], metadata={"maxSteps": 15}),
    "gate_mocked": scenario("shop", turn("erase"), mocks=["erase"]),
    "past_its_tool": scenario("direct", turn("ship"), mocks=["ship"]),
    "odd": scenario("shop", turn("odd"), mocks=["odd"]),
}
AGENTS = {
    "finalizing": FINALIZING,
    "shop": {"passthrough": ["expert"]},
    "gated": {"passthrough": ["erase"], "tools": {"wipe": {"function": "app.ts#wipe"}}},
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, version):
    return Outcome(tmp_path_factory.mktemp("langchain"), "langchain", version, COMPARED, PASSING | FAILING, AGENTS)


def test_it_sends_what_it_sends_alone_and_touches_no_real_body_or_storage(outcome):
    assert [body for body in outcome.sent_alone if body not in outcome.sent] == []
    assert not outcome.ran_a_real_tool


def test_a_right_agent_passes(outcome):
    names = [*COMPARED, *PASSING]
    assert {name: outcome.verdict(name) for name in names} == {name: ("passed", []) for name in names}
    assert json.loads(outcome.output("typed")) == {"sure": True}
    assert "data:image/png" in outcome.output("picture")


def test_each_conversation_numbers_its_own_output_tools(outcome):
    names = {tool["function"]["name"] for body in outcome.sent for tool in body.get("tools", [])}
    assert {name for name in names if name.startswith("extract")} == {"extract-1"}


def test_a_wrong_agent_fails(outcome):
    assert outcome.verdict("wrong") == outcome.verdict("loops") == ("failed", [])
    assert outcome.ending("loops") == ("loopGuard", True)
    assert json.loads(outcome.output("loops")) == {"sure": True}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("limited", "`recursionLimit` of 4"),
        ("gate_mocked", "holds a gate"),
        ("odd", "withheld"),
        ("past_its_tool", "withheld"),
    ],
)
def test_what_cannot_be_vouched_for_does_not_pass(outcome, name, words):
    assert outcome.verdict(name)[0] != "passed"
    assert words in json.dumps(outcome.results[name])
