"""No key reaches a report, the screen, history, an export or pytest's output."""

import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support.driver import studio
from tests.support.model_server import call, say
from tests.support.project import SCRIPTED
from tests.support.pytest_runs import run_pytest

KEY = "sk-proj-4fQ9zL2mX7cV1bN8kJ3hG6dS5aP0oIuY"
SCORERS = """
import os

def tells(run):
    print("using", os.environ["SEARCH_TOKEN"])
    return {"score": 0, "reason": "refused " + os.environ["SEARCH_TOKEN"]}

def raises(run):
    raise ValueError("refused " + os.environ["SEARCH_TOKEN"])
"""


def assert_hidden(text):
    assert "[key]" in text
    assert not [start for start in range(len(KEY) - 11) if KEY[start : start + 12] in text]


def answer(seen):
    if not seen.body.get("tools"):
        return say(f'{{"reason": "it says {KEY}", "score": 0}}')
    if seen.follows_a_result:
        return say(f"{'Well. ' * 9}It is {KEY}")
    return call("get_weather", city=KEY)


@pytest.fixture
def leaky(lab, server):
    server.behaviour = answer
    lab.configure(judge="lab:judge")
    lab.write(".env", f"SEARCH_TOKEN={KEY}\n")
    lab.write("suites/s/scorers/mine.py", SCORERS)
    lab.fixture(SCRIPTED + "scorers: [{python: tells}]\n", "a-reason")
    lab.fixture(SCRIPTED + "scorers: [{python: raises}]\n", "b-exception")
    lab.fixture(f"{KEY}: 1\n", "c-load")
    checks = {"gates": [{"includes": "snow"}], "scorers": [{"judge": "Polite?"}]}
    lab.fixture({"input": "Oslo?", "mockTools": {"get_weather": KEY}, **checks}, "d-model")
    return lab


def test_no_key_reaches_a_report_history_or_pytest(leaky):
    assert_hidden(leaky.cli("run", "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md").output)
    for name in ("r.json", "r.xml", "r.md"):
        assert_hidden((leaky.root / name).read_text("utf-8"))
    with closing(sqlite3.connect(leaky.root / ".studio/studio.db")) as connection:
        for (body,) in connection.execute("SELECT body FROM results"):
            assert_hidden(zlib.decompress(body).decode())
    assert_hidden(run_pytest(leaky, "suites").stdout)


def test_no_key_reaches_an_export(leaky):
    leaky.run()
    outcome = leaky.cli("export", "-k", "d-model")
    path = leaky.root / "replies/s/d-model.json"
    if path.exists():
        assert_hidden(path.read_text("utf-8"))
    else:
        assert (outcome.exit_code, "s/d-model" in outcome.output) == (2, True)


async def test_no_key_reaches_the_screen(leaky):
    async with studio((250, 70)) as ui:
        for name in ("a-reason", "b-exception", "c-load", "d-model"):
            await ui.select(f"s/{name}")
            await ui.sees("[key]")
            assert_hidden(ui.screen)
        await ui.press("d", "H", sees="history")
        assert KEY[8:20] not in ui.screen
