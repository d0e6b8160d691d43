"""An agent that repeats a request, falls back or runs sub-agents side by side replays as it ran."""

import json
import shutil
import time
from collections import Counter

import pytest

from tests.support.model_server import Raw, call, say

DOWN = Raw(503, {"error": {"message": "No capacity", "code": "busy"}}, {"retry-after-ms": "1"})


@pytest.fixture
def app(own):
    (own.root / "suites/s/fixtures/a.yaml").unlink()
    own.agent |= {"factory": "insisting:make"}
    own.suite()
    return own


def add(app, name, agent, fixture=None, **metadata):
    keys = {"input": name, "metadata": {"agent": agent, **metadata}, "gates": ["noLoops"]}
    app.fixture(keys | (fixture or {}), name)


def results(app, *args):
    return {each["id"].removeprefix("s/"): each for each in app.run(*args)["fixtures"]}


def outputs(by_name):
    assert [each["errors"] for each in by_name.values() if each["errors"]] == []
    return {name: each["turns"][0]["output"] for name, each in by_name.items()}


def assert_replays_everywhere(app, server, live):
    """From the store once it is pruned, and then from exported files alone."""
    server.take()
    assert "no stored reply is unused" in app.cli("prune", "--yes").output
    assert outputs(results(app)) == outputs(live)
    assert app.cli("export").exit_code == 0
    shutil.rmtree(app.root / ".studio")
    replayed = results(app, "--offline")
    assert (outputs(replayed), server.requests) == (outputs(live), [])
    return replayed


def counting(server):
    asked = Counter()

    def count(seen):
        with server.lock:
            asked[seen.last_text] += 1
            number = asked[seen.last_text]
        time.sleep(1 if seen.last_text == "impatient" else 0.1)
        return say(str(number))

    server.behaviour = count


def test_each_repeat_is_asked_and_stored_unless_the_agent_hung_up(app, server):
    counting(server)
    for name in ("retry", "vote", "impatient"):
        add(app, name, name)
    live = results(app)
    assert (outputs(live), len(server.requests)) == ({"retry": "1 2", "vote": "1 2 3", "impatient": "1"}, 6)
    assert_replays_everywhere(app, server, live)
    add(app, "retry", "retry", times=3)
    assert "offline, with no stored reply" in app.error("--offline", "-k", "retry")["message"]


def test_repeats_that_an_earlier_release_answered_alike_replay_offline(app, server):
    counting(server)
    add(app, "retry", "retry", times=1)
    app.run()
    app.cli("export")
    exported = json.loads((app.root / "replies/s/retry.json").read_text())
    app.write("replies/s/retry.json", json.dumps(exported | {"replies": exported["replies"] * 2}))
    add(app, "retry", "retry", times=2)
    assert outputs(results(app, "--offline")) == {"retry": "1 1"}
    assert (outputs(results(app)), len(server.requests)) == ({"retry": "1 2"}, 2)


def first_is_down(seen):
    return DOWN if seen.body["model"] == "first" else say("Fine")


def test_an_agents_own_fallback_is_marked_and_replays(app, server):
    server.behaviour = first_is_down
    add(app, "same", "recovering", plan="fall back")
    add(app, "reworded", "recovering", plan="fall back with another prompt")
    live = results(app)
    assert set(outputs(live).values()) == {"503 busy: Fine"}
    for result in [*live.values(), *assert_replays_everywhere(app, server, live).values()]:
        (step,) = result["turns"][0]["steps"]
        assert (result["verdict"], result["model"], step["fallback"]) == ("passed", "lab:first", True)

    server.behaviour = lambda seen: say("Back")
    add(app, "same", "recovering", plan="raise")
    assert "status 503: No capacity" in app.error("--offline", "-k", "same")["message"]
    assert outputs(results(app)) == {"same": "Back", "reworded": "503 busy: Fine"}
    assert set(outputs(results(app, "--fresh")).values()) == set(outputs(results(app)).values()) == {"Back"}


def test_an_outage_that_no_reply_made_up_for_is_the_providers_error(app, server):
    server.behaviour = first_is_down
    add(app, "raise", "recovering", {"gates": [{"raises": "503"}]}, plan="raise")
    for number, plan in enumerate(["apologise", "write an apology", "classify", "retry"]):
        add(app, f"plan{number}", "recovering", plan=plan)
    errors = [(each["verdict"], each["errors"][0]["message"]) for each in results(app).values()]
    assert errors == [("error", "lab:first: status 503: No capacity")] * 5


