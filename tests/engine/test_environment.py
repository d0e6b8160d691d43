"""Tools with state, and templates."""

import json
import shutil

import pytest

from tests.support.model_server import call, say
from tests.support.project import REPOSITORY, verdicts

WORLD = """
import time

SHARED = {"count": 0}

class Counter:
    def __init__(self, data):
        self.data = data

    def call(self, name, args):
        if name == "add":
            if args["by"] < 0:
                raise ValueError("only upwards")
            self.data["count"] += args["by"]
        return self.data["count"]

    def state(self):
        return self.data

def fresh(count=0):
    return Counter({"count": count, "padding": "unread"})

def shared():
    return Counter(SHARED)

def crashes():
    raise OSError("no database")

def hangs():
    counter = fresh()
    counter.call = lambda name, args: time.sleep(60)
    return counter

def unreadable():
    counter = fresh()
    counter.state = lambda: 1 / counter.data["count"]
    counter.data["count"] = -1
    return counter

def count_is(run, count):
    return run.state["count"] == count

def partly_shared(name):
    counter = Counter(SHARED)
    counter.state = lambda: {"name": name, **SHARED}
    return counter

def labelled(tool, response):
    return {tool: response}
"""
AGENT = """
import json, threading
from urllib.request import Request, urlopen

def send(url, body, method="POST", key=""):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return urlopen(Request(url, json.dumps(body).encode(), headers, method=method)).read()

def make(context):
    send(context.tools_url, ["add", "read"], "PUT", context.api_key)
    def run(call):
        send(f"{context.tools_url}/{call['name']}", json.loads(call["arguments"]), key=context.api_key)
    def agent(text):
        tools = [{"type": "function", "function": {"name": name}} for name in ("add", "read")]
        body = {"model": "any", "messages": [{"role": "user", "content": text}], "tools": tools}
        reply = json.loads(send(f"{context.base_url}/chat/completions", body, key=context.api_key))
        calls = reply["choices"][0]["message"]["tool_calls"]
        threads = [threading.Thread(target=run, args=[call["function"]]) for call in reversed(calls)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        return "Done."
    return agent
"""
READ = {"name": "read"}
DONE = {"text": "Done."}


def add(by):
    return {"name": "add", "args": {"by": by}}


def steps(*calls):
    return [*({"toolCalls": [call]} for call in calls), DONE]


def count_is(count):
    return [{"state": {"count": count}}, {"python": {"function": "world:count_is", "args": {"count": count}}}]


@pytest.fixture
def world(project):
    project.write("world.py", WORLD)
    schema = {"type": "object", "properties": {"by": {"type": "integer"}}, "required": ["by"]}
    project.agent["tools"] = {"add": {"inputSchema": schema}, "read": {"readOnly": True}}
    project.suite(environment={"factory": "world:fresh", "args": {"count": 10}})
    return project


def test_state_is_checked_at_each_turn_and_is_fresh_in_each_trial(world):
    world.configure(concurrency=1)
    turns = [{"input": "One", "gates": count_is(11)}, {"input": "Two"}]
    script = steps(add(1), add(-1)) + steps(add(2))
    world.fixture({"turns": turns, "gates": count_is(13), "script": script, "trials": 2})
    world.fixture({"input": "One", "gates": count_is(11), "script": steps(add(2))}, "wrong")
    world.fixture({"input": "One", "gates": count_is(10), "script": steps(add(2)), "mockTools": {"add": 0}}, "mocked")
    leaky = {"input": "One", "gates": count_is(1), "script": steps(add(1)), "trials": 2}
    world.fixture(leaky | {"environment": {"factory": "world:shared"}}, "shared")
    report = world.run()
    assert verdicts(report) == {"s/a": "passed", "s/mocked": "passed", "s/shared": "passed", "s/wrong": "failed"}
    added, refused = report["fixtures"][0]["turns"][0]["toolCalls"]
    assert (added["result"], added["changes"]) == (11, [{"path": "count", "before": "10", "after": "11"}])
    assert (refused["error"], refused["changes"]) == ("only upwards", [])
    assert report["fixtures"][-1]["checks"][0]["reason"] == "expected count equals 11, got 12"
    assert not any(b"unread" in path.read_bytes() for path in world.root.glob(".studio/*") if path.is_file())


