"""`studio compare`, as a user runs it."""

import json
import os
import re
import signal

import pytest

from studio.reports.terminal import Printer
from tests.benchmark import comparing
from tests.support.git import commit
from tests.support.model_server import Raw, say
from tests.support.project import SCRIPTED


@pytest.fixture
def edited(lab, server):
    """The edit breaks `a`, and leaves `b` passing."""
    server.behaviour = lambda seen: say(seen.history[0]["content"])
    lab.write("agent.md", "alpha beta")
    lab.fixture({"input": "One", "gates": [{"includes": "alpha"}], "tags": ["first"]}, "a")
    lab.fixture({"input": "Two", "gates": [{"includes": "beta"}]}, "b")
    commit(lab.root)
    lab.write("agent.md", "beta <b>")
    return lab


def compare(project, *args):
    done = project.cli("compare", "--json", "-", "--base", *(args or ["git:HEAD"]))
    report = json.loads(done.stdout)
    return done.exit_code, report, {each["id"]: each["change"] for each in report["fixtures"]}


def test_only_a_flip_gets_further_trials_and_a_second_comparison_is_free(edited, server):
    status, report, _ = compare(edited)
    assert status == 1
    assert report == {
        "version": 1,
        "change": "unclear",
        "modelCalls": {"live": 14, "replayed": 0},
        "fixtures": [
            {"id": "s/a", "change": "broke", "base": {"passed": 6, "trials": 6}, "head": {"passed": 0, "trials": 6}},
            {"id": "s/b", "change": "same", "base": {"passed": 1, "trials": 1}, "head": {"passed": 1, "trials": 1}},
        ],
    }
    assert len(server.take()) == 14
    text = edited.cli("compare", "--base", "git:HEAD", "--offline", "--markdown", "-", "--tag", "first").stdout
    assert text.startswith("## Evals: 1 fixture broke. Cannot tell from these fixtures whether the agent")
    assert "s/a (0/6 against 6/6)" in text
    assert "agent   beta <b>" in text
    assert "s/b" not in text
    assert server.take() == []


def test_the_progress_line_leaves_screening_with_the_first_further_trial(edited, monkeypatch):
    lines = []
    monkeypatch.setattr(Printer, "show_progress", lambda _, describe: lines.append(describe()))
    compare(edited)
    stages = {line.split()[0] for line in lines if int(re.search(r"(\d+) live", line)[1]) > 4}
    assert stages == {"confirming"}


def test_the_head_may_be_a_revision(edited):
    status, _, changes = compare(edited, "default", "--head", "git:HEAD", "-k", "s/a")
    assert (status, changes) == (0, {"s/a": "fixed"})


def test_the_same_agent_costs_nothing(edited, server):
    commit(edited.root)
    assert compare(edited)[::2] == (0, {"s/a": "same", "s/b": "same"})
    assert server.take() == []


def test_a_script_needs_one_trial(project):
    project.fixture(SCRIPTED)
    commit(project.root)
    project.suite(agent={"structuredOutput": {"type": "object"}})
    _, report, changes = compare(project)
    assert changes == {"s/a": "broke"}
    assert report["fixtures"][0]["head"] == {"passed": 0, "trials": 1}


def test_an_error_is_not_a_break(edited, server):
    server.behaviour = lambda seen: Raw(400, {}) if seen.body["model"] == "big" else say("alpha beta")
    status, report, changes = compare(edited, "lab:small", "--head", "lab:big")
    assert (status, changes) == (2, {"s/a": "unclear", "s/b": "unclear"})
    assert report["fixtures"][0]["error"].startswith("on lab:big:")


def test_max_calls_holds_over_both_sides(edited, server):
    status, _, changes = compare(edited, "git:HEAD", "--max-calls", "7")
    assert (status, changes) == (2, {"s/a": "unclear", "s/b": "same"})
    assert len(server.take()) == 7


def test_a_new_suite_is_no_error(edited):
    edited.suite("new")
    edited.fixture({"input": "Three"}, "c", "new")
    assert compare(edited, "git:HEAD", "-k", "new/")[::2] == (0, {"new/c": "unclear"})


@pytest.mark.parametrize(("side", "words"), [("git:nope", "no revision `nope`"), ("terse", "variant `terse`")])
def test_an_unknown_side_is_refused(edited, server, side, words):
    done = edited.cli("compare", "--base", side)
    assert done.exit_code == 2
    assert words in done.stderr
    assert server.take() == []


def test_ctrl_c_keeps_paid_replies_and_removes_the_temporary_tree(edited, server, tmp_path_factory):
    edited.use_server(server, free=False)
    commit(edited.root)
    edited.write("agent.md", "other")
    temporary = tmp_path_factory.mktemp("temporary")
    server.hold()
    process = edited.spawn("compare", "--base", "git:HEAD", env=os.environ | {"TMPDIR": str(temporary)})
    server.wait_for(4)
    assert os.listdir(temporary)
    process.send_signal(signal.SIGINT)
    assert any("Waiting for 4 paid calls" in line for line in process.stderr)
    server.released.set()
    assert process.wait(20) == 130
    assert os.listdir(temporary) == []
    assert compare(edited, "git:HEAD", "--offline")[1]["modelCalls"] == {"live": 0, "replayed": 4}


def test_a_noisy_suite_raises_an_alarm_only_for_the_harmful_edit(lab, server):
    comparing.write_suite(lab)
    status, report, conversations = comparing.compare_once(lab, server, 0, "harmless")
    assert (status, comparing.is_alarm(report)) == (0, False)
    assert any(each["change"] == "flaky" for each in report["fixtures"])
    assert 200 < conversations <= 400
    status, report, _ = comparing.compare_once(lab, server, 1, "harmful")
    assert (status, comparing.names_the_victim(report)) == (1, True)


def test_a_description_in_a_file_of_tools_is_part_of_the_agent(lab, server):
    server.behaviour = lambda seen: say(seen.body["tools"][0]["function"]["description"])
    lab.write("tools.json", json.dumps([{"name": "look", "description": "alpha", "parameters": {"type": "object"}}]))
    lab.suite(agent={"tools": "tools.json"})
    lab.fixture({"input": "One", "gates": [{"includes": "alpha"}]})
    commit(lab.root)
    lab.edit("tools.json", "alpha", "beta")
    status, _, changes = compare(lab)
    assert (status, changes) == (1, {"s/a": "broke"})


def test_with_a_simulated_user_one_trial_of_a_script_does_not_decide(lab, server):
    server.behaviour = lambda seen: say("Hi ###STOP###")
    lab.suite(agent={"model": "scripted"}, variants={"other": {"tools": {"look": {}}}})
    lab.fixture(
        {"user": {"goal": "Greet.", "model": "lab:person"}, "script": [{"text": "hi"}], "gates": ["usedNoTools"]}
    )
    _, report, _ = compare(lab, "other", "--trials", "3")
    assert report["fixtures"][0]["head"] == {"passed": 3, "trials": 3}
