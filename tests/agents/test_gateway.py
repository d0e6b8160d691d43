"""The gateway, with an agent that uses no framework."""

import json
import sys
import textwrap

import pytest

from tests.support.model_server import Raw, call, say, tool_call, weather
from tests.support.parity import REAL_TOOL_RAN, assert_parity
from tests.support.project import ANSWER

MOCKS = {"get_weather": {"patterns": [{"when": {"city": "Oslo"}, "response": "snow"}], "default": "sun"}}
TWO_CITIES = {"inputs": ["Weather in Oslo?", "And Rome?"], "mockTools": MOCKS, "gates": ["noLoops"]}
BLOCKED = {"calledTool": {"name": "get_weather", "blocked": True}}


def bare(*modes):
    return {"command": [sys.executable, "bare.py", *modes]}


def run(project, modes, gates, agent=None, **fixture):
    project.suite(agent=bare(*modes) | (agent or {}))
    project.fixture({"input": "Weather in Oslo?", "mockTools": MOCKS, "gates": gates, **fixture})
    return project.result()


def calls_of(result):
    return [each for turn in result["turns"] for each in turn["toolCalls"]]


@pytest.mark.parametrize("mode", ["plain", "forget", "stop-on-tool", "title", "gate"])
def test_a_command_behaves_as_it_does_alone(project, server, mode):
    result = assert_parity(project, server, bare(mode), TWO_CITIES, runs_tools=mode != "gate")
    assert [each["blocked"] for each in calls_of(result)] == [mode == "gate"] * 2
    assert (project.result()["modelCalls"]["live"], server.requests) == (0, [])


def test_deleting_an_approval_gate_fails_and_metadata_can_open_it(own):
    gates = [BLOCKED, {"didNotCall": "get_weather"}, "usedNoTools"]
    assert run(own, ["gate"], gates)["verdict"] == "passed"
    assert [check["passed"] for check in run(own, [], gates)["checks"]] == [False] * 3
    wants_it = [{"calledTool": "get_weather"}]
    assert "did not run" in run(own, ["gate"], wants_it)["checks"][0]["reason"]
    assert run(own, ["gate"], wants_it, metadata={"approved": True})["verdict"] == "passed"


def test_a_call_is_withheld_from_a_tool_that_is_not_known_to_be_replaced(own):
    (error,) = run(own, ["unwrapped"], ["noLoops"])["errors"]
    assert all(words in error["message"] for words in ("`get_weather`", "STUDIO_TOOLS_URL", "passthrough"))
    assert error["file"] == "suites/s/suite.yaml"


def test_a_call_of_a_tool_that_was_never_offered_is_withheld_too(own, server):
    server.queue = [call("drop_tables")]
    assert "did not offer" in run(own, [], ["noLoops"])["errors"][0]["message"]


def test_a_tool_in_passthrough_runs_and_its_result_is_recorded(own):
    passthrough = {"passthrough": ["get_weather"]}
    (recorded,) = calls_of(run(own, ["unwrapped"], ["noLoops"], passthrough, mockTools={}))
    assert (recorded["result"], recorded["blocked"]) == ("snow", False)
    (own.root / REAL_TOOL_RAN).unlink()
    assert "both mocked and in `passthrough`" in run(own, [], ["noLoops"], passthrough)["errors"][0]["message"]


def test_the_agent_decides_which_arguments_it_accepts(own, server):
    server.queue = [call("get_weather", city="Oslo", days="8")]
    eight_days = {"calledTool": {"name": "get_weather", "mustIncludeParams": {"days": 8}}}
    assert run(own, [], [eight_days, "noToolErrors"])["verdict"] == "passed"
    server.queue = [call("get_weather", days="soon")]
    result = run(own, [], ["noToolErrors"], input="Another question")
    assert (result["verdict"], calls_of(result)[0]["blocked"]) == ("failed", True)


def test_defaults_are_no_arguments_and_a_call_by_the_code_itself_counts(own):
    result = run(own, ["prefetch"], [{"maxToolCalls": 1}])
    assert [each["args"] for each in calls_of(result)] == [{"city": "Lima", "days": 1}, {"city": "Oslo"}]
    assert result["verdict"] == "failed"


def test_the_calls_of_one_batch_each_get_their_own_result(own, server):
    batch = [tool_call("get_weather", json.dumps({"city": city}), city) for city in ("Rome", "Oslo")]
    server.queue = [say(None, "tool_calls", tool_calls=batch)]
    assert [each["result"] for each in calls_of(run(own, [], ["noLoops"]))] == ["sun", "snow"]