def test_a_row_does_not_start_from_what_another_row_did_to_shared_data(world):
    world.configure(concurrency=1)
    environment = {"factory": "world:partly_shared", "args": {"name": "{{id}}"}}
    fixture = {"cases": [{"id": "one"}, {"id": "two"}], "environment": environment, "input": "Go"}
    world.fixture(fixture | {"gates": count_is(1), "script": steps(add(1))})
    assert verdicts(world.run()) == {"s/a[one]": "passed", "s/a[two]": "passed"}


def test_a_call_is_a_repeat_only_while_nothing_changes(world):
    fixture = {"input": "Go", "gates": ["noLoops"]}
    world.fixture(fixture | {"script": steps(READ, READ, add(1), READ, add(1), add(1), READ)})
    world.fixture(fixture | {"script": steps(READ, add(0), READ, READ)}, "loop")
    assert verdicts(world.run()) == {"s/a": "passed", "s/loop": "failed"}


def test_a_crash_is_a_located_error_of_its_own_conversation(world):
    fixture = {"input": "Go", "gates": [{"state": {"count": 1}}], "script": steps(add(1))}
    for name in ("crashes", "fresh", "unreadable"):
        world.fixture(fixture | {"environment": {"factory": f"world:{name}"}}, name)
    crashed, passed, unreadable = world.run()["fixtures"]
    assert passed["verdict"] == "passed"
    assert crashed["errors"] == [{"file": "world.py", "line": 27, "message": "crashes raised OSError: no database"}]
    assert (unreadable["verdict"], unreadable["errors"][0]["line"]) == ("error", 36)


def test_a_call_that_hangs_times_out(world):
    world.configure(pythonTimeout=2)
    world.fixture({"input": "Go", "script": steps(READ), "environment": {"factory": "world:hangs"}})
    error = world.error()
    assert (error["line"], "pythonTimeout" in error["message"]) == (31, True)


def test_an_own_agent_gets_its_answers_in_the_order_of_the_calls_and_saves_are_seen(world):
    world.write("mine.py", AGENT)
    agent = {"factory": "mine:make"}
    world.write("suites/s/suite.yaml", {"agent": agent, "environment": {"factory": "world:fresh"}})
    world.fixture(
        {"input": "Go", "gates": [{"state": {"count": 3}}], "script": [{"toolCalls": [add(1), READ, add(2)]}]}
    )
    with world.watching("--model", "scripted") as watch:
        (result,) = watch.first["fixtures"]
        assert [call["result"] for call in result["turns"][0]["toolCalls"]] == [1, 1, 3]
        assert result["verdict"] == "passed"
        world.edit("world.py", "count=0", "count=5")
        assert watch.verdicts() == {"s/a": "failed"}


def test_the_audit_replays_mutants_on_a_fresh_environment(world):
    fixture = {"input": "Go", "script": [{"toolCalls": [add(1)]}, {"text": "OK"}]}
    world.fixture(fixture | {"gates": [{"state": {"count": 11}}]})
    world.fixture(fixture | {"gates": [{"state": {"count": {"gte": 10}}}]}, "loose")
    report = json.loads(world.cli("audit", "--json", "-").stdout)
    tight, loose = sorted(report["fixtures"], key=lambda each: each["id"])
    assert tight["survivors"] == []
    assert {each["kind"] for each in loose["survivors"]} == {"noCalls", "wrongArgument", "extraCall"}


def test_the_audit_gives_no_credit_for_what_it_cannot_replay(world, server):
    world.use_server(server)
    world.suite(environment={"factory": "world:fresh"})
    server.behaviour = lambda seen: say("OK") if seen.follows_a_result else call("add", by=5)
    fixture = {"history": "script", "inputs": ["One", "Two"], "script": steps(add(1)) + steps(add(1))}
    world.fixture(fixture | {"gates": [{"state": {"count": 10}}]})
    assert world.result()["verdict"] == "passed"
    assert json.loads(world.cli("audit", "--json", "-").stdout)["caught"] == 0


