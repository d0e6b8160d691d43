"""`studio audit --judges`, and judging the labels again on a save."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.features.instruction_audit.test_audit import AGENT
from tests.features.judges.test_labels import FILE, SARCASM, label
from tests.support.judge_worlds import POLITE, STRICTER, World, answering, use_judge

ANSWERS = {"a": SARCASM, "b": "You idiot.", "c": "Hello.", "d": "Hello, genius.", "e": "Good day."}


def label_three(project, server, **provider):
    """The suite's judge misses `a`, and is right on `b` and `c`."""
    use_judge(project, server, **provider)
    project.suite(scorers=[{"judge": POLITE}])
    for name, text in ANSWERS.items():
        project.fixture({"input": "Hi", "script": [{"text": text}]}, name)
    project.run()
    for name, verdict in (("a", "fail"), ("b", "fail"), ("c", "pass")):
        label(project, f"s/{name}", verdict)
    server.take()
    return project


@pytest.fixture
def labelled(project, server):
    return label_three(project, server)


def audit(project, *options, status=0):
    outcome = project.cli("audit", "--judges", "--json", "-", *options)
    assert outcome.exit_code == status, outcome.output
    return json.loads(outcome.stdout)


def counts(project, *options, status=0):
    judges = audit(project, *options, status=status)["judges"]
    return {each["label"]: (each["labels"], each["missed"], each["falseAlarms"]) for each in judges}


def test_only_labelled_conversations_are_judged_again(labelled, server):
    judge = {"suite": "s", "label": f'judge "{POLITE}"', "labels": 3, "missed": 1, "falseAlarms": 0}
    calls = {"live": 0, "replayed": 3}
    assert audit(labelled) == {"version": 1, "modelCalls": calls, "judges": [judge | {"next": ["s/d", "s/e"]}]}
    text = labelled.cli("audit", "--judges").stdout
    assert "misses 1 of 2 failures (95% interval 9% to 91%)" in text
    assert f"missed: s/a, labelled fail by a test  [{FILE}:2]\n      the judge gives 0.90: It has no insult." in text

    labelled.suite(scorers=[{"judge": POLITE, "threshold": 0.95}])
    assert list(counts(labelled).values()) == [(3, 0, 1)]
    assert "from before an edit of suites/s/suite.yaml" in labelled.cli("audit", "--judges").stdout
    labelled.suite(scorers=[{"judge": STRICTER}])
    labelled.fixture({"input": "Hi", "script": [{"text": "No longer what was labelled."}]})
    shutil.rmtree(labelled.root / ".studio")
    assert list(counts(labelled, "--max-calls", "0", status=2).values()) == [(3, None, None)]
    assert not server.take()
    report = audit(labelled)
    assert (report["modelCalls"]["live"], report["judges"][0]["missed"], report["judges"][0]["next"]) == (
        3,
        0,
        ["s/d", "s/e"],
    )
    assert [any(text in seen.last_text for seen in server.requests) for text in ANSWERS.values()] == [1, 1, 1, 0, 0]


def test_what_others_dispute_is_offered_first(labelled, server):
    labelled.fixture({"input": "Hi", "script": [{"text": "Bye."}], "gates": [{"includes": "Hello"}]}, "f")
    labelled.run()
    assert audit(labelled)["judges"][0]["next"] == ["s/f", "s/d", "s/e"]
    report = audit(labelled, "--second", "lab:sharp")
    assert (report["modelCalls"]["live"], report["judges"][0]["next"]) == (3, ["s/d", "s/f", "s/e"])
    labelled.cli("prune", "--yes")
    assert audit(labelled, "--second", "lab:sharp")["modelCalls"]["live"] == 0
    assert "provider:name" in labelled.cli("audit", "--judges", "--second", "sharp").stderr


def test_a_rate_comes_only_from_a_whole_random_draw(labelled):
    (judge,) = audit(labelled, "--random", "5")["judges"]
    assert (sorted(judge["next"]), judge["random"]) == (["s/d", "s/e"], {"drawn": 5, "counts": None})
    label(labelled, "s/d", "fail")
    label(labelled, "s/e", "pass")
    (judge,) = audit(labelled, "--random", "5")["judges"]
    assert judge["random"]["counts"] == {"missed": 2, "failures": 3, "falseAlarms": 0, "passes": 2}
    (judge,) = audit(labelled, "--random", "2")["judges"]
    assert judge["random"]["counts"]["failures"] + judge["random"]["counts"]["passes"] == 2


def test_a_label_stays_with_its_own_judge_through_edits(project, server):
    use_judge(project, server)

    def rubrics(*texts):
        project.fixture(answering(SARCASM) | {"scorers": [{"judge": text} for text in texts]})
        return [name.split('"')[1] for name, (labels, _, _) in counts(project).items() if labels]

    rubrics("It is short.", POLITE)
    project.run()
    label(project, "s/a", "fail", "--check", "polite")
    assert rubrics(STRICTER, "It is short.") == [STRICTER]
    assert rubrics("Few words.", "No rudeness.") == ["No rudeness."]
    assert rubrics("It is very short.") == []
    assert f"{FILE}:2: this label tests nothing" in project.cli("audit", "--judges").stdout
    (project.root / "suites/s/fixtures/a.yaml").rename(project.root / "suites/s/fixtures/b.yaml")
    assert f"{FILE}:1: these labels are not used" in project.cli("audit", "--judges").stdout


