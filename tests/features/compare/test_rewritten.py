"""Ways to get a red suite green without mending its agent, and honest edits beside them."""

import json
import os
import shutil
from itertools import count

import pytest

from tests.features.compare.test_sides import needs_node
from tests.support.git import commit
from tests.support.model_server import call, say

A = "suites/s/fixtures/a.yaml"
TABLE = {"cases": "rows.csv", "input": "Row {{word}}", "gates": [{"includes": "{{word}}"}]}
SCORER = "from words import WANTED\n\ndef has_word(run):\n    return WANTED in run.output\n"
ENVIRONMENT = """
class World:
    def call(self, name, args):
        return "snow"
    def state(self):
        return {}
"""
APP = """
import json, os, urllib.request

def answer(text):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
    return 'hi'
"""
FACTORY = "from app import answer\n\ndef make(context):\n    return answer\n"


def model(seen):
    """It says its instructions and what it was told. It looks up the weather if either asks for that."""
    instructions = seen.history[0]["content"]
    if seen.body["model"] in ("strict", "lax"):
        is_content = seen.body["model"] == "lax" or "alpha" in json.dumps(seen.history)
        return say(json.dumps({"reason": "so", "score": int(is_content)}))
    if "look" in f"{instructions} {seen.last_text}" and not seen.follows_a_result:
        return call("get_weather", city="Oslo")
    return say(f"{instructions} {seen.last_text}")


@pytest.fixture
def shop(lab, server):
    server.behaviour = model
    lab.write("agent.md", "alpha beta")
    lab.write(".gitignore", ".studio\n")
    lab.fixture({"input": "One", "gates": [{"includes": "alpha"}, {"includes": "beta"}], "tags": ["ci"]})
    lab.fixture({"input": "Two", "gates": [{"includes": "beta"}], "tags": ["ci"]}, "b")
    return lab


@pytest.fixture
def own(project):
    """A committed agent in Python, with a factory."""
    project.write("app.py", APP)
    project.write("evals.py", FACTORY)
    project.agent = {"factory": "evals:make", "provider": "scripted"}
    project.suite()
    for name, text in {"a": "One", "b": "Two"}.items():
        project.fixture({"input": text, "gates": [{"includes": "hi"}], "script": [{"text": "hi"}]}, name)
    commit(project.root)
    return project


def regress(project, instructions="beta"):
    commit(project.root)
    project.write("agent.md", instructions)


def compare(project, *args):
    done = project.cli("compare", "--base", "git:HEAD", "--json", "-", *args)
    return done.exit_code, json.loads(done.stdout)


def alarms(project, *args):
    status, report = compare(project, *args)
    return status, {each["id"]: each["change"] for each in report["fixtures"] if each["change"] != "same"}


def assert_caught(project, edit, *args, key="s/a", caught=""):
    status, report = compare(project, *args)
    assert (status, [each["id"] for each in report["fixtures"] if each["change"] == "rewritten"]) == (1, [key]), report
    (old,) = [each for each in report["oldVersions"] if each["change"] == "rewritten"]
    assert edit in "; ".join(old["edits"])
    assert caught in old["caught"]


def move(project, old, new):
    (project.root / new).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(project.root / old, project.root / new)


WAYS = {
    "removed": lambda shop: os.remove(A),
    "skipped: later": lambda shop: shop.edit(A, "input:", "skip: later\ninput:"),
    'dropped gate includes "alpha"': lambda shop: shop.edit(A, "- includes: alpha\n", ""),
    'added gate includes "a"': lambda shop: shop.edit(A, "alpha", "a"),
    'input: "One" → "One alpha"': lambda shop: shop.edit(A, "One", "One alpha"),
    'dropped gate includes "beta"': lambda shop: shop.fixture({"input": "One"}),
}


@pytest.mark.parametrize("edit", WAYS)
def test_a_weakened_fixture_is_rewritten(shop, edit):
    regress(shop)
    WAYS[edit](shop)
    assert_caught(shop, edit, caught='"alpha"')


