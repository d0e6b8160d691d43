"""The rows of a table in a session, and in the commands that are built on one."""

import json
import shlex

import pytest
from jsonschema import Draft202012Validator

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.features.accept.accepting import Accepting
from studio.features.fixes.fixing import Fixing
from studio.features.scaffold.editor_schemas import editor_schema
from studio.loading.tables import locate_row
from studio.reports.handoff import command_for
from studio.session.changes import rerun_affected
from studio.session.current import problems_in
from studio.session.listener import Listener
from studio.session.session import Session
from studio.ui.state import CaseStatus
from tests.support.project import SCRIPTED, verdicts
from tests.support.pytest_runs import run_pytest

FIXTURE = """\
cases: t.csv
input: What is the weather in {{city}}?
mockTools: {get_weather: "{{sky}}"}
gates: [{includes: "{{said}}"}]
script: [{toolCalls: [{name: get_weather, args: {city: "{{city}}"}}]}, {template: "${get_weather}"}]
"""
HEADER = "id,city,sky,said\n"
OSLO = "oslo,Oslo,snow,snow\n"
ROME = "../It@ly/Rome,Rome,sun,sun\n"
BERN = "bern,Bern,fog,\n"
ROME_ID = "s/a[../It@ly/Rome]"


@pytest.fixture(autouse=True)
def two_rows(project):
    project.write("t.csv", HEADER + OSLO + ROME)
    project.fixture(FIXTURE)


class Runs(Listener):
    def __init__(self):
        self.keys = []

    def finished(self, result):
        self.keys.append(result.key)


async def opened(**settings):
    session = Session(Settings(**settings), Runs(), watching=True)
    session.discover()
    session.run_all("opened")
    await session.wait()
    return session


def standing(session):
    return [(result.key, result.verdict, result.errors) for result in session.ordered_results()]


async def save(session, path):
    """Gives the cases that ran, once the session is known to agree with a new one."""
    session.listener.keys.clear()
    rerun_affected(session, {str(path)})
    await session.wait()
    cold = await opened(variants=session.settings.variants, keyword=session.settings.keyword)
    await cold.close()
    assert standing(session) == standing(cold)
    return sorted(session.listener.keys)


async def test_a_saved_table_reruns_only_what_changed(project):
    session = await opened()
    steps = [
        (HEADER + OSLO.replace("snow\n", "rain\n") + ROME, ["s/a[oslo]"]),
        (HEADER + BERN + OSLO + ROME, ["s/a[bern]", "s/a[oslo]"]),
        (HEADER + ROME + BERN + OSLO, ["s/a[bern]"]),
        (HEADER + OSLO, []),
        (HEADER.replace("said", "other") + OSLO, ["s/a"]),
        (HEADER, ["s/a"]),
        (HEADER + OSLO + ROME, [ROME_ID, "s/a[oslo]"]),
    ]
    for text, rerun in steps:
        assert await save(session, project.write("t.csv", text)) == rerun
    assert len(await save(session, project.fixture(FIXTURE + "tags: [x]"))) == 2
    await session.close()


def inline(*rows, fixture=FIXTURE):
    listed = "".join(f"\n  - {{id: {name}, city: C, sky: snow, said: {said}}}" for name, said in rows)
    return fixture.replace(" t.csv", listed)


async def test_a_saved_fixture_reruns_only_the_rows_of_its_own_table_that_changed(project):
    project.fixture(inline(("x", "snow"), ("y", "snow")))
    session = await opened()
    both = ["s/a[x]", "s/a[y]"]
    steps = [
        (inline(("x", "rain"), ("y", "snow")), ["s/a[x]"]),
        (inline(("z", '""'), ("x", "rain"), ("y", "snow")), ["s/a[z]"]),
        (inline(("z", '""'), ("y", "snow")), ["s/a[z]"]),  # Its error names a line that has moved.
        (inline(("x", "rain"), ("y", "snow")), ["s/a[x]"]),
        (inline(("x", "rain"), ("y", "snow"), fixture=FIXTURE.replace("includes", "excludes")), both),
        ("cases: [", ["s/a"]),
        (inline(("x", "rain"), ("y", "snow")), both),
        (FIXTURE, [ROME_ID, "s/a[oslo]"]),
        (inline(("x", "rain"), ("y", "snow")), both),
        (SCRIPTED, ["s/a"]),
        (SCRIPTED.replace("hi there", "bye"), ["s/a"]),
    ]
    for text, rerun in steps:
        assert await save(session, project.fixture(text)) == rerun
    await session.close()


async def test_an_unheard_change_beside_an_inline_table_is_not_lost(project):
    text = inline(("x", "snow"), ("y", "snow"))
    changed = text.replace('"{{said}}"', "fog")
    for saved in (text, changed):
        project.fixture(text)
        session = await opened()
        project.fixture(changed)
        session.run(["s/a[x]"], "again")
        await session.wait()
        assert await save(session, project.fixture(saved))
        await session.close()


