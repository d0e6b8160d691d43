"""The baseline that `run` and `diff` share with the UI."""

import subprocess
import time

from tests.support.git import commit
from tests.support.project import SCRIPTED

FAILING = SCRIPTED.replace("hi there", "bye")


def said(project, text):
    project.fixture(text)
    return project.cli("run").output


def test_the_last_commit_is_the_baseline_though_it_ran_before_it_was_committed(project):
    said(project, FAILING)
    said(project, SCRIPTED)
    commit(project.root)
    said(project, SCRIPTED + "# edited\n")
    for _ in range(2):
        assert "1 broke against the baseline (at the last commit)" in said(project, FAILING)
        assert project.cli("diff").exit_code == 1


def test_a_break_stays_across_commits_until_it_passes(project):
    said(project, SCRIPTED)
    for text in (FAILING, FAILING + "# again\n"):
        project.fixture(text)
        commit(project.root)
        assert "1 broke against the baseline (when it last passed)" in said(project, text)
    assert "1 rewritten" in said(project, SCRIPTED) + project.cli("diff").output
    assert "broke" not in said(project, FAILING + "# again\n")


def test_a_pin_ends_a_break(project):
    said(project, SCRIPTED)
    assert "1 broke against the baseline (at its first run)" in said(project, FAILING)
    project.cli("history", "--pin", "latest")
    assert "broke" not in said(project, FAILING)


def test_a_first_run_has_broken_nothing(project):
    project.fixture(FAILING)
    commit(project.root)
    assert "baseline" not in said(project, FAILING)
    assert "broke" not in said(project, FAILING)


def test_a_checkout_with_other_line_ends_is_still_the_commit(project):
    path = project.fixture(SCRIPTED)
    commit(project.root)
    path.unlink()
    subprocess.run(["git", "-c", "core.autocrlf=true", "checkout", "-q", "--", path], check=True)
    assert b"\r\n" in path.read_bytes()
    project.cli("run")
    assert "(at the last commit)" in said(project, FAILING)


def test_a_break_that_came_back_stays_one_when_it_is_committed(project, monkeypatch):
    for text in (SCRIPTED, FAILING, SCRIPTED, FAILING):
        said(project, text)
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) + 2} +0000")  # Git counts whole seconds.
    commit(project.root)
    assert "1 broke against the baseline (when it last passed)" in said(project, FAILING)
