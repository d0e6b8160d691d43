"""One workspace, one menu, one review and one undo."""

import json

import pytest

from tests.support.driver import studio
from tests.support.git import commit
from tests.support.model_server import say, weather
from tests.support.project import SCRIPTED

FAILING = SCRIPTED.replace("includes: hi", "equals: bye")
CALLING = """\
input: Order 1042?
mockTools:
  get_weather:
    patterns:
      - when: {city: "1024"}
        response: shipped
    default: unknown
gates:
  - includes: shipped
script:
  - toolCalls: [{name: get_weather, args: {city: "1042"}}]
  - template: It is ${get_weather}.
"""


@pytest.fixture
def committed(lab, server):
    """An agent that stops looking things up when its instructions say `Never`."""
    server.behaviour = lambda seen: say("No idea.") if "Never" in json.dumps(seen.body) else weather(seen)
    lab.configure(providers={"lab": {"baseUrl": server.url, "api": "chat"}})  # Flips on it are not confirmed unasked.
    lab.many(2)
    lab.write(".gitignore", ".studio\n")
    commit(lab.root)
    lab.run()
    return lab


def break_the_agent(project):
    project.write("agent.md", "You are a weather agent.\nNever look anything up.\n")
    project.run()


async def test_the_menu_names_only_what_applies(committed):
    async with studio() as ui:
        await ui.press("space", sees="Run the selection")
        assert not any(word in ui.screen for word in ("Blame", "Accept", "Undo", "Stop what"))
    break_the_agent(committed)
    async with studio() as ui:
        await ui.sees("2 broke")
        assert "f fix" not in ui.screen
        await ui.press("space")
        await ui.sees("Blame", "Accept", "Skip")


async def test_a_break_outlives_a_restart_and_a_commit_and_names_its_line(committed):
    break_the_agent(committed)
    async with studio() as ui:
        await ui.press("g")
        await ui.sees("2 broke", "baseline: at the last commit", "2 + Never look anything up.")
        commit(committed.root)
        await ui.sees("baseline: when it last passed", "2 broke")


async def test_the_instructions_open_beside_the_list_and_the_causes(committed):
    async with studio((120, 36)) as ui:
        await ui.sees("¶ agent.md")
        await ui.edit("k", "enter")
        await ui.sees("c0001", "2 Causes", "2 of 2 passed", "You are a weather agent.")


