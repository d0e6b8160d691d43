"""A hand-written loop, whose suite names the functions that are tools."""

import pytest

from tests.support.model_server import call, say
from tests.support.parity import Scenarios

pytestmark = pytest.mark.xdist_group("functions")

MOCKED = ["plain", "awaited", "gated", "barely_gated", "in_unit", "closure", "method"]
REFERENCES = {name: name for name in [*MOCKED, "broken", "typed", "allowed"]} | {"method": "Station.method"}
AGENT = {
    "factory": "own_loop:make_agent",
    "passthrough": ["allowed"],
    "tools": {name: {"function": f"own_loop:{reference}"} for name, reference in REFERENCES.items()},
}


def model(seen):
    return say(seen.last_text) if seen.follows_a_result else call(seen.last_text, city="Oslo")


def fixture(tool, mock="snow", approved=True):
    mocks = {tool: mock} if mock else {}
    return {"input": tool, "mockTools": mocks, "metadata": {"approved": approved}, "gates": ["noLoops"]}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    fixtures = {name: fixture(name) for name in MOCKED} | {
        "denied": fixture("gated", approved=False),
        "barely_denied": fixture("barely_gated", approved=False),
        "broken": fixture("broken", {"patterns": [{"when": {"city": "Oslo"}, "error": "no signal"}], "default": "sun"}),
        "typed": fixture("typed", {"sky": "snow"}),
        "allowed": fixture("allowed", None),
        "unnamed": fixture("unnamed"),
    }
    return Scenarios(tmp_path_factory.mktemp("functions"), model, AGENT, fixtures, api="chat")


@pytest.mark.parametrize("name", [*MOCKED, "typed", "broken"])
def test_every_reference_to_a_function_gets_the_mock(scenarios, name):
    (made,) = scenarios.assert_parity(name)["turns"][0]["toolCalls"]
    assert (made["name"], made["args"], made["blocked"]) == (name, {"city": "Oslo"}, False)


@pytest.mark.parametrize("name", ["denied", "barely_denied"])
def test_a_decorator_still_runs_around_the_body(scenarios, name):
    (turn,) = scenarios.assert_parity(name, runs_tools=False)["turns"]
    assert (turn["output"], turn["toolCalls"][0]["blocked"]) == ("Not approved.", True)


def test_a_function_in_passthrough_runs_and_is_recorded(scenarios):
    (made,) = scenarios.assert_parity("allowed", runs_tools=False)["turns"][0]["toolCalls"]
    assert made["result"] == "really Oslo"


def test_a_function_that_is_not_named_is_withheld(scenarios):
    assert "`unnamed: {function: " in scenarios.results["unnamed"]["errors"][0]["message"]


@pytest.mark.parametrize(
    ("reference", "words"),
    [("TOOLS", "`plain` cannot be mocked, since it is a dict"), ("plane", "`plain` is missing: module 'own_loop'")],
)
def test_a_wrong_reference_is_an_error_that_names_it(own, reference, words):
    own.suite(agent={"factory": "own_loop:make_agent", "tools": {"plain": {"function": f"own_loop:{reference}"}}})
    own.fixture({"input": "Hi", "gates": ["noLoops"]})
    assert words in own.error()["message"]


CACHED = """
import functools
from openai import OpenAI

@functools.cache
def sky(city):
    return "real"

def make_agent(context):
    def respond(text):
        OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
        return sky("Oslo")
    return respond
"""


def test_a_cached_tool_does_not_keep_the_mock_of_an_earlier_conversation(own):
    own.write("cached.py", CACHED)
    own.suite(agent={"factory": "cached:make_agent", "tools": {"sky": {"function": "cached:sky"}}})
    for name, sky in {"a": "snow", "b": "rain", "c": "fog"}.items():
        own.fixture({"input": "Hi", "mockTools": {"sky": sky}, "gates": [{"equals": sky}]}, name)
    assert [result["verdict"] for result in own.run("--concurrency", "1")["fixtures"]] == ["passed"] * 3
