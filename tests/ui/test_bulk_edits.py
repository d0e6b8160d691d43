"""Accept, tag, skip and undo, through their review."""

import shutil

from studio.ui.messages import CommandChosen
from tests.support.driver import studio
from tests.support.project import REPOSITORY, SCRIPTED

FAILING = SCRIPTED.replace("includes: hi", "equals: bye")


def texts(project):
    return {path: path.read_text() for path in (project.root / "suites").rglob("*.yaml")}


async def test_a_folder_is_accepted_but_for_one_edit_and_undone(project):
    shutil.copytree(REPOSITORY / "suites/town-library", project.root / "suites/town-library")
    before = texts(project)
    async with studio((80, 24), paths=["suites/town-library/fixtures/desk"]) as ui:
        await ui.press("1", "g", "enter", "space", "A", sees="Accept: 0 of 4 edits ticked")
        await ui.sees("- ", "usedNoTools", "calledTool: ask_librarian")
        await ui.press("escape", sees="Nothing was saved")
        assert texts(project) == before
        await ui.press("space", "A", sees="0 of 4 edits")
        await ui.press("enter", sees="Nothing is ticked")
        await ui.press("a", sees="4 of 4 edits ticked · 1 → 5 would pass")
        await ui.press("n", "space", sees="3 of 4 edits ticked")
        await ui.press("enter")
        await ui.until(lambda: ui.state.changes["rewritten"] == 3)
        await ui.settled()
        assert [key for key, each in ui.state.cases.items() if each.needs_attention] == [
            "town-library/desk/donate-money"
        ]
        await ui.press("u")
        await ui.until(lambda: ui.state.counts["failed"] == 4)
        assert texts(project) == before
        await ui.press("u", sees="There is nothing to undo")


async def test_marked_fixtures_are_skipped_while_paused_brought_back_and_tagged(project):
    first = project.fixture(FAILING)
    project.fixture(FAILING, "b")
    project.fixture(SCRIPTED, "c")
    async with studio() as ui:
        await ui.select("s/a")
        await ui.press("z", "p", "M", "j", "M", "space", "-", sees="Why skip 2 fixtures?")
        await ui.type("[b]down\n")
        await ui.sees("Skip: 2 of 2 edits ticked")
        await ui.press("enter")
        await ui.sees("1 passed  2 skipped", "s/b is skipped", "[b]down")
        await ui.press("1", "g", "r", sees="ran 1 fixture")
        await ui.sees("1 passed  2 skipped")
        await ui.press("G", "k", "space", "-", sees="Stop skipping: 1 of 1 edit ticked")
        await ui.press("enter", sees="1 passed  1 failed  1 skipped")
        await ui.press("k", "space", "#")
        await ui.type("slow\n")
        await ui.sees("Add #slow")
        await ui.press("enter")
        await ui.until(lambda: first.read_text() == f'tags: [slow]\nskip: "[b]down"\n{FAILING}')


async def test_unsaved_text_and_a_change_on_disk_are_never_overwritten(project):
    path = project.fixture(FAILING)
    async with studio() as ui:
        await ui.select("s/a")
        await ui.press("space", "A", sees="1 of 1 edit ticked")
        project.edit(path, "Hello", "Hullo")
        await ui.sees("1 of 1 edit ticked")
        await ui.until(lambda: "Hullo" in str(ui.state.view.events))
        await ui.press("enter", sees="has been edited since")
        await ui.edit()
        await ui.type("#")
        ui.board.post_message(CommandChosen("accept"))
        await ui.sees("It has unsaved text in the editor")
    assert path.read_text() == FAILING.replace("Hello", "Hullo")


async def test_the_menu_creates_a_suite(project):
    project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.press("c", "s", sees="Name the new suite")
        await ui.type("support\n")
        await ui.sees("2 passed", "Order 1042 is shipped")


async def test_a_group_of_one_has_only_its_cause_accepted(project):
    project.fixture("input: Hi\ngates: [{equals: bye}, {excludes: secret}]\nscript: [{text: A secret}]\n")
    async with studio() as ui:
        await ui.press("1", "g", "enter", "space", "A", sees="it still fails for another cause")
