"""Which stored reply answers a request, and that none is bought twice or lost."""

import itertools
import json
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.model_server import Raw, say, weather
from tests.support.project import verdicts

OLD = {"model": "lab:old", "maxRetries": 0}
NEW = {"model": "lab:new", "maxRetries": 0}


def output(project, *flags):
    return project.result(*flags)["turns"][0]["output"]


def models_asked(server):
    return [seen.body["model"] for seen in server.take()]


@pytest.fixture
def two_models(lab, server):
    """Each model answers with its name and a count, unless it is in `server.down`."""
    count = itertools.count(1)
    server.down = set()

    def answer(seen):
        model = seen.body["model"]
        return Raw(503, "down") if model in server.down else say(f"{model} {next(count)}")

    server.behaviour = answer
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})
    return lab


def test_a_model_put_before_another_is_asked(two_models, server):
    two_models.suite(agent={"model": [OLD]})
    assert output(two_models) == "old 1"
    two_models.suite(agent={"model": [NEW, OLD]})
    assert two_models.result("--offline")["verdict"] == "error"
    assert (output(two_models), two_models.cli("run").exit_code) == ("new 2", 1)


def test_a_stored_reply_stands_in_once_the_first_model_has_failed(two_models, server):
    two_models.suite(agent={"model": [OLD]})
    two_models.run()
    server.take()
    server.down = {"new"}
    two_models.suite(agent={"model": [NEW, OLD]})
    assert (output(two_models), models_asked(server)) == ("old 1", ["new"])
    assert (output(two_models), models_asked(server)) == ("old 1", [])
    two_models.cli("export")
    shutil.rmtree(two_models.root / ".studio")
    assert two_models.result("--offline")["usage"]["fallbackCalls"] == 1


def test_what_a_fallback_said_in_a_fresh_run_is_what_replays(two_models, server):
    two_models.suite(agent={"model": [NEW, OLD]})
    assert output(two_models) == "new 1"
    server.down = {"new"}
    assert [output(two_models, "--fresh"), output(two_models)] == ["old 2", "old 2"]
    server.down = set()
    assert [output(two_models, "--fresh"), output(two_models)] == ["new 3", "new 3"]


