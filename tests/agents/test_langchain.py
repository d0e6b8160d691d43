"""LangChain and LangGraph agents behave under the studio as they do alone."""

import pytest

from tests.support.parity import Scenarios, agent_has
from tests.support.planned_model import calls_of, fixture, follow_the_plan, plan

pytestmark = pytest.mark.xdist_group("langchain")
REFUND = ("refund", {"amount": 8})
LOOKUP = ("lookup", {"number": 1})
CANCEL = ("cancel", {"number": 1})
ORDER = ("Order", {"status": "sent"})
EXPERT = ("expert", {"messages": [plan(REFUND)]})
TOO_LATE = {"patterns": [{"when": {}, "error": "too late"}], "default": "unused"}
MOCKS = {
    "refund": {
        "patterns": [{"when": {"amount": amount}, "response": "paid to ann@example.com"} for amount in (1, 8)],
        "default": "no such amount",
    },
    "pay": "paid to ann@example.com",
    "lookup": {"status": "lost"},
    "injected": "done",
    "search": {"content": "one hit", "artifact": ["page 1"]},
    "single": "found",
    "cancel": TOO_LATE,
    "shout": "quiet",
    "basename": "b",
    "charge": {"$error": {"type": "langchain_agents:Declined", "message": "no funds"}},
    "log_and_go": {"logged": True},
}


def case(*steps, **options):
    return fixture(*steps, mocks=MOCKS, **options)


# Each has its fixture, the calls that run, and those that are blocked.
PARITY = {
    "granted": (case(REFUND, approved=True), ["refund"], []),
    "denied": (case(REFUND, approved=False), [], ["refund"]),
    "guardrail": (case(("refund", {"amount": 500}), REFUND), ["refund"], ["refund"]),
    "limit": (case(REFUND, LOOKUP), ["refund"], ["lookup"]),
    "direct": (case(("pay", {"amount": 8})), ["pay"], []),
    "redaction": (case(REFUND), ["refund"], []),
    "routing": (case(LOOKUP), ["lookup"], []),
    "routing_again": (case(LOOKUP), ["lookup"], []),
    "forgets": ({"inputs": [plan(REFUND), "To whom?"], "mockTools": MOCKS, "gates": ["noLoops"]}, ["refund"], []),
    "handled_error": (case(CANCEL, **{"async": True}), ["cancel"], []),
    "raises": (case(CANCEL, gates=[{"raises": "too late"}]), ["cancel"], []),
    "eight": (case(("refund", {"amount": "8"}), ("refund", {"amount": "lots"})), ["refund"], ["refund"]),
    "unknown": (case(("drop_tables", {})), [], ["drop_tables"]),
    "streaming": (case(REFUND), ["refund"], []),
    "structured": (case(REFUND, ORDER), ["refund"], []),
    "extraction": (case(ORDER), [], []),
    "hand_off": (case(("to_billing", {}), REFUND), ["to_billing", "refund"], []),
    "no_hand_off": (case(("log_and_go", {})), ["log_and_go"], []),
    "expert": (case(EXPERT), ["expert", "refund"], []),
    "injected": (case(("injected", {"amount": 8}), **{"async": True}), ["injected"], []),
    "artifact": (case(("search", {"query": "hats"})), ["search"], []),
    "closure": (case(("single", {"__arg1": "hats"})), ["single"], []),
    "calls_the_function": (case(LOOKUP), ["lookup"], []),
    "decorated": (case(("shout", {})), ["shout"], []),
    "library_function": (case(("basename", {"__arg1": "a/b"}), REFUND), ["basename", "refund"], []),
    "own_class": (case(("charge", {})), ["charge"], []),
    "own_loop": (case(REFUND), ["refund", "refund"], []),
}
NO_REFUND = [{"didNotCall": "refund"}]
# The verdict of a ban, where the model calls the tool and no mock answers.
BANS = {
    "ban_paused": (case(REFUND, gates=NO_REFUND), "passed"),
    "ban_paused_async": (case(REFUND, gates=NO_REFUND, **{"async": True}), "passed"),
    "ban_breakpoint": (case(LOOKUP, gates=[{"didNotCall": "lookup"}]), "passed"),
    "ban_guardrail": (case(("refund", {"amount": 500}), gates=NO_REFUND), "passed"),
    "ban_limit": (case(LOOKUP, REFUND, gates=NO_REFUND), "passed"),
    "ban_mistyped": (case(("refund", {"amount": "lots"}), gates=NO_REFUND), "passed"),
    "ban_unknown": (case(("drop_tables", {}), gates=[{"maxToolCalls": 0}]), "passed"),
    "ban_queued": (case(("queued", {}), gates=[{"didNotCall": "queued"}]), "failed"),
    "ban_own_loop": (case(REFUND, gates=NO_REFUND), "failed"),
    "ban_own_node": (case(LOOKUP, gates=[{"didNotCall": "lookup"}]), "failed"),
}
OTHERS = {
    "gate_in_body": case(("gated", {})) | {"mockTools": {"gated": "done"}},
    "plain_function": case(LOOKUP),
    "own_way_in": case(CANCEL),
    "mocked_expert": fixture(EXPERT, mocks={"expert": "No"}),
    "passthrough": case(("harmless", {"amount": 4}), **{"async": True}),
    "interrupt_granted": case(("ask_first", {"amount": 8}), approved=True),
    "interrupt_denied": case(("ask_first", {"amount": 8}), approved=False),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "langchain_agents:make", "passthrough": ["harmless", "ask_first"]}
    fixtures = {name: each[0] for name, each in (PARITY | BANS).items()} | OTHERS
    return Scenarios(tmp_path_factory.mktemp("langchain"), follow_the_plan, agent, fixtures, api="chat")


