"""Means are per check, not per kind of check."""

from tests.support.model_server import say
from tests.support.project import SCRIPTED


def means(report):
    return [(row["name"], row["label"], row["mean"], row["count"]) for row in report["checkResults"]]


def test_two_python_scorers_have_a_mean_each_in_every_report(project):
    project.write("suites/s/scorers/mine.py", "def tone(run):\n    return 1\ndef facts(run):\n    return 0\n")
    for name in "ab":
        project.fixture(SCRIPTED + "scorers: [{python: tone}, {python: facts}]\n", name)
    printed = project.cli("run", "--means", "--markdown", "r.md").stdout
    assert 'Means in s: python facts 0.00, includes "hi" 1.00, python tone 1.00\n' in printed
    assert "| ` python facts ` | all | 0.00 | 2 |" in (project.root / "r.md").read_text("utf-8")
    assert means(project.run())[1:] == [("python", "python tone", 1, 2), ("python", "python facts", 0, 2)]


def test_two_judges_whose_rubrics_start_alike_have_a_mean_each(lab, server):
    server.behaviour = lambda seen: say(f'{{"reason": "so", "score": {int("polite" in str(seen.body))}}}')
    lab.configure(judge="lab:judge")
    lab.suite(agent={"model": "scripted"})
    start = "Read the whole of the conversation, and then say if the agent is"
    scorers = [{"judge": f"{start} polite."}, {"judge": f"{start} brief."}]
    lab.fixture({"input": "Hello", "script": [{"text": "hi"}], "scorers": scorers})
    assert [mean for _, _, mean, _ in means(lab.run())] == [1, 0]


def test_many_labels_give_a_short_summary_that_starts_with_the_lowest(project):
    for number in range(100):
        reply = "nothing" if number == 77 else f"a|{number}"
        project.fixture({"input": "Hi", "script": [{"text": reply}], "gates": [{"includes": f"a|{number}"}]}, number)
    printed = project.cli("run", "--means", "--markdown", "r.md").stdout
    (line,) = [line for line in printed.splitlines() if line.startswith("Means")]
    assert line.startswith('Means in s: includes "a|77" 0.00, ')
    assert line.endswith(" and 95 more")
    assert '| ` includes "a\\|77" ` | all | 0.00 | 1 |' in (project.root / "r.md").read_text("utf-8")
