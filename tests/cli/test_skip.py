"""A skipped fixture is listed with its reason, and is never run or counted."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.support.project import SCRIPTED, TWO_TURNS, verdicts
from tests.support.pytest_runs import run_pytest

SKIP = "skip: The <b>tool</b> is down\n"
FAILING = "input: Lima?\ngates: [{includes: hail}]\n"


def test_every_report_gives_the_reason_and_no_model_is_called(lab, server):
    lab.fixture()
    lab.fixture(SKIP + FAILING, "b")
    outcome = lab.cli("run", "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md")
    assert outcome.exit_code == 0
    assert "Lima" not in str(server.requests)
    for text in (outcome.stdout, (lab.root / "r.md").read_text()):
        assert "Skipped s/b: The <b>tool</b> is down" in text
        assert "1 passed, 1 skipped" in text
    report = json.loads((lab.root / "r.json").read_text())
    assert verdicts(report) == {"s/a": "passed"}
    assert report["skipped"] == [{"id": "s/b", "file": "suites/s/fixtures/b.yaml", "reason": "The <b>tool</b> is down"}]
    suite = ElementTree.parse(lab.root / "r.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["2", "0", "1"]
    assert suite.find("testcase[@name='s/b']/skipped").get("message") == "The <b>tool</b> is down"


def test_a_run_of_nothing_but_skipped_fixtures_is_not_green(project):
    project.fixture(SKIP + SCRIPTED)
    outcome = project.cli("run")
    assert outcome.exit_code == 2
    assert "Every fixture is skipped" in outcome.stdout
    assert run_pytest(project).returncode == 5
    assert run_pytest(project, "-n1").returncode == 5
    project.fixture(SCRIPTED, "b")
    under_pytest = run_pytest(project, "-rs")
    assert under_pytest.returncode == 0
    assert "1 passed, 1 skipped" in under_pytest.stdout
    assert "is down" in under_pytest.stdout


@pytest.mark.parametrize("value", ["false", "true", "no", '""'])
def test_skip_needs_a_reason(project, value):
    project.fixture(f"{SCRIPTED}skip: {value}\n")
    assert project.error()["line"] == 6


def test_export_and_prune_keep_the_replies_of_a_skipped_fixture(lab):
    lab.fixture()
    lab.run()
    lab.fixture(SKIP + TWO_TURNS)
    assert "Nothing was deleted" in lab.cli("prune", "--yes").stdout
    lab.fixture()
    assert lab.cli("export").exit_code == 0
    lab.fixture(SKIP + TWO_TURNS)
    assert lab.cli("export").exit_code == 0
    shutil.rmtree(lab.root / ".studio")
    lab.fixture()
    assert lab.run("--offline")["verdict"] == "passed"


def test_a_save_skips_a_watched_fixture_and_brings_it_back(project):
    project.fixture(SCRIPTED)
    project.fixture(SCRIPTED.replace("includes: hi", "includes: bye"), "b")
    with project.watching() as watch:
        project.edit("suites/s/fixtures/b.yaml", "input:", SKIP + "input:")
        assert watch.until(lambda report: report["skipped"])["verdict"] == "passed"
        project.edit("suites/s/fixtures/b.yaml", SKIP, "")
        assert watch.until(lambda report: not report["skipped"])["verdict"] == "failed"
