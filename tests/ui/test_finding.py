import pytest
from textual import events

from studio.ui.screens.sheets import FindBar
from tests.support.driver import studio

FIXTURE = "suites/s/fixtures/a.yaml"
FILLER = "and so on " * 300


@pytest.fixture
def long_talk(project):
    ask = {"toolCalls": [{"name": "get_weather", "args": {"city": f"{FILLER}Needle two"}}]}
    project.fixture(
        {
            "inputs": ["Hello", "A needle one", "Thanks"],
            "script": [{"text": "Hi"}, ask, {"text": f"{FILLER}needle four"}, {"text": "Bye"}],
            "mockTools": {"get_weather": {"response": {"days": [{"note": f"{FILLER}NEEDLE three"}]}}},
        }
    )
    return project


def from_current_hit(ui):
    """The rest of the line on screen, from the hit that the user is on."""
    screen = [each for each in ui.app.screen_stack if not isinstance(each, FindBar)][-1]
    for strip in screen._compositor.render_strips():
        segments = list(strip)
        for number, segment in enumerate(segments):
            if segment.style and "current_hit" in segment.style.meta:
                return "".join(each.text for each in segments[number:])
    return ""


async def test_hits_in_the_conversation_show_also_where_it_is_clipped(long_talk):
    async with studio((80, 24)) as ui:
        assert "three" not in ui.pane("conversation")
        await ui.press("2", "slash", *"needle", sees="1 of 4")
        for rest in ("needle one", "Needle two", "NEEDLE three", "needle four", "needle one"):
            await ui.until(lambda rest=rest: from_current_hit(ui).startswith(rest))
            await ui.press("enter")
        await ui.press("up", "up", "escape", sees="needle: 4 of 4")
        assert ui.state.view.events[ui.state.event].text.endswith("needle four")
        await ui.press("escape")
        await ui.until(lambda: not from_current_hit(ui))
        ui.board.find_in_conversation("needle three")
        await ui.until(lambda: from_current_hit(ui).startswith("NEEDLE three"))
        await ui.press("2", "ctrl+f", *"scripted", sees="no hits")


async def test_a_burst_of_typing_after_find_is_all_text(long_talk):
    before = (long_talk.root / FIXTURE).read_text()
    async with studio((80, 24)) as ui:
        await ui.edit()
        for keys, count in (
            (["ctrl+f", *"needle", "enter"], "of 4"),
            (["escape", "escape", "2", "ctrl+f", *"qpx"], "no hits"),
        ):
            for key in keys:
                ui.app.post_message(events.Key(key, key if len(key) == 1 else None))
            await ui.sees(count)
            if ui.board.workspace.is_editing:
                await ui.until(lambda: "eedle" in from_current_hit(ui).lower())
                assert "needle" in ui.cursor_line.lower()
                assert ui.board.editor.area.source == before
        await ui.press("escape", sees="qpx: no hits")
        assert (ui.state.is_paused, ui.app.return_code) == (False, None)


async def test_the_filter_says_that_nothing_matches_only_while_that_holds(long_talk):
    async with studio() as ui:
        await ui.press("/", "@", sees="No fixture matches")
        await ui.press("backspace")
        await ui.until(lambda: "No fixture matches" not in ui.screen)
        await ui.press("@", sees="No fixture matches")
        await ui.press("escape")
        await ui.until(lambda: "No fixture matches" not in ui.screen)
