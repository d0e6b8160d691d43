"""The audit beside the scores, and keeping `passthrough` tools as mocks."""

import yaml

from tests.features.audit.test_audit import LOOSE, TIGHT_GATES, TOOLS
from tests.support.driver import studio

AGENT = """
from pathlib import Path
from urllib.request import Request, urlopen

def stock(item, shelf=None):
    with Path("ran.txt").open("a") as log:
        log.write(item + "\\n")
    if item == "ghost":
        raise KeyError(item)
    return {"left": len(Path("ran.txt").read_text()) if shelf else 3}

def make_agent(context):
    def agent(text):
        body = b'{"model": "any", "messages": [{"role": "user", "content": "Hello"}]}'
        headers = {"Authorization": f"Bearer {context.api_key}", "Content-Type": "application/json"}
        urlopen(Request(f"{context.base_url}/chat/completions", body, headers)).close()
        try:
            return " ".join(str(stock(*each.split("@"))["left"]) for each in text.split())
        except Exception:
            return "unknown"
    return agent
"""


async def test_a_hollow_fixture_is_marked_until_its_drafted_gate_is_saved(project):
    project.suite(agent={"tools": TOOLS})
    project.fixture(LOOSE, "a")
    project.fixture(LOOSE | {"gates": TIGHT_GATES}, "b")
    async with studio() as ui:
        await ui.until(lambda: all(status.audited for status in ui.state.cases.values()))
        await ui.sees("hollow", "could pass by doing nothing")
        assert "without calling get_weather, refund" in ui.pane("scores")
        await ui.select("s/a")
        await ui.type("/is:hollow\n")
        assert [status.key for status in ui.board.fixtures.listed] == ["s/a"]
        await ui.press("f", sees="mustIncludeParams")
        before = ui.state.cases["s/a"].latest
        await ui.press("ctrl+s")
        await ui.until(lambda: ui.state.cases["s/a"].latest is not before)
        assert not ui.state.cases["s/a"].is_hollow
        await ui.until(lambda: ui.state.cases["s/a"].audited)
        assert (ui.state.cases["s/a"].verdict, ui.state.cases["s/a"].is_hollow) == ("passed", False)
    gates = yaml.safe_load((project.root / "suites/s/fixtures/a.yaml").read_text())["gates"]
    assert gates[1] == {
        "calledTool": {"name": "refund", "mustIncludeParams": {"order": "A-7", "speed": "slow", "note": "storm"}}
    }


async def test_real_tools_are_kept_as_mocks_in_the_whole_suite(project):
    project.write("shop.py", AGENT)
    agent = {"factory": "shop:make_agent", "provider": "scripted", "passthrough": ["stock"]}
    suite = project.write("suites/s/suite.yaml", {"agent": agent | {"tools": {"stock": {"function": "shop:stock"}}}})
    script = {"script": [{"text": "unused"}]}
    project.fixture({"input": "pen pen@1 pen@1", "gates": [{"matches": r"^3 \d+ \d+$"}]} | script, "a")
    project.fixture({"input": "ghost", "gates": [{"equals": "unknown"}]} | script, "b")
    project.fixture({"input": "ink", "gates": [{"equals": "4"}]} | script, "c")
    ran = project.root / "ran.txt"
    async with studio() as ui:
        cases = ui.state.cases.values()
        assert [status.verdict for status in cases] == ["passed", "passed", "failed"]
        await ui.press("space", "P", sees="4 of 4 edits ticked")
        await ui.press("space", "enter", sees="only together")
        assert "passthrough" in suite.read_text()
        calls = ran.read_text()
        answer = ui.state.view.turns[0].output
        before = [status.latest for status in cases]
        await ui.press("space", "P", sees="4 of 4 edits ticked")
        await ui.press("enter")
        await ui.until(lambda: all(status.latest is not old for status, old in zip(cases, before, strict=True)))
        await ui.settled()
        assert [status.verdict for status in cases] == ["passed", "passed", "failed"]
        assert (ui.state.view.turns[0].output, ran.read_text()) == (answer, calls)
    assert "passthrough" not in suite.read_text()
    assert "KeyError" in (project.root / "suites/s/fixtures/b.yaml").read_text()


async def test_a_suites_audit_says_what_only_the_users_scorers_could_judge(project):
    project.write("scoring.py", "def anything(run):\n    return True\n")
    project.fixture({"input": "Hi", "script": [{"text": "Hello"}], "scorers": [{"python": "scoring:anything"}]})
    async with studio() as ui:
        await ui.press("space", "F", sees="Not tried: 2 faults that only your own code")
        assert "No check to add" not in ui.screen
