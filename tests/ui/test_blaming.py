from tests.support.driver import studio
from tests.support.model_server import say

BEFORE = "Be kind.\nAlways answer.\nBe brief.\n"
AFTER = "Be very kind.\nNever answer.\nBe brief.\nSmile.\n"


def prepare(lab, server):
    server.behaviour = lambda seen: say("wrong" if "Never" in seen.history[0]["content"] else "right")
    lab.fixture({"input": "Hello", "gates": [{"includes": "right"}]})
    lab.write("agent.md", BEFORE)


async def break_it(lab, ui):
    await ui.until(lambda: ui.state.is_watching and ui.state.counts["passed"])
    lab.write("agent.md", AFTER)
    await ui.until(lambda: ui.state.counts["failed"])


async def test_it_shows_the_guilty_line_and_drafts_only_its_revert(lab, server):
    prepare(lab, server)
    async with studio() as ui:
        await break_it(lab, ui)
        await ui.press("space", "B", sees="+ Never answer.")
        await ui.press("n", "b")
        assert (ui.board.workspace.is_editing, ui.board.changes) == (False, [])
        await ui.press("space", "B", sees="Review the revert")
        await ui.press("y")
        await ui.sees("the revert of 1 line", "Review · Revert")
        assert (lab.root / "agent.md").read_text() == AFTER
        await ui.press("ctrl+s")
        await ui.until(lambda: ui.state.counts["passed"])
        assert (lab.root / "agent.md").read_text() == AFTER.replace("Never", "Always")


async def test_the_advice_offers_it_only_after_an_edit_of_the_agent(lab, server):
    prepare(lab, server)
    fixture = lab.root / "suites/s/fixtures/a.yaml"
    async with studio() as ui:
        await ui.until(lambda: ui.state.counts["passed"])
        passing = fixture.read_text()
        fixture.write_text("input: hi\ngates: [{includes: never said}]\n")
        await ui.sees("1 broke", "space: more")
        assert "The agent was edited" not in ui.screen
        fixture.write_text(passing)
        await break_it(lab, ui)
        await ui.sees("space B: blame", "The agent was edited")
        await ui.press("g", sees="space B blame")
        assert "The agent was edited" in ui.pane("causes")
        assert "Ask for it" not in ui.screen


async def test_the_hand_off_carries_the_guilty_line(lab, server):
    prepare(lab, server)
    async with studio() as ui:
        await break_it(lab, ui)
        await ui.press("space", "B", sees="Review the revert")
        await ui.press("n", "1", "y", sees="Copied")
        assert "breaks it:\n\n```text\nagent.md:2\n  - Always answer.\n  + Never answer.\n```" in ui.app.clipboard


async def test_it_can_be_stopped_waits_for_a_busy_user_and_spares_a_file_that_changed(lab, server):
    prepare(lab, server)
    async with studio() as ui:
        await break_it(lab, ui)
        server.hold()
        server.take()
        await ui.press("space", "B")
        await ui.until(lambda: server.requests)
        await ui.press("x", sees="Blame was cancelled")
        await ui.press("space", "B", sees="Blaming s/a")
        lab.write("agent.md", AFTER + "More.\n")
        await ui.sees("Blame was cancelled")
        server.released.set()
        await ui.until(lambda: ui.state.counts["failed"] and not ui.state.selected_case.activity)
        server.released.clear()
        await ui.press("space", "B", sees="Blaming s/a")
        await ui.edit()
        server.released.set()
        await ui.sees("B shows what broke s/a: agent.md:2")
        await ui.press("escape")
        await ui.press("space", "B", sees="Review the revert")
        lab.write("agent.md", "Something else.\n")
        await ui.until(lambda: "fixed s/a" in str(ui.board.message.message))  # Or this could replace the refusal.
        await ui.press("y", "enter", sees="agent.md has been edited since")
        assert not ui.board.editor.has_unsaved_text


async def test_a_paid_model_is_asked_about_with_an_estimate(lab, server):
    prepare(lab, server)
    lab.use_server(server, free=False)
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls")
        await ui.read_the_question()
        await ui.press("y")
        await break_it(lab, ui)
        server.take()
        await ui.press("space", "B", sees="up to 120 conversations")
        assert "120 calls" in " ".join(ui.screen.split())
        await ui.read_the_question()
        await ui.press("n", sees="declined")
        assert not server.requests


async def test_it_finds_what_took_a_fixture_from_scored_to_failed(lab, server):
    prepare(lab, server)
    lab.fixture({"input": "Hello", "gates": [{"includes": "right"}], "scorers": [{"includes": "never said"}]})
    async with studio() as ui:
        await ui.sees("1 scored low")
        await ui.sees("watching")
        lab.write("agent.md", AFTER)
        await ui.sees("1 failed")
        await ui.press("space", "B", sees="+ Never answer.")
