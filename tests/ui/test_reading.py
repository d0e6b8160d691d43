import pytest
from textual.color import Color

from studio.ui import themes
from studio.ui.preferences import recent_models
from tests.support.driver import studio
from tests.support.model_server import say


def asks(city):
    return {"toolCalls": [{"name": "get_weather", "args": {"preferred_units": "metric", "city": city}}]}


async def test_a_failure_is_readable_at_80_columns_and_whole_when_zoomed(project):
    speech = " ".join(f"word{number}" for number in range(400))
    project.fixture(
        {
            "turns": [
                {"input": "Hello"},
                {"input": "Compare two cities", "gates": [{"includes": "a sentence that the agent never says"}]},
            ],
            "script": [{"text": speech}, {"text": speech, **asks("Oslo")}, asks("Lima"), {"text": "Both are mild"}],
            "mockTools": {"get_weather": "drizzle"},
        }
    )
    async with studio((80, 24)) as ui:
        await ui.fitted()
        diagnosis = ui.state.view.diagnosis
        assert len(diagnosis.cause) > 80
        assert diagnosis.cause in ui.pane("diagnosis")
        assert diagnosis.next_step in ui.pane("diagnosis")
        for text in ("Compare two cities", '{…"Lima"', "result drizzle", "Both are mild"):
            assert text in ui.pane("conversation")
        await ui.press("2", "plus", sees="result drizzle")
        await ui.press("g", "j", sees="word0 ")
        assert "word399" not in ui.screen
        await ui.press("pagedown", "pagedown", "pagedown", sees="word399")
        assert "turn 1/2" in ui.screen
        await ui.pilot.resize_terminal(200, 55)
        await ui.until(lambda: ui.board.query_one("#diagnosis").size.height == 2)


async def test_panes_take_what_they_need_and_hold_still_while_it_fits(project):
    project.fixture({"input": "Hi", "script": [{"text": "yes"}], "gates": [{"includes": "yes"}] * 25})
    project.fixture({"input": "Hi", "script": [{"text": "yes"}], "gates": [{"includes": "yes"}]}, "b")
    async with studio((200, 55)) as ui:
        await ui.fitted()
        assert ui.pane("scores").count("✓") == 25
        assert ui.board.query_one("#loop-guard").outer_size.height == 3
        assert ui.board.conversation.outer_size.width > 100
        regions = [pane.region for pane in ui.board.workspace.panes]
        await ui.press("j", sees="1 of 1 check")
        await ui.fitted()
        assert [pane.region for pane in ui.board.workspace.panes] == regions


async def test_a_request_opens_at_its_newest_message_and_folds(lab, server):
    server.behaviour = lambda seen: say("snow")
    lab.suite(agent={"memory": True})
    lab.fixture({"inputs": [f"question {number}" for number in range(12)]})
    async with studio((80, 24)) as ui:
        await ui.press("2", "G", "space", "o", sees='"content": "question 11"')
        assert "user · question 10" in ui.screen
        assert "question 3" not in ui.screen
        await ui.press("space", sees="user · question 11")
        await ui.press("slash", *"n 3", sees="1 of 1")
        await ui.press("escape", sees='"content": "question 3"')
        await ui.press("plus", "g", sees='"name": "get_weather",  ')


async def test_a_diff_folds_what_is_unchanged_and_m_offers_recent_models(lab, server):
    def reply(seen):
        changes = seen.body["model"] == "big" and seen.last_text == "question 4"
        return say(f"{'so on ' * 200}{'hail' if changes else 'snow'}")

    server.behaviour = reply
    lab.fixture({"inputs": [f"question {number}" for number in range(8)]})
    async with studio((80, 24)) as ui:
        await ui.press("z", "m", *"lab:big", "enter", sees="switched to lab:big")
        await ui.settled()
        await ui.press("d", "d", sees="1 row changed")
        for text in ("8 rows the same", "question 4", "snow", "hail"):
            assert text in ui.screen
        assert "question 0" not in ui.screen
        await ui.press("g", "space", sees="question 0")
        await ui.press("escape", "z", "m", "ctrl+u", *"no:x", "enter")
        await ui.press("z", "m", "ctrl+u", "enter", sees="switched to the model")
        await ui.press("z", "m", "down", "enter", sees="switched to lab:big")
    assert recent_models() == ["lab:big"]


def luminance(colour):
    red, green, blue = (((part / 255 + 0.055) / 1.055) ** 2.4 for part in Color.from_rich_color(colour).rgb)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("theme", ["dark", "light", "high-contrast"])
def test_changed_words_have_enough_contrast(theme):
    styles = themes.bundled_palette(theme).styles()
    for style in (styles["removed"], styles["added"]):
        darker, lighter = sorted([luminance(style.color), luminance(style.bgcolor)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
        assert style.bgcolor != styles["normal"].bgcolor
