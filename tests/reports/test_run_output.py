"""What `studio run` prints: little, the verdict first, and the edit behind a failure."""

import json
import re
import shlex
import shutil

import pytest

from studio.domain.check_traits import CHECK_TRAITS, MISSES
from tests.support.git import commit
from tests.support.model_server import say, weather

BAD_LINE = "Never look anything up."


@pytest.fixture
def committed(lab, server):
    server.behaviour = lambda seen: say("No idea.") if BAD_LINE in json.dumps(seen.body) else weather(seen)
    lab.many(3)
    commit(lab.root)
    return lab


def break_agent(project, more=""):
    project.write("agent.md", f"You are a weather agent.\n{BAD_LINE}\n{more}")


def test_a_green_run_is_one_line(committed):
    assert re.fullmatch("3 passed · .*\n", committed.cli("run").stdout)


def test_the_edit_is_named_once_in_place_of_advice(committed):
    committed.run()
    break_agent(committed)
    printed = committed.cli("run", "--markdown", "r.md").stdout
    assert printed.startswith("0 passed, 3 failed")
    assert "    likewise s/c0001, s/c0002\n" in printed
    for text in (printed, committed.cli("show", "s/c0001").stdout, (committed.root / "r.md").read_text("utf-8")):
        assert "The fixture is as it was" in text
        assert text.count(f"agent.md:2 + {BAD_LINE}") == 1
        assert "Say in the instructions" not in text


def test_an_edited_fixture_is_not_said_to_be_as_it_was(committed):
    committed.run()
    committed.edit("suites/s/fixtures/c0000.yaml", "includes: sun", "includes: hail")
    printed = committed.cli("run").stdout
    assert "Edited since the baseline:\n      suites/s/fixtures/c0000.yaml:5 - - includes: sun" in printed


def test_without_a_baseline_git_names_the_edit_but_no_secret(committed):
    break_agent(committed, 'password = "a1b2c3d4e5f6g7h8i9j0k1"\n')
    assert "a1b2c3" not in committed.cli("run").stdout
    break_agent(committed)
    for _ in range(2):
        assert f"Edited since the last commit:\n      agent.md:2 + {BAD_LINE}\n" in committed.cli("run").stdout


def test_for_a_committed_edit_show_gives_a_blame_that_finds_it(committed):
    break_agent(committed)
    commit(committed.root)
    committed.run()
    shown = committed.cli("show", "s/c0000").stdout
    assert re.search(r"They last changed in commit \w+: A commit\n", shown)
    command = re.search("studio (blame .*)", shown)[1]
    assert f"+ {BAD_LINE}" in committed.cli(*shlex.split(command)).stdout


def test_a_change_at_the_end_of_a_long_line_is_shown(committed):
    committed.write("agent.md", "Be kind. " * 60 + "Look things up.")
    committed.run()
    committed.edit("agent.md", "Look things up.", BAD_LINE)
    assert f"Be kind. {BAD_LINE}" in committed.cli("run").stdout


@pytest.mark.parametrize("is_fresh_clone", [False, True])
def test_offline_misses_name_the_file_and_the_two_commands_once(committed, is_fresh_clone):
    committed.run()
    committed.cli("export")
    commit(committed.root)
    break_agent(committed)
    if is_fresh_clone:
        commit(committed.root)
        shutil.rmtree(committed.root / ".studio")
    done = committed.cli("run", "--offline")
    assert done.exit_code == 2
    assert done.stdout.splitlines()[1] == "! 3 fixtures could not be replayed: s/c0000, s/c0001, s/c0002"
    assert done.stdout.endswith(": agent.md\n    Next: studio run; studio export\n")
    assert done.stdout.count("no stored reply") == 1


def test_diff_stays_red_when_a_red_suite_is_run_again(committed):
    committed.run()
    break_agent(committed)
    committed.run()
    committed.run()
    assert committed.cli("diff").exit_code == 1


def test_no_advice_is_to_weaken_a_check():
    for wording in [*(traits.wording for traits in CHECK_TRAITS.values()), *MISSES.values()]:
        assert not re.search("(?i)loosen|lower|other words|drop|narrow|the check|threshold", wording.for_agent)
