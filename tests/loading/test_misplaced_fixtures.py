"""A fixture outside fixtures/ is named, and other files of a suite are left alone."""

from studio.loading.discovery import discover
from tests.support.project import SCRIPTED, verdicts
from tests.support.pytest_runs import run_pytest


def test_a_misplaced_fixture_is_an_error(project):
    project.fixture(SCRIPTED)
    misplaced = {
        "a.yaml": SCRIPTED,
        "bare.yml": "input: Hello",
        "fixture/deep/b.yaml": "inputs: [Hello]",
        "turns.yaml": "turns: [{input: Hello, gates: [noLoops]}]",
        "unclosed.yaml": "input: Hello\ngates: [",
    }
    others = {
        "data.yaml": "user: {name: Ann, goal: fun}\ninputs: [1, 2]",
        "rows.yaml": "- {input: Hello}",
        "tools.yaml": "look: {inputSchema: {properties: {input: {type: string}}}}",
        "drafts/c.yaml": SCRIPTED,
    }
    for name, content in (misplaced | others).items():
        project.write(f"suites/s/{name}", content)
    report = project.run()
    assert (report["verdict"], verdicts(report)["s/a"]) == ("error", "passed")
    errors = [error for each in report["fixtures"] for error in each["errors"]]
    assert [error["file"] for error in errors] == [f"suites/s/{name}" for name in misplaced]
    assert all("not in suites/s/fixtures/" in error["message"] for error in errors)
    assert project.run("suites/s/fixtures")["verdict"] == "passed"
    assert "5 failed, 1 passed" in run_pytest(project, "suites").stdout


def test_a_file_that_becomes_a_fixture_is_noticed(project):
    path = project.write("suites/s/new.yaml", "")
    discovery = discover([str(project.root)])
    assert not discovery.is_outdated_by(str(path))
    path.write_text(SCRIPTED)
    assert discovery.is_outdated_by(str(path))
