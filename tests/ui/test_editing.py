import stat
import sys

import pytest

from tests.support.driver import studio
from tests.support.model_server import say
from tests.support.project import SCRIPTED

FIXTURE = "suites/s/fixtures/a.yaml"
TOUR = "suites/tour-of-failures/fixtures"
CALLING = """\
# keep this comment
input: Oslo?   # and this
gates: [noToolErrors]
script:
  - toolCalls: [{name: get_weather, args: {city: Oslo}}]
  - text: done
"""


async def test_the_whole_tour_is_mended_in_the_studio(bundled):
    async with studio(paths=["suites/tour-of-failures"]) as ui:
        for passed, diagnosis in enumerate(
            [
                "fell to `default`",
                "0.81 < 0.90",
                "A loop in turn 1",
                "maxExecutions of 5",
                "output is empty",
                "breaks its outputSchema",
            ],
            1,
        ):
            await ui.sees(diagnosis)
            if passed == 2:
                await ui.edit()
                await ui.press("down", "end", "backspace", "8")
            else:
                await ui.press("f", sees="would pass")
            await ui.press("ctrl+s", sees=f"{passed} passed")
            # The last one did not load, so it had no earlier version to catch anything.
            await ui.sees(f"{'fixed' if passed == 6 else 'rewritten to pass:'} {ui.state.selected}")
            await ui.press("escape", "n")
    assert bundled.process("run", "suites/tour-of-failures").returncode == 0
    assert "label: waiting\n        once: true\n" in (bundled.root / TOUR / "3-loop.yaml").read_text()


async def test_the_editor_opens_at_the_line_of_what_is_selected(bundled):
    async with studio() as ui:
        for keys, line in [
            (["2", "l"], "- input: When do they say we release?"),
            (["3", "G"], "- when: {id: doc-17}"),
            (["4", "G"], "default: {documents: [], totalCount: 0}"),
            (["6", "g", "j"], "- output: {found: true, answer: {contains: Sprint 9}, sources: [doc-17]}"),
            (["G"], "gates: [noLoops, noToolErrors]"),
        ]:
            await ui.press(*keys)
            await ui.edit()
            assert ui.cursor_line == line
            await ui.press("escape")
        await ui.press("ctrl+o", sees="instructions.md")
        await ui.press("3", sees="You find documents")
        line = ui.board.editor.area.get_line(2)
        assert [line.plain[span.start : span.end] for span in line.spans] == ["1.", "`documentLookup`", "`query`"]


async def test_problems_show_while_typing_and_a_broken_save_keeps_the_last_result(project):
    project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.edit()
        await ui.press("x", sees="line 1: unknown key `xinput`. Did you mean `input`?")
        assert (project.root / FIXTURE).read_text() == SCRIPTED
        await ui.press("ctrl+s", sees="1 error")
        await ui.sees("stale", "hi there", "a.yaml:1")
        await ui.press("backspace", "ctrl+s", sees="1 passed")


async def test_a_save_keeps_everything_else_about_the_file(project):
    original = b"\xef\xbb\xbfinput: Hello # c\r\ngates: [{includes: hi}]\nscript:\r\n  - text: hi there"
    target = project.write("shared/real.yaml", original)
    target.chmod(0o640)
    link = project.root / FIXTURE
    link.parent.mkdir()
    link.symlink_to(target)
    project.write("agent.md", "page\x0cbreak \x1b[2J\u2028end\n".encode())
    async with studio() as ui:
        await ui.edit()
        await ui.press("end", "x", "ctrl+s", sees="saved suites")
        await ui.press("ctrl+o", sees="Edit which file?")
        await ui.press("3", sees="page␌break ␛[2J")
        await ui.press("A", "ctrl+s", sees="saved agent.md")
    assert target.read_bytes() == original.replace(b"# c", b"# cx")
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o640)
    assert (project.root / "agent.md").read_bytes() == "Apage\x0cbreak \x1b[2J\u2028end\n".encode()


@pytest.mark.parametrize("leave", ["escape", "ctrl+q", "ctrl+c"])
async def test_leaving_unsaved_text_asks(project, leave):
    path = project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.edit()
        await ui.press("end", "!", leave, sees="unsaved changes")
        await ui.press("enter")
        assert (ui.board.editor.has_unsaved_text, path.read_text()) == (True, SCRIPTED)
        await ui.press(leave, sees="unsaved changes")
        await ui.press("s")
        await ui.until(lambda: "Hello!" in path.read_text())


async def test_a_change_on_disk_under_unsaved_text_asks(project):
    path = project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.edit()
        project.fixture(SCRIPTED + "# first\n")
        await ui.sees("# first")
        await ui.press("end", "!")
        project.fixture(SCRIPTED + "# second\n")
        await ui.press("ctrl+s", sees="since you opened it")
        await ui.press("l", sees="# second")
        await ui.press("ctrl+z", sees="Hello!")
        project.fixture(SCRIPTED + "# third\n")
        await ui.press("ctrl+s", sees="since you opened it")
        assert "# third" in path.read_text()
        await ui.press("o")
        await ui.until(lambda: path.read_text() == SCRIPTED.replace("Hello", "Hello!") + "# first\n")


async def test_the_editor_follows_a_file_that_leaves_and_returns(project):
    path = project.fixture(SCRIPTED)
    project.fixture(SCRIPTED, "b")
    async with studio() as ui:
        await ui.edit()
        path.unlink()
        await ui.sees("changed on disk", "✓ s/b")
        project.fixture(SCRIPTED)
        await ui.until(lambda: "changed on disk" not in ui.screen and "✓ s/a" in ui.screen)


