import sys
import threading
from pathlib import Path

import pytest

from studio.domain.values import decode, pretty
from tests.cli.test_commands import HOSTILE
from tests.support.driver import studio
from tests.support.model_server import Raw, say, weather
from tests.support.project import SCRIPTED

FIXTURE = "suites/s/fixtures/a.yaml"


@pytest.mark.parametrize("size", [(80, 24), (250, 70)], ids=["80x24", "250x70"])
async def test_snapshots(bundled, snapshot, size):
    async with studio(size) as ui:
        await ui.sees("opened")
        await ui.until(lambda: all(each.audited for each in ui.state.cases.values() if each.verdict == "passed"))
        await ui.fitted()
        assert ui.screen == snapshot
        await ui.press("n", "n", "n", "5")
        await ui.fitted()
        assert ui.screen == snapshot
        await ui.press("f", sees="would pass")
        assert ui.screen == snapshot
        await ui.edit()
        await ui.sees("As drafted")
        await ui.validated()
        await ui.fitted()
        assert ui.screen == snapshot


async def test_one_cursor_drives_every_pane_by_key_and_mouse(bundled):
    async with studio() as ui:
        assert "✓ discover answered, once" in ui.pane("mocks")
        await ui.press("l")
        assert '✗ query contains "sprint", got absent' in ui.pane("mocks")
        assert "▸2.1 documentLookup" in ui.pane("tool-calls")
        assert "Turn 2: no repeats, 8 steps to spare" in ui.pane("loop-guard")
        assert "▸✓ turn 2 calledTool" in ui.pane("scores")
        await ui.pilot.click("#tool-calls", offset=(5, 1))
        assert '▸ tool documentLookup {"query"' in ui.pane("conversation")
        await ui.press("6", "G", "k", "k", "enter")
        assert ui.board.active is ui.board.conversation
        assert '▸ agent {"found": true, "answer": "We release' in ui.pane("conversation")
        await ui.pilot.click("#fixtures", offset=(8, 5))
        assert ui.state.selected == "documents/nothing-found"


async def test_mocks_and_loop_guard_explain_themselves(project):
    patterns = [
        {"when": {"city": "Oslo"}, "response": 1, "once": True},
        {"when": {"city": "Rome"}, "response": 2, "label": "rome"},
    ]
    ask = {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
    mock = {"patterns": patterns, "default": 0, "maxExecutions": 3}
    project.fixture({"input": "Go", "mockTools": {"get_weather": mock}, "script": [ask, ask, {"text": "done"}]})
    async with studio() as ui:
        await ui.press("3", "G")
        await ui.fitted()
        for text in (
            "call 2 of at most 3",
            "#1 once, spent in turn 1",
            "rome not tried never fired",
            "default answered",
        ):
            assert text in ui.pane("mocks")
        assert "×2, steps 1 2: near trip" in ui.pane("loop-guard")


async def test_a_wrong_parameter_name_is_diagnosed(project):
    script = [{"toolCalls": [{"name": "get_weather", "args": {"town": "Oslo"}}]}, {"text": "Sorry"}]
    project.fixture({"input": "Go", "script": script, "gates": [{"calledTool": "get_weather"}]})
    async with studio() as ui:
        assert '"city" is a required property' in ui.pane("diagnosis")
        assert "▸ tool get_weather" in ui.pane("conversation")


async def test_a_save_says_what_changed_and_diff_shows_it(lab):
    lab.fixture()
    async with studio() as ui:
        lab.edit(FIXTURE, "response: snow", "response: hail")
        await ui.sees("broke s/a · 3 live, 1 replayed", "was 1.00 at its first run")
        await ui.press("d", "d", sees="rows changed")
        marked = {
            name: {
                segment.text
                for strip in ui.app.screen._compositor.render_strips()
                for segment in strip
                if segment.style and segment.style.bgcolor == ui.board.message.painter.styles[name].bgcolor
            }
            for name in ("removed", "added")
        }
        assert ("snow" in marked["removed"], "hail" in marked["added"]) == (True, True)
        assert not any("weather" in text for text in marked["added"])


async def test_the_exact_request_and_reply_of_a_step(lab, server):
    lab.fixture()
    async with studio() as ui:
        await ui.press("2", "G", "space", "o", sees="lab:small · live · 1,100 tokens")
        await ui.press("y")
    request, reply = ui.app.clipboard.split("\n\nRequest\n")[1].split("\n\nReply\n")
    assert request == pretty(
        {key: value for key, value in server.requests[-1].body.items() if not key.startswith("stream")}
    )
    assert decode(reply)["choices"][0]["message"]["content"] == "The weather: sun"


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_the_selected_fixture_streams_and_shares_its_stored_replies(project, server, api):
    project.use_server(server, api=api)
    project.fixture()
    project.fixture({"input": "Lima?"}, "b")
    go_on = threading.Event()
    server.after_event = lambda event: "weat" in str(event).replace("get_weat", "") and go_on.wait(30)
    async with studio(settle=False) as ui:
        await ui.sees("The weat▌", "→ #1")
        go_on.set()
        await ui.sees("1 passed")
    assert {("Lima" in str(seen.history), seen.body.get("stream")) for seen in server.requests} == {
        (False, True),
        (True, None),
    }
    assert "Oslo" in server.requests[0].last_text
    assert project.run()["modelCalls"] == {"live": 0, "replayed": 6}


async def test_a_stream_that_breaks_off_is_an_error(lab, server):
    server.queue = [
        Raw(200, 'data: {"choices": [{"delta": {"content": "snow"}}]}\n\n', {"content-type": "text/event-stream"})
    ]
    lab.fixture()
    async with studio() as ui:
        await ui.sees("1 error", "the stream ended before the reply did")


async def test_fallbacks_and_a_judges_reason_show(lab, server):
    replies = {"big": Raw(500, "down"), "small": say("snow"), "judge": say('{"score": 0.2, "reason": "Far too curt."}')}
    server.behaviour = lambda seen: replies[seen.body["model"]]
    lab.suite(agent={"model": [{"model": "lab:big", "maxRetries": 0}, "lab:small"]})
    lab.fixture({"input": "Oslo?", "scorers": [{"judge": {"rubric": "Polite", "model": "lab:judge"}}]})
    async with studio() as ui:
        assert "snow fallback" in ui.pane("conversation")
        assert "0.20 < 0.70 Far too curt." in ui.pane("scores")


async def test_trials_are_stepped_through_and_compared(lab, server):
    server.queue = [say("snow"), say("sun")]
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "snow"}]})
    async with studio(trials=2) as ui:
        await ui.sees("flaky: 1/2 trials passed", "/2 failed")
        await ui.press("t", sees="/2 passed")
        await ui.press("d", "t", sees="2 rows changed")


