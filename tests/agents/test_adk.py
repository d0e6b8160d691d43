"""Agents on Google's ADK behave under the studio as they do alone. These run only where the kit is installed."""

import json

import pytest

from tests.support.gemini_server import SIGNATURE, GeminiScenarios, named, reply
from tests.support.parity import Scenarios, agent_has
from tests.support.planned_model import calls_of, fixture, follow_the_plan, plan

pytestmark = [
    pytest.mark.xdist_group("adk"),
    pytest.mark.skipif(not agent_has("google-adk"), reason="needs google-adk"),
]
REFUND = ("refund", {"amount": 8})
CANCEL = ("cancel", {})
EXPERT = ("billing", {"request": plan(REFUND)})
MOCKS = {
    "refund": {"paid": "ann@example.com"},
    "cancel": {"patterns": [{"when": {}, "error": "too late"}], "default": "unused"},
    "track": {"at": "depot"},
    "stock": {"left": 3},
    "shop_stock": "plenty",
}


def case(*steps, **options):
    return fixture(*steps, mocks=MOCKS, **options)


# Each has its fixture, the calls that run, and those that are blocked.
PARITY = {
    "granted": (case(REFUND, approved=True), ["refund"], []),
    "denied": (case(REFUND, approved=False), [], ["refund"]),
    "guardrail": (case(("refund", {"amount": 500}), REFUND), ["refund"], ["refund"]),
    "limit": (case(REFUND, CANCEL), ["refund"], ["cancel"]),
    "stop": (case(REFUND, CANCEL), ["refund"], []),
    "redaction": (case(REFUND), ["refund"], []),
    "routing": (case(REFUND), ["refund"], []),
    "forgets": ({"inputs": [plan(REFUND), "To whom?"], "mockTools": MOCKS, "gates": ["noLoops"]}, ["refund"], []),
    "handled_error": (case(CANCEL), ["cancel"], []),
    "raises": (case(CANCEL, gates=[{"raises": "too late"}]), ["cancel"], []),
    "eight": (case(("refund", {"amount": "8"}), ("refund", {})), ["refund"], ["refund"]),
    "streaming": (case(REFUND), ["refund"], []),
    "structured": (case(REFUND, ("set_model_response", {"status": "sent"})), ["refund"], []),
    "hand_off": (case(REFUND, ("transfer_to_agent", {"agent_name": "billing"})), ["refund", "transfer_to_agent"], []),
    "expert": (case(EXPERT), ["billing", "refund"], []),
    "subclass": (case(("stock", {})), ["stock"], []),
    "generator": (case(("track", {})), ["track"], []),
    "calls_the_function": (case(REFUND), ["refund"], []),
    "passthrough": (case(REFUND, ("harmless", {"amount": 4})), ["refund", "harmless"], []),
    "mcp": (
        case(("shop_stock", {"item": "hat"}), ("shop_harmless", {"divisor": 2})),
        ["shop_stock", "shop_harmless"],
        [],
    ),
}
NO_REFUND = [{"didNotCall": "refund"}]
# The verdict of a ban, where the model calls the tool and no mock answers.
BANS = {
    "ban_denied": (case(REFUND, gates=NO_REFUND, approved=False), "passed"),
    "ban_guardrail": (case(("refund", {"amount": 500}), gates=NO_REFUND), "passed"),
    "ban_mistyped": (case(("refund", {}), gates=NO_REFUND), "passed"),
    "ban_queued": (case(REFUND, gates=NO_REFUND), "failed"),
}
if not agent_has("google-adk", (2, 10)):
    del PARITY["generator"]  # Only its live mode runs one.
OTHERS = {
    "own_way_in": case(REFUND),
    "same_name": case(CANCEL),
    "mocked_expert": fixture(EXPERT, mocks={"billing": "No"}),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    agent = {"factory": "adk_agents:make", "passthrough": ["harmless", "shop_harmless"]}
    fixtures = {name: each[0] for name, each in (PARITY | BANS).items()} | OTHERS
    return Scenarios(tmp_path_factory.mktemp("adk"), follow_the_plan, agent, fixtures, api="chat")


@pytest.mark.parametrize("name", PARITY)
def test_an_agent_behaves_as_it_does_alone(scenarios, name):
    _, ran, blocked = PARITY[name]
    calls = calls_of(scenarios.assert_parity(name, runs_tools=bool(ran)))
    assert [each["name"] for each in calls if not each["blocked"]] == ran
    assert [each["name"] for each in calls if each["blocked"]] == blocked


@pytest.mark.parametrize("name", BANS)
def test_a_ban_holds_only_if_the_kit_kept_the_call_from_the_users_code(scenarios, name):
    result = scenarios.results[name]
    assert calls_of(result)[-1]["blocked"]
    assert result["verdict"] == BANS[name][1], result


def test_a_call_that_could_run_real_code_is_withheld(scenarios):
    assert "withheld" in scenarios.results["own_way_in"]["errors"][0]["message"]
    assert "Rename it" in scenarios.results["same_name"]["errors"][0]["message"]


def test_an_agent_with_a_mock_does_not_run(scenarios):
    assert [each["result"] for each in calls_of(scenarios.results["mocked_expert"])] == ["No"]


ON_GEMINI = ("guardrail", "handled_error", "streaming", "structured", "hand_off", "expert", "passthrough", "granted")


def gemini_follows_the_plan(seen):
    """It gives its calls no ids, so the kit makes them up."""
    contents = seen.body["contents"]
    asked_at = max(
        index for index, content in enumerate(contents) if content["role"] == "user" and named(content, "text")
    )
    asked = named(contents[asked_at], "text")[0]
    done = sum(len(named(content, "functionResponse")) for content in contents[asked_at:])
    steps = json.loads(asked) if asked.startswith("[[") else []
    if done >= len(steps):
        return reply({"text": f"Heard: {json.dumps(contents[-1]['parts'])}"})
    name, args = steps[done]
    return reply({"functionCall": {"name": name, "args": args}, "thoughtSignature": SIGNATURE})


@pytest.fixture(scope="module")
def on_gemini(tmp_path_factory):
    agent = {"factory": "adk_agents:make", "passthrough": ["harmless"]}
    fixtures = {name: PARITY[name][0] for name in ON_GEMINI}
    fixtures = {name: each | {"metadata": each["metadata"] | {"gemini": True}} for name, each in fixtures.items()}
    return GeminiScenarios(tmp_path_factory.mktemp("adk"), gemini_follows_the_plan, agent, fixtures)


@pytest.mark.parametrize("name", ON_GEMINI)
def test_an_agent_on_gemini_behaves_as_it_does_alone(on_gemini, name):
    calls = calls_of(on_gemini.assert_parity(name))
    assert [each["name"] for each in calls if not each["blocked"]] == PARITY[name][1]


def test_a_second_run_on_gemini_replays(on_gemini):
    on_gemini.assert_replays()
