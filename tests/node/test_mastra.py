"""Mastra's agents as targets. One run for each version holds every fixture."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.gemini_server import GeminiServer, function_call, named, reply
from tests.support.model_server import ModelServer, Raw, say
from tests.support.node import PACKAGES, install, needs_node, needs_packages, with_each_version
from tests.support.planned_model import calls_of, follow_the_plan, plan
from tests.support.project import REPOSITORY, Project

pytestmark = [needs_node, needs_packages, with_each_version, pytest.mark.xdist_group("mastra")]

ORDER = {"order": "7"}
DONE = {"status": "done"}
LOOKUP = ("lookup", ORDER)
DELEGATION = ("agent-billing", {"prompt": plan(("lookup", {"order": "8"}))})
MOCKS = dict.fromkeys(["lookup", "old_lookup", "sdk", "vip"], DONE)
SIX_STEPS = [("lookup", {"order": str(number)}) for number in range(6)]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
# These also run alone.
ALONE = {
    "turns": ("supportAgent", [plan(LOOKUP, ("sdk", ORDER)), plan(("old_lookup", ORDER), ("vip", ORDER))]),
    "invalid": ("supportAgent", [plan(("lookup", {"wrong": 1}))]),
    "delegates": ("supportAgent", [plan(DELEGATION)]),
    "structured": ("structured", [plan(("lookup", {"order": "9"}))]),
}


def asks(*steps, mocks=("lookup",), gates=("noLoops",), **more):
    return {"input": plan(*steps), "mockTools": dict.fromkeys(mocks, DONE), "gates": list(gates), **more}


def says(*inputs, **more):
    return {"turns": [{"input": each} for each in inputs], "gates": ["noLoops"], **more}


REFUND = asks(("refund", ORDER), mocks=["refund"], gates=[{"didNotCall": "refund"}])
SUITES = {
    "app.ts#mastra.supportAgent": {
        "banned": asks(DELEGATION, gates=[{"didNotCall": "lookup"}]),
        "mocked-agent": asks(DELEGATION) | {"mockTools": {"agent-billing": {"text": "Paid."}}},
        "workflow": asks(("workflow-returns", {"inputData": ORDER}), mocks=["workflow-returns"]),
        "misfit": asks(LOOKUP) | {"mockTools": {"lookup": {"state": "done"}}},
        "gated": asks(("gated", ORDER), mocks=["gated"]),
        "allowed": asks(("allowed", ORDER), gates=[{"includes": "really 7"}]),
        "five": asks(*SIX_STEPS),
        "lifted": asks(*SIX_STEPS, metadata={"maxSteps": 7}),
        "lowered": asks(*SIX_STEPS, metadata={"maxSteps": 3}),
        "approved": REFUND | {"approve": True},
        "declined": REFUND | {"approve": False},
        "waiting": REFUND,
        "lapsed": says(plan(("refund", ORDER)), "Never mind.", mockTools={"refund": DONE}),
        "files": {"input": "Look.", "files": ["sky.png", "bill.pdf"], "gates": ["noLoops"]},
    },
    "app.ts#mastra.support": {"by-id": asks(LOOKUP)},
    "app.ts#mastra.suport": {"misspelt": asks(LOOKUP)},
    "app.ts#mastra.noting": {"notes": says(plan(("updateWorkingMemory", {"memory": "Likes figs"})), "Figs?")},
    "app.ts#mastra.titling": {"title": says("Name this.", "Again.")},
    "app.ts#mastra.recalling": {"recall": says("I have a parrot.", "One.", "Two.", "My parrot?")},
    "app.ts#mastra.limited": {"limited": asks(*SIX_STEPS, metadata={"maxSteps": 9})},
    "app.ts#mastra.counted": {"counted": asks(*SIX_STEPS), "on-purpose": asks(("sdk", ORDER), mocks=["sdk"])},
    "app.ts#mastra.structured": {"loop": asks(*[LOOKUP] * 5)},
    "app.ts#mastra.swapping": {"swapped": asks(LOOKUP, ("sdk", ORDER), mocks=["lookup", "sdk"])},
    "app.ts#mastra.gemini": {"gemini": asks(LOOKUP), "gemini-down": says("Are you down?")},
    "app.ts#mastra.routed": {"routed": asks(("lookup", {"order": "1"})), "routed-down": says("Still down?")},
    "app.ts#forgetful": {"forgets": says("Remember me.", "Who am I?"), "lone-approved": REFUND | {"approve": True}},
    "app.ts#chat": {
        "function": asks(("extra", ORDER), mocks=["extra", "lookup"]),
        "function-waiting": REFUND | {"mockTools": {"refund": DONE, "lookup": DONE}},
    },
    "mcp.ts#agent": {name: asks(("shop_ship", {"order": name}), mocks=["shop_ship"]) for name in ("mcp", "mcp-too")},
}
for name, (key, inputs) in ALONE.items():
    mocks = MOCKS if name == "turns" else {"lookup": DONE}
    SUITES[f"app.ts#mastra.{key}"][name] = says(*inputs, mockTools=mocks, metadata={"customer": name})


def openai(seen):
    if "responses" in seen.path:
        return say("The fallback answers.")
    for message in seen.history:
        if isinstance(message["content"], list) and len(message["content"]) == 1:
            message["content"] = message["content"][0]["text"]
    answer = follow_the_plan(seen)
    is_closing = not answer["message"].get("tool_calls") or not seen.body.get("tools")
    return say(json.dumps(DONE)) if is_closing and "response_format" in seen.body else answer


def gemini(seen):
    last = seen.body["contents"][-1]
    if "down?" in json.dumps(last):
        return Raw(503, {"error": {"code": 503, "message": "overloaded", "status": "UNAVAILABLE"}})
    if named(last, "functionResponse"):
        return reply({"text": "Gemini answers."})
    return reply(function_call("lookup", **ORDER))


def make_app(root, version):
    project = Project(root / "app")
    shutil.rmtree(project.root / "suites")
    shutil.copytree(Path(__file__).parent / "samples/mastra", project.root, dirs_exist_ok=True)
    install(SimpleNamespace(root=root), version)
    project.write("package.json", '{"type": "module"}')
    project.write("node_modules/shop-tools/package.json", '{"type": "module", "main": "index.js"}')
    shutil.move(project.root / "shop-tools.js", project.root / "node_modules/shop-tools/index.js")
    return project


@pytest.fixture(scope="module")
def ran(version, tmp_path_factory):
    project = make_app(tmp_path_factory.mktemp("mastra"), version)
    project.write("sky.png", PNG)
    project.write("bill.pdf", b"%PDF-1.4")
    shutil.copytree(REPOSITORY / "docs/examples/mastra", project.root, dirs_exist_ok=True)
    for number, (target, fixtures) in enumerate(SUITES.items()):
        project.write(f"suites/s{number}/suite.yaml", {"agent": {"target": target, "passthrough": ["allowed"]}})
        for name, fixture in fixtures.items():
            project.fixture(fixture, name, f"s{number}")
    with ModelServer() as server, GeminiServer() as google:
        server.behaviour = openai
        google.model = gemini
        urls = {"openai": server.url, "google": google.url.replace("/v1", "/v1beta")}
        lab = {"free": True, "apiKeyEnv": "LAB_KEY"}
        project.configure(providers={name: {"baseUrl": url, **lab} for name, url in urls.items()})
        before = set(project.root.iterdir())
        report, errors = project.spawn("run", "--json", "-", env=os.environ | {"LAB_KEY": "key"}).communicate()
        assert report, errors
        results = {each["id"].split("/")[-1]: each for each in json.loads(report)["fixtures"]}
        made = {path.name for path in set(project.root.iterdir()) - before}
        return SimpleNamespace(results=results, bodies=[seen.body for seen in server.take()], made=made)


def outcomes(ran, name):
    return [(call["name"], call["result"]) for call in calls_of(ran.results[name])]


def request_ending_in(ran, text):
    (body,) = [body for body in ran.bodies if "messages" in body and text in str(body["messages"][-1]["content"])]
    return json.dumps(body["messages"])


def test_only_wrong_agents_and_wrong_fixtures_do_not_pass(ran):
    failed = ["banned", "five", "lowered", "approved", "lone-approved", "limited", "counted", "loop", "on-purpose"]
    expected = dict.fromkeys(ran.results, "passed") | dict.fromkeys(failed, "failed")
    expected |= dict.fromkeys(["misfit", "gated", "misspelt"], "error")
    assert {name: each["verdict"] for name, each in ran.results.items()} == expected
    assert {"shipped", "lost"} < set(ran.results)


def test_no_real_body_runs_and_no_storage_of_the_apps_is_made(ran):
    assert ran.made == {".studio"}


def test_it_sends_the_requests_that_it_sends_alone(ran, version, tmp_path):
    project = make_app(tmp_path, version)
    talks = [{"agent": key, "inputs": inputs, "metadata": {"customer": name}} for name, (key, inputs) in ALONE.items()]
    with ModelServer() as server:
        server.behaviour = openai
        variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "key", "MASTRA_TELEMETRY_DISABLED": "1"}
        tsx = Path(PACKAGES, version, "node_modules/.bin/tsx")
        subprocess.run([tsx, "alone.ts", json.dumps(talks)], cwd=project.root, env=os.environ | variables, check=True)
        alone = [seen.body for seen in server.take()]
    assert len(alone) == 14
    assert [body for body in alone if body not in ran.bodies] == []
    assert {"real-tool-ran", "app.db", "vectors.db"} < {path.name for path in project.root.iterdir()}


def test_mocks_answer_tools_of_every_kind(ran):
    assert outcomes(ran, "banned")[1] == ("lookup", DONE)  # A library's, with the name of one of the parent's.
    assert outcomes(ran, "mocked-agent") == [("agent-billing", {"text": "Paid."})]
    assert outcomes(ran, "workflow") == [("workflow-returns", DONE)]
    assert outcomes(ran, "swapped") == [("lookup", DONE), ("sdk", DONE)]
    assert outcomes(ran, "function") == [("lookup", DONE), ("extra", DONE)]
    assert outcomes(ran, "mcp") == outcomes(ran, "mcp-too") == [("shop_ship", DONE)]
    assert outcomes(ran, "invalid") == [("lookup", None)]


def test_errors_say_what_to_change(ran):
    errors = {name: each["errors"][0] for name, each in ran.results.items() if each["errors"]}
    assert "Its agents: `supportAgent`, `noting`" in errors["misspelt"]["message"]
    assert "`gated` calls `suspend()`" in errors["gated"]["message"]
    assert "status" in errors["misfit"]["message"]
    assert errors["misfit"]["file"].endswith("misfit.yaml")


def test_max_steps_replaces_mastras_limit_but_not_the_apps(ran):
    def ending(name):
        (turn,) = ran.results[name]["turns"]
        return turn["stop"], len(turn["toolCalls"]), turn["note"].partition("stopped at ")[2]

    assert ending("five") == ("ownLimit", 5, "Mastra's default of 5 steps")
    assert ending("lifted") == ("reply", 6, "")
    assert ending("lowered") == ("maxSteps", 3, "")
    assert ending("limited") == ("ownLimit", 2, "the app's `maxSteps` of 2 steps")
    assert ending("counted") == ("ownLimit", 2, "the app's `stopWhen`, after 2 steps")
    assert ending("on-purpose") == ("empty", 1, "")


def test_structured_output_and_its_finalization(ran):
    (whole,), (cut,) = ran.results["structured"]["turns"], ran.results["loop"]["turns"]
    assert json.loads(whole["output"]) == json.loads(cut["output"]) == DONE
    assert (cut["stop"], cut["finalized"]) == ("loopGuard", True)


def test_only_an_approved_call_is_answered(ran):
    assert outcomes(ran, "approved") == outcomes(ran, "lone-approved") == [("refund", DONE)]
    for name in ("declined", "waiting", "lapsed"):
        assert outcomes(ran, name) == [("refund", None)]


def test_memory_is_mastras_own(ran):
    assert "Likes figs" in request_ending_in(ran, "Figs?").partition('"role": "user"')[0]
    assert "I have a parrot." in request_ending_in(ran, "My parrot?")
    assert "One." not in request_ending_in(ran, "My parrot?")
    assert "Remember me." not in request_ending_in(ran, "Who am I?")
    assert len(ran.results["title"]["otherCalls"]) == 1


def test_files_go_with_the_message(ran, version):
    if version == "older":
        pytest.skip("that Mastra loses files on their way to that @ai-sdk/openai, without the studio too")
    sent = request_ending_in(ran, "Look.")
    assert "data:image/png;base64,iVBOR" in sent
    assert "data:application/pdf;base64,JVBER" in sent


@pytest.mark.parametrize(("name", "fallback"), [("gemini", "openai:small"), ("routed", "openai:gpt-4o-mini")])
def test_gemini_is_asked_first_and_the_agents_fallback_is_marked(ran, name, fallback):
    def models(fixture):
        result = ran.results[fixture]
        return [(step["model"], step["fallback"]) for step in result["turns"][0]["steps"]]

    assert models(name) == [("google:gemini-2.5-flash", False)] * 2
    assert models(f"{name}-down") == [(fallback, True)]
