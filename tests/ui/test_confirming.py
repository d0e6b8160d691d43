"""Flips against the baseline: marked, confirmed, or found to be flaky."""

import asyncio
import sqlite3
import sys
import zlib
from collections import Counter

import pytest

from tests.features.compare.test_sides import PYTHON_AGENT
from tests.support.driver import studio
from tests.support.model_server import say


def uneven_model():
    """`Be brief.` breaks `solid`. `shaky` is right every other time, starting wrong once it is brief."""
    asked = Counter()

    def answer(seen):
        is_brief = "Be brief." in seen.history[0]["content"]
        asked[is_brief, seen.last_text] += 1
        if seen.last_text == "shaky":
            return say("right" if asked[is_brief, "shaky"] % 2 != is_brief else "wrong")
        return say("wrong" if is_brief else "right")

    return answer


@pytest.fixture
def uneven(lab, server):
    server.behaviour = uneven_model()
    for name in ("shaky", "solid"):
        lab.fixture({"input": name, "gates": [{"includes": "right"}]}, name)
    return lab


@pytest.fixture
def paid(uneven, server):
    uneven.use_server(server, free=False)
    uneven.configure(prices={"lab:small": {"input": 10, "output": 0}, "lab:big": {"input": 100, "output": 0}})
    return uneven


def words(ui):
    """The open question about paying."""
    return (ui.app.pay_question._dialog and ui.app.pay_question._text) or ""


async def agree(ui, question):
    await ui.until(lambda: question in words(ui))
    await ui.read_the_question()
    await ui.press("y")


async def test_a_free_model_confirms_by_itself_and_calls_a_flaky_fixture_flaky(uneven):
    async with studio() as ui:
        uneven.write("agent.md", "Be brief.")
        await ui.sees("flaky on both sides: 1", "1 broke")
        await ui.press("1", "g", "enter", sees="confirmed, 0/5 against 5/5")
        assert "1 flipped" in ui.pane("causes")
        await ui.press("/", *"is:broke", "enter")
        assert [status.key for status in ui.board.fixtures.listed] == ["s/solid"]
    assert len(uneven.cli("history").stdout.splitlines()) == 2


async def test_a_baseline_pinned_earlier_is_confirmed_after_a_question_and_x_cancels(paid, server):
    paid.process("run")
    paid.process("history", "--pin", "latest")
    paid.write("agent.md", "Be brief.")
    async with studio(settle=False) as ui:
        await agree(ui, "for 2 fixtures? Going by the last run, that is about 2 calls and $0.0200.")
        await ui.sees("2 broke", "↓?")
        await ui.press("1", "g", "enter", sees="unconfirmed")
        server.take()
        server.hold()
        await ui.press("space", "Z")
        await agree(ui, "up to 40 conversations of 2 fixtures? Going by the last run, that is about 40 calls and $0.4")
        await ui.until(lambda: len(server.requests) == 4)
        await ui.sees("2 to confirm")
        await ui.press("x")
        await ui.until(lambda: not ui.state.confirming)
        server.released.set()
        await ui.until(lambda: not ui.state.paid_in_flight)
        assert len(server.requests) == 4

        await ui.press("space", "Z")
        await agree(ui, "up to 40 conversations")
        await ui.sees("confirmed, 0/5 against 5/5", "flaky on both sides", "2 flips")
        assert sum(seen.last_text == "solid" for seen in server.requests) == 10

        await ui.press("1", "g", "r", sees="· run")
        assert "confirmed, 0/5 against 5/5" in ui.screen


async def test_an_edit_to_the_fixture_needs_no_confirming_and_another_model_is_priced(paid):
    async with studio(settle=False) as ui:
        await agree(ui, "There is no estimate of calls or cost")
        await ui.sees("2 passed")
        paid.edit("suites/s/fixtures/solid.yaml", "right", "other")
        await ui.sees("1 broke")
        assert "↓?" not in ui.screen
        await ui.press("space", sees="Run more trials")
        assert "Confirm that" not in ui.screen
        await ui.press("escape")
        paid.edit("suites/s/suite.yaml", "lab:small", "lab:big")
        await ui.until(lambda: "about 2 calls and $0.2000" in words(ui))


async def test_a_save_cancels_the_confirmation(uneven, server):
    async with studio() as ui:
        server.hold(lambda seen: len(server.requests) > 4)
        uneven.write("agent.md", "Be brief.")
        await ui.until(lambda: len(server.requests) == 6)
        uneven.write("agent.md", "You are a weather agent.\n")
        await ui.until(lambda: "2 passed" in ui.screen and not ui.state.confirming)
        assert len(server.requests) == 6


async def test_an_own_agents_old_code_is_asked_again_but_its_secrets_are_not_kept(lab):
    lab.agent = {"command": [sys.executable, "agent.py"], "provider": "lab"}
    lab.suite()
    lab.write("agent.py", "open('account.json').read()" + PYTHON_AGENT)
    lab.write("account.json", "hunter2")
    lab.write("shop/words.py", "WORD = 'old'")
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})
    async with studio() as ui:
        lab.write("shop/words.py", "WORD = 'new'")
        await ui.press("1", "g", "enter", sees="unconfirmed")
        await ui.press("space", "Z", sees="confirmed, 0/5 against 5/5")
        lab.write("account.json", "hunter3")
        await ui.until(lambda: "since account.json has changed and was not kept" in ui.pane("causes"))
    (store,) = (lab.root / ".studio").glob("*.db")
    kept = [zlib.decompress(body) for (body,) in sqlite3.connect(store).execute("SELECT body FROM contents")]
    assert b"WORD = 'old'" in kept
    assert not any(b"hunter" in each for each in kept)


async def test_the_menu_offers_confirming_and_blame_only_for_a_flip(paid):
    async with studio((80, 24), settle=False) as ui:
        await agree(ui, "There is no estimate of calls or cost")
        await ui.sees("2 passed")
        await ui.press("1", "g", "enter", "space", sees="Run more trials")
        assert "Confirm that" not in ui.screen
        await ui.press("escape")
        paid.write("agent.md", "Be brief.")
        await ui.sees("unconfirmed")
        await ui.press("space")
        await ui.sees("Confirm that", "Blame")


async def test_the_header_names_the_new_model_while_its_question_is_open(paid):
    async with studio(settle=False) as ui:
        await agree(ui, "There is no estimate of calls or cost")
        await ui.sees("2 passed")
        await ui.press("z", "m", *"lab:big", "enter")
        await ui.until(lambda: "lab:big" in words(ui) and ui.state.selected_case.activity)
        await ui.until(lambda: "lab:big" in ui.pane("status"))


async def test_old_code_that_may_reach_another_host_is_not_run_unasked(lab, server):
    lab.agent = {"command": [sys.executable, "agent.py"], "provider": "lab"}
    lab.suite()
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})
    lab.write("agent.py", PYTHON_AGENT)
    lab.write("shop/words.py", "WORD = 'old'")
    async with studio() as ui:
        lab.write("shop/words.py", "WORD = 'new'")
        await ui.sees("↓?")
        await asyncio.sleep(2)
        assert len(server.take()) == 2
