"""Nothing is lost: kills, two processes, full and damaged stores, and data from every released format."""

import json
import os
import resource
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.loading.test_loading import BOMB, HEAD
from tests.support.project import SCRIPTED, verdicts

PAST_A_LIMIT = {
    "anchors": HEAD + BOMB,
    "long-anchors": HEAD + f"x-a: &a {'a' * 10**6}\nx-b: [{'*a, ' * 1000}]",
    "chained-anchors": HEAD + "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 900)),
    "flow-nesting": HEAD + "x-a: " + "[" * 10**6,
    "backtracking": f"input: go\nscript: [{{text: {'a' * 60}b}}]\ngates: [matches: (a|aa)+$]",
    "repeats": HEAD + "gates: [matches: '(((a?){9000}){9000}){9000}']",
}
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_only_calls_in_flight_are_paid_again(lab, server, stop):
    lab.many(30)
    server.hold(lambda seen: server.requests.index(seen) >= 25)
    with lab.spawn("run", "--concurrency", "4") as process:
        server.wait_for(29)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    server.released.set()
    report = lab.run()
    assert (report["verdict"], report["modelCalls"]) == ("passed", {"live": 35, "replayed": 25})


def test_several_processes_share_a_new_store(lab):
    lab.many(20)
    processes = [lab.spawn("run") for _ in range(3)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert lab.run()["modelCalls"]["live"] == 0
    assert (lab.root / ".studio/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_store_is_set_aside(lab, offset):
    lab.fixture()
    lab.run()
    store = lab.root / ".studio/studio.db"
    damaged = store.read_bytes()[:offset].ljust(store.stat().st_size, b"?")
    store.write_bytes(damaged)
    outcome = lab.cli("run")
    assert (outcome.exit_code, "set aside" in outcome.stderr) == (0, True)
    assert [path.read_bytes() for path in store.parent.glob("damaged-*.db")] == [damaged]
    assert lab.run()["modelCalls"]["live"] == 0


def test_a_full_disk_stops_the_paying(project, server):
    project.use_server(server, free=False)
    project.many(200)
    process = project.process("run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)))
    assert (process.returncode, "cannot write to" in process.stderr, "Traceback" in process.stderr) == (2, True, False)
    assert 0 < len(server.requests) < 200


def test_a_project_that_cannot_hold_a_store_runs_what_is_free(project, server, monkeypatch, tmp_path_factory):
    project.write(".studio", "a file, where the folder would be")
    project.use_server(server)
    project.fixture()
    outcome = project.cli("run")
    assert (outcome.exit_code, "STUDIO_STORE" in outcome.stderr) == (0, True)
    project.use_server(server, free=False)
    assert "a paid reply would be lost" in project.error()["message"]
    monkeypatch.setenv("STUDIO_STORE", str(tmp_path_factory.mktemp("store")))
    assert project.run()["verdict"] == "passed"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_store_still_replays(lab):
    lab.fixture()
    lab.run()
    (lab.root / ".studio/studio.db").chmod(0o444)
    (lab.root / ".studio").chmod(0o555)
    outcome = lab.cli("run", "--offline")
    (lab.root / ".studio").chmod(0o755)
    assert (outcome.exit_code, "cannot write to" in outcome.stderr) == (0, True)


@pytest.fixture(params=sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def sample(request, project):
    """A project as a release left it. Never regenerate one: add a folder for each new format version."""
    shutil.copytree(request.param, project.root, dirs_exist_ok=True)
    return project


def test_a_released_store_opens_whole(sample):
    shutil.rmtree(sample.root / "replies")
    (sample.root / "store").rename(sample.root / ".studio")
    assert "★ baseline" in sample.cli("history").stdout
    assert sample.run("--offline")["modelCalls"] == {"live": 0, "replayed": 9}
    outcome = sample.cli("diff")
    assert (outcome.exit_code, "2 fixtures in both: 0 broke" in outcome.stdout) == (0, True)


def test_a_released_result_is_a_baseline(sample):
    (sample.root / "store").rename(sample.root / ".studio")
    sample.cli("history", "--unpin")
    sample.edit("suites/s/fixtures/responses.yaml", "includes: snow", "includes: hail")
    assert "1 broke against the baseline (at its first run)" in sample.cli("run", "--offline").output


def test_released_replies_and_reports_open(sample):
    assert sample.run("--offline")["verdict"] == "passed"
    assert "2 fixtures in both: 0 broke" in sample.cli("diff", "report.json").stdout


def test_newer_formats_are_refused_by_name(sample):
    sample.edit("replies/s/chat.json", '"version": 1', '"version": 99')
    assert "format version 99" in sample.error("--offline", "-k", "chat")["message"]
    sample.write("newer.json", json.dumps({"version": 99, "results": {}}))
    assert "format version 99" in sample.cli("diff", "newer.json", "report.json").stderr
    with closing(sqlite3.connect(sample.root / ".studio/studio.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "store format version 99" in sample.error("--offline", "-k", "chat")["message"]
    assert "store format version 99" in sample.cli("history").stderr


@pytest.mark.parametrize("text", PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(project, text):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    project.fixture(text.encode())
    project.fixture(SCRIPTED, "b")
    report = json.loads(project.process("run", "--json", "-", preexec_fn=cap).stdout)
    assert verdicts(report) == {"s/a": "error", "s/b": "passed"}
    assert report["fixtures"][0]["errors"][0]["line"]
