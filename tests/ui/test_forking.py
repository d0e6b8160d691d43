from textual.events import Key

from tests.agents.test_isolation import on_linux
from tests.support.driver import studio
from tests.support.model_server import say
from tests.support.project import CITY, TWO_TURNS

FIXTURE = "suites/s/fixtures/a.yaml"
FORECAST = {
    "type": "object",
    "required": ["temp", "sky"],
    "properties": {"temp": {"type": "number"}, "sky": {"type": "string"}},
}
SCRIPT = """\
input: Weather in Oslo?
mockTools: {get_weather: snow}
gates: [{includes: snow}]
script:
  - toolCalls: [{name: get_weather, args: {city: Oslo}}]
  - text: It will snow.
"""
OWN_AGENT = """
import json, os, urllib.request

def get_weather(city):
    raise SystemExit("the real tool ran")

def make_agent(context):
    messages = []

    def ask():
        tools = [{"type": "function", "function": {"name": "get_weather"}}]
        data = json.dumps({"model": "small", "messages": messages, "tools": tools}).encode()
        headers = {"Authorization": f"Bearer {context.api_key}"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", data, headers)
        messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
        return messages[-1]

    def respond(text):
        messages.append({"role": "user", "content": text})
        while calls := ask().get("tool_calls"):
            result = get_weather(**json.loads(calls[0]["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})
        return messages[-1]["content"]

    return respond
"""


async def paste(ui, text):
    ui.app.screen.focused.replace(text, *ui.app.screen.focused.selection, maintain_selection_offset=False)
    await ui.press("enter")


async def save_draft(ui, key):
    await ui.until(lambda: (ui.app.screen is ui.board and ui.board.is_typing) or "Review ·" in ui.screen)
    before = ui.state.cases[key].latest if key in ui.state.cases else None
    await ui.press("ctrl+s")
    await ui.until(lambda: key in ui.state.cases and ui.state.cases[key].latest not in (None, before))


async def test_a_fork_replays_earlier_steps_forks_again_and_is_kept_without_a_new_request(lab, server):
    lab.fixture()
    async with studio() as ui:
        server.take()
        ui.board.selection.move_cursor(max(ui.state.view.calls))
        await ui.press("w", "w", sees="Result of get_weather")
        await paste(ui, "hail")
        await ui.sees("fork: passed", "The weather: hail", "The weather: sun")
        assert [seen.last_text for seen in server.take()] == ["hail"]
        await ui.press("g", "j", "w", "ctrl+t", "enter", sees="fork: failed")
        await ui.sees("2 edits", "unavailable", "The weather: hail")
        assert len(server.take()) == 3
        assert (lab.root / FIXTURE).read_text() == TWO_TURNS
        assert ui.state.selected_case.verdict == "passed"
        await ui.press("ctrl+s")
        await save_draft(ui, "s/a-fork")
        assert [turn.output for turn in ui.state.view.turns][1] == "The weather: hail"
        assert ui.state.cases["s/a-fork"].verdict == "failed"
        assert server.take() == []


async def test_a_model_takes_over_from_a_script_at_the_edit(lab, server):
    lab.suite(agent={"model": "scripted"})
    lab.fixture(SCRIPT)
    async with studio() as ui:
        await ui.press("w", "X", sees="A script cannot react")
        await paste_model(ui)
        await ui.sees("1 of 1 fork done", "✗ failed", "unavailable")
        assert len(server.take()) == 1
        await ui.press("enter", sees="fork: failed")
        await ui.press("f")
        await save_draft(ui, "s/a")
        assert "unavailable" in ui.state.view.turns[0].output
        assert server.take() == []


async def test_a_fork_that_is_kept_as_new_takes_a_free_name_beside_its_fixture(lab):
    lab.fixture(name="trips/a")
    lab.write("suites/s/fixtures/trips/a-fork.yml", TWO_TURNS)
    async with studio() as ui:
        await ui.select("s/trips/a")
        await ui.press("w", "X", sees="2 of 2 forks done")
        await ui.press("enter", sees="keep as new")
        await ui.press("ctrl+s")
        await save_draft(ui, "s/trips/a-fork-2")
    assert (lab.root / "suites/s/fixtures/trips/a.yaml").read_text() == TWO_TURNS


