import json
import signal
import sys
import time

import psutil
import pytest

from tests.support.model_server import Raw
from tests.support.project import TWO_TURNS, verdicts

FIXTURE = "suites/s/fixtures/a.yaml"
KEY = "sk-lab-0123456789"


def command(project, *modes, **agent):
    project.suite(agent={"command": [sys.executable, "bare.py", *modes], **agent})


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
        {name: value for name, value in environment.items() if environment["OPENAI_API_KEY"] not in value}
    )
    assert (environment["OTHER"], environment["STUDIO_THREAD_ID"]) == ("kept", result["threadId"])
    assert environment["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    assert environment["ANTHROPIC_API_KEY"] == environment["GEMINI_API_KEY"] == environment["OPENAI_API_KEY"]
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


def test_a_request_that_is_cut_off_prints_no_traceback(own):
    command(own, "cut-off")
    finished = own.process("run")
    assert (finished.stderr, finished.returncode) == ("", 0)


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