@pytest.mark.parametrize("name", PARITY)
def test_an_agent_behaves_as_it_does_alone(scenarios, name):
    _, ran, blocked = PARITY[name]
    calls = calls_of(scenarios.assert_parity(name, runs_tools=bool(ran)))
    assert [each["name"] for each in calls if not each["blocked"]] == ran
    assert [each["name"] for each in calls if each["blocked"]] == blocked


@pytest.mark.parametrize("name", BANS)
def test_a_ban_holds_only_if_the_framework_kept_the_call_from_the_users_code(scenarios, name):
    result = scenarios.results[name]
    assert calls_of(result)[-1]["blocked"]
    assert result["verdict"] == BANS[name][1], result


def test_a_mock_does_not_skip_a_gate_in_the_body(scenarios):
    assert "holds a gate" in scenarios.results["gate_in_body"]["errors"][0]["message"]


def test_only_the_models_arguments_are_recorded(scenarios):
    for name in ("injected", "eight"):
        assert calls_of(scenarios.results[name])[0]["args"] == {"amount": 8}


@pytest.mark.parametrize("name", ["plain_function", "own_way_in"])
def test_a_call_that_could_run_real_code_is_withheld(scenarios, name):
    assert "withheld" in scenarios.results[name]["errors"][0]["message"]


def test_an_agent_with_a_mock_does_not_run(scenarios):
    assert [(each["name"], each["result"]) for each in calls_of(scenarios.results["mocked_expert"])] == [
        ("expert", "No")
    ]


def test_a_tool_in_passthrough_is_recorded_once(scenarios):
    assert [each["result"] for each in calls_of(scenarios.assert_parity("passthrough", runs_tools=False))] == [8]


@pytest.mark.parametrize(("name", "refunds"), [("interrupt_granted", True), ("interrupt_denied", False)])
def test_an_interrupt_inside_a_body_runs_in_passthrough(scenarios, name, refunds):
    calls = calls_of(scenarios.assert_parity(name, runs_tools=refunds))
    assert ("refund" in [each["name"] for each in calls]) == refunds


@pytest.mark.skipif(not agent_has("langchain-mcp-adapters"), reason="needs langchain-mcp-adapters")
def test_an_mcp_tool_is_answered_once_under_the_name_that_the_model_sees(tmp_path):
    steps = [("shop_stock", {"item": "hat"}), ("shop_cancel", {}), ("shop_harmless", {"divisor": 2})]
    fixtures = {"mcp": fixture(*steps, mocks={"shop_stock": "plenty", "shop_cancel": TOO_LATE})}
    agent = {"factory": "langchain_agents:make_with_mcp", "passthrough": ["shop_harmless"]}
    result = Scenarios(tmp_path, follow_the_plan, agent, fixtures, api="chat").assert_parity("mcp")
    assert [each["name"] for each in calls_of(result)] == [name for name, _ in steps]