def test_a_retry_that_succeeds_is_no_fallback_and_a_wrong_key_gets_none(app, server):
    server.queue = [DOWN] * 3 + [say("Fine")]
    add(app, "a", "recovering", plan="retry")
    for result in (app.result(), app.result("--offline")):
        assert (result["model"], result["turns"][0]["steps"][0]["fallback"]) == ("lab:first", False)
    server.queue = [Raw(401, {"error": {"message": "Who are you?"}})]
    add(app, "a", "recovering", plan="fall back")
    assert "status 401" in app.error("--fresh")["message"]


COUNTER = """
class Tickets:
    def __init__(self):
        self.taken = 0

    def call(self, name, args):
        self.taken += 1
        return self.taken

    def state(self):
        return {"taken": self.taken}
"""
STATEFUL = {
    "responses": {"patterns": [{"responses": [1, 2]}], "default": 0},
    "once": {"patterns": [{"response": 1, "once": True}], "default": 2},
    "cap": {"patterns": [{"responses": [1]}], "default": 0, "maxExecutions": 1},
}


def test_sub_agents_replay_in_the_order_that_they_ran(app, server):
    def serve(seen):
        if seen.follows_a_result:
            return say(seen.last_text)
        time.sleep(1 if seen.last_text == "slow" else 0)
        return call("take_ticket", seen.last_text)

    server.behaviour = serve
    app.write("tickets.py", COUNTER)
    app.suite(agent={"tools": {"take_ticket": {"function": "insisting:take_ticket"}}})
    add(app, "environment", "desks", {"environment": {"factory": "tickets:Tickets"}})
    for name, mock in STATEFUL.items():
        add(app, name, "desks", {"mockTools": {"take_ticket": mock}})
    live = results(app)
    second = {"cap": "refused"}
    assert outputs(live) == {name: f"quick=1 slow={second.get(name, 2)}" for name in ("environment", *STATEFUL)}
    assert_replays_everywhere(app, server, live)
    (app.root / "suites/s/fixtures/once.yaml").rename(app.root / "suites/s/fixtures/renamed.yaml")
    assert outputs(results(app, "--offline", "-k", "renamed")) == {"renamed": "quick=1 slow=2"}

    app.edit("insisting.py", ', pool.submit(desk, "quick", 0.2)', "")
    assert outputs(results(app, "-k", "responses")) == {"responses": "slow=1"}


def test_an_environment_that_cannot_start_is_named(app):
    app.write("tickets.py", "def broken():\n    raise ValueError('no roll of tickets')\n")
    add(app, "a", "desks", {"environment": {"factory": "tickets:broken"}})
    assert "no roll of tickets" in app.error()["message"]


CACHED = """
from langchain_core.caches import BaseCache
from langchain_core.globals import set_llm_cache
from langchain_core.outputs import Generation
from langchain_openai import ChatOpenAI

class Warm(BaseCache):
    def lookup(self, prompt, llm_string):
        return [Generation(text="stale")] if "Again" in prompt else None

    def update(self, prompt, llm_string, return_val):
        open("written", "w").close()

    def clear(self):
        pass

set_llm_cache(Warm())

def make(context):
    return lambda text: ChatOpenAI(model="small").invoke(text).text
"""


def test_a_clients_cache_answers_no_turn_and_keeps_no_reply(app, server):
    server.behaviour = lambda seen: say("new")
    app.write("cached.py", CACHED)
    app.suite(agent={"factory": "cached:make"})
    app.fixture({"inputs": ["Hello", "Again"], "gates": ["noLoops"]})
    assert [turn["output"] for turn in app.result()["turns"]] == ["new", "new"]
    assert not (app.root / "written").exists()


def test_a_short_overload_is_waited_out_and_a_long_one_reaches_the_agents_fallback(app, server, monkeypatch):
    monkeypatch.setattr("studio.models.retries._FIRST_WAIT_SECONDS", 0.0002)
    overloaded = Raw(529, {"error": {"message": "Overloaded", "code": "busy"}})
    add(app, "same", "recovering", plan="fall back")
    server.queue = [overloaded] * 5
    server.behaviour = lambda seen: say("Back")
    assert outputs(results(app)) == {"same": "Back"}
    monkeypatch.setattr("studio.models.retries._OWN_AGENTS_BUSY_PATIENCE_SECONDS", 0.05)
    server.behaviour = lambda seen: overloaded if seen.body["model"] == "first" else say("Fine")
    assert outputs(results(app, "--fresh")) == {"same": "529 busy: Fine"}