def export_as_a_teammate(project, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STUDIO_STORE", str(tmp_path / "teammate"))
        project.cli("run", "--fresh")
        assert project.cli("export").exit_code == 0


def test_a_teammates_newer_export_wins_until_a_fresh_run(two_models, tmp_path):
    two_models.suite(agent={"model": [OLD]})
    with two_models.watching() as watch:
        export_as_a_teammate(two_models, tmp_path)
        watch.until(lambda report: report["fixtures"][0]["turns"][0]["output"] == "old 2")
    exported = two_models.root / "replies/s/a.json"
    theirs = exported.read_text()
    two_models.cli("export")
    assert (output(two_models), exported.read_text()) == ("old 2", theirs)
    data = json.loads(theirs)
    data["replies"][0]["recordedAt"] = "2100-01-01T00:00:00Z"
    exported.write_text(json.dumps(data))
    assert [output(two_models, "--fresh"), output(two_models)] == ["old 3", "old 3"]


@pytest.fixture
def neighbours(lab, server):
    """Two fixtures that open alike. The second passes only on the first greeting."""
    greetings = itertools.count(1)
    server.behaviour = lambda seen: say(f"Hello {next(greetings)}" if seen.last_text == "Hi" else "Done")
    lab.fixture({"inputs": ["Hi", "Cancel it"], "gates": [{"includes": "Done"}]})
    lab.fixture({"inputs": ["Hi", "Refund it"], "gates": [{"includes": "Hello 1"}]}, "b")
    lab.run()
    lab.cli("export")
    return lab


def in_ci(project):
    shutil.rmtree(project.root / ".studio")
    return verdicts(project.run("--offline"))


def test_a_fresh_run_reruns_a_watched_neighbour_and_the_export_follows(neighbours):
    with neighbours.watching() as watch:
        neighbours.run("--fresh", "-k", "s/a")
        watch.until(lambda report: verdicts(report).get("s/b") == "failed")
    assert neighbours.cli("export", "-k", "s/a").exit_code == 0
    assert verdicts(neighbours.run()) == in_ci(neighbours) == {"s/a": "passed", "s/b": "failed"}


def test_exports_that_disagree_each_replay_in_ci(neighbours):
    neighbours.run("--fresh", "-k", "s/a")
    outcome = neighbours.cli("export", "-k", "s/a")
    assert (outcome.exit_code, "s/b" in outcome.stdout) == (2, True)
    assert in_ci(neighbours) == {"s/a": "passed", "s/b": "passed"}


def test_two_watchers_buy_each_reply_once(lab, server):
    lab.fixture()
    with lab.watching() as first, lab.watching() as second:
        server.take()
        server.hold()
        lab.write("agent.md", "Changed.")
        server.wait_for(1)
        lab.fixture({"input": "Hello", "script": [{"text": "x"}], "bad": 1}, "b")
        for watch in (first, second):  # Both have seen the later save, and so the earlier one.
            watch.until(lambda report: "s/b" in verdicts(report))
        server.released.set()
        for watch in (first, second):
            watch.until(lambda report: verdicts(report) == {"s/a": "passed"})
    assert len(server.requests) == 4


@pytest.fixture
def paid(project, server):
    project.use_server(server, free=False)
    return project


def test_ctrl_c_waits_for_paid_calls_and_says_so(paid, server):
    paid.many(16)
    server.hold()
    process = paid.spawn("run")
    server.wait_for(16)
    process.send_signal(signal.SIGINT)
    assert "Waiting for 16 paid calls" in process.stderr.readline()
    server.released.set()
    assert process.wait(20) == 130
    assert paid.run()["modelCalls"] == {"live": 16, "replayed": 16}


def test_a_second_ctrl_c_leaves_at_once(paid, server):
    paid.many(1)
    server.hold()
    process = paid.spawn("run")
    server.wait_for(1)
    process.send_signal(signal.SIGINT)
    assert "Waiting for 1 paid call" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(20), process.stderr.read()) == (130, "")


def test_once_a_reply_found_no_room_no_run_pays_until_there_is_some(paid, server):
    server.behaviour = lambda seen: say("sun " * 100_000)
    paid.many(1)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    for requests in (1, 0, 0):
        outcome = paid.process("run", preexec_fn=limit_file_size)
        assert (len(server.take()), "cannot write" in outcome.stderr) == (requests, True)
    assert [paid.run()["modelCalls"]["live"] for _ in range(2)] == [1, 0]


def test_a_request_that_timed_out_is_reported_at_an_unknown_cost(project, server):
    project.use_server(server, free=False, timeout=0.5)
    project.configure(prices={"lab:small": {"input": 1, "output": 10}})
    project.suite(agent={"model": "lab:small"})
    project.many(1)
    server.hold(lambda seen: len(server.requests) == 1)
    outcome = project.cli("run", "--json", "report.json")
    usage = json.loads((project.root / "report.json").read_text())["usage"]
    assert (outcome.exit_code, usage["unansweredCalls"], usage["spent"]) == (0, 1, None)
    assert "1 request timed out or broke off after being sent, at an unknown cost" in outcome.stdout
    server.behaviour = weather
    server.queue = [Raw(500, "", {"retry-after": 0})]
    assert project.run("--fresh")["usage"]["unansweredCalls"] == 0


def test_the_summary_says_how_old_replayed_replies_are(lab):
    lab.fixture()
    assert "old" not in lab.cli("run").stdout
    with closing(sqlite3.connect(lab.root / ".studio/studio.db")) as connection, connection:
        connection.execute("UPDATE replies SET recorded_at = ? WHERE rowid = 1", (time.time() - 40.5 * 86400,))
    assert "The oldest replayed reply is 40 days old" in lab.cli("run").stdout
