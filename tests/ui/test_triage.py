"""The overview, the baseline, search, sorting, marks and the hand-off."""

import itertools
import shlex

import psutil
import pytest

from tests.support.driver import studio
from tests.support.model_server import call, say

GUESSED = {"Oslo", "Rome", "Lima", "Kyiv", "Bern"}
CITIES = [*sorted(GUESSED), "Doha", "Baku", "Suva"]


def model(seen):
    """With `Be brief.` it guesses for five cities, misspells Doha, adds a day for Baku, and learns Suva."""
    is_brief = "Be brief." in seen.history[0]["content"]
    if seen.follows_a_result:
        return say(f"It is {seen.last_text}")
    city = seen.last_text.split()[-1].strip("?")
    if (is_brief and city in GUESSED) or (not is_brief and city == "Suva"):
        return say("Probably sun")
    if is_brief and city == "Doha":
        return call("get_weather", city="Dohar")
    if is_brief and city == "Baku":
        return call("get_weather", city=city, day="today")
    return call("get_weather", city=city)


def fixture(city):
    gates = [{"calledTool": {"name": "get_weather", "mustIncludeParams": {"city": city}}}]
    return {"input": f"Weather in {city}?", "mockTools": {"get_weather": f"sun over {city[::-1]}"}, "gates": gates}


@pytest.fixture
def cities(lab, server):
    server.behaviour = model
    for city in CITIES:
        lab.fixture(fixture(city), city.lower())
    return lab


async def be_brief(ui, project):
    project.write("agent.md", (project.root / "agent.md").read_text() + "\nBe brief.\n")
    await ui.sees("broke 6 (5: get_weather is not called)")


def listed(ui):
    return [status.key.removeprefix("s/") for status in ui.board.fixtures.listed]


@pytest.mark.parametrize("size", [(80, 24), (200, 55)])
async def test_one_key_after_a_save_shows_the_edit_and_each_cause(cities, size):
    async with studio(size) as ui:
        await be_brief(ui, cities)
        await ui.press("1", "g", "enter", sees="+ Be brief.")
        overview = ui.pane("causes")
        lines = [
            "7 → 2 of 8 passed",
            "edited agent.md",
            "5 broke get_weather is not called",
            "bern turn 1 left out get_weather",
            "1 broke get_weather gets the wrong arguments",
            'doha turn 1 city: "Doha" → "Dohar"',
            "1 fixed was: get_weather is not called",
            "1 passes with other calls get_weather gets other arguments",
        ]
        assert sorted(lines, key=overview.index) == lines
        assert "baseline: at its first run" in ui.screen

        keys = itertools.cycle("j" * 20 + "g")  # The rows move as confirming trials finish.
        while ui.board.causes.chosen_keys != ["s/doha"]:
            await ui.press(next(keys))
        await ui.press("enter")
        assert ui.state.selected == "s/doha"
        assert ui.state.view.events[ui.state.event].args == {"city": "Dohar"}
        await ui.until(lambda: ui.state.cases["s/doha"].latest.triage.confirmation.state == "confirmed")
        await ui.press("escape", sees="all suites")
        assert ui.board.causes.chosen_keys == ["s/doha"]


async def test_the_baseline_outlasts_reruns_saves_and_a_dead_worker_until_it_is_pinned(cities):
    async with studio() as ui:
        await be_brief(ui, cities)
        await ui.press(
            "1", "g", "r", sees="broken against the baseline (at its first run): 6 (5: get_weather is not called)"
        )
        cities.edit("suites/s/fixtures/oslo.yaml", "sun over", "fog over")
        await ui.press("1", "g", "enter", sees="and suites/s/fixtures/oslo.yaml")
        psutil.Process(ui.app.worker._process.pid).kill()
        await ui.sees("was ended by signal", "7 → 2 of 8 passed", "5 broke")
        await ui.settled()
        await ui.press("d", "d", sees="baseline (at its first run): passed")
        await ui.press("escape", "d", "b", sees="5 still failing")
        assert "baseline: as pinned" in ui.screen
        assert "broke" not in ui.pane("causes")
        cities.edit("agent.md", "Be brief.", "")
        await ui.sees("2 → 7 of 8 passed", "- Be brief.", "5 fixed", "1 broke")
    async with studio() as ui:
        await ui.press("1", "g", "enter", sees="2 → 7 of 8 passed")


async def test_a_check_that_newly_fails_shows_though_the_mean_rises(project):
    gates = [{"includes": word} for word in ("one", "two", "three", "four")]
    project.fixture({"input": "Hi", "gates": gates, "script": [{"text": "four"}]})
    async with studio() as ui:
        project.edit("suites/s/fixtures/a.yaml", "text: four", "text: two three")
        await ui.sees("0.50↓")
        await ui.press("1", "g", "enter", sees="1 fails a further check")
        assert 'include "four"' in ui.pane("causes")


