import shutil

import pytest

from tests.support.project import SCRIPTED, verdicts


def test_a_new_suite_passes_and_fails_for_a_wrong_agent(project):
    assert project.cli("new", "support").exit_code == 0
    assert verdicts(project.run()) == {"support/first": "passed"}
    project.edit("suites/support/fixtures/first.yaml", "args: {id: 1042}", "args: {id: 7}")
    assert verdicts(project.run()) == {"support/first": "failed"}


@pytest.mark.parametrize("name", ["s", "../out", "a/b", ".hidden", ""])
def test_a_taken_or_bad_name_writes_nothing(project, name):
    before = {path: path.read_bytes() for path in project.root.rglob("*.*")}
    assert project.cli("new", name).exit_code == 2
    assert {path: path.read_bytes() for path in project.root.rglob("*.*")} == before


def test_a_new_suite_does_not_hide_those_outside_a_suites_folder(project):
    project.fixture(SCRIPTED)
    shutil.move(project.root / "suites", project.root / "evals")
    project.cli("new", "support")
    assert verdicts(project.run()) == {"s/a": "passed", "support/first": "passed"}
