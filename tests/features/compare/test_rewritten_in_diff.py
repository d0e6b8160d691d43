"""`studio diff` and the UI keep a changed fixture apart from a mended agent."""

import json
import os

import pytest

from tests.features.compare.test_rewritten import SCORER, TABLE, A, model, move
from tests.support.driver import studio


@pytest.fixture
def red(lab, server):
    """`a` and the row `x` fail, for want of `alpha`."""
    server.behaviour = model
    lab.write("agent.md", "beta")
    lab.write("words.py", "WANTED = 'alpha'\n")
    lab.write("suites/s/scorers/own.py", SCORER)
    lab.write("rows.csv", "id,word\nx,alpha\ny,beta\n")
    lab.fixture({"input": "One", "gates": [{"includes": "alpha"}, "noLoops"]})
    lab.fixture(TABLE | {"input": "Row"}, "t")
    return lab


def diff_after(project, edit, *sides):
    project.cli("run", "--json", "old.json")
    edit()
    project.cli("run", "--json", "new.json")
    return project.cli("diff", *sides).stdout


@pytest.mark.parametrize("sides", [(), ("old.json", "new.json")])
@pytest.mark.parametrize(("old", "new"), [("alpha", "a"), ("One", "One alpha"), ("- includes: alpha\n", "")])
def test_a_changed_fixture_is_listed_apart(red, old, new, sides):
    printed = diff_after(red, lambda: red.edit(A, old, new), *sides)
    assert "rewritten s/a: failed → passed" in printed
    assert "0 broke, 0 fixed, 1 rewritten" in printed


def test_so_is_one_whose_suite_lost_a_gate(red):
    red.suite(gates=[{"includes": "gamma"}])
    assert "0 fixed, 1 rewritten" in diff_after(red, red.suite)


def test_so_is_one_whose_scorer_changed(red):
    red.fixture({"input": "One", "gates": [{"python": "has_word"}]})
    assert "0 fixed, 1 rewritten" in diff_after(red, lambda: red.edit("words.py", "alpha", "beta"))


def test_a_mended_agent_is_fixed_whatever_else_its_files_gained(red):
    def mend():
        red.write("agent.md", "alpha beta")
        red.edit("suites/s/suite.yaml", "The weather.", "The sky.")
        red.edit("rows.csv", "y,beta", "y,beta\nz,beta")
        red.edit(A, "input:", "# Why.\ndescription: More.\ninput:")

    assert "0 broke, 2 fixed\n" in diff_after(red, mend)


@pytest.mark.parametrize(
    ("name", "old", "new", "counts"),
    [(A, "alpha", "a", "0 fixed, 1 rewritten"), ("agent.md", "beta", "alpha beta", "2 fixed\n")],
)
def test_a_report_of_an_earlier_release_is_judged_by_its_checks(red, name, old, new, counts):
    report = red.run()
    for fixture in report["fixtures"]:
        del fixture["fixtureHash"]
    red.write("earlier.json", json.dumps(report))
    assert counts in diff_after(red, lambda: red.edit(name, old, new), "earlier.json")


@pytest.mark.parametrize("has_reports", [False, True])
@pytest.mark.parametrize(
    ("edit", "how", "key"),
    [
        (lambda red: os.remove(A), "deleted", "s/a"),
        (lambda red: red.edit(A, "input:", "skip: later\ninput:"), "skipped", "s/a"),
        (lambda red: red.edit("rows.csv", "x,alpha\n", ""), "deleted", "s/t[x]"),
    ],
)
def test_a_failure_that_no_longer_runs_is_named(red, edit, how, key, has_reports):
    printed = diff_after(red, lambda: edit(red), *(["old.json", "new.json"] if has_reports else []))
    assert f"{'absent' if has_reports else how:8} {key}: failed when it last ran" in printed


def test_a_renamed_failure_is_not_called_deleted(red):
    assert "deleted" not in diff_after(red, lambda: move(red, A, "suites/s/fixtures/c.yaml"))


def test_a_pin_ends_the_mention_of_a_deleted_failure(red):
    diff_after(red, lambda: os.remove(A))
    red.cli("history", "--pin", "latest")
    assert "deleted" not in red.cli("diff").stdout


async def test_the_ui_lists_it_apart(red):
    async with studio() as ui:
        await ui.settled()
        red.edit(A, "alpha", "a")
        await ui.sees("rewritten to pass: s/a")
        red.write("agent.md", "alpha beta")
        await ui.sees("fixed s/t[x]")
        await ui.press("1", "g", "enter", sees="1 rewritten to pass")
        await ui.sees("1 fixed")
