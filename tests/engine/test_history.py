import json
import sys

import pytest

from tests.support.model_server import Raw, call, say, tool_call, weather

SEPARATE = """\
history: script
turns:
  - {input: "Weather in Oslo?", gates: [{includes: snow}]}
  - {input: "Again in Oslo?", gates: [{includes: thaw}]}
  - {input: "And in Rome?", gates: [{includes: sun}]}
gates: [{calledTool: {name: get_weather, times: 3}}]
mockTools:
  get_weather:
    patterns: [{when: {city: Oslo}, responses: [snow, thaw]}]
    default: sun
script:
  - toolCalls: [{name: get_weather, args: {city: Oslo}}]
  - text: Scripted snow.
  - toolCalls: [{name: get_weather, args: {city: Oslo}}]
  - text: Scripted thaw.
  - toolCalls: [{name: get_weather, args: {city: Rome}}]
  - text: Scripted sun.
"""
OWN_AGENT = """\
import json, os, sys, urllib.request

def send(url, body, method="POST"):
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers, method=method)
    return json.loads(urllib.request.urlopen(request).read() or "null")

tools_url = os.environ["STUDIO_TOOLS_URL"]
send(tools_url, ["get_weather"], "PUT")
tools = [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}]
messages = []
for line in sys.stdin:
    messages.append({"role": "user", "content": json.loads(line)["input"]})
    while True:
        body = {"model": "small", "messages": messages, "tools": tools}
        reply = send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            break
        for made in reply["tool_calls"]:
            result = send(tools_url + "/get_weather", json.loads(made["function"]["arguments"]))["result"]
            messages.append({"role": "tool", "tool_call_id": made["id"], "content": result})
    print(json.dumps({"output": reply["content"]}), flush=True)
"""


def use_own_agent(lab):
    lab.write("agent.py", OWN_AGENT)
    lab.write("suites/s/suite.yaml", {"agent": {"command": [sys.executable, "agent.py"], "provider": "lab"}})


@pytest.mark.parametrize("is_own", [False, True])
def test_each_turn_starts_from_the_script_and_only_its_own_events_are_kept(lab, server, is_own):
    if is_own:
        use_own_agent(lab)
    lab.fixture(SEPARATE)
    result = lab.result()
    assert result["verdict"] == "passed"
    assert [turn["output"] for turn in result["turns"]] == [f"The weather: {sky}" for sky in ("snow", "thaw", "sun")]
    assert result["modelCalls"] == {"live": 6, "replayed": 0}
    (last,) = [seen.history for seen in server.take() if seen.last_text == "And in Rome?"]
    assert [each["content"] for each in last if each["role"] in ("assistant", "tool") and each["content"]] == [
        "snow",
        "Scripted snow.",
        "thaw",
        "Scripted thaw.",
    ]
    assert lab.result("--offline")["modelCalls"] == {"live": 0, "replayed": 6}


@pytest.mark.parametrize("concurrency", [2, 3])
def test_turns_run_at_once_within_the_concurrency(lab, server, concurrency):
    lab.fixture(SEPARATE)
    server.hold()
    process = lab.spawn("run", "--concurrency", str(concurrency))
    server.wait_for(concurrency)
    assert len(server.requests) == concurrency
    server.released.set()
    process.communicate(timeout=30)
    assert process.returncode == 0


def test_a_loop_fails_only_its_own_turn(lab, server):
    def loops_at_first(seen):
        is_first_turn = sum(each["role"] == "user" for each in seen.history) == 1
        return call("get_weather", city="Bern") if is_first_turn else weather(seen)

    server.behaviour = loops_at_first
    lab.fixture(SEPARATE)
    result = lab.result()
    assert [check["passed"] for check in result["checks"] if check["name"] == "includes"] == [False, True, True]
    assert result["cause"]["summary"] == "a loop on get_weather"


def test_a_judge_of_one_turn_gets_the_past_that_the_model_had(lab, server):
    verdict = say('{"score": 1, "reason": "fine"}')
    server.behaviour = lambda seen: verdict if seen.body["model"] == "judge" else weather(seen)
    lab.configure(judge="lab:judge")
    lab.fixture(SEPARATE.replace("{includes: sun}", "faithfulness"))
    assert lab.result()["verdict"] == "passed"
    asked = server.requests[-1].last_text
    assert ("Scripted thaw." in asked, "The weather: thaw" in asked, "The weather: sun" in asked) == (True, False, True)


def test_the_calls_of_other_turns_still_count_after_an_error(lab, server):
    server.behaviour = lambda seen: Raw(400, {"error": "no"}) if "Again" in seen.last_text else weather(seen)
    lab.fixture(SEPARATE)
    result = lab.result()
    assert (result["verdict"], result["modelCalls"]["live"]) == ("error", 4)


def test_trials_replay_from_an_export_and_a_script_runs_plainly(lab, server, tmp_path_factory, monkeypatch):
    lab.fixture(SEPARATE + "trials: 2\n")
    assert lab.result()["modelCalls"]["live"] == 12
    assert lab.cli("export").exit_code == 0
    monkeypatch.setenv("STUDIO_STORE", str(tmp_path_factory.mktemp("store")))
    assert lab.result("--offline")["verdict"] == "passed"
    assert lab.result("--model", "scripted")["turns"][2]["output"] == "Scripted sun."


@pytest.mark.parametrize("is_own", [False, True])
def test_a_turn_ends_at_its_last_listed_call(lab, server, is_own):
    if is_own:
        use_own_agent(lab)
    check = {"calls": [{"name": "get_weather", "args": {"city": "Oslo"}}], "endsTurn": True}
    lab.fixture({"input": "In Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"madeCalls": check}]})
    assert (lab.result()["verdict"], len(server.requests)) == ("passed", 1)


EARLIER = [
    {"role": "user", "content": "Oslo?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": [tool_call("get_weather", json.dumps({}))]},
    {"role": "tool", "tool_call_id": "call_1", "content": "snow"},
    {"role": "assistant", "content": "Snow."},
]


def test_earlier_messages_reach_the_model_and_no_check(lab, server):
    server.behaviour = lambda seen: say("Welcome.")
    turns = [{"system": "Be brief.", "input": "Thanks"}]
    lab.fixture({"history": EARLIER, "turns": turns, "gates": ["usedNoTools", {"excludes": "snow"}]})
    assert lab.result()["verdict"] == "passed"
    later = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Thanks"}]
    assert server.requests[0].history[1:] == EARLIER + later


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("scripts", "expected `script` or a list"),
        ("script", "needs a `script`"),
        (["Hello"], "with a `role`"),
        (EARLIER[:2], "needs a `tool` message"),
        (EARLIER[2:], "waits for this result"),
    ],
)
def test_a_bad_history_is_an_error_at_its_line(lab, history, message):
    lab.fixture({"history": history, "inputs": ["a", "b"]})
    error = lab.error()
    assert message in error["message"]
    assert error["line"]


def test_an_own_agent_refuses_a_list(lab):
    use_own_agent(lab)
    lab.fixture({"history": EARLIER, "input": "a"})
    assert "set `history: script`" in lab.error()["message"]
