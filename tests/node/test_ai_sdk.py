"""Agents, functions and route handlers on the Vercel AI SDK, as targets."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.model_server import ModelServer, call, say, weather
from tests.support.node import install, needs_node, needs_packages, with_each_version, write_studio_tools
from tests.support.parity import REAL_TOOL_RAN
from tests.support.project import Project

pytestmark = [needs_node, needs_packages, with_each_version, pytest.mark.xdist_group("node_ai_sdk")]

PATTERNS = [{"when": {"city": "Oslo"}, "response": "snow"}, {"when": {"city": "Atlantis"}, "error": "no such city"}]
BASE = {"mockTools": {"get_weather": {"patterns": PATTERNS, "default": "sun"}}, "gates": [{"maxToolCalls": 99}]}
OSLO = {"inputs": ["Oslo"]}
TWO = {"inputs": ["Oslo", "Rome"]}
THREE = {"inputs": ["Oslo", "Atlantis", "Rome"]}
BAN = {"gates": [{"didNotCall": "get_weather"}]}
APPROVED = {"metadata": {"tool": "approved"}}
ALSO_ALONE = {
    "agent": ("agent", THREE),
    "generate": ("generate", THREE),
    "stream": ("stream", TWO),
    "prepared": ("prepared", TWO | {"metadata": {"user": "c-17"}}),
    "approved": ("approving", TWO | {"approve": True}),
    "denied": ("asking", TWO | BAN | {"approve": False}),
    "structured": ("structured", OSLO),
    "mcp": ("overMcp", TWO),
    "wrapped": ("wrapped", TWO),
    "route": ("POST", THREE),
    "route_agent": ("POST", TWO | {"metadata": {"reply": "agent"}}),
    "route_approved": ("POST", TWO | APPROVED | {"approve": True}),
    "route_denied": ("POST", TWO | APPROVED | BAN | {"approve": False}),
    "route_client": ("POST", TWO | {"metadata": {"tool": "onTheClient"}}),
}
LATER = {"turns": [{"input": "Oslo"}, {"approve": True}]}
PICTURE = {"input": "Oslo", "files": ["sky.png"]}
MAX_STEPS = {"metadata": {"maxSteps": 22}}
OTHERS = {
    "wrong": ("agent", OSLO | BAN),
    "route_wrong": ("POST", OSLO | BAN),
    "later": ("approving", LATER),
    "route_later": ("POST", LATER | APPROVED),
    "lapsed": ("approving", TWO | BAN),
    "route_lapsed": ("POST", TWO | BAN | APPROVED),
    "invalid": ("agent", BAN | {"inputs": ["invalid"]}),
    "unknown": ("agent", {"inputs": ["unknown"]}),
    "client": ("client", TWO),
    "delegating": ("delegating", OSLO),
    "own_answer": ("ownAnswer", OSLO),
    "ending": ("ending", OSLO),
    "done": ("client", OSLO | {"mockTools": {}}),
    "by_name": ("byName", TWO),
    "route_text": ("POST", TWO | {"metadata": {"reply": "text"}}),
    "route_json": ("POST", OSLO | {"metadata": {"reply": "json"}}),
    "picture": ("agent", PICTURE),
    "route_picture": ("POST", PICTURE),
    "by_name_picture": ("byName", PICTURE),
    "limited": ("limited", MAX_STEPS | {"inputs": ["forever"]}),
    "one_step": ("oneStep", MAX_STEPS | OSLO),
    "raised": ("agent", MAX_STEPS | {"inputs": ["forever"]}),
    "looping": ("agent", {"inputs": ["again"], "gates": ["noLoops"]}),
    "typed": ("typed", OSLO),
    "own_loop": ("ownLoop", OSLO),
    "namesakes": ("namesakes", OSLO),
    "library": ("throughALibrary", OSLO),
    "searching": ("searching", OSLO),
    "route_own": ("POST", OSLO | {"metadata": {"reply": "own", "tool": "onTheClient"}}),
    "route_401": ("POST", OSLO | {"metadata": {"reply": "denied"}}),
    "route_broken": ("POST", OSLO | {"metadata": {"reply": "broken"}}),
}


def model(seen):
    asked = next(message["content"] for message in seen.history if message["role"] == "user")
    offered = [tool["function"]["name"] for tool in seen.body.get("tools", [])]
    if asked in ("forever", "again") and offered and seen.body.get("tool_choice") != "none":
        return call("get_weather", f"call_{len(seen.history)}", city=f"City{len(seen.history) * (asked == 'forever')}")
    if seen.follows_a_result:
        return say(json.dumps({"result": seen.last_text})) if "response_format" in seen.body else weather(seen)
    if isinstance(asked, list):
        return say(next(part["image_url"]["url"] for part in asked if part["type"] == "image_url").split(",")[-1][:11])
    if offered == ["expert"]:
        return call("expert", "call_0", city=asked)
    return {"invalid": call("get_weather", town=1), "unknown": call("absent")}.get(asked) or weather(seen)


@pytest.fixture(scope="module")
def ran(version, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ai_sdk"))
    shutil.copytree(Path(__file__).parent / "samples/ai_sdk", project.root, dirs_exist_ok=True)
    shutil.rmtree(project.root / "suites")
    install(project, version)
    write_studio_tools(project)
    project.write("vendor/node_modules/library.mjs", "export { generateText } from 'ai'")
    project.write("sky.png", b"\x89PNG\r\n\x1a\n" + bytes(20))
    for name, (export, fixture) in (ALSO_ALONE | OTHERS).items():
        target = f"{'app/api/chat/route' if export == 'POST' else 'agents'}.ts#{export}"
        project.agent = {"target": target, "provider": "lab"}
        project.suite(name, {"passthrough": ["expert"]} if name == "delegating" else {})
        project.fixture(BASE | fixture, suite=name)
    with ModelServer() as server:
        server.behaviour = model
        project.configure(providers={"lab": {"baseUrl": server.url, "api": "chat", "free": True}})
        report = json.loads(project.process("run", "--json", "-").stdout)
        assert not (project.root / REAL_TOOL_RAN).exists()
        requests = [seen.body for seen in server.take()]
        variables = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
        command = ["node", "--import", "tsx", "alone.ts", json.dumps(list(ALSO_ALONE.values()))]
        subprocess.run(command, cwd=project.root, env=variables, check=True, timeout=60)
        assert (project.root / REAL_TOOL_RAN).exists()
        alone = [seen.body for seen in server.take()]
    results = {each["id"].removesuffix("/a"): each for each in report["fixtures"]}
    return SimpleNamespace(results=results, requests=requests, alone=alone)


def test_a_handler_may_use_what_only_works_in_nexts_server(version, project):
    install(project, version)
    for name, exported in {"headers": "headers", "server": "after"}.items():
        project.write(f"app/node_modules/next/{name}.js", f"exports.{exported} = () => {{ throw 'outside a request' }}")
    route = """
        import { headers } from 'next/headers'
        import { after } from 'next/server'
        import { generateText } from 'ai'
        export const POST = async (request, { params }) => {
          after(() => {})
          const { text } = await generateText({ model: 'openai/small', prompt: 'Hi' })
          return Response.json([text, request.url, await params, (await headers()).get('x-user')])
        }
    """
    project.write("app/(shop)/chats/[id]/route.ts", route)
    project.agent = {"target": "app/(shop)/chats/[id]/route.ts#POST", "provider": "scripted"}
    project.suite()
    metadata = {"id": "c7", "headers": {"x-user": "u1"}}
    project.fixture({"input": "Hi", "metadata": metadata, "script": [{"text": "Hello"}], "gates": ["noLoops"]})
    output = json.loads(project.result()["turns"][0]["output"])
    assert output == ["Hello", "http://localhost:3000/chats/c7", {"id": "c7"}, "u1"]


def without_streaming(body):
    return {key: value for key, value in body.items() if key not in ("stream", "stream_options")}


def test_the_requests_are_those_that_it_sends_alone(ran):
    assert len(ran.alone) == 2 * sum(len(fixture["inputs"]) for _, fixture in ALSO_ALONE.values())
    sent = [without_streaming(body) for body in ran.requests]
    assert [body for body in ran.alone if without_streaming(body) not in sent] == []


def test_each_gives_its_output(ran):
    snow, sun = "The weather: snow", "The weather: sun"
    both = ["approved", "wrapped", "prepared", "client", "by_name"]
    both += ["route_agent", "route_approved", "route_client", "route_text"]
    expected = {name: [snow, sun] for name in both}
    expected |= {name: ["iVBORw0KGgo"] for name in ("picture", "route_picture", "by_name_picture")}
    expected |= {name: ["", snow] for name in ("later", "route_later")}
    expected |= {
        "stream": [f"{snow}!", f"{sun}!"],
        "structured": ["snow"],
        "ending": ["snow"],
        "done": ['{"city":"Oslo"}'],
        "delegating": [f"The weather: {snow}"],
        "own_answer": ["It is snow"],
        "route_json": [f'{{"answer":"{snow}"}}'],
    }
    assert {name: [turn["output"] for turn in ran.results[name]["turns"]] for name in expected} == expected


def test_only_what_is_wrong_does_not_pass(ran):
    failed = ["wrong", "route_wrong", "looping", "limited", "one_step", "raised"]
    errors = ["typed", "own_loop", "namesakes", "library", "searching", "route_own", "route_401", "route_broken"]
    verdicts = {name: each["verdict"] for name, each in ran.results.items() if each["verdict"] != "passed"}
    assert verdicts == dict.fromkeys(failed, "failed") | dict.fromkeys(errors, "error")


def test_max_steps_replaces_only_an_agents_default(ran):
    for name, calls, words in [
        ("limited", 2, "stopWhen: stepCountIs(2)"),
        ("one_step", 1, "without `stopWhen`"),
        ("raised", 22, "maxSteps"),
    ]:
        assert len(ran.results[name]["turns"][0]["toolCalls"]) == calls
        assert words in json.dumps(ran.results[name])


def test_errors_say_what_is_wrong(ran):
    for name, words in {
        "typed": "outputSchema",
        "own_loop": "withheld",
        "route_own": "withheld",
        "namesakes": "two tools are named `get_weather`",
        "library": "a library offers its own `get_weather`",
        "searching": "through its provider's package",
        "route_401": "status 401: Sign in first",
        "route_broken": "no database",
    }.items():
        assert words in ran.results[name]["errors"][0]["message"]