async def test_selecting_the_instructions_shows_their_text_and_what_is_new(committed, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one-that-is-private-0123456789")
    async with studio((80, 24), offline=True) as ui:
        await ui.sees("¶ agent.md")
        await ui.press("k", sees="1  You are a weather agent.")
        committed.write("agent.md", "You are a weather agent.\nBe brief.\nsk-one-that-is-private-0123456789\n")
        await ui.sees("2+ Be brief.")
        assert "private" not in ui.screen
        await ui.press("k", sees="0 of 2 passed")
        assert "Text" not in ui.screen
        await ui.edit("j", "5", "j", "enter")
        assert ui.cursor_line == "Be brief."


async def test_the_menu_of_a_fixture_leads_to_its_suites_audit(project):
    project.fixture(SCRIPTED)
    async with studio((80, 24)) as ui:
        await ui.press("space", sees="Audit the suite")
        await ui.press("F")
        await ui.sees("Runs ─ s ", "1 passing fixture", "esc close")


async def test_a_narrow_header_keeps_the_models_name(lab):
    lab.suite(agent={"model": "lab:maker/a-model-with-quite-a-long-name-2027-01-02"})
    lab.many(1)
    lab.fixture({"input": "In Oslo?", "mockTools": {"get_weather": "sun"}, "gates": [{"includes": "fog"}]}, "z")
    async with studio((80, 24)) as ui:
        await ui.sees("1 failed  a-model-with-quite-a-long-name-2027-01-02 ", "spent")


async def test_a_filtered_overview_names_its_filter(project):
    project.fixture(SCRIPTED)
    project.fixture(FAILING, "b")
    async with studio() as ui:
        await ui.type("/is:passed\n")
        await ui.press("g", sees="all suites, filtered by “is:passed”")


async def test_a_script_is_said_to_ignore_the_instructions(project):
    project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.sees("watching")
        project.write("agent.md", "Be brief.\n")
        await ui.sees("A script ignores the instructions")


async def test_results_and_failed_checks_show_in_the_conversation(project):
    project.fixture(CALLING)
    async with studio((80, 24)) as ui:
        await ui.fitted()
        shown = ui.pane("conversation")
        assert "→ default result unknown" in shown
        assert '✗ includes "shipped": expected' in shown


async def test_a_near_miss_can_be_mended_and_the_fix_undone_and_redone(project):
    path = project.fixture(CALLING)
    commit(project.root)
    async with studio() as ui:
        await ui.press("A", sees="That is in a menu. Press space A")
        await ui.press("tab", "1")
        assert "That is in a menu" not in ui.screen
        await ui.press("f", sees="city 1042 in place of 1024")
        await ui.edit("f")
        await ui.press("escape", "d", "f", sees="0 → 1 would pass")
        assert path.read_text() == CALLING
        await ui.press("ctrl+s", sees="1 passed")
        assert path.read_text() == CALLING.replace("1024", "1042")
        await ui.press("u")
        await ui.sees("Took back “Fix” in suites/s/fixtures/a.yaml", "1 failed")
        assert (path.read_text(), "broke" in ui.screen) == (CALLING, False)
        await ui.press("U", sees="1 passed")
        project.edit(path, "Order", "My order")
        await ui.sees("no verdict changed")
        await ui.press("u", sees="has been edited since")
    assert "My order" in path.read_text()


async def test_a_reversed_check_is_marked_and_not_ticked(project):
    reversed_ = project.fixture(SCRIPTED.replace("includes: hi", "calledTool: get_weather"))
    changed = project.fixture(FAILING, "b")
    async with studio() as ui:
        await ui.press("g", "space", "A")
        await ui.sees("1 of 2 edits ticked", "0 → 1 would pass", "[ ] s/a", "reverses a check: calledTool")
        await ui.press("enter", sees="1 passed")
    assert ("calledTool" in reversed_.read_text(), "bye" in changed.read_text()) == (True, False)


async def test_a_review_pays_for_nothing_and_says_what_it_cannot_tell(committed, server):
    path = committed.fixture("skip: later\ninput: Weather in Bern?\ngates: [noLoops]\n")
    async with studio() as ui:
        server.take()
        await ui.press("space", "-", sees="only a run can tell for 1 fixture")
    assert (server.take(), "skip" in path.read_text()) == ([], True)


async def test_a_save_of_the_editor_a_new_file_and_a_pin_can_be_undone(committed):
    break_the_agent(committed)
    path = committed.root / "suites/s/fixtures/c0000.yaml"
    before = path.read_bytes()
    async with studio(offline=True) as ui:
        await ui.press("b", "d", "b", sees="Pinned the current results")
        await ui.until(lambda: not ui.state.changes["broke"])
        await ui.press("u")
        await ui.sees("Took back the pin", "2 broke")
        await ui.edit()
        await ui.press("end", "!", "ctrl+s", "escape")
        assert path.read_bytes() != before
        await ui.press("u", sees="Took back the save of c0000.yaml")
        assert path.read_bytes() == before
        await ui.edit("c", "d", "enter")
        assert "No idea" not in ui.screen
        await ui.press("ctrl+s", sees="3 failed")
        await ui.press("escape", "u", sees="2 failed")
    assert len(list(path.parent.iterdir())) == 2


async def test_a_suite_shows_its_audit_and_adds_the_missing_gate(project):
    path = project.fixture(CALLING.replace("includes: shipped", "includes: unknown"))
    async with studio() as ui:
        await ui.press("g", "3", sees="went unnoticed, in 1 of 1 passing fixture")
        await ui.press("f", sees="1 → 1 would pass")
        await ui.press("enter", sees="Saved; u undoes it")
    assert "calledTool" in path.read_text()


async def test_a_suite_compares_with_a_run_and_asks_before_it_pays_for_a_commit(committed, server):
    break_the_agent(committed)
    async with studio() as ui:
        await ui.press("g", "4", sees="2/2 passed")
        await ui.press("G", "enter", sees="2 fixtures in run 1 and now: 2 broke")
        await ui.press("enter", sees="run 1: passed")
        server.take()
        await ui.press("escape", "escape", "d", "c", sees="Make paid calls")
        assert server.take() == []
        await ui.press("y")
        await ui.sees("HEAD → now", "2 fixtures broke", "0/6 passed, against 6/6")


async def test_a_script_that_reads_results_says_beforehand_that_a_failure_needs_a_model(project):
    project.fixture(CALLING)
    async with studio() as ui:
        await ui.press("w", "X", sees="This script writes its answer")
        await ui.press("enter", sees="cannot go on from a tool's error")


async def test_themes_show_as_the_cursor_moves_and_escape_keeps_the_old_one(project):
    project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.press("x", sees="Nothing is running.")
        await ui.press("z", "t", "j", "j")
        await ui.until(lambda: not ui.app.current_theme.dark)
        await ui.press("escape")
        await ui.until(lambda: ui.app.current_theme.dark)