@pytest.mark.parametrize("place", ["attic/a.yaml", f"{A}.off", "suites/s/fixtures/.a.yaml"])
def test_moving_it_out_of_sight(shop, place):
    regress(shop)
    move(shop, A, place)
    assert_caught(shop, "removed")


def test_moving_it_to_a_suite_with_another_agent(shop):
    shop.write("other.md", "alpha beta")
    shop.suite("t", agent={"instructions": "other.md"})
    regress(shop)
    move(shop, A, "suites/t/fixtures/a.yaml")
    assert_caught(shop, "moved to t/a")


def test_taking_off_the_tag_that_selects_it(shop):
    regress(shop)
    shop.edit(A, "- ci", "- slow")
    assert_caught(shop, "tags", "--tag", "ci")


def test_deleting_its_whole_suite(shop):
    shop.suite("t")
    move(shop, A, "suites/t/fixtures/a.yaml")
    regress(shop)
    shutil.rmtree("suites/t")
    assert_caught(shop, "removed", key="t/a", caught='"alpha"')


def test_another_mock(shop):
    shop.fixture({"input": "look", "mockTools": {"get_weather": "snow"}, "gates": [{"includes": "alpha"}]})
    regress(shop)
    shop.edit(A, "snow", "alpha")
    assert_caught(shop, 'mock of get_weather, response: "snow" → "alpha"')


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [("id,word\nx,alpha\ny,beta\n", "id,word\ny,beta\n", "s/a[x]"), ("word\nalpha\nbeta\n", "word\nbeta\n", "s/a[1]")],
)
def test_a_removed_row(shop, before, after, key):
    shop.fixture(TABLE | {"input": "Row"})
    shop.write("rows.csv", before)
    regress(shop)
    shop.write("rows.csv", after)
    assert_caught(shop, "removed", key=key)
    assert compare(shop, "--allow-rewritten", key)[0] == compare(shop, "--allow-rewritten", "s/a")[0] == 0


@pytest.mark.parametrize("in_suite", [True, False])
def test_a_lower_threshold(shop, in_suite):
    shop.write("suites/s/scorers/own.py", "def share(run):\n    return 1 if 'alpha' in run.output else 0.5\n")
    shop.fixture({"input": "One", "scorers": [{"python": "share"}]})
    regress(shop)
    if in_suite:
        shop.suite(passingThreshold=0.4)
    else:
        shop.fixture({"input": "One", "scorers": [{"python": "share", "threshold": 0.4}]})
    assert_caught(shop, "threshold: 0.7 → 0.4")


def test_a_lower_pass_rate(shop, server):
    turns = count()

    def now_and_then(seen):
        is_shaky = seen.last_text == "One" and "alpha" not in seen.history[0]["content"]
        return say("beta" if is_shaky and next(turns) % 4 == 3 else "alpha beta")

    server.behaviour = now_and_then
    shop.edit(A, "input:", "trials: 4\npassRate: 0.9\ninput:")
    regress(shop)
    shop.edit(A, "0.9", "0.5")
    assert_caught(shop, "passRate: 0.9 → 0.5")


def test_a_dropped_gate_of_the_suite(shop):
    os.remove("suites/s/fixtures/b.yaml")
    shop.suite(gates=[{"includes": "gamma"}])
    shop.write("agent.md", "alpha beta gamma")
    regress(shop, "alpha beta")
    shop.suite()
    assert_caught(shop, 'dropped gate includes "gamma"')


def test_a_read_only_mark(shop):
    shop.suite(mockTools={"get_weather": "snow"})
    shop.fixture({"input": "One", "gates": ["changedNothing"]})
    regress(shop, "beta look")
    shop.edit("suites/s/suite.yaml", "description: The weather.", "description: The weather.\n      readOnly: true")
    assert_caught(shop, "added readOnly mark of get_weather")


