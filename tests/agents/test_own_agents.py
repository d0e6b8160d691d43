import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.model_server import Raw, call, say, weather
from tests.support.project import TWO_TURNS, verdicts

AGENTS = Path(__file__).parents[1] / "agents/samples"
FIXTURE = "suites/s/fixtures/a.yaml"
KEY = "sk-lab-0123456789"


@pytest.fixture
def own(lab):
    shutil.copytree(AGENTS, lab.root, dirs_exist_ok=True)
    lab.agent = {"provider": "lab"}
    lab.fixture(TWO_TURNS + "  - calledTool: {name: get_weather, times: 2}\n")
    yield lab
    assert not (lab.root / "real-tool-ran").exists()


def command(project, *modes, **agent):
    project.suite(agent={"command": [sys.executable, "bare.py", *modes], **agent})


def in_json(seen):
    wants_json = "response_format" in seen.body or "format" in seen.body.get("text", {})
    return say(json.dumps({"answer": seen.last_text})) if wants_json and seen.follows_a_result else weather(seen)


def kinds(seen):
    return [
        item.get("role") or item["type"] for item in seen.history if item.get("role") not in ("system", "developer")
    ]


def assert_two_mocked_turns(project, server, is_structured):
    server.behaviour = in_json
    result = project.result()
    assert result["verdict"] == "passed", result
    assert [turn["toolCalls"][0]["mock"] for turn in result["turns"]] == ["#1", "default"]
    last = result["turns"][1]["output"]
    assert json.loads(last) == {"answer": "sun"} if is_structured else last == "The weather: sun"
    one_step = ["assistant", "tool"] if "chat" in server.requests[0].path else ["function_call", "function_call_output"]
    assert kinds(server.requests[-1]) == ["user", *one_step, "assistant", "user", *one_step]
    assert "Production prompt." in json.dumps(server.requests[-1].body)
    assert project.result()["modelCalls"] == {"live": 0, "replayed": 4}


@pytest.mark.parametrize(
    ("factory", "api"),
    [
        ("agents_sdk:plain", "chat"),
        ("agents_sdk:structured", "responses"),
        ("agents_sdk:chat", "responses"),
        ("pydantic_agent:plain", "chat"),
        ("pydantic_agent:structured", "chat"),
    ],
)
def test_a_frameworks_agent_runs_on_mocks(own, server, factory, api):
    own.configure(providers={"lab": {"baseUrl": server.url, "api": api, "free": True}})
    own.suite(agent={"factory": factory})
    assert_two_mocked_turns(own, server, "structured" in factory)


@pytest.mark.skipif("STUDIO_TEST_MASTRA" not in os.environ, reason="needs a node_modules with Mastra")
@pytest.mark.parametrize("mode", ["plain", "structured"])
def test_a_mastra_agent_runs_on_mocks(own, server, monkeypatch, mode):
    monkeypatch.setenv("MASTRA_TELEMETRY_DISABLED", "1")
    (own.root / "node_modules").symlink_to(os.environ["STUDIO_TEST_MASTRA"])
    own.write("package.json", '{"type": "module"}')
    own.suite(agent={"command": ["node", "--experimental-strip-types", "mastra.ts", mode]})
    assert_two_mocked_turns(own, server, mode == "structured")


def test_an_output_tool_passes_through(own, server):
    server.behaviour = lambda seen: (
        call("final_result", "out", answer=seen.last_text) if seen.follows_a_result else weather(seen)
    )
    own.suite(agent={"factory": "pydantic_agent:output_tool", "passthrough": ["final_result"]})
    result = own.result()
    assert (result["verdict"], json.loads(result["turns"][1]["output"])) == ("passed", {"answer": "sun"})
    assert kinds(server.requests[-1]) == ["user", *["assistant", "tool"] * 2, "user", "assistant", "tool"]


def test_a_hand_off_passes_through(own, server):
    server.queue = [call("transfer_to_weather", "h"), call("get_weather", city="Oslo")]
    own.suite(agent={"factory": "agents_sdk:triage", "passthrough": ["transfer_to_weather"]})
    own.fixture(
        {
            "input": "Oslo?",
            "mockTools": {"get_weather": "snow"},
            "gates": [{"toolOrder": ["transfer_to_weather", "get_weather"]}],
        }
    )
    result = own.result()
    assert (result["verdict"], result["turns"][0]["output"]) == ("passed", "The weather: snow")
    assert "Weather" in result["turns"][0]["toolCalls"][0]["result"]


def test_the_guard_and_finalization_work_through_the_gateway(own, server):
    server.behaviour = lambda seen: (
        call("get_weather", city="Oslo") if "tools" in seen.body else say('{"answer": "snow"}')
    )
    own.suite(agent={"factory": "agents_sdk:structured"})
    (turn,) = own.result()["turns"]
    assert (turn["stop"], turn["finalized"], turn["output"]) == ("loopGuard", True, '{"answer": "snow"}')
    own.suite(agent={"factory": "pydantic_agent:plain"})
    result = own.result()
    assert (result["verdict"], result["turns"][0]["stop"]) == ("failed", "loopGuard")