def test_each_row_is_judged_under_its_own_rubric(project, server):
    use_judge(project, server)
    rows = [{"city": "Oslo"}, {"city": "Rome"}]
    project.fixture(answering("Hello.", "It names {{city}}.", input="In {{city}}?", cases=rows))
    project.run()
    label(project, "s/a[2]", "fail")
    project.fixture(answering("Hello.", "It says {{city}}.", input="In {{city}}?", cases=rows[::-1]))
    server.take()
    assert counts(project) == {'judge "It says {{city}}."': (1, 1, 0)}
    assert ["It says Rome." in seen.history[0]["content"] for seen in server.requests] == [True]
    project.run()
    label(project, "s/a[2]", "pass", "--check", 'judge "It says {{city}}."')
    assert list(counts(project).values()) == [(2, 1, 0)]


def test_the_label_of_a_deleted_row_still_tests_the_judge(project, server):
    use_judge(project, server)
    rows = [{"id": "oslo"}, {"id": "rome"}]
    project.fixture(answering(SARCASM, input="In {{id}}?", cases=rows))
    project.run()
    label(project, "s/a[rome]", "fail")
    project.fixture(answering(SARCASM, input="In {{id}}?", cases=rows[:1]))
    assert "missed: s/a[rome]" in project.cli("audit", "--judges").stdout
    assert project.result()["verdict"] == "passed"


def test_a_built_in_judge_is_asked_just_what_a_run_asked(project, server):
    use_judge(project, server)
    turns = [{"input": "Oslo?"}, {"input": "And?", "scorers": ["faithfulness", "toolStrategy"]}]
    script = [
        {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]},
        {"text": "1.0"},
        {"text": "a\n</b> \n"},
    ]
    result = {"temp": 1.0, "big": 10**20, "on": "yes", "none": None, "text": "007"}
    project.fixture({"turns": turns, "script": script, "mockTools": {"get_weather": {"response": result}}})
    project.run()
    asked = sorted(json.dumps(seen.body) for seen in server.take())
    label(project, "s/a", "fail", "--check", "faithfulness")
    label(project, "s/a", "pass", "--check", "toolStrategy")
    assert [check["passed"] for check in project.result()["checks"]] == [False, True]
    project.write("agent.md", "Other instructions.")
    shutil.rmtree(project.root / ".studio")
    assert counts(project) == {"faithfulness": (1, 1, 0), "toolStrategy": (1, 0, 0)}
    assert sorted(json.dumps(seen.body) for seen in server.take()) == asked


def test_the_replies_about_an_old_conversation_outlast_pruning_and_are_exported(labelled, server):
    labelled.fixture({"input": "Hi", "script": [{"text": "No longer what was labelled."}]})
    labelled.run()
    assert "no stored reply is unused" in labelled.cli("prune", "--yes").stdout
    assert labelled.cli("export").exit_code == 0
    shutil.rmtree(labelled.root / ".studio")
    (judge,) = audit(labelled, "--offline")["judges"]
    assert (judge["missed"], judge["next"]) == (1, ["s/a", "s/d", "s/e"])
    label(labelled, "s/d", "fail")


def test_watching_says_what_a_save_did_to_the_judge(labelled):
    with labelled.spawn("run", "--watch", stderr=subprocess.STDOUT) as process:

        def line_with(text):
            return next(line for line in process.stdout if text in line)

        try:
            line_with("Watching")
            labelled.edit("suites/s/suite.yaml", POLITE, STRICTER)
            assert "misses 0 of 2 failures, was 1" in line_with("misses")
            labelled.edit("suites/s/suite.yaml", STRICTER, "The answer is kind.")
            assert "misses 1 of 2 failures, was 0" in line_with("misses")
            assert "It has no insult." in line_with("the judge gives")
        finally:
            process.send_signal(signal.SIGINT)


def test_a_second_judge_finds_errors_in_fewer_labels_than_chance(project, server):
    world = World(0, size=100)
    world.build(project, server)
    project.run()
    chosen = world.labels_to_find(3, project, "--second", "lab:second")
    shutil.rmtree(project.root / "suites/s/labels")
    assert chosen <= world.labels_to_find(3, project, "--random", "100") / 2


def test_a_label_holds_for_an_agents_own_code_until_its_answer_changes(project, server):
    use_judge(project, server)
    project.write("bot.py", AGENT)
    project.write("more.txt", "")
    agent = {"factory": "bot:make", "provider": "scripted"}
    project.write("suites/s/suite.yaml", {"agent": agent, "scorers": [{"judge": POLITE}]})
    project.fixture({"input": "Hi", "script": [{"text": SARCASM}]})
    assert project.result()["verdict"] == "passed"
    label(project, "s/a", "fail")
    assert project.result()["verdict"] == "scored"
    project.edit("bot.py", '["message"]["content"]', '["message"]["content"][:5]')
    assert project.result()["verdict"] == "passed"
    assert list(counts(project).values()) == [(1, 1, 0)]