def test_with_separate_turns_the_final_state_is_of_the_models_calls_and_not_the_scripts(world, server):
    world.use_server(server)
    world.configure(concurrency=1)
    world.suite(environment={"factory": "world:fresh"})
    server.behaviour = lambda seen: say("OK") if seen.follows_a_result else call("add", by=int(seen.last_text))
    fixture = {"history": "script", "script": steps(add(1)) + steps(add(2)), "gates": count_is(3)}
    last_turn = {"input": "2", "gates": count_is(3)}
    world.fixture(fixture | {"turns": [{"input": "1"}, last_turn]})
    world.fixture(fixture | {"turns": [{"input": "7"}, last_turn]}, "wrong")
    right, wrong = world.run()["fixtures"]
    assert right["verdict"] == "passed"
    assert [check["passed"] for check in wrong["checks"]] == [True, True, False, False]


def test_a_call_past_its_tools_limit_gets_an_error_and_shows_in_the_state(world):
    world.agent["tools"]["add"]["maxExecutions"] = 1
    world.suite(environment={"factory": "world:fresh"})
    world.fixture({"input": "Go", "gates": count_is(1), "script": steps(add(1), add(2))})
    result = world.result()
    assert [check["passed"] for check in result["checks"][:2]] == [False, False]
    assert result["turns"][0]["toolCalls"][1]["error"] == "add has reached its limit of 1 call"


def test_an_answer_is_patched_and_must_then_fit_its_schema(world):
    world.agent["tools"]["add"]["outputSchema"] = {"type": "object", "required": ["add"]}
    world.suite(environment={"factory": "world:fresh"})
    world.fixture({"input": "Go", "gates": count_is(1), "script": steps(add(-1), add(1))})
    error = world.error()
    assert error["file"] == "suites/s/suite.yaml"
    assert "answer to add breaks its outputSchema" in error["message"]
    world.suite(environment={"factory": "world:fresh"}, responsePatcher="world:labelled")
    refused, added = world.result()["turns"][0]["toolCalls"]
    assert (refused["error"], added["result"]) == ("only upwards", {"add": 1})


def test_a_placeholder_in_a_path_is_an_error_and_a_row_can_hold_the_paths(world):
    rows = [{"path": "count", "expected": '{"count": 11}'}]
    fixture = {"cases": rows, "input": "Go", "script": steps(add(1))}
    world.fixture(fixture | {"gates": [{"state": {"{{path}}": {"not": 11}}}]})
    assert "is not filled in" in world.error()["message"]
    world.fixture(fixture | {"gates": [{"state": "{{expected | json}}"}]})
    assert world.result()["verdict"] == "passed"


def test_a_state_check_needs_an_environment(project):
    project.fixture("input: Go\nscript: [{text: Hi}]\ngates:\n  - state: {count: 1}\n")
    error = project.error()
    assert (error["line"], "needs an `environment`" in error["message"]) == (4, True)


def test_a_template_echoes_arguments(project):
    template = {"city": "${args.city}", "days": ["${args.day}"], "text": "${$}5 in ${args.city}"}
    project.agent["tools"]["get_weather"] = {"inputSchema": {"properties": {"city": {}, "day": {}}}}
    project.suite(mockTools={"get_weather": {"patterns": [{"template": template}], "default": None}})
    project.fixture(
        {"input": "Go", "script": steps({"name": "get_weather", "args": {"city": "${args.day}", "day": 2}})}
    )
    result = project.result()["turns"][0]["toolCalls"][0]["result"]
    assert result == {"city": "${args.day}", "days": [2], "text": "$5 in ${args.day}"}
    project.edit("suites/s/suite.yaml", "${args.day}", "${day}")
    assert "should be `${args.NAME}`" in project.error()["message"]


def test_the_bundled_suite_passes(project):
    shutil.copytree(REPOSITORY / "suites/bikes", project.root / "suites/bikes")
    assert list(verdicts(project.run("suites/bikes")).values()) == ["passed"] * 4
