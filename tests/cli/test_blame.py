import json
import signal

import pytest

from tests.support.blame_worlds import World
from tests.support.git import commit
from tests.support.model_server import Raw, say

FIXTURE = {"input": "Hello", "gates": [{"includes": "right"}]}
AGENT = """\
import json, urllib.request

GREETING = "Greet."
RULE = "Answer."


def make(context):
    def agent(text):
        body = {"model": "small", "messages": [{"role": "user", "content": GREETING + RULE}]}
        headers = {"content-type": "application/json", "authorization": "Bearer " + context.api_key}
        request = urllib.request.Request(context.base_url + "/chat/completions", json.dumps(body).encode(), headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

    return agent
"""


def blame(project, *args, fixture="s/a"):
    done = project.cli("blame", fixture, "--base", "git:HEAD", "--json", "-", *args)
    assert done.exit_code in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert done.exit_code == (0 if report["hunks"] else 1)
    return report, done.stderr


def fails_on(server, word):
    server.behaviour = lambda seen: say("wrong" if word in json.dumps(seen.body) else "right")


@pytest.mark.parametrize(("world", "seed"), [(World(), 0), (World(sound=0.9, broken=0.1), 1)])
def test_it_finds_one_line_among_eight_and_asking_again_is_free(lab, server, world, seed):
    ((line,),) = world.build(lab, server, seed)
    report, text = blame(lab)
    rule = f"Follow rule {line - 1}"
    assert report["hunks"] == [
        {"file": "agent.md", "line": line, "removed": [f"{rule} as ever."], "added": [f"{rule} anew."]}
    ]
    assert f"agent.md:{line}" in text and "Reverting it is enough" in text
    assert report["modelCalls"]["live"] == len(server.take()) <= 40
    again, _ = blame(lab, "--offline", fixture="suites/s/fixtures/a.yaml")
    assert (again["hunks"], again["modelCalls"]["live"]) == (report["hunks"], 0)


def test_two_lines_that_break_it_only_together(lab, server):
    (lines,) = World(4, "together").build(lab, server, 0)
    assert {hunk["line"] for hunk in blame(lab)[0]["hunks"]} == lines


def test_a_row_of_a_table_on_a_variant(lab, server):
    lab.suite(variants={"mini": {"model": "lab:mini"}})
    ((line,),) = World(2).build(lab, server, 0)
    lab.fixture(FIXTURE | {"cases": [{"id": "x", "city": "Oslo"}, {"id": "y", "city": "Rome"}], "input": "{{city}}"})
    assert "such as `s/a[x]`" in lab.cli("blame", "s/a", "--base", "git:HEAD").stderr
    report, _ = blame(lab, "--variant", "mini", fixture="s/a[y]")
    assert (report["id"], report["hunks"][0]["line"]) == ("s/a[y]@mini", line)
    assert {(seen.body["model"], seen.last_text) for seen in server.requests} == {("mini", "Rome")}


def test_a_fixture_that_is_not_broken_names_no_line(lab, server):
    World(kind="none").build(lab, server, 0)
    report, text = blame(lab)
    assert report["hunks"] == [] and "is not reliably broken" in text


def test_line_ends_and_a_bom_are_no_changes_and_a_deletion_is_one(lab, server):
    server.behaviour = lambda seen: say("right" if "Needed" in json.dumps(seen.body) else "wrong")
    lab.fixture(FIXTURE)
    lab.write("agent.md", "One\nTwo\nNeeded\nThree\n")
    commit(lab.root)
    lab.write("agent.md", b"\xef\xbb\xbfOne\r\nTwo\r\nNeeded\r\nThree")
    assert blame(lab)[0]["outcome"] == "noChanges"
    lab.write("agent.md", b"\xef\xbb\xbfNew\r\nNewer\r\nOne\r\nTwo\r\nThree")
    report, _ = blame(lab)
    assert report["changes"] == 3
    assert report["hunks"] == [{"file": "agent.md", "line": 5, "removed": ["Needed"], "added": []}]


@pytest.mark.parametrize("guilty", ["large", "temperature"])
def test_the_model_or_an_option_in_the_suite(lab, server, guilty):
    fails_on(server, guilty)
    lab.fixture(FIXTURE)
    commit(lab.root)
    lab.edit("suites/s/suite.yaml", "lab:small", "lab:large")
    lab.edit("suites/s/suite.yaml", "The weather.", "Useless.")
    options = "  defaultOptions:\n    temperature: 1\n"
    lab.edit("suites/s/suite.yaml", "  memory", options + "  memory")
    report, _ = blame(lab)
    assert guilty in report["hunks"][-1]["added"][0] and report["revertIsEnough"]
    assert len(report["hunks"]) == (2 if guilty == "temperature" else 1)  # The option needs the line above it.


def test_lines_of_an_own_agent_that_only_run_together_are_not_blamed(lab, server):
    fails_on(server, "Refuse")
    lab.write("bot.py", AGENT)
    lab.write("suites/s/suite.yaml", {"agent": {"factory": "bot:make", "provider": "lab"}})
    lab.fixture(FIXTURE)
    commit(lab.root)
    lab.edit("bot.py", "GREETING", "WELCOME")
    lab.edit("bot.py", "Answer.", "Refuse.")
    assert [(hunk["file"], hunk["line"]) for hunk in blame(lab)[0]["hunks"]] == [("bot.py", 4)]


def test_a_limit_or_ctrl_c_stops_it_and_no_reply_is_lost(lab, server):
    World().build(lab, server, 0)
    done = lab.cli("blame", "s/a", "--base", "git:HEAD", "--max-calls", 7)
    assert done.exit_code == 2 and "--max-calls 7 is used up" in done.stderr
    assert len(server.take()) == 7
    lab.configure(providers={"lab": {"baseUrl": server.url, "api": "chat"}})
    server.hold()
    with lab.spawn("blame", "s/a", "--base", "git:HEAD") as process:
        server.wait_for(1)
        process.send_signal(signal.SIGINT)
        assert "Waiting for" in process.stderr.readline()
        server.released.set()
        assert process.wait(20) == 130
    interrupted = len(server.take())
    report, _ = blame(lab)
    assert 7 + interrupted + report["modelCalls"]["live"] == report["conversations"]


def test_bad_input_and_a_side_in_error_exit_2(lab, server):
    World().build(lab, server, 0)
    lab.fixture(FIXTURE, "b")
    for fixture, base, message in [
        ("s/aa", "git:HEAD", "no fixture's path or id"),
        ("suites", "git:HEAD", "holds 2 fixtures"),
        ("s/a", "HEAD", "should be a git revision"),
        ("s/a", "git:nowhere", "no revision"),
    ]:
        done = lab.cli("blame", fixture, "--base", base)
        assert done.exit_code == 2 and message in done.stderr
    assert not server.requests
    server.behaviour = lambda seen: Raw(400, {"error": {"message": "Unwell."}})
    done = lab.cli("blame", "s/a", "--base", "git:HEAD")
    assert done.exit_code == 2 and "nothing can be blamed" in done.stderr and "Unwell" in done.stderr
