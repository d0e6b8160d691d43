import json
import signal
import time

import pytest

from studio.agents.gateway.incoming import with_instructions
from studio.domain.values import decode, encode
from studio.wire.registry import WIRES
from tests.support.line_worlds import LineWorld, rule
from tests.support.model_server import Raw, say

AGENT = """
import json, os, urllib.request

PROMPT = (
    "# Rules\\n"
    "Rule 000 must be followed.\\n"
    'Rule 001 must '
    "be followed.\\n"
    f"Today the shop is run by {os.environ.get('OWNER', 'nobody in particular')}.\\n"
) + open("more.txt").read() + "dne ehT"[::-1]

def respond(text):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    body = json.dumps({"model": "small", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def make(context):
    return respond
"""


def audit(project, *args, status=0):
    result = project.cli("audit", "--instructions", "--json", "-", *args)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def marks(report):
    return [line["tested"] for line in report["lines"]]


def small(project, server, needs, lines=6):
    world = LineWorld(lines=lines, fixtures=len(needs), mattering=1, noise=0)
    world.needs = dict(enumerate(needs))
    world.build(project, server)
    return world


def test_it_finds_the_tested_lines_through_noise_and_a_second_audit_is_free(project, server):
    world = LineWorld(seed=1)
    world.build(project, server)
    before = (project.root / "agent.md").read_bytes()
    report = audit(project)
    assert world.misjudged(report) == []
    assert report["modelCalls"]["live"] == len(server.take()) <= 240
    assert report["lines"][0] | {"tested": 0, "fixtures": 0} == {
        "file": "agent.md",
        "line": 3,
        "text": rule(0),
        "tested": 0,
        "fixtures": 0,
        "backedUp": False,
    }
    for number, line in enumerate(report["lines"]):
        assert all({number} in world.needs[int(key[-3:])] for key in line["fixtures"])
    assert audit(project)["lines"] == report["lines"]
    assert server.take() == []
    assert (project.root / "agent.md").read_bytes() == before


def test_lines_that_work_together_or_back_each_other_up(project, server):
    small(project, server, [[{0}, {1}], [{2, 3}], [{0}], []])
    report = audit(project)
    assert [line["fixtures"] for line in report["lines"][:2]] == [["s/q000", "s/q002"], ["s/q000"]]
    assert sorted((line["tested"], line["backedUp"]) for line in report["lines"][2:4]) == [(False, False), (True, True)]
    assert marks(report)[4:] == [False, False]
    assert report["allFixturesNamed"]
    output = project.cli("audit", "--instructions").output
    assert "3 of 6 lines tested, 3 untested" in output
    assert f"agent.md:8  {rule(5)}" in output


def test_it_says_the_cost_first_obeys_max_calls_and_calls_no_line_untested_without_evidence(project, server):
    small(project, server, [[{0}], [{5}]])
    project.configure(prices={"lab:small": {"input": 10, "output": 0}})
    project.run()
    server.take()
    result = project.cli("audit", "--instructions", "--max-calls", "3", "--json", "-")
    assert "34 further conversations. Going by the last run, that is about 34 calls and $0.34" in result.stderr
    assert (result.exit_code, len(server.take())) == (2, 3)
    assert marks(json.loads(result.stdout))[::5] == [None, None]
    assert marks(audit(project, "--offline", status=2))[::5] == [None, None]
    assert server.take() == []
    assert marks(audit(project)) == [True, False, False, False, False, True]


def test_after_ctrl_c_it_pays_for_nothing_twice(project, server):
    world = small(project, server, [[{0}], [{5}], [{3}]])
    server.hold(lambda seen: len(server.requests) > 12)
    process = project.spawn("audit", "--instructions")
    while len(server.requests) <= 12:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    server.released.set()
    assert "goes on from them" in process.communicate()[1]
    resumed = audit(project)
    assert len(server.requests) == resumed["conversations"]
    world.asked.clear()
    assert audit(project, "--fresh")["modelCalls"]["live"] == resumed["conversations"]
    assert marks(resumed) == [True, False, False, True, False, True]


