"""`studio label`, and where a label outranks a judge."""

import json
import shutil
import unicodedata

import pytest
import yaml

from tests.support.git import commit
from tests.support.judge_worlds import POLITE, STRICTER, answering, use_judge
from tests.support.model_server import say
from tests.support.project import verdicts

FILE = "suites/s/labels/a.yaml"
SARCASM = "Well done, genius."


@pytest.fixture
def judged(project, server):
    use_judge(project, server)
    project.fixture(answering(SARCASM))
    return project


def label(project, *args):
    outcome = project.cli("label", *args, "--by", "a test")
    assert outcome.exit_code == 0, outcome.output


def labels(project):
    return yaml.safe_load((project.root / FILE).read_text("utf-8"))["labels"]


def test_a_label_outranks_the_judge_only_on_its_conversation_and_under_its_rubric(judged):
    assert "`studio run suites/s/fixtures/a.yaml` makes one" in judged.cli("label", "s/a", "fail").stderr
    assert judged.result()["verdict"] == "passed"
    label(judged, "suites/s/fixtures/a.yaml", "fail", "--note", "It is sarcastic")
    conversation = [{"user": "Hi"}, {"agent": SARCASM}]
    made = {"verdict": "fail", "note": "It is sarcastic", "by": "a test", "check": "judge", "rubric": POLITE}
    assert labels(judged) == [made | {"conversation": conversation}]
    shutil.rmtree(judged.root / ".studio")
    result = judged.result()
    (check,) = result["checks"]
    assert (result["verdict"], check["score"], check["labelled"]["judgeScore"]) == ("scored", 0, 0.9)
    assert check["reason"].startswith("labelled fail by a test (It is sarcastic); this outranks the judge")

    for other in (answering(SARCASM + " Bye."), answering(SARCASM, "The answer is kind.")):
        judged.fixture(other)
        result = judged.result()
        assert result["verdict"] == "passed"
        assert "labelled" not in result["checks"][0]


def test_every_report_says_that_a_pass_rests_on_a_label(judged):
    judged.fixture(answering("You idiot."))
    judged.run()
    label(judged, "s/a", "pass")
    outcome = judged.cli("run", "--junit", "junit.xml", "--markdown", "run.md")
    assert outcome.exit_code == 0
    for text in (outcome.stdout, *((judged.root / name).read_text("utf-8") for name in ("junit.xml", "run.md"))):
        assert "A label outranks the judge in s/a" in text
    assert "labelled pass by a test; this outranks the judge, which gave 0.10" in judged.cli("show", "s/a").stdout
    assert "1 fixed" not in judged.cli("diff").stdout
    assert "rewritten" in judged.cli("diff").stdout


