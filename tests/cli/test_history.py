import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.project import SCRIPTED, TWO_TURNS

FIXTURE = "suites/s/fixtures/a.yaml"


def query(project, sql):
    with closing(sqlite3.connect(project.root / ".studio/studio.db")) as connection:
        return connection.execute(sql).fetchall()


def test_diff_names_what_broke_and_what_was_rewritten(lab):
    lab.fixture()
    lab.fixture(TWO_TURNS.replace("includes: snow", "includes: hail"), "b")
    lab.cli("run", "--json", "old.json")
    lab.edit(FIXTURE, "includes: snow", "includes: hail")
    lab.fixture(TWO_TURNS.replace("  - And in Rome?\n", ""), "b")
    lab.cli("run", "--json", "new.json")
    for args in ([], ["old.json", "new.json"], ["1", "2"], ["old.json"]):
        outcome = lab.cli("diff", *args)
        assert outcome.exit_code == 1
        for line in (
            "broke    s/a: passed → failed",
            "rewritten s/b: failed → passed",
            "tokens      8,800 → 6,600",
            "mean score",
        ):
            assert line in outcome.stdout
    assert lab.cli("diff", "new.json", "latest").exit_code == 0
    assert lab.cli("diff", "agent.md", "new.json").exit_code == lab.cli("diff", "99").exit_code == 2


def test_a_failing_fixture_that_fails_a_further_check_broke(project):
    project.fixture(SCRIPTED.replace("gates:", "gates:\n  - includes: absent"))
    project.run()
    project.cli("history", "--pin", "latest")
    project.edit(FIXTURE, "hi there", "bye")
    assert "1 fails a further check" in project.cli("run").stdout
    printed = project.cli("diff").stdout
    assert "1 fails a further check" in printed
    assert "1 fixtures in both: 1 broke, 0 fixed" in printed


def test_pruning_keeps_the_baseline_the_newest_run_and_every_reply(lab):
    lab.configure(historyMegabytes=0)
    lab.fixture()
    lab.run()
    assert "★ baseline" in lab.cli("history", "--pin", "latest").stdout
    lab.edit(FIXTURE, "includes: snow", "includes: hail")
    for _ in range(3):
        assert lab.run()["modelCalls"]["live"] == 0
    assert query(lab, "SELECT id FROM runs") == [(1,), (4,)]
    assert query(lab, "SELECT count(*) FROM scores") == [(2,)]
    outcome = lab.cli("diff")
    assert (outcome.exit_code, outcome.stdout.split("\n")[0]) == (1, "baseline → latest")


def test_each_per_turn_score_links_to_its_thread_and_events(project):
    turns = [{"input": "1", "gates": [{"includes": "one"}]}, {"input": "2", "gates": [{"includes": "no"}]}]
    project.fixture({"turns": turns, "script": [{"text": "one"}, {"text": "two"}]})
    thread = project.result()["threadId"]
    rows = query(project, "SELECT thread_id, turn_index, score, first_event, last_event FROM scores")
    assert rows == [(thread, 0, 1, 0, 2), (thread, 1, 0, 3, 5)]


def test_the_store_grows_in_step_with_a_conversation(lab):
    sizes = []
    for turns in (20, 80):
        shutil.rmtree(lab.root / ".studio", ignore_errors=True)
        lab.fixture(
            {"inputs": [f"Weather in City{n}?" for n in range(turns)], "mockTools": {"get_weather": "sun " * 250}}
        )
        lab.run()
        sizes.append((lab.root / ".studio/studio.db").stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]


def test_exported_replies_run_offline_without_a_key_and_are_stable(project, server, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-lab-0123456789")
    project.use_server(server, apiKeyEnv="LAB_KEY", free=False)
    project.fixture(TWO_TURNS.replace("Rome", "Paris"))
    project.fixture(name="gone")
    project.run()
    project.cli("export")
    project.fixture()
    (project.root / "suites/s/fixtures/gone.yaml").unlink()
    assert project.cli("export").exit_code == 0
    (exported,) = (project.root / "replies").rglob("*.json")
    text = exported.read_text()
    assert (len(json.loads(text)["replies"]), "Paris" in text) == (4, False)

    shutil.rmtree(project.root / ".studio")
    monkeypatch.delenv("LAB_KEY")
    server.take()
    assert project.run("--offline")["modelCalls"] == {"live": 0, "replayed": 4}
    project.cli("export")
    assert exported.read_text() == text
    project.edit(FIXTURE, "Rome", "Lima")
    assert project.cli("export").exit_code == 2
    assert (exported.read_text(), server.requests) == (text, [])


@pytest.mark.parametrize(("answer", "left"), [("n\n", 6), ("y\n", 4)])
def test_replies_go_only_when_the_user_says_so(lab, answer, left):
    lab.fixture()
    lab.run()
    lab.edit(FIXTURE, "Rome", "Paris")
    lab.run()
    lab.cli("prune", input=answer)
    assert query(lab, "SELECT count(*) FROM replies") == [(left,)]
    assert lab.run("--offline")["verdict"] == "passed"


def test_prune_deletes_nothing_while_a_fixture_is_broken(lab):
    lab.fixture()
    lab.run()
    lab.fixture(SCRIPTED + "[")
    assert lab.cli("prune", "--yes").exit_code == 2
    assert query(lab, "SELECT count(*) FROM replies") == [(4,)]