def test_the_agent_gets_a_token_and_never_a_key(own, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-0123456789")
    monkeypatch.setenv("COPY_OF_THE_KEY", KEY)
    own.write(".env", f"LAB_KEY={KEY}\nOTHER=kept\n")
    own.configure(providers={"lab": {"baseUrl": server.url, "apiKeyEnv": "LAB_KEY"}})
    command(own, "stranger")
    result = own.result()
    seen = json.loads((own.root / "agent.json").read_text())
    environment = seen["environment"]
    assert "0123456789" not in json.dumps(
        {name: value for name, value in environment.items() if name != "OPENAI_API_KEY"}
    )
    assert (environment["OTHER"], environment["STUDIO_THREAD_ID"]) == ("kept", result["threadId"])
    assert environment["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    assert (own.root / "refusal").read_text() == "401"
    assert [each.headers["authorization"] for each in server.requests] == [f"Bearer {KEY}"] * 4
    assert not psutil.pid_exists(seen["pid"])


@pytest.mark.parametrize(
    ("mode", "cause", "file"),
    [
        ("offline", "never called the gateway", "suites/s/suite.yaml"),
        ("search", "`web_search` would run for real", "suites/s/suite.yaml"),
        ("crash", "RuntimeError: out of coffee", "bare.py"),
        ("hang", "neither answered nor called", "suites/s/suite.yaml"),
    ],
)
def test_an_agent_that_misbehaves_is_an_error(own, server, mode, cause, file):
    command(own, mode, timeout=3 if mode == "hang" else 60)
    error = own.error()
    assert (cause in error["message"], error["file"], server.requests) == (True, file, []), error
    assert not psutil.pid_exists(json.loads((own.root / "agent.json").read_text())["pid"])


def test_a_listed_provider_tool_is_forwarded(own, server):
    command(own, "search", passthrough=["web_search"])
    assert own.result()["verdict"] == "passed"
    assert {"type": "web_search"} in server.requests[0].body["tools"]


def test_a_providers_failure_is_an_error(own, server):
    server.behaviour = lambda seen: Raw(401, "bad key")
    command(own)
    assert "status 401" in own.error()["message"]


def test_names_are_checked_against_the_agents_requests(own):
    command(own)
    own.fixture(TWO_TURNS + "  - didNotCall: get_wether\n")
    error = own.error()
    assert (error["line"], "Did you mean `get_weather`" in error["message"]) == (14, True)


@pytest.mark.parametrize(("modes", "steps"), [(["title"], 2), (["title", "no-tools"], 1)])
def test_side_requests_are_stored_and_shown_but_are_no_steps(own, modes, steps):
    command(own, *modes)
    own.fixture({"inputs": ["Oslo?", "Rome?"], "gates": [{"excludes": "title"}]})
    result = own.result()
    assert (result["verdict"], [len(turn["steps"]) for turn in result["turns"]]) == ("passed", [steps, steps])
    assert [each["purpose"] for each in result["otherCalls"]] == ["side", "side"]
    assert own.result()["modelCalls"]["live"] == 0


def test_hidden_calls_return_though_the_agent_rewrote_its_reply(own, server):
    command(own, "shout")
    assert own.result()["turns"][0]["output"] == "THE WEATHER: SNOW"
    assert kinds(server.requests[2]) == ["user", "assistant", "tool", "assistant", "user"]


def test_a_trimmed_history_gets_its_own_turns_calls(own, server):
    server.behaviour = lambda seen: say("Done.") if seen.follows_a_result else weather(seen)
    command(own, "trim")
    own.fixture({"inputs": ["Oslo?", "Rome?", "Lima?"], "mockTools": {"get_weather": "sun"}})
    own.run()
    assert ["Oslo" in str(item) for item in server.requests[4].history] == [False, True, True, False, False, False]


def test_a_forced_tool_choice_holds_for_the_first_step_only(own, server):
    command(own, "force")
    assert own.result()["verdict"] == "passed"
    assert [seen.body.get("tool_choice") for seen in server.requests] == ["required", None] * 2


def test_an_agent_that_dies_of_a_cut_turn_has_failed_and_is_no_error(own):
    command(own, "insist")
    own.fixture(TWO_TURNS + "metadata: {maxSteps: 1}\n")
    result = own.result()
    assert (result["verdict"], [turn["stop"] for turn in result["turns"]]) == ("failed", ["maxSteps"])


def test_a_script_can_stand_behind_the_gateway(own):
    command(own, provider="scripted")
    script = [{"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}, {"template": "${get_weather}"}]
    own.fixture(
        {"input": "Oslo?", "script": script, "mockTools": {"get_weather": "snow"}, "gates": [{"equals": "snow"}]}
    )
    assert own.result()["verdict"] == "passed"


def test_a_changed_check_is_free_though_the_prompt_holds_the_time(own, server):
    own.write("prompts/a.md", "One")
    command(own, "clock", watch=["prompts/**"])
    with own.watching() as watch:
        server.take()
        own.edit(FIXTURE, "includes: snow", "includes: hail")
        assert (watch.verdicts(), server.take()) == ({"s/a": "failed"}, [])
        for change in (
            lambda: own.edit("bare.py", "coffee", "tea"),
            lambda: own.write("prompts/b.md", "Two"),
            lambda: own.edit(FIXTURE, "response: snow", "response: hail"),
        ):
            change()
            report = watch.next()
            assert len(server.take()) == 4
        assert verdicts(report) == {"s/a": "passed"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_no_process_outlives_the_studio(own, stop):
    command(own, "hang")
    with own.spawn("run") as process:
        while not (own.root / "agent.json").exists():
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == ("", 130)
    assert children
    assert psutil.wait_procs(children, timeout=5)[1] == []