async def paste_model(ui):
    ui.app.screen.focused.value = "lab:small"
    await ui.press("enter")


async def test_an_own_agent_hears_an_edited_reply_which_is_kept_as_history(lab, server):
    lab.write("mine.py", OWN_AGENT)
    lab.agent = {"provider": "lab", "factory": "mine:make_agent"}
    lab.suite(agent={"tools": {"get_weather": {"function": "mine:get_weather"}}})
    lab.fixture()
    async with studio() as ui:
        server.take()
        ui.board.selection.move_cursor(ui.state.view.turns[0].output_event)
        await ui.press("w", "w", sees="The agent says")
        await paste(ui, "No idea.")
        await ui.sees("fork: failed")
        requests = server.take()
        assert len(requests) == 2
        assert "No idea." in [message.get("content") for message in requests[0].history]
        await ui.press("f")
        await save_draft(ui, "s/a")
        assert "history: script" in (lab.root / FIXTURE).read_text()
        assert "No idea." in [message.get("content") for message in server.requests[-1].history]


async def test_failing_each_call_asks_once_runs_at_once_and_keeps_replies_when_cancelled(lab, server):
    lab.use_server(server, free=False)
    lab.fixture()
    lab.process("run")
    server.take()
    server.hold()
    async with studio() as ui:
        await ui.press("w", "X", sees="2 conversations of 1 fixture")
        assert server.requests == []
        await ui.press("y")
        await ui.until(lambda: len(server.requests) == 2)
        await ui.press("x", sees="Cancelled")
        server.released.set()
        await ui.press("escape", "w", "X", sees="2 of 2 forks done")
        await ui.sees("✗ failed", "✓ passed")
        assert len(server.requests) == 4  # The first fork has a second turn.


async def test_talking_gives_a_fixture_that_passes_for_free_and_fails_a_wrong_agent(lab, server):
    lab.suite(agent={"tools": {"get_weather": {"inputSchema": CITY, "outputSchema": FORECAST}}})
    lab.write("agent.md", "You serve {{town}}.")
    lab.fixture("{input: Hi, variables: {town: Bergen}}")
    async with studio(size=(80, 24)) as ui:
        for character in "ctqx Oslo":  # All at once, as a terminal may send them.
            ui.app.post_message(Key(character.strip() or "space", character))
        await ui.press("enter", sees="get_weather has no mock")
        await ui.press(*"true", "enter", sees="breaks the tool's outputSchema")
        assert '"temp":true' in ui.screen.replace(": ", ":")
        await ui.press("tab", "tab", "3", "tab", *"fog", "enter", sees="Go on talking")
        await paste(ui, "And Rome")
        await ui.sees("get_weather has no mock")
        await ui.press("escape", sees="not kept yet")
        await ui.press("b", sees="Go on talking")
        await ui.press("enter", sees="get_weather has no mock")
        await ui.press("ctrl+t", "enter", sees="Go on talking")
        assert server.take()[-1].history[0]["content"] == "You serve Bergen."
        await ui.press("ctrl+s", "a", "enter", sees="exists already")
        await ui.press("ctrl+s", "enter")
        await save_draft(ui, "s/qx-oslo")
        assert ui.state.cases["s/qx-oslo"].verdict == "passed"
        assert server.take() == []
    right = server.behaviour
    server.behaviour = lambda seen: say("It is 13, -3 or 3.5, with sun.") if seen.follows_a_result else right(seen)
    checks = lab.result("--fresh", "-k", "qx")["checks"]
    assert sorted(check["name"] for check in checks if not check["passed"]) == ["includes", "matches"]


@on_linux
async def test_talking_goes_on_when_a_prepared_process_has_to_be_dropped(lab):
    lab.write("mine.py", f"{OWN_AGENT}\nos.register_at_fork(after_in_child=lambda: os._exit(3))")
    lab.agent = {"provider": "lab", "factory": "mine:make_agent"}
    lab.suite(agent={"tools": {"get_weather": {"function": "mine:get_weather"}}})
    lab.fixture("{input: Hi, skip: true}")  # So that the talk is the first to import the agent.
    async with studio() as ui:
        await ui.press("c", "t", *"Oslo", "enter", sees="get_weather has no mock")
