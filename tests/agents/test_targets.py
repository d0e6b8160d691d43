"""An agent object as a suite's `target` behaves as it does when an app runs it."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest

from tests.agents.samples.targets.shop import PICTURE
from tests.support.model_server import ModelServer, Raw, say
from tests.support.parity import REAL_TOOL_RAN, SAMPLES, _production_environment
from tests.support.planned_model import follow_the_plan, plan
from tests.support.project import Project

pytestmark = pytest.mark.xdist_group("targets")
needs_adk = pytest.mark.skipif(not list(distributions(name="google-adk")), reason="needs google-adk")
MOCKS = {"refund": "paid", "lookup": "found"}
LOOKUP = ("lookup", {})
REFUND = ("refund", {"amount": 8})
IS_BLOCKED = {"calledTool": {"name": "refund", "blocked": True}}
RAN = {"calledTool": "refund"}
DID_NOT_RUN = {"didNotCall": "refund"}
CONVERSATIONS = {
    "memory": [{"input": plan(LOOKUP)}, {"input": "And?", "gates": [{"includes": "And?"}]}],
    "picture": [{"input": "Look.", "files": ["sky.png"], "gates": ["usedNoTools"]}],
    "granted": [{"input": plan(REFUND, LOOKUP), "approve": True, "gates": [RAN]}, {"input": "Thanks."}],
    "denied": [{"input": plan(REFUND), "approve": False, "gates": [DID_NOT_RUN]}, {"input": "Why?"}],
    "paused": [{"input": plan(REFUND), "gates": [DID_NOT_RUN]}],
    "later": [{"input": plan(REFUND), "gates": [IS_BLOCKED]}, {"approve": True, "gates": [RAN]}, {"input": "Good."}],
}
OWN_CONVERSATIONS = {
    "agents_sdk": {
        "hand_off": [{"input": plan(("transfer_to_billing", {}))}, {"input": "More."}],
        "expert": [
            {
                "input": plan(("expert", {"input": plan(REFUND, ("refund", {"amount": 9}))})),
                "approve": True,
                "gates": [RAN, {"calledTool": {"name": "expert", "times": 1}}],
            }
        ],
    },
    "pydantic_ai": {"structured": [{"input": plan(("final_result", {"status": "sent"}))}]},
    "langchain": {},
    "adk": {"hand_off": [{"input": plan(("transfer_to_agent", {"agent_name": "billing"}))}, {"input": "More."}]},
}
OTHER_FIXTURES = {
    "breaks_a_ban": {"input": plan(REFUND), "approve": True, "gates": [DID_NOT_RUN]},
    "never_runs": {"input": plan(REFUND), "gates": [RAN]},
    "never_asks": {"turns": [{"input": plan(LOOKUP)}, {"approve": True}], "gates": ["noLoops"]},
    "turn_wins": {"approve": True, "turns": [{"input": plan(REFUND), "approve": False}], "gates": [IS_BLOCKED]},
    "answers_and_says": {
        "turns": [{"input": plan(REFUND)}, {"input": "Yes.", "approve": True, "gates": [RAN, {"includes": "Yes."}]}]
    },
    "moves_on": {"inputs": [plan(REFUND), "Never mind."], "gates": [DID_NOT_RUN, {"includes": "Never mind."}]},
}
_ALONE = """
import importlib, json, os, sys
from pydantic_core import to_jsonable_python
converse = importlib.import_module(sys.argv[1]).converse
outputs = {name: list(converse(turns, {"name": name, "tier": 2})) for name, turns in json.load(sys.stdin).items()}
print(json.dumps(to_jsonable_python(outputs)), flush=True)
os._exit(0)
"""


def model(seen):
    choice = say('{"status": "sent"}') if seen.body.get("response_format") else follow_the_plan(seen)
    whole = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice | {"index": 0}]}
    return Raw(200, whole | {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}})


def start_project(root, server):
    project = Project(root)
    shutil.copytree(SAMPLES / "targets", root, dirs_exist_ok=True)
    (root / "sky.png").write_bytes(PICTURE)
    server.behaviour = model
    project.configure(providers={"llamacpp": {"baseUrl": server.url}})
    return project


def add_suite(project, name, target, fixtures, **agent):
    mocks = {tool: mock for tool, mock in MOCKS.items() if tool not in agent.get("passthrough", ())}
    agent = {"target": target, "provider": "llamacpp", **agent}
    project.write(f"suites/{name}/suite.yaml", {"agent": agent, "mockTools": mocks})
    for each, fixture in fixtures.items():
        project.fixture(fixture, each, name)


def run_all(project):
    process = project.process("run", "--json", "-")
    assert process.stdout, process.stderr
    assert not (project.root / REAL_TOOL_RAN).exists()
    return {each["id"]: each for each in json.loads(process.stdout)["fixtures"]}


class Compared:
    """All conversations of one framework, alone and under the studio."""

    def __init__(self, root, framework):
        self.conversations = CONVERSATIONS | OWN_CONVERSATIONS[framework]
        fixtures = {name: {"turns": turns, "gates": ["noLoops"]} for name, turns in self.conversations.items()}
        fixtures = {name: each | {"metadata": {"name": name, "tier": "2"}} for name, each in fixtures.items()}
        with ModelServer() as server:
            self.project = start_project(root, server)
            add_suite(self.project, "s", f"on_{framework}:agent", fixtures | OTHER_FIXTURES)
            self.results = run_all(self.project)
            self.wrote_a_session = (root / "app.db").exists()
            self.requests = [each.body for each in server.take()]
            alone = subprocess.run(
                [sys.executable, "-c", _ALONE, f"on_{framework}"],
                cwd=root,
                env=_production_environment(server, {}),
                input=json.dumps(self.conversations),
                capture_output=True,
                text=True,
            )
            assert alone.returncode == 0, alone.stderr
            self.outputs_alone = json.loads(alone.stdout.splitlines()[-1])
            self.requests_alone = [each.body for each in server.take()]


@pytest.fixture(scope="module", params=["agents_sdk", "pydantic_ai", "langchain", pytest.param("adk", marks=needs_adk)])
def compared(request, tmp_path_factory):
    return Compared(tmp_path_factory.mktemp("target"), request.param)


def test_it_sends_the_requests_and_gives_the_outputs_of_the_agent_alone(compared):
    for name, outputs in compared.outputs_alone.items():
        result = compared.results[f"s/{name}"]
        assert (name, result["errors"], result["verdict"]) == (name, [], "passed")
        expected = [json.dumps(each) if isinstance(each, dict) else each or "" for each in outputs]
        assert [turn["output"] for turn in result["turns"]] == expected
    assert len(compared.requests_alone) >= 15
    assert [each for each in compared.requests_alone if each not in compared.requests] == []
    assert (compared.project.root / REAL_TOOL_RAN).exists()
    assert not compared.wrote_a_session


def test_approvals_decide_the_verdict(compared):
    results = {name: compared.results[f"s/{name}"] for name in OTHER_FIXTURES}
    assert {name: each["errors"] or each["verdict"] for name, each in results.items()} == {
        "breaks_a_ban": "failed",
        "never_runs": "failed",
        "never_asks": "failed",
        "turn_wins": "passed",
        "answers_and_says": "passed",
        "moves_on": "passed",
    }


GUARDED = plan(("guarded", {"amount": 8}))
ANSWERS = {
    "granted": {"input": plan(REFUND), "approve": True, "gates": [RAN]},
    "denied": {"input": plan(REFUND), "approve": False, "gates": [DID_NOT_RUN, IS_BLOCKED]},
    "later": {"turns": [{"input": plan(REFUND), "gates": [DID_NOT_RUN]}, {"approve": True, "gates": [RAN]}]},
}
ANSWERS_IN_A_TOOL = {
    "tool_granted": {
        "input": GUARDED,
        "approve": True,
        "gates": [{"calledTool": "pay"}, {"calledTool": {"name": "guarded", "times": 1}}, "noToolErrors"],
    },
    "tool_denied": {"input": GUARDED, "approve": False, "gates": [{"didNotCall": "pay"}, {"includes": "not paid"}]},
    "tool_paused": {
        "input": GUARDED,
        "gates": [{"didNotCall": "pay"}, {"calledTool": {"name": "guarded", "blocked": True}}, "noToolErrors"],
    },
}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    with ModelServer() as server:
        project = start_project(tmp_path_factory.mktemp("graphs"), server)
        in_a_tool = {name: each | {"mockTools": {"pay": "paid"}} for name, each in ANSWERS_IN_A_TOOL.items()}
        gate = {"passthrough": ["guarded"], "tools": {"pay": {"function": "graphs:pay"}}}
        add_suite(project, "reviewing", "graphs:reviewing", ANSWERS | in_a_tool, **gate)
        add_suite(project, "stopping", "graphs:stopping", ANSWERS)
        talk = {"inputs": ["one", "two"], "gates": ["noLoops"]}
        add_suite(project, "storing", "graphs:storing", {"a": talk | {"metadata": {"city": "Oslo"}}})
        add_suite(project, "history", "graphs:with_history", {"a": talk | {"inputs": ["first", "second"]}})
        receipt = {"input": plan(("Receipt", {"status": "sent"})), "gates": ["noLoops"]}
        accounts = {"a": receipt | {"metadata": {"number": 7}}, "b": receipt | {"metadata": {"number": "seven"}}}
        add_suite(project, "structured", "graphs:structured", accounts)
        add_suite(project, "no_messages", "graphs:no_messages", {"a": talk})
        return project, run_all(project), [each.body["messages"] for each in server.take()]


def outputs_of(result):
    assert result["errors"] == []
    return [turn["output"] for turn in result["turns"]]


@pytest.mark.parametrize(
    "name", [*(f"reviewing/{each}" for each in ANSWERS | ANSWERS_IN_A_TOOL), *(f"stopping/{each}" for each in ANSWERS)]
)
def test_a_graphs_own_gates_are_answered(graphs, name):
    result = graphs[1][name]
    assert (result["errors"], result["verdict"]) == ([], "passed"), result


def test_the_apps_storage_is_read_but_never_written(graphs):
    project, results, requests = graphs
    assert json.loads(outputs_of(results["storing/a"])[-1]) == ["Oslo", "Oslo", "likes tea", "one", "two"]
    assert outputs_of(results["history/a"])[-1] == 'Heard: "second"'
    heard = [[message["content"] for message in each] for each in requests]
    assert ["one", 'Heard: "one"', "two"] in heard
    assert ["first", 'Heard: "first"', "second"] in heard
    assert not (project.root / "app-storage").exists()


def test_structured_output_is_json_also_behind_async_middleware(graphs):
    assert outputs_of(graphs[1]["structured/a"]) == ['{"status": "sent"}']


@pytest.mark.parametrize(
    ("name", "words"),
    [("structured/b", "(number: Input should be a valid integer"), ("no_messages/a", "input has no `messages`")],
)
def test_what_the_studio_cannot_give_a_graph_is_an_error(graphs, name, words):
    (error,) = graphs[1][name]["errors"]
    assert words in error["message"]
    assert "`factory`" in error["message"]


def test_anything_but_an_agent_object_points_at_factory(project):
    project.write("app.py", "class Agent: pass\nagent = Agent()\ndef make(context): pass\n")
    for name in ("Agent", "agent", "make"):
        add_suite(project, f"of_{name}_{name.islower()}", f"app:{name}", {"a": {"input": "Hi", "gates": ["noLoops"]}})
    errors = sorted(each["errors"][0]["message"] for each in run_all(project).values())
    assert [each.partition(",")[0] for each in errors] == [
        "Agent is a class",
        "agent is of the type app.Agent",
        "make is a function",
    ]
    assert all("name a `factory`" in each for each in errors)


@pytest.mark.parametrize(
    ("agent", "fixture", "line", "words"),
    [
        ("factory", "input: Hi\napprove: true\n", 2, "`approve` has no effect here"),
        ("factory", "turns:\n  - input: Hi\n    approve: false\n", 3, "`approve` has no effect here"),
        ("target", "turns:\n  - approve: true\n", 2, "the first turn needs an `input`"),
        ("target", "turns:\n  - input: Hi\n  - gates: [noLoops]\n", 3, "`input` is missing"),
    ],
)
def test_a_misplaced_answer_is_an_error_at_its_line(project, agent, fixture, line, words):
    project.write("app.py", "")
    project.write("suites/s/suite.yaml", {"agent": {agent: "app:agent", "provider": "scripted"}})
    project.fixture(fixture + "script: [{text: Hello}]\n")
    (error,) = project.result()["errors"]
    assert error["line"] == line
    assert words in error["message"]