@pytest.mark.parametrize(("steps", "stop", "requests"), [(10, "loopGuard", 4), (2, "maxSteps", 3)])
def test_the_guard_the_step_limit_and_finalization_hold(own, server, steps, stop, requests):
    server.behaviour = lambda seen: call("get_weather", city="Oslo") if "tools" in seen.body else say('{"answer": "x"}')
    (turn,) = run(own, [], ["noToolErrors"], {"structuredOutput": ANSWER}, metadata={"maxSteps": steps})["turns"]
    assert (turn["stop"], turn["finalized"], turn["output"]) == (stop, True, '{"answer": "x"}')
    assert len(server.requests) == requests


def test_an_expected_exception_is_no_error(own):
    assert run(own, ["crash"], [{"raises": "out of coffee"}])["verdict"] == "passed"
    assert run(own, ["crash"], [{"raises": "KeyError"}])["verdict"] == "error"
    assert run(own, [], [{"raises": "RuntimeError"}])["verdict"] == "failed"


def test_only_an_agents_own_code_can_raise_or_block(project):
    for gate in ({"raises": "Oops"}, BLOCKED):
        project.fixture({"input": "Hi", "script": [{"text": "Hi"}], "gates": [gate]})
        assert "can never pass" in project.error()["message"]


def test_a_tool_of_an_agent_that_was_never_reached_is_a_failure(own):
    mocks = MOCKS | {"issue_refund": "done"}
    assert run(own, [], [{"calledTool": "issue_refund"}], mockTools=mocks)["verdict"] == "failed"
    assert run(own, [], [{"didNotCall": "issue_refund"}])["verdict"] == "error"
    assert run(own, [], [{"didNotCall": "issue_refund"}], {"tools": {"issue_refund": {}}})["verdict"] == "passed"


def test_resources_are_refused(own):
    own.suite(agent=bare(), resources={"someone": "agent.md"})
    assert "`resources` cannot reach" in own.error()["message"]


def test_embeddings_are_forwarded_and_stored(own, server):
    vectors = Raw(200, {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}})
    server.behaviour = lambda seen: vectors if seen.path == "/v1/embeddings" else weather(seen)
    result = run(own, ["embed"], ["noLoops"])
    assert [(each["model"], each["inputTokens"]) for each in result["otherCalls"]] == [("lab:vectors", 3)]
    assert own.result("--offline")["verdict"] == "passed"


def test_a_thread_id_in_the_request_reaches_the_provider_and_still_replays(own, server):
    result = run(own, ["label"], ["noLoops"])
    assert server.requests[0].body["user"] == result["threadId"]
    assert own.result()["modelCalls"]["live"] == 0


def test_without_a_provider_the_request_goes_unchanged_to_its_vendor(own, server):
    own.write(".env", f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY=sk-test-0123456789\n")
    result = run(own, [], ["noLoops"], {"provider": None})
    assert (result["verdict"], {seen.path for seen in server.requests}) == ("passed", {"/v1/chat/completions"})


def test_another_model_on_another_api_gets_a_translation(own, server):
    own.configure(providers={"lab": {"baseUrl": server.url, "api": "responses", "free": True}})
    own.suite(agent=bare())
    assert own.result("--model", "lab:big")["verdict"] == "passed"
    assert {(seen.path, seen.body["model"]) for seen in server.requests} == {("/v1/responses", "big")}


def test_a_reply_for_a_side_request_is_found_by_its_instructions(own):
    step = {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
    script = [step, {"template": "${get_weather}"}]
    scripted = {"provider": "scripted"}
    assert "`for:`" in run(own, ["title"], ["noLoops"], scripted, script=script)["errors"][0]["message"]
    script.append({"for": "Write a title", "text": "Weather"})
    assert run(own, ["title"], [{"equals": "snow"}], scripted, script=script)["verdict"] == "passed"


RACE = """
import json, os, sys, threading, urllib.request

def ask(**body):
    data = json.dumps({"model": "small", "messages": [{"role": "user", "content": "Hi"}], **body}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", data, headers)
    said.append((list(body)[0], json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]))

said = []
verdict = {"type": "json_schema", "json_schema": {"schema": {"required": ["safe"], "type": "object"}}}
bodies = [{"tools": [{"type": "function", "function": {"name": "x"}}]}, {"response_format": verdict}]
input()
threads = [threading.Timer(0.1 * int(delay), ask, kwargs=body) for delay, body in zip(sys.argv[1], bodies)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(json.dumps({"output": " ".join(text for _, text in sorted(said))}))
"""


@pytest.mark.parametrize("delays", ["01", "10"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_parallel_guardrail_does_not_race_for_the_script(own, delays, order):
    own.write("race.py", textwrap.dedent(RACE))
    script = [{"text": '{"safe": true}'}, {"text": "Hello"}][::order]
    agent = {"command": [sys.executable, "race.py", delays], "provider": "scripted"}
    result = run(own, [], [{"equals": '{"safe": true} Hello'}], agent, script=script, mockTools={})
    assert result["verdict"] == "passed"
