import re

from tests.features.instruction_audit.test_audit import own_agent
from tests.support.driver import studio
from tests.support.line_worlds import LineWorld, rule


def build(project, server):
    world = LineWorld(lines=3, fixtures=1, mattering=1, noise=0)
    world.needs = {0: [{0}], 1: [{1}], 2: []}
    world.build(project, server)


def gutter(ui):
    return "".join(re.findall(r"\d([●○? ]) - Rule", ui.screen))


async def test_lines_are_marked_and_a_fixture_is_written_for_an_untested_one(project, server):
    build(project, server)
    async with studio() as ui:
        await ui.press("g", "space", "I")
        await ui.sees("1 of 3 lines tested, 2 untested", "Untested: no fixture noticed")
        await ui.edit()
        await ui.sees("ctrl+t starts")
        assert (gutter(ui), ui.cursor_line) == ("●○○", f"- {rule(1)}")
        await ui.press("ctrl+t", sees=f"Tests the line: {rule(1)}")
        area = ui.board.editor.area
        area.replace_source(area.source.replace("TODO", "Q2", 1).replace("TODO", "right"))
        await ui.press("ctrl+s", sees="but also without it")
        area.replace_source(area.source.replace("Q2", "Q1"))
        await ui.press("ctrl+s", sees="passes with line 4 and fails without it")
        (audit,) = ui.state.line_audits
        assert (audit.headline, audit.staleness) == ("2 of 3 lines tested, 1 untested", "")
    async with studio() as ui:
        await ui.until(lambda: ui.state.line_audits)
        await ui.press("g", "j", "j")
        await ui.edit()
        await ui.until(lambda: gutter(ui) == "●●○")
        assert "stale" not in ui.screen
        await ui.type("New.\n")
        await ui.press("ctrl+s", sees="The marks are stale")
        assert gutter(ui) == "●●○"


async def test_it_asks_before_it_pays_and_a_no_spends_nothing(project, server):
    build(project, server)
    project.use_server(server, free=False)
    project.run()
    server.take()
    async with studio() as ui:
        await ui.press("g", "space", "I", sees="for up to 38 conversations")
        await ui.read_the_question()
        await ui.press("n", sees="Nothing was audited")
        assert server.take() == []


async def test_a_new_fixture_is_not_tried_without_its_line_once_a_tool_runs_for_real(project, server):
    own_agent(project, server)
    async with studio() as ui:
        await ui.press("g", "space", "I")
        await ui.sees("Untested: no fixture noticed")
        project.edit("suites/s/suite.yaml", "provider: lab", "provider: lab\n  passthrough: [refund]")
        await ui.sees("stale")
        await ui.settled()
        await ui.press("ctrl+t", sees="Tests the line")
        area = ui.board.editor.area
        area.replace_source(area.source.replace("TODO", "Q0", 1).replace("TODO", "right"))
        server.take()
        await ui.press("ctrl+s", sees="`refund` would run for real")
        assert server.take() == []