async def test_history_is_browsed_and_pinned(project):
    project.fixture(SCRIPTED)
    project.run()
    project.edit(FIXTURE, "hi there", "yo")
    async with studio() as ui:
        await ui.press("d", "H", sees="score █▁")
        await ui.press("j", "enter", sees="Showing run 1")
        assert "hi there" in ui.pane("conversation")
        await ui.press("escape", "d", "H", sees="history")
        await ui.press("j", "b", sees="Pinned run 1")
        assert project.process("diff").returncode == 1
        await ui.press("d", "b", sees="Pinned the current results")
        assert project.process("diff", "baseline", "2").returncode == 0


async def test_an_agents_log_shows(lab):
    lab.agent = {
        "provider": "lab",
        "command": [sys.executable, str(Path(__file__).parents[1] / "agents/samples/bare.py")],
    }
    lab.suite()
    lab.fixture()
    async with studio() as ui:
        assert "log thinking ␛[2J" in ui.pane("conversation")


@pytest.mark.parametrize("no_colour", [False, True])
async def test_outside_text_stays_text(lab, server, monkeypatch, no_colour):
    if no_colour:
        monkeypatch.setenv("NO_COLOR", "1")
    server.behaviour = lambda seen: say(f"{HOSTILE} 天气 👩‍💻") if seen.follows_a_result else weather(seen)
    lab.fixture(
        {
            "input": "[/x]",
            "description": HOSTILE,
            "mockTools": {"get_weather": HOSTILE},
            "gates": [{"includes": "[/y]"}],
        },
        "[b]\x1b[31m",
    )
    async with studio() as ui:
        await ui.sees("[/some/path] [b + list[str] ␛[2J", "天气 👩‍💻", "[b]␛[31m")
        screens = [ui.screen]
        for keys in (["2", "enter"], ["space"], ["space", "o"], "dH", "i", "cd", ["ctrl+o"], "ws"):
            await ui.press(*keys)
            await ui.until(lambda: ui.app.screen is not ui.board or ui.board.is_typing)
            await ui.pilot.pause()
            screens.append(ui.screen)
            await ui.press("escape")
        assert not set("".join(screens)) & set("\x1b\x07\x9b")
        assert {strip.cell_length for strip in ui.app.screen._compositor.render_strips()} == {160}


async def test_huge_results_and_long_conversations_stay_in_rows(project):
    ask = {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
    script = [ask, *({"text": f"answer {n}"} for n in range(200))]
    project.fixture(
        {
            "inputs": [f"question {n}" for n in range(200)],
            "script": script,
            "mockTools": {"get_weather": "snow " * 100_000 + "END"},
        }
    )
    async with studio() as ui:
        await ui.press("3", "enter", sees="Arguments")
        await ui.press("G", sees="END")
        await ui.press("escape", "2", "G", sees="turn 200/200")
        assert "answer 199" in ui.pane("conversation")