async def test_an_outside_editor_gets_the_file_and_line(project, monkeypatch):
    path = project.fixture(SCRIPTED.replace("includes: hi", "includes: no"), "a; touch pwned")
    script = project.write("my editor.py", "import sys\nopen(sys.argv[2], 'a').write(f'# {sys.argv[1]}')\n")
    monkeypatch.setenv("VISUAL", f"{sys.executable} '{script}'")
    async with studio() as ui:
        await ui.press("space", "e", sees="saved suites")
    assert path.read_text().endswith("# +3")


async def test_a_call_becomes_a_pattern_and_a_gate(project):
    output = {
        "type": "object",
        "required": ["sky", "temp"],
        "properties": {"sky": {"type": "string"}, "temp": {"type": "number", "minimum": 5}},
    }
    project.suite(agent={"tools": {"get_weather": {"outputSchema": output}}})
    path = project.fixture(CALLING)
    async with studio() as ui:
        await ui.sees("get_weather has no mock")
        await ui.edit("f")
        assert path.read_text() == CALLING
        await ui.type("snow")
        await ui.press("ctrl+s", sees="1 passed")
        await ui.press("escape")
        await ui.press("space", "a", sees="Review")
        await ui.press("ctrl+s", sees="2 of 2 checks passed")
    gate = "{calledTool: {name: get_weather, mustIncludeParams: {city: Oslo}}}"
    assert path.read_text() == CALLING.replace("noToolErrors", f"noToolErrors, {gate}") + (
        "mockTools:\n  get_weather:\n    patterns:\n      - when: {city: Oslo}\n"
        "        response: {sky: snow, temp: 5}\n    default: {sky: TODO, temp: 5}\n"
    )


async def test_an_inherited_mock_keeps_its_other_patterns(project):
    mock = {
        "patterns": [{"when": {"city": "Rome"}, "response": "sun", "label": "rome"}],
        "default": "fog",
        "maxExecutions": 4,
    }
    suite = project.suite(mockTools={"get_weather": mock}).read_text()
    project.fixture(CALLING.replace("{city: Oslo}}]", "{city: Oslo}}, {name: get_weather, args: {city: Rome}}]"))
    async with studio() as ui:
        await ui.press("3")
        await ui.edit("f")
        await ui.press("ctrl+s", sees="→ #2")
    assert [call["mock"] for call in project.result()["turns"][0]["toolCalls"]] == ["#2", "rome"]
    assert (project.root / "suites/s/suite.yaml").read_text() == suite


async def test_a_forgetful_suite_gets_memory(project):
    project.suite(agent={"memory": None})
    project.fixture({"inputs": ["a", "b"], "script": [{"text": "x"}, {"text": "y"}], "gates": [{"includes": "z"}]})
    async with studio() as ui:
        await ui.sees("set `memory: true`")
        await ui.press("f", sees="no ready fix")
        await ui.press("escape", "2", "f", sees="memory for the agent")
        await ui.press("ctrl+s", sees="saved suites/s/suite.yaml")
    assert project.result()["warnings"] == []


async def test_a_next_message_is_answered_and_kept_as_a_turn(lab, server):
    lab.fixture()
    async with studio() as ui:
        server.take()
        await ui.press("w", "s", sees="after turn 1")
        await ui.type("Lima?\n")
        await ui.sees("Keep it as turn 2", "agent: The weather: sun")
        assert len(server.take()) == 2
        await ui.press("t", sees="Keep the turn")
        await ui.press("ctrl+s", sees="2 live, 4 replayed")
    assert [turn["input"] for turn in lab.result()["turns"]][1:] == ["Lima?", "And in Rome?"]


async def test_on_a_scripted_suite_a_model_answers_and_the_script_grows(project, server):
    project.configure(providers={"lab": {"baseUrl": server.url, "free": True}})
    server.queue = [say("Goodbye")]
    path = project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.press("w", "s", sees="after turn 1")
        await ui.type("Bye\n")
        await ui.sees("Which model")
        await ui.type("lab:x\n")
        await ui.sees("agent: Goodbye")
        await ui.press("n", sees="Name the new fixture")
        await ui.edit("enter")
        await ui.press("ctrl+s", sees="2 passed")
        assert ui.state.selected == "s/a-next"
    assert [item["content"] for item in server.requests[0].history[1:]] == ["Hello", "hi there", "Bye"]
    assert [turn["output"] for turn in project.result("-k", "next")["turns"]] == ["hi there", "Goodbye"]
    assert path.read_text() == SCRIPTED


async def test_create_and_duplicate(project):
    project.fixture(SCRIPTED + "# note\n")
    async with studio() as ui:
        await ui.press("c", "d", sees="Name the new fixture")
        await ui.type("a\n")
        await ui.sees("exists already")
        for key, name, outcome in (("d", "x/b", "2 passed"), ("c", "c", "1 error")):
            await ui.press("c", key, sees="Name the new fixture")
            await ui.type(name)
            await ui.edit("enter")
            await ui.press("ctrl+s", sees=outcome)
            await ui.press("escape")
    assert (project.root / "suites/s/fixtures/x/b.yaml").read_text() == SCRIPTED + "# note\n"


@pytest.mark.parametrize(("words", "is_wrapped"), [(100, True), (5000, False)])
async def test_only_a_line_that_is_quick_to_wrap_is_wrapped(project, words, is_wrapped):
    project.fixture(f"{SCRIPTED}x-note: {'word ' * words}\n")
    async with studio() as ui:
        await ui.sees("1 passed")
        await ui.edit()
        assert ui.board.editor.area.soft_wrap == is_wrapped
