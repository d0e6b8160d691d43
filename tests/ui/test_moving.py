import os
from pathlib import Path

import psutil

from tests.support.driver import studio
from tests.support.project import SCRIPTED

FIXTURE = "suites/s/fixtures/a.yaml"


def listed(ui):
    return [entry.case.key for entry in ui.board.fixtures.listed]


async def test_failures_filters_and_folds(bundled):
    async with studio() as ui:
        await ui.press("N")
        assert ui.state.selected == "tour-of-failures/6-broken-mock"
        await ui.press("n")
        assert ui.state.selected == "tour-of-failures/1-failed-gate"
        for query, count in (("#smoke", 3), ("is:scored", 1), ("#memory two", 1)):
            await ui.type(f"/{query}\n")
            assert len(listed(ui)) == count
            await ui.press("escape")
        await ui.type("/is:failing\n")
        assert len(listed(ui)) == 6
        await ui.press("g", "j", "left")
        assert ("3-loop" in ui.pane("fixtures"), len(listed(ui))) == (False, 6)
        await ui.press("n", sees="3-loop")


async def test_the_filter_finds_a_skipped_fixture_by_its_tag(project):
    project.fixture(SCRIPTED)
    project.fixture({"input": "Hi", "tags": ["slow"], "skip": "later", "script": [{"text": "Hi"}]}, "b")
    async with studio() as ui:
        await ui.sees("1 passed  1 skipped")
        await ui.type("/#slow\n")
        assert listed(ui) == ["s/b"]


async def test_resize_tabs_zoom_help_copy_and_settings(bundled):
    async with studio() as ui:
        await ui.pilot.resize_terminal(80, 24)
        await ui.sees("3 Tool calls  4 Mocks  5 Loop guard  6 Scores", "9 passed")
        await ui.press("3", "]", sees="discover answered")
        await ui.pilot.click("#mocks", offset=(30, 0))
        await ui.sees("8 steps to spare")
        await ui.press("2", "+")
        assert ("Fixtures" in ui.screen, "what if" in ui.pane("footer")) == (False, True)
        await ui.press("y", "+", sees="Fixtures")
        assert ui.app.clipboard == "Find my sprint notes."
        await ui.press("?", sees="Next fixture that did not pass")
        await ui.press("escape", "space", "z", sees="Pause watching files")
        await ui.press("j", "enter", sees="paused")


async def test_run_one_all_failed_and_fresh(lab, server):
    lab.many(2)
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "hail"}]})
    async with studio() as ui:
        server.take()
        await ui.press("j", "r", sees="ran 1 fixture, no verdict changed · 0 live, 2 replayed · run")
        await ui.press("1", "g", "r", sees="ran 3 fixtures, no verdict changed · 0 live, 6 replayed")
        await ui.press("enter", "r", sees="ran 1 fixture, no verdict changed · 0 live, 2 replayed")
        await ui.press("escape", "G", "k")
        await ui.press("ctrl+r", sees="2 live, 0 replayed · fresh run")
    assert [seen.history[1]["content"] for seen in server.requests] == ["Weather in City0?"] * 2


async def test_cancel_pause_and_switch_model(lab, server):
    lab.fixture()
    server.hold()
    async with studio(settle=False) as ui:
        await ui.until(lambda: server.requests)
        await ui.press("x", sees="1 cancelled")
        server.released.set()
        await ui.sees("1 live")
        await ui.press("r", sees="3 live, 1 replayed · run")
        await ui.press("z", "p", sees="paused")
        lab.edit(FIXTURE, "includes: snow", "includes: hail")
        await ui.sees("1 stale")
        assert "1 failed" not in ui.screen
        await ui.press("z", "p", sees="1 failed")
        await ui.press("z", "m", sees="Which model")
        await ui.type("lab:big\n")
        await ui.sees("4 live, 0 replayed · switched to lab:big")
    assert server.requests[-1].body["model"] == "big"


async def test_paid_calls_are_asked_for(project, server):
    project.use_server(server, free=False)
    project.configure(confirmAbove=2, watchBudget=10)
    project.many(4)
    project.process("run", "-k", "c0003")
    server.take()
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls to lab:small for 3 fixtures?")
        assert "1 passed" in ui.pane("status")
        await ui.press("enter", sees="3 error")
        assert server.requests == []
        await ui.press("1", "g", "r", sees="Make paid calls")
        await ui.press("y", sees="4 passed")

        project.edit("suites/s/fixtures/c0000.yaml", "City0", "Oslo")
        await ui.sees("2 live, 0 replayed · saved")
        assert len(server.take()) == 8

        project.write("agent.md", "Changed.")
        await ui.sees("for 4 fixtures?")
        assert server.requests == []
        await ui.press("y", sees="Go on paying?")
        await ui.press("n", sees="saved agent.md")
        assert (len(server.requests), ui.state.counts["error"] >= 3) == (2, True)