async def test_the_overview_fills_in_while_the_run_goes_on(cities, server):
    async with studio() as ui:
        await ui.press("1", "g", "enter", sees="7 of 8 passed")
        server.hold()
        cities.edit("suites/s/fixtures/oslo.yaml", "Weather in", "Sky in")
        await ui.sees("6 of 7 passed so far, 1 to come")
        server.released.set()
        await ui.sees("7 of 8 passed")


async def test_a_folder_shows_the_overview_of_its_own_fixtures(cities):
    cities.fixture(fixture("Suva"), "south/suva")
    cities.fixture(fixture("Lima"), "south/lima")
    async with studio() as ui:
        await ui.press("g", "j", sees="Runs ─ s ")
        assert "8 of 10 passed" in ui.pane("causes")
        ui.board.selection.go_to_case("s/south/lima")
        await ui.press("k", sees="Runs ─ s/south")
        assert "1 of 2 passed" in ui.pane("causes")
        await ui.press("j", sees="Weather in Lima?")


async def test_a_key_in_the_projects_files_is_never_shown_as_an_edit(cities):
    cities.write(".env", "OLD=a-value-that-is-private\n")
    async with studio() as ui:
        cities.write(".env", "NEW=1\n")
        await ui.press("1", "g", "enter", sees="edited .env")
        assert "private" not in ui.screen


async def test_filters_by_change_and_sorting(cities):
    async with studio() as ui:
        await be_brief(ui, cities)
        found = {}
        for term in ("broke", "fixed", "changed"):
            await ui.type(f"/is:{term}\n")
            found[term] = listed(ui)
            await ui.press("escape")
        assert found["broke"] == ["bern", "doha", "kyiv", "lima", "oslo", "rome"]
        assert found["fixed"] == ["suva"]
        assert found["changed"] == sorted(map(str.lower, CITIES))
        await ui.type("/is:worst")
        await ui.sees("`is:worst` is unknown", "flaky, broke, fixed, changed")
        await ui.press("escape", "z", "s", "2", sees="by verdict")
        assert listed(ui)[-2:] == ["baku", "suva"]


async def test_sorting_by_cost_puts_the_dearest_first(cities):
    cities.configure(prices={"lab:small": {"input": 1, "output": 1}})
    cities.fixture(
        {"inputs": ["In Oslo?", "In Rome?"], "mockTools": {"get_weather": "sun"}, "gates": ["noLoops"]}, "two"
    )
    async with studio() as ui:
        await ui.press("z", "s", "4", sees="by cost")
        assert (listed(ui)[0], listed(ui)[-1]) == ("two", "suva")
        await ui.until(lambda: ui.state.cases["s/two"].is_hollow)
        assert "two $0.0044" in ui.pane("fixtures")


async def test_search_finds_what_was_said_called_and_returned(cities):
    async with studio() as ui:
        await ui.press("space", "S")
        await ui.type("LIMA")
        await ui.sees("2 hits in 1 of 8 fixtures")
        await ui.press("down", "enter")
        assert (ui.state.selected, ui.state.view.events[ui.state.event].name) == ("s/lima", "get_weather")
        await ui.press("space", "S")
        await ui.type("over emor\n")
        assert ui.state.view.events[ui.state.event].result == "sun over emoR"
        await ui.press("space", "S")
        await ui.type("verdict")  # Every result holds that word, though nobody said it.
        await ui.sees("Nothing was found.")


async def test_marks_run_a_group_with_more_trials(cities, server):
    async with studio(max_calls=1000) as ui:  # With a limit, flips are not confirmed unasked.
        await be_brief(ui, cities)
        await ui.press("1", "g", "enter", "M", sees="5 fixtures marked")
        before = len(server.requests)
        await ui.press("G", "space", "K", "enter", sees="· 5 trials")
        assert len(server.requests) - before == 5 * 4
        await ui.press("escape", sees="Nothing is marked.")


async def test_the_hand_off_holds_the_cause_the_turn_and_a_command_that_reproduces_it(cities):
    async with studio(model="lab:other") as ui:
        await be_brief(ui, cities)
        await ui.press("1", "g", "enter", "y", sees="Copied")
        text = ui.app.clipboard
    assert text.startswith("### ✗ 5 broke: ` get_weather is not called `")
    assert "` s/bern ` on ` lab:other ` is failed, and was passed in the baseline (at its first run)." in text
    assert "user    Weather in Bern?\nagent   Probably sun\n" in text
    assert "so look at what was edited since the baseline:\n\n```text\nagent.md:" in text
    assert "The agent's files: ` agent.md, suites/s/suite.yaml `" in text
    command = shlex.split(text.split("```sh\n")[1].split("\n")[0])
    again = cities.result(*command[2:], "--offline")
    assert (again["id"], again["cause"]["summary"]) == ("s/bern", "get_weather is not called")
