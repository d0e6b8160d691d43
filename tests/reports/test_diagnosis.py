import pytest

from tests.support.driver import studio
from tests.support.model_server import call, say

ONLY_ROME = {"get_weather": {"patterns": [{"when": {"city": "Rome"}, "response": "sun"}], "default": "unknown"}}
OSLO = call("get_weather", city="Oslo")
SCRIPTED_OSLO = {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
IN_ROME = {"calledTool": {"name": "get_weather", "mustIncludeParams": {"city": "Rome"}}}


def advice_of(project):
    (line,) = [line for line in project.cli("run").stdout.splitlines() if line.strip().startswith("→")]
    return line


@pytest.mark.parametrize(
    ("gates", "replies", "words"),
    [
        (["usedNoTools"], [OSLO], "when to answer without one"),
        ([{"maxToolCalls": 0}], [OSLO], "too many calls"),
        ([{"excludes": "fine"}], [OSLO], "banned text"),
        ([{"includes": "sun"}, IN_ROME], [OSLO], "not its arguments"),
        ([{"trajectory": [{"name": "get_weather", "args": {"city": "Rome"}}]}], [OSLO], "not its arguments"),
        ([IN_ROME], [], "without any tool"),
        ([IN_ROME], [call("book")], "only other tools"),
        ([IN_ROME], [call("get_weather", town="Rome")], "was rejected"),
        ([{"toolOrder": ["book", "get_weather"]}], [OSLO, call("book")], "another order"),
        ([{"includes": "sun"}], [], "no result backs its answer"),
        (["usedNoTools", {"includes": "sun"}], [], "lacks the text"),
        ([{"includes": "sun"}], [OSLO, say("")], "closing reply was empty"),
        ([{"includes": "sun"}], [say("It is", "length")], "output tokens"),
        ([{"includes": "sun"}], [OSLO], "mend a pattern or add one"),
        ([{"output": {"sky": "sun"}}], [OSLO], "not JSON"),
        (["noLoops"], [OSLO, OSLO, OSLO], "no pattern matches it. If its arguments are right, mend a pattern"),
    ],
)
def test_the_advice_fits_the_failure(lab, server, gates, replies, words):
    lab.suite(agent={"tools": lab.agent["tools"] | {"book": {}}})
    lab.fixture({"input": "Weather in Rome?", "mockTools": ONLY_ROME, "gates": gates})
    server.queue = [*replies, say("It is fine.")]
    assert words in advice_of(lab)


@pytest.mark.parametrize(
    ("gate", "script"),
    [
        ("usedNoTools", [SCRIPTED_OSLO, {"template": "${get_weather}"}]),
        ({"includes": "sun"}, [SCRIPTED_OSLO, {"text": "No idea."}]),
        ("noLoops", [SCRIPTED_OSLO] * 3),
    ],
)
async def test_no_draft_is_offered_where_no_mock_could_change_the_verdict(project, gate, script):
    project.fixture({"input": "Go", "mockTools": ONLY_ROME, "gates": [gate], "script": script})
    async with studio() as ui:
        await ui.sees("Change the script")
        assert "fix" not in ui.pane("diagnosis")


def ask_until_answered(seen):
    if seen.follows_a_result and seen.last_text != "unknown":
        return say("Done.")
    return OSLO


@pytest.mark.parametrize(
    ("mock", "words"),
    [
        (ONLY_ROME["get_weather"], "mend a pattern or add one"),
        ("unknown", "`responses` list"),
        ({"patterns": [{"response": "unknown"}], "default": "unknown"}, "`responses` list"),
        ({"patterns": [{"response": "unknown"}], "default": "sun"}, "`once`"),
    ],
)
async def test_the_draft_for_a_loop_ends_it(lab, server, mock, words):
    server.behaviour = ask_until_answered
    lab.fixture({"input": "Go", "mockTools": {"get_weather": mock}, "gates": ["noLoops"]})
    async with studio() as ui:
        await ui.sees(words, "f: fix")
        await ui.press("f")
        await ui.until(lambda: ui.board.is_typing or "Review ·" in ui.screen)
        if ui.board.is_typing and "TODO" in ui.board.editor.area.source:
            await ui.type("snow")
        await ui.press("ctrl+s", sees="1 passed")


def test_a_call_that_only_a_scorer_misses_explains_a_wrong_answer(lab, server):
    checks = {"gates": [{"includes": "sun"}], "scorers": [{"trajectory": ["get_weather", "get_weather"]}]}
    lab.fixture({"input": "Weather in Rome?", "mockTools": ONLY_ROME, **checks})
    server.queue = [OSLO, say("I do not know.")]
    assert "left out a call" in advice_of(lab)