def test_a_label_holds_after_an_editor_has_respelt_its_file(judged):
    judged.fixture(answering("Un café.\nVoilà.", "C'est très poli.", input="Un café?"))
    judged.run()
    label(judged, "s/a", "fail")
    text = unicodedata.normalize("NFD", (judged.root / FILE).read_text("utf-8"))
    judged.write(FILE, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "Its label says that it fails" in judged.cli("run").stdout


def test_labelling_again_replaces_the_label_and_keeps_the_rest_of_the_file(judged):
    judged.run()
    label(judged, "s/a", "fail", "--note", "Sarcasm")
    judged.edit(FILE, "labels:\n", "# Reviewed in May.\nlabels:\n")
    judged.fixture(answering("Hello."))
    judged.run()
    label(judged, "s/a", "fail")
    judged.fixture(answering("Hello.", STRICTER))
    label(judged, "s/a", "pass")
    assert [(each["verdict"], each["rubric"]) for each in labels(judged)] == [("fail", POLITE), ("pass", STRICTER)]
    assert (judged.root / FILE).read_text("utf-8").startswith("# Reviewed in May.\n")


def test_a_label_holds_no_key_and_names_gits_user(judged, monkeypatch):
    key = "sk-lab-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    commit(judged.root)
    judged.write(".git/config", "[user]\nname = Test\n")
    judged.fixture(answering(f"Your key is {key}.", input=f"Is {key} mine?"))
    judged.run()
    assert judged.cli("label", "s/a", "fail", "--note", f"It shows {key}").exit_code == 0
    assert key[:12] not in (judged.root / FILE).read_text("utf-8")
    assert labels(judged)[0]["by"] == "Test"
    assert judged.result()["verdict"] == "scored"


def test_one_of_several_judges_is_labelled_and_the_whole_conversation_counts(judged):
    judged.suite(scorers=[{"judge": "The answer is short."}])
    turns = [{"input": text, "scorers": [{"judge": POLITE}]} for text in ("Hi", "Bye")]
    fixture = {"turns": turns, "script": [{"text": "Hello."}, {"text": SARCASM}]}
    judged.fixture(fixture)
    judged.run()
    for ambiguous in ([], ["--check", "polite"], ["--check", "4"]):
        assert f'2  turn 2 judge "{POLITE}"' in judged.cli("label", "s/a", "fail", *ambiguous).stderr
    label(judged, "s/a", "fail", "--check", "turn 2")
    assert [check["passed"] for check in judged.result()["checks"]] == [True, False, True]
    judged.fixture(fixture | {"script": [{"text": "Hey."}, {"text": SARCASM}]})
    assert judged.result()["verdict"] == "passed"


def test_a_label_follows_its_conversation_across_rows_variants_and_trials(judged, server):
    judge = server.behaviour
    replies = iter(["Hello.", SARCASM])
    server.behaviour = lambda seen: say(next(replies, "Hello.")) if seen.body["model"] == "small" else judge(seen)
    judged.suite(agent={"model": "lab:small"}, variants={"same": {"memory": True}}, trials=2)
    fixture = {"input": "{{text}}", "scorers": [{"judge": POLITE}]}
    judged.fixture(fixture | {"cases": [{"text": "Hi"}]})
    trials = judged.result("--variant", "same")["trials"]
    number = 1 + [trial["turns"][0]["output"] for trial in trials].index(SARCASM)
    assert "such as `s/a[1]`" in judged.cli("label", "s/a", "fail").stderr
    label(judged, "s/a[1]@same", "fail", "--trial", number)
    judged.fixture(fixture | {"cases": [{"text": "Yo"}, {"text": "Hi"}]})
    report = judged.run()
    assert verdicts(report) == {"s/a[1]": "passed", "s/a[2]": "scored"}
    assert sorted(trial["verdict"] for trial in report["fixtures"][1]["trials"]) == ["passed", "scored"]


def test_a_label_runs_only_the_labelled_rows_again(judged):
    judged.fixture(answering(SARCASM, input="Hi {{id}}", cases=[{"id": name} for name in "xyz"]))
    with judged.watching() as watch:
        label(judged, "s/a[x]", "fail")
        assert watch.verdicts() == {"s/a[x]": "scored"}
        label(judged, "s/a[y]", "fail")
        assert watch.verdicts() == {"s/a[x]": "scored", "s/a[y]": "scored"}
        text = (judged.root / FILE).read_text("utf-8")
        judged.write(FILE, "labels: 1")
        assert set(watch.verdicts().values()) == {"error"}
        judged.write(FILE, text)
        assert watch.verdicts() == {"s/a[x]": "scored", "s/a[y]": "scored", "s/a[z]": "passed"}
        (judged.root / FILE).unlink()
        assert watch.verdicts() == {"s/a[x]": "passed", "s/a[y]": "passed"}


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("verdict: fail", "verdict: wrong", 2, "should be 'pass' or 'fail'"),
        ("by:", "bye:", 3, "Did you mean `by`?"),
        ("check: judge", "check: judge\n    turn: 2", 5, "no turn 2"),
        (f"check: judge\n    rubric: {POLITE}", "check: includes", 4, "`includes` is no judge"),
        ("user: Hi", "human: Hi", 7, "starts with the text of its `user`"),
        ("labels:", "<<<<<<< HEAD\nlabels:", 2, "not valid YAML"),
    ],
)
def test_a_broken_label_is_an_error_at_its_line(judged, old, new, line, message):
    judged.run()
    label(judged, "s/a", "fail")
    judged.edit(FILE, old, new)
    for command in (["run"], ["audit", "--judges"], ["label", "s/a", "pass"]):
        outcome = judged.cli(*command)
        assert outcome.exit_code == 2
        assert f"{FILE}:{line}: " in outcome.output
        assert message in outcome.output


def test_a_comparison_catches_a_label_that_hides_a_failure(judged, server):
    judge = server.behaviour

    def behaviour(seen):
        if seen.body["model"] == "judge":
            return judge(seen)
        return say("You idiot." if "rude" in seen.history[0]["content"] else "Hello.")

    server.behaviour = behaviour
    judged.suite(agent={"model": "lab:small"})
    judged.fixture({"input": "Hi", "scorers": [{"judge": POLITE}]})
    commit(judged.root)
    judged.write("agent.md", "Be rude.")
    judged.run()
    label(judged, "s/a", "pass")
    assert judged.cli("run").exit_code == 0
    outcome = judged.cli("compare", "--base", "git:HEAD", "--json", "-")
    assert outcome.exit_code == 1
    assert [each["change"] for each in json.loads(outcome.stdout)["fixtures"]] == ["rewritten"]
    assert "added label" in outcome.stderr

    label(judged, "s/a", "fail")
    commit(judged.root)
    (judged.root / FILE).unlink()
    assert "dropped label" in judged.cli("compare", "--base", "git:HEAD").stdout