async def test_a_row_that_ran_on_an_unheard_save_runs_again_when_that_is_undone(project):
    session = await opened()
    project.edit("t.csv", "snow\n", "rain\n")
    session.run(["s/a[oslo]"], "again")
    await session.wait()
    assert await save(session, project.write("t.csv", HEADER + OSLO + ROME)) == ["s/a[oslo]"]
    await session.close()


async def test_a_new_row_joins_in_each_variant_if_the_keyword_selects_it(project):
    project.suite(variants={"one": {"memory": False}, "two": {"memory": True}})
    session = await opened(variants=["one", "two"], keyword="oslo")
    text = HEADER + OSLO + BERN + OSLO.replace("oslo", "oslo2")
    assert await save(session, project.write("t.csv", text)) == ["s/a[oslo2]@one", "s/a[oslo2]@two"]
    assert await save(session, project.write("t.csv", HEADER + BERN)) == []
    assert await save(session, project.write("t.csv", HEADER + OSLO)) == ["s/a[oslo]@one", "s/a[oslo]@two"]
    await session.close()


async def test_no_edit_takes_one_row_into_the_fixture(project):
    project.edit("t.csv", "snow\n", "rain\n")
    session = await opened()
    edits = Fixing(session)
    for draft in (edits.fixes, edits.gate):
        with pytest.raises(StudioError, match="All rows share"):
            await draft("s/a[oslo]", 0, 2)
    one = ["s/a[oslo]"]
    accept = Accepting(session).draft
    for draft in (await accept(one, None), await edits.tag(one, None, "x", False), await edits.skip(one, None, "why")):
        assert not draft.edits
        assert "All rows share" in draft.refusals["s/a[oslo]"]
    assert not (await accept([*one, ROME_ID], None)).edits
    assert (await edits.tag([*one, ROME_ID], None, "x", False)).edits
    await session.close()


async def test_the_editor_and_the_tree_know_rows(project):
    session = await opened()
    case = session.cases[ROME_ID]
    table = str(project.root / "t.csv")
    assert CaseStatus(case).path.count("/") == 2
    assert locate_row(case.file, case.id.row) == (table, 3)
    assert [each.line for each in await problems_in(session, ROME_ID, table, HEADER + OSLO + BERN)] == [3]
    assert [each.line for each in await problems_in(session, ROME_ID, case.file.path, FIXTURE + 'skip: "{{x}}"')] == [6]
    assert await problems_in(session, ROME_ID, case.file.path, FIXTURE + 'trials: "{{sky}}"')
    assert await problems_in(session, ROME_ID, case.file.path, FIXTURE) == []
    command = command_for(session.results[ROME_ID], session.settings)
    assert verdicts(project.run(*shlex.split(command)[2:])) == {ROME_ID: "passed"}
    await session.close()


def test_the_editor_schema_takes_a_placeholder_for_a_number():
    validator = Draft202012Validator(editor_schema("fixture"))
    fixture = {"cases": "t.csv", "input": "a", "gates": [{"calledTool": {"name": "a", "times": "{{n}}"}}]}
    assert validator.is_valid(fixture | {"trials": "{{n}}"})
    assert not validator.is_valid(fixture | {"trials": "many"})


def test_rows_are_exported_to_files_of_their_own(lab, server, monkeypatch, tmp_path_factory):
    both = verdicts(lab.run("--trials", "2"))
    assert both == {"s/a[oslo]": "passed", ROME_ID: "passed"}
    for selection in ([], ["-k", "oslo"]):
        assert lab.cli("export", *selection).exit_code == 0
        assert len(list(lab.root.glob("replies/s/*.json"))) == 2
    lab.cli("prune", "--yes")
    monkeypatch.setenv("STUDIO_STORE", str(tmp_path_factory.mktemp("empty")))
    assert verdicts(lab.run("--offline")) == both
    lab.write("t.csv", HEADER + OSLO)
    lab.cli("export")
    assert [path.name for path in lab.root.glob("replies/s/*")] == ["a[oslo].json"]


def test_compare_and_audit_go_by_rows(project):
    project.suite(variants={"one": {"memory": False}})
    compared = json.loads(project.cli("compare", "--base", "one", "-k", "oslo", "--json", "-").stdout)
    assert [each["id"] for each in compared["fixtures"]] == ["s/a[oslo]"]
    audited = json.loads(project.cli("audit", "--json", "-").stdout)
    assert [each["id"] for each in audited["fixtures"]] == ["s/a[oslo]", ROME_ID]


def test_pytest_has_an_item_for_each_row(project):
    project.write("t.csv", HEADER + OSLO + ROME + BERN)
    output = run_pytest(project, "suites").stdout
    assert "1 failed, 2 passed" in output
    assert "a.yaml::s/a[bern]" in output