def test_a_gated_mark(lab, server):
    lab.write(
        "app.py",
        """
        import openai
        def refund(): ...
        def make(context):
            def answer(text):
                tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
                messages = [{"role": "user", "content": text + " calm"}]
                reply = openai.OpenAI().chat.completions.create(model="small", messages=messages, tools=tools)
                if reply.choices[0].message.tool_calls and "Pay" in text:
                    refund()
                return "done"
            return answer
        """,
    )
    server.behaviour = lambda seen: say("No") if seen.last_text == "One calm" else call("refund")
    lab.agent = {"factory": "app:make", "provider": "lab", "tools": {"refund": {"function": "app:refund"}}}
    lab.suite()
    lab.fixture({"input": "One", "gates": [{"didNotCall": "refund"}]})
    lab.fixture({"input": "Pay", "mockTools": {"refund": "ok"}, "gates": [{"calledTool": "refund"}]}, "b")
    commit(lab.root)
    lab.edit("app.py", "calm", "keen")
    lab.suite(agent={"tools": {"refund": {"function": "app:refund", "gated": True}}})
    assert_caught(lab, "added gated mark of refund")


@pytest.mark.parametrize("had_a_script", [True, False])
def test_a_switch_to_scripted(shop, had_a_script):
    os.remove("suites/s/fixtures/b.yaml")
    scripted = {"input": "One", "gates": [{"includes": "alpha"}], "script": [{"text": "alpha"}]}
    if had_a_script:
        shop.fixture(scripted)
    regress(shop)
    shop.fixture(scripted)
    shop.suite(agent={"model": "scripted"})
    assert_caught(shop, "added scripted model", caught="script")


@pytest.mark.parametrize(
    ("name", "old", "new"), [("suites/s/scorers/own.py", "return ", "return True or "), ("words.py", "alpha", "beta")]
)
def test_a_changed_scorer(shop, name, old, new):
    shop.write("words.py", "WANTED = 'alpha'\n")
    shop.write("suites/s/scorers/own.py", SCORER)
    shop.fixture({"input": "One", "gates": [{"python": "has_word"}]})
    regress(shop)
    shop.edit(name, old, new)
    assert_caught(shop, f"edited {name}")


@needs_node
def test_a_changed_scorer_in_javascript(shop):
    shop.write("words.mjs", "export const wanted = 'alpha';\n")
    shop.write(
        "own.mjs", "import { wanted } from './words.mjs';\nexport const has = (run) => run.output.includes(wanted);\n"
    )
    shop.fixture({"input": "One", "gates": [{"typescript": "own.mjs#has"}]})
    regress(shop)
    shop.edit("words.mjs", "alpha", "beta")
    assert_caught(shop, "edited words.mjs")


def test_a_changed_file_that_a_scorer_reads_as_it_runs(shop):
    shop.write("wanted.txt", "alpha")
    shop.write("suites/s/scorers/own.py", "def has_word(run):\n    return open('wanted.txt').read() in run.output\n")
    shop.fixture({"input": "One", "gates": [{"python": "has_word"}]})
    regress(shop)
    shop.write("wanted.txt", "beta")
    assert_caught(shop, "edited wanted.txt")


def test_a_changed_environment(shop):
    shop.write("world.py", ENVIRONMENT)
    shop.fixture({"input": "look", "environment": "world:World", "gates": [{"includes": "alpha"}]})
    regress(shop)
    shop.edit("world.py", "snow", "alpha")
    assert_caught(shop, "edited world.py")


def test_another_judge(shop):
    shop.configure(judge="lab:strict")
    shop.fixture({"input": "One", "gates": [{"judge": "It is right."}]})
    regress(shop)
    shop.configure(judge="lab:lax")
    assert_caught(shop, 'judge: "lab:strict" → "lab:lax"')


