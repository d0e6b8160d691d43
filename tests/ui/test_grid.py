"""The grid of variants, at 80x24."""

import pytest

from tests.support.driver import studio
from tests.support.model_server import call, say, weather


@pytest.fixture
def lab(lab, server):
    """The model `org/mini` fails the second fixture, and passes the third with another call."""

    def behave(seen):
        if seen.body["model"] == "org/mini" and "City1" in seen.last_text:
            return say("No idea.")
        if seen.body["model"] == "org/mini" and "City2" in seen.last_text:
            return call("get_weather", city="Rome")
        return weather(seen)

    server.behaviour = behave
    lab.suite(variants={"mini": {"model": "lab:org/mini"}})
    lab.many(3)
    return lab


def rows(ui):
    return [" ".join(line.strip("┃▸").split()) for line in ui.screen.splitlines()]


async def test_the_grid_filters_and_compares(lab):
    async with studio((80, 24), variants=["default", "lab:org/mini"]) as ui:
        await ui.sees("✗ lab:org∕mini")
        await ui.press("d", "V", sees="median latency")
        assert {"c0000 ✓ ✓", "c0001 ✓ ✗ turn 1 left out get_weather", "passed 3/3 2/3"} <= set(rows(ui))
        await ui.press("d", sees="2 of 3 rows")
        await ui.press("down", sees='turn 1 get_weather city: "City2" → "Rome"')
        await ui.press("d", sees="1 of 3 rows")
        await ui.press("enter", sees="No idea.")
        assert "default: passed" in ui.screen
        await ui.press("escape", "escape")
        assert ui.state.selected == "s/c0001@lab:org/mini"


async def test_choosing_variants_asks_before_paying_and_fills_the_grid(lab, server):
    lab.configure(providers={"lab": {"baseUrl": server.url, "api": "chat"}})
    lab.run()
    server.requests.clear()
    async with studio((80, 24)) as ui:
        await ui.press("d", "V", sees="● mini")
        await ui.press("enter", sees="Make paid calls to lab:org/mini")
        assert server.requests == []
        await ui.press("y")
        await ui.until(lambda: "passed 3/3 2/3" in rows(ui))
        await ui.press("V", sees="● mini")
        await ui.press("down", "space", "enter")
        await ui.until(lambda: list(ui.state.cases) == ["s/c0000", "s/c0001", "s/c0002"])


async def test_columns_that_do_not_fit_scroll_and_any_can_be_first(lab):
    models = [f"lab:a-model-with-a-long-name-{number}" for number in range(3)]
    async with studio((80, 24), variants=[*models, "mini"]) as ui:
        await ui.press("d", "V", sees="2 more")
        await ui.press("left", sees="→ mini")
        await ui.press("b", "down", sees="mini → lab:a-model-with-a-long-name-0  turn 1 also called get_weather")
