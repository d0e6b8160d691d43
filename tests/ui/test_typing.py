import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

from textual import events

from tests.support.driver import studio
from tests.support.project import SCRIPTED


@asynccontextmanager
async def editing(project, **options):
    """The editor, at the end of a fixture."""
    project.fixture(SCRIPTED)
    async with studio(**options) as ui:
        await ui.edit()
        await ui.press("ctrl+end")
        yield ui, ui.board.editor.area


def hold(area, text, language="yaml"):
    area.load_source(text, language)
    area.action_cursor_bottom()


async def test_enter_indents_by_what_the_line_opens(project):
    async with editing(project) as (ui, area):
        for before, language, column in [
            ("a:", "yaml", 2),
            ("a: # why", "yaml", 2),
            ("a: >-", "yaml", 2),
            ("a: [", "yaml", 2),
            ("a: b", "yaml", 0),
            ("a: 'b:'", "yaml", 0),
            ("# a:", "yaml", 0),
            ("a:\n  - b:", "yaml", 6),
            ("a:\n  - b: c", "yaml", 4),
            ("a:\n  - b", "yaml", 2),
            ("a:\n  - {b: c}", "yaml", 2),
            ("a:\n  - |", "yaml", 4),
            ("a: |\n  Note:", "yaml", 2),
            ("  - Rules:", "markdown", 2),
        ]:
            hold(area, before, language)
            await ui.type("\nx")
            assert area.source == f"{before}\n{' ' * column}x"


async def test_typed_and_pasted_indentation_is_kept_and_none_is_left_trailing(project):
    async with editing(project) as (ui, area):
        snippet = "tags:\n  - a\n\n  - b:\n     c"
        await ui.type(snippet)
        assert area.source == SCRIPTED + snippet
        hold(area, "")
        ui.app.post_message(events.Paste("a:\nb:\n  c"))
        await ui.press("enter", "enter")
        assert area.cursor_location == (4, 2)
        assert area.source == "a:\nb:\n  c\n\n"
        await ui.press("ctrl+home")
        assert area.document.text == "a:\nb:\n  c\n\n"
        hold(area, SCRIPTED + "tags:")
        await ui.press("enter", "ctrl+s")
        await ui.until(lambda: not ui.board.editor.has_unsaved_text)
        assert (project.root / "suites/s/fixtures/a.yaml").read_text() == SCRIPTED + "tags:\n"


async def test_levels_are_added_and_taken_away(project):
    async with editing(project) as (ui, area):
        hold(area, "a:\n  - b:")
        await ui.press("enter", "backspace", "backspace", "1", "backspace", "2")
        assert area.source == "a:\n  - b:\n  2"
        hold(area, "a\n\n b\nc")
        await ui.press("home", "ctrl+shift+home", "tab", "tab")
        assert area.source == "    a\n\n     b\nc"
        await ui.press("shift+tab", "shift+tab", "shift+tab")
        assert area.source == "a\n\nb\nc"
        await ui.press("ctrl+z", "ctrl+z", "ctrl+y")
        assert area.source == "a\n\n b\nc"
        assert area.has_focus


async def test_the_usual_keys_move(project):
    async with editing(project) as (ui, area):
        hold(area, "one two\n  " + "long " * 99)
        for key, selection in [
            ("ctrl+home", ((0, 0), (0, 0))),
            ("alt+right", ((0, 3), (0, 3))),
            ("alt+shift+left", ((0, 3), (0, 0))),
            ("ctrl+shift+end", ((0, 3), (1, 497))),
            ("ctrl+home", ((0, 0), (0, 0))),
            ("down", ((1, 0), (1, 0))),
            ("home", ((1, 2), (1, 2))),
            ("home", ((1, 0), (1, 0))),
        ]:
            await ui.press(key)
            assert area.selection == selection, key


async def test_a_check_is_written_from_the_lists(project):
    async with editing(project, size=(80, 24)) as (ui, area):
        await ui.press("s", "c", sees="scorers")
        assert area._list.entries[0][0] == "scorers"
        assert "script" not in [name for name, _, _ in area._list.entries]
        await ui.press("tab", "enter", "c", "a", sees="calledTool")
        await ui.press("tab", sees="The weather.")
        await ui.type(" {n")
        await ui.until(lambda: area._list)
        await ui.press("tab", sees="The weather.")
        await ui.press("tab")
        await ui.type(", mustIncludeParams: [")
        await ui.sees("day ")
        await ui.press("down", "enter", "]", "}")
        assert area.source == SCRIPTED + "scorers:\n  - calledTool: {name: get_weather, mustIncludeParams: [day]}"


async def test_typing_inserts_nothing_unasked_and_the_list_can_be_closed(project):
    async with editing(project) as (ui, area):
        editor = ui.board.editor
        await ui.press("t", "r", sees="trials")
        await ui.press("enter")
        assert area.source == SCRIPTED + "tr\n"
        assert not editor.close_completions()
        await ui.press("ctrl+@", sees="mockTools")
        assert editor.close_completions()
        await ui.until(lambda: "mockTools" not in ui.screen)
        await ui.press("m", sees="mockTools")
        await ui.press("left")
        assert not editor.close_completions()


async def test_a_late_answer_holds_up_no_key_and_is_dropped(project):
    async with editing(project) as (ui, area):
        may_answer = asyncio.Event()
        ask = area._ask

        async def slowly(place):
            await may_answer.wait()
            return await ask(place)

        area._ask = slowly
        await ui.press("m", "tab", "ctrl+home")
        may_answer.set()
        await ui.until(lambda: area._offered)
        assert area.source == SCRIPTED + "m"
        assert not ui.board.editor.close_completions()


async def test_a_tools_description_stays_text(project):
    project.suite(agent={"tools": {"look": {"description": "[red]a\x1b[2J\nb"}}})
    async with editing(project) as (ui, _):
        await ui.type("mockTools: {")
        await ui.sees("look  [red]a␛[2J b")


def test_the_editor_imports_no_schemas():
    code = (
        "import sys, studio.ui.widgets.editor; sys.exit(bool({'pydantic', 'studio.loading.loader'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_problem_that_comes_up_does_not_move_the_text(project):
    async with editing(project) as (ui, area):
        hold(area, SCRIPTED + "# more\n" * 99)
        await ui.validated()
        area.move_cursor((area.cursor_location[0] - 30, 0))
        top = area.scroll_y
        await ui.press("{", sees="not valid YAML")
        await ui.validated()
        assert area.scroll_y == top