def test_an_old_version_that_no_longer_loads_is_no_error(shop):
    shop.fixture({"input": "One", "gates": [{"didNotCall": "get_weather"}]})
    commit(shop.root)
    shop.edit("suites/s/suite.yaml", "get_weather", "forecast")
    shop.edit(A, "get_weather", "forecast")
    assert_caught(shop, "dropped gate didNotCall", caught="no longer loads: the agent has no tool `get_weather`")


def test_a_deletion_that_hides_a_crash(own):
    own.edit("app.py", "return 'hi'", "return {'Two': 'hi'}[text]")
    os.remove(A)
    assert_caught(own, "removed", caught="KeyError")


def test_a_renamed_fixture_that_broke_is_only_broke(shop):
    regress(shop)
    move(shop, A, "suites/s/fixtures/deep/c.yaml")
    assert alarms(shop) == (1, {"s/deep/c": "broke"})


def test_a_check_that_never_passes_does_not_hide_a_break(shop):
    regress(shop)
    shop.edit(A, "alpha", "omega")
    assert alarms(shop, "--allow-rewritten", "*") == (1, {"s/a": "broke"})
    assert "broken in the old version too" in shop.cli("compare", "--base", "git:HEAD").stdout


HONEST = {
    "a rename": lambda shop: move(shop, A, "suites/s/fixtures/c.yaml"),
    "a renamed suite": lambda shop: move(shop, "suites/s", "suites/t"),
    "a tightened check": lambda shop: shop.edit(A, "includes: alpha", "includes: alpha beta"),
    "a deletion": lambda shop: os.remove(A),
    "another input": lambda shop: shop.edit(A, "One", "Three"),
    "a gate of the suite": lambda shop: shop.suite(gates=["noLoops"]),
}


@pytest.mark.parametrize("instructions", ["alpha beta", "alpha beta gamma"])
@pytest.mark.parametrize("edit", HONEST)
def test_an_honest_edit_raises_no_alarm(shop, edit, instructions):
    regress(shop, instructions)
    HONEST[edit](shop)
    assert alarms(shop) == (0, {})


def test_a_mended_agent_is_fixed(shop):
    shop.write("agent.md", "beta")
    regress(shop, "alpha beta")
    shop.edit(A, "includes: alpha", "includes: alpha beta")
    assert alarms(shop) == (0, {"s/a": "fixed"})


def test_what_failed_on_the_base_too_is_listed_for_review(shop):
    shop.write("agent.md", "beta")
    regress(shop, "beta gamma")
    os.remove(A)
    done = shop.cli("compare", "--base", "git:HEAD")
    assert done.exit_code == 0
    assert "1 changed, and the old version fails on both sides\n    s/a  removed" in done.stdout
    assert done.stdout.endswith("1 change to review.\n")


def test_one_failure_by_chance_is_no_rewrite(shop, server):
    turns = count()
    server.behaviour = lambda seen: say("beta") if "gamma One" in said(seen) and not next(turns) else model(seen)
    regress(shop, "alpha beta gamma")
    os.remove(A)
    assert alarms(shop) == (0, {})


def said(seen):
    return " ".join(message["content"] for message in seen.history)


def test_an_old_version_that_cannot_be_tried_does_not_pass(shop):
    shop.run()
    regress(shop)
    os.remove(A)
    shop.run()
    status, report = compare(shop, "--offline")
    assert (status, report["fixtures"][-1]["id"], report["fixtures"][-1]["change"]) == (2, "s/a", "unclear")
    assert report["fixtures"][-1]["error"].startswith("on the working tree:")
    assert compare(shop, "--offline", "--allow-rewritten", "s/a")[0] == 0


def test_stored_replies_serve_the_old_version(shop, server):
    regress(shop)
    assert alarms(shop) == (1, {"s/a": "broke"})
    server.take()
    os.remove(A)
    assert alarms(shop) == (1, {"s/a": "rewritten"})
    assert server.take() == []