async def test_a_switch_of_model_asks_about_paying_again(project, server):
    project.use_server(server, free=False)
    project.fixture()
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls to lab:small")
        await ui.press("y", sees="1 passed")
        server.take()
        await ui.press("z", "m", sees="Which model")
        await ui.type("lab:big\n")
        await ui.sees("Make paid calls to lab:big")
        assert server.requests == []
        await ui.press("y", sees="switched to lab:big")
        await ui.settled()
    assert [seen.body["model"] for seen in server.requests] == ["big"] * 4


async def test_small_saves_add_up_to_a_question(project, server):
    project.use_server(server, free=False)
    project.configure(confirmAbove=2)
    project.many(3)
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls")
        await ui.press("y", sees="3 passed")
        server.take()
        server.hold()
        for number in range(3):
            project.edit(f"suites/s/fixtures/c000{number}.yaml", "City", "Town")
            await ui.until(lambda number=number: len(server.requests) > number or "for 1 fixture?" in ui.screen)
        assert len(server.requests) == 2


async def test_typing_never_answers_the_question_about_paying(project, server):
    project.use_server(server, free=False)
    path = project.fixture({"input": "Oslo"})
    project.process("run")
    server.take()
    async with studio() as ui:
        await ui.edit()
        await ui.press("end", "!", "ctrl+s", sees="Make paid calls")
        await ui.type(" toda")
        await ui.read_the_question()
        await ui.type("y")
        await ui.sees("Oslo! today", "Paid calls are waiting")
        assert server.requests == []
        await ui.press("ctrl+s", sees="Make paid calls")
        await ui.read_the_question()
        await ui.press("y", sees="2 live")
    assert path.read_text() == "input: Oslo! today\n"


async def test_a_question_is_withdrawn_when_its_edit_is_undone(project, server):
    project.use_server(server, free=False)
    project.fixture()
    project.process("run")
    async with studio() as ui:
        project.edit(FIXTURE, "Rome", "Lima")
        await ui.sees("Make paid calls")
        project.edit(FIXTURE, "Lima", "Rome")
        await ui.until(lambda: "Make paid calls" not in ui.screen and "1 passed" in ui.screen)
    assert len(server.requests) == 4


async def test_themes_reload_and_are_remembered(project):
    project.fixture(SCRIPTED)
    theme = Path(os.environ["STUDIO_CONFIG"], "themes", "mine.yaml")
    theme.parent.mkdir()
    theme.write_text('dark: false\naccent: "#112233"\n')
    async with studio() as ui:
        await ui.press("z", "t", sees="high-contrast")
        await ui.press("4")
        await ui.until(lambda: ui.app.current_theme.accent == "#112233")
        theme.write_text('accent: "#445566"\npased: red\n')
        await ui.sees("mine.yaml:2: unknown key `pased`")
        theme.write_text('accent: "#445566"\n')
        await ui.until(lambda: ui.app.current_theme.accent == "#445566")
    async with studio(settle=False) as ui:
        assert ui.app.current_theme.accent == "#445566"


async def test_users_keys_replace_the_defaults(project):
    project.fixture(SCRIPTED)
    keys = Path(os.environ["STUDIO_CONFIG"], "keys.yaml")
    keys.write_text("pause: r\n")
    async with studio() as ui:
        await ui.press("p")
        assert "watching" in ui.screen
        await ui.press("r", sees="paused")
    keys.write_text("puase: r\n")
    async with studio() as ui:
        await ui.sees("Did you mean `pause`")


async def test_quitting_leaves_no_process(project):
    project.write(
        "suites/s/scorers/mine.py", "import time\ndef slow(run):\n    open('started', 'w')\n    time.sleep(600)\n"
    )
    project.fixture(SCRIPTED + "scorers: [{python: slow}]\n")
    before = set(psutil.Process().children(recursive=True))
    async with studio(settle=False) as ui:
        await ui.until((project.root / "started").exists)
        children = set(psutil.Process().children(recursive=True)) - before
        await ui.press("q")
    assert len(children) == 3  # The worker, its host and its reaper.
    assert psutil.wait_procs(children, timeout=5)[1] == []