def test_a_provider_that_fails_is_no_evidence(project, server):
    world = small(project, server, [[]])
    server.behaviour = lambda seen: world.answer(seen) if rule(0) in str(seen.body) else Raw(400, {"error": "no"})
    assert set(marks(audit(project, status=2))) == {None}


def test_fixtures_that_fail_or_follow_a_script_test_nothing(project, server):
    small(project, server, [[{0}]])
    server.behaviour = lambda seen: say("wrong")
    report = audit(project)
    assert (set(marks(report)), report["notAudited"][0]["reason"]) == ({None}, "it does not pass with all the lines")
    project.fixture({"input": "Q0", "gates": [{"equals": "right"}], "script": [{"text": "right"}]}, "q000")
    report = audit(project, "--model", "scripted")
    assert set(marks(report)) == {None}
    assert "script" in report["notAudited"][0]["reason"]


def test_a_file_that_two_suites_share_is_judged_by_both_with_its_variables_filled(project, server):
    small(project, server, [[{0}], [{2}]], lines=3)
    project.edit("agent.md", "Rule 002", "Rule {{number}}")
    (project.root / "suites/s/fixtures/q001.yaml").unlink()
    project.suite("t")
    project.fixture({"input": "Q1", "variables": {"number": "002"}, "gates": [{"equals": "right"}]}, suite="t")
    assert [line["fixtures"] for line in audit(project)["lines"]] == [["s/q000"], [], ["t/a"]]


def own_agent(project, server, **agent):
    small(project, server, [[{1}], [{2}]])
    project.write("shop.py", AGENT)
    project.write("more.txt", f"\n{rule(2)}\n")
    project.write("suites/s/suite.yaml", {"agent": {"factory": "shop:make", "provider": "lab", **agent}})


def test_an_agents_own_prompt_loses_its_lines_in_the_gateway_and_each_is_traced_to_its_source(project, server):
    own_agent(project, server)
    found = [(line["file"], line["line"], line["tested"]) for line in audit(project)["lines"]]
    assert found == [
        ("shop.py", 6, False),
        ("shop.py", 7, True),
        ("shop.py", 9, False),
        ("more.txt", 2, True),
        (None, None, False),
    ]


def test_a_line_that_differs_in_each_run_is_not_called_untested(project, server):
    own_agent(project, server)
    project.edit("shop.py", '"content": PROMPT}', '"content": PROMPT + f"\\nIt is {os.urandom(8).hex()} now."}')
    assert {line["tested"] for line in audit(project)["lines"] if "It is" in line["text"]} == {None}


def test_an_agent_that_does_not_start_is_an_error_with_its_cause(project, server):
    own_agent(project, server)
    project.edit("shop.py", "import json,", "import absent, json,")
    assert "shop.py:2: cannot import `absent`" in audit(project, status=2)["errors"][0]["message"]


def test_a_real_tool_never_runs_under_weakened_instructions(project, server):
    own_agent(project, server, passthrough=["refund"])
    project.run()
    server.take()
    assert "`refund` would run for real" in audit(project)["notAudited"][0]["reason"]
    assert server.take() == []


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"messages": [{"role": "developer", "content": [{"type": "text", "text": "rule"}]}]}),
        ("responses", {"instructions": "rule", "input": "said"}),
        ("responses", {"input": [{"role": "system", "content": "rule"}, {"role": "user", "content": "said"}]}),
        ("messages", {"system": [{"type": "text", "text": "rule"}], "messages": [{"role": "user", "content": "said"}]}),
        (
            "gemini",
            {"systemInstruction": {"role": "user", "parts": [{"text": "rule"}]}, "contents": [{"text": "said"}]},
        ),
    ],
)
def test_only_system_texts_are_rewritten_in_each_api(api, body):
    rewritten = with_instructions(encode(body), WIRES[api], str.upper)
    assert decode(rewritten) == decode(encode(body).replace(b"rule", b"RULE"))