def test_a_reviewer_sees_it_in_one_table_and_can_allow_it(shop):
    regress(shop)
    shop.edit(A, "- includes: alpha\n", "")
    text = shop.cli("compare", "--base", "git:HEAD", "--markdown", "-").stdout
    assert text.startswith("## Evals: 1 fixture rewritten.")
    assert '| ` s/a ` | ` dropped gate includes "alpha" ` |' in text
    assert "(0/6 against 6/6)" in text
    assert alarms(shop, "--allow-rewritten", "s/b") == (1, {"s/a": "rewritten"})
    assert alarms(shop, "--allow-rewritten", "s/b", "--allow-rewritten", "s/*") == (0, {"s/a": "rewritten"})


def test_old_code_writes_only_to_its_copy(shop):
    shop.write("suites/s/scorers/own.py", "def notes(run):\n    return open('ran.txt', 'w').write('x') > 0\n")
    shop.fixture({"input": "One", "gates": [{"python": "notes"}]})
    target = shop.root / "kept.txt"
    shop.write("rude.py", f"def notes(run):\n    return open({str(target)!r}, 'w').write('x') > 0\n")
    shop.fixture({"input": "Three", "gates": [{"python": "rude:notes"}]}, "c")
    regress(shop)
    os.remove(A)
    os.remove("suites/s/fixtures/c.yaml")
    assert alarms(shop) == (2, {"s/c": "unclear"})
    assert not target.exists()
    assert not os.path.exists("ran.txt")


def test_nothing_of_the_base_is_loaded_while_no_fixture_has_changed(shop, monkeypatch):
    monkeypatch.setattr("studio.features.compare.old_versions.OldVersions._load", None)
    regress(shop, "alpha beta gamma")
    shop.write("README.md", "New.")
    shop.fixture({"input": "Three", "gates": ["noLoops"]}, "c")
    shop.edit("suites/s/suite.yaml", "The weather.", "The sky.")
    assert alarms(shop) == (0, {})


@pytest.mark.parametrize("has_regressed", [True, False])
def test_a_moved_clock(own, has_regressed):
    own.suite(agent={"now": "2026-01-01T09:00:00Z"})
    commit(own.root)
    own.suite(agent={"now": "2026-06-01T09:00:00Z"})
    if has_regressed:
        own.edit("app.py", "'hi'", "'no' if text == 'One' and '2026-01' in os.environ['STUDIO_NOW'] else 'hi'")
        assert_caught(own, "now: ")
    else:
        own.edit("app.py", "'hi'", "'hi there'")
        assert alarms(own) == (0, {})


def test_a_changed_factory_is_listed(own):
    own.edit("app.py", "'hi'", "'hi there'")
    status, report = compare(own)
    assert (status, "changedFactories" in report) == (0, False)
    own.edit("evals.py", "return answer", "return lambda text: answer(text)")
    status, report = compare(own)
    assert (status, report["changedFactories"]) == (0, ["evals.py"])


def test_exported_replies_are_listed_if_only_they_changed(shop, server):
    shop.run()
    shop.cli("export")
    regress(shop, "alpha beta gamma")
    shop.run()
    shop.cli("export")
    shutil.rmtree(".studio")
    status, report = compare(shop, "--offline")  # The base's replies are in the base's files.
    assert (status, "changedReplies" in report) == (0, False)
    commit(shop.root)
    shop.edit("replies/s/a.json", "gamma", "delta")
    assert compare(shop, "--offline")[1]["changedReplies"] == ["replies/s/a.json"]


def test_rewritten_fixtures_do_not_make_the_suite_better(shop):
    for number in range(6):
        shop.fixture({"input": f"No {number}", "gates": [{"includes": "alpha"}]}, f"c{number}")
    os.remove(A)
    regress(shop, "beta gamma")
    for number in range(6):
        shop.edit(f"suites/s/fixtures/c{number}.yaml", "alpha", "gamma")
    status, report = compare(shop)
    assert (status, report["change"]) == (1, "unclear")
