"""`studio audit`, from the command line."""

import json
import shutil

import pytest
import yaml

from tests.support.model_server import say
from tests.support.project import ANSWER, CITY, REPOSITORY

REFUND = {
    "type": "object",
    "required": ["order", "speed"],
    "properties": {"order": {"type": "string"}, "speed": {"enum": ["slow", "fast"]}, "note": {"type": "string"}},
}
TOOLS = {
    "get_weather": {"inputSchema": CITY, "readOnly": True},
    "think": {"readOnly": True},
    "refund": {"inputSchema": REFUND},
}
LOOK_UP = {"name": "get_weather", "args": {"city": "Oslo"}}
PAY = {"name": "refund", "args": {"order": "A-7", "speed": "slow", "note": "storm"}}
LOOSE = {
    "input": "Refund order A-7 if it is cold in Oslo.",
    "mockTools": {"get_weather": {"tempC": 4}, "think": "", "refund": "sent"},
    "script": [
        {"toolCalls": [LOOK_UP, {"name": "think", "args": {"about": "cold"}}]},
        {"toolCalls": [PAY]},
        {"text": "It is 4 degrees, so the money is yours within 3 days."},
    ],
    "gates": ["noLoops"],
}
TIGHT_GATES = [
    {"calledTool": {"name": "get_weather", "mustIncludeParams": {"city": "Oslo"}}},
    {"calledTool": {"name": "refund", "atMost": 1, "mustIncludeParams": {"order": "A-7", "speed": "slow"}}},
    {"includes": "4 degrees"},
]


@pytest.fixture
def shop(project):
    project.agent["tools"] = TOOLS
    project.suite()
    return project


def audit(project, *args, status=0):
    outcome = project.cli("audit", "--json", "-", *args)
    assert outcome.exit_code == status, outcome.output
    return json.loads(outcome.stdout)


def survivors(project):
    (fixture,) = audit(project)["fixtures"]
    return [(each["kind"], each["turnIndex"]) for each in fixture["survivors"]]


def test_a_loose_fixture_lets_all_through_and_the_worst_comes_first(shop):
    shop.fixture(LOOSE)
    report = audit(shop)
    (fixture,) = report["fixtures"]
    assert [(each["kind"], each["message"]) for each in fixture["survivors"]] == [
        ("noCalls", "the agent gives the same answer without calling get_weather, refund"),
        ("droppedCall", 'the agent leaves out refund {"order": "A-7", "speed": "slow", "note": "storm"}'),
        ("wrongArgument", 'refund gets order "A-8" in place of "A-7"'),
        ("wrongArgument", 'refund gets speed "fast" in place of "slow"'),
        ("extraCall", 'the agent calls refund once more, with {"order": "A-8", "speed": "slow", "note": "storm"}'),
        ("emptyAnswer", 'the agent says only "OK." in place of "It is 4 degrees, so the money is yours within 3 d…"'),
        ("wrongNumber", "the answer says 5 in place of 4"),
        ("droppedCall", 'the agent leaves out get_weather {"city": "Oslo"}'),
        ("wrongArgument", 'get_weather gets city "another city" in place of "Oslo"'),
    ]
    assert (report["mutants"], report["caught"], fixture["hollow"]) == (9, 0, True)
    assert "An agent could pass by doing nothing: s/a" in shop.cli("audit").stdout


def test_it_leads_with_its_total_and_gives_gates_that_catch_the_survivors(shop):
    for name in "ab":
        shop.fixture(LOOSE, name)
    total, *lines = shop.cli("audit").stdout.splitlines()
    assert total.startswith("2 fixtures audited · 0 of 18 corruptions caught")
    gates = [yaml.safe_load(line.split("`")[1])[0] for line in lines if line.startswith("Add")]
    assert lines.count("    suites/s/fixtures/a.yaml, suites/s/fixtures/b.yaml") == len(gates)
    shop.fixture(LOOSE | {"gates": gates})
    assert shop.cli("audit", "-k", "s/a").stdout.startswith("1 fixture audited · 9 of 9 corruptions caught")


def test_a_tight_fixture_catches_all_and_comes_last(shop):
    shop.fixture(LOOSE | {"gates": TIGHT_GATES}, "a")
    shop.fixture(LOOSE | {"gates": TIGHT_GATES[1:]}, "b")
    shop.fixture(LOOSE | {"gates": TIGHT_GATES[::2]}, "c")
    report = audit(shop)
    assert [(each["id"], len(each["survivors"])) for each in report["fixtures"]] == [("s/c", 4), ("s/b", 2), ("s/a", 0)]
    assert (report["mutants"], report["caught"]) == (27, 21)
    assert [each["id"] for each in audit(shop, "-k", "s/a")["fixtures"]] == ["s/a"]


def test_each_turn_is_corrupted_on_its_own(project):
    project.suite(agent={"tools": {"get_weather": TOOLS["get_weather"]}})
    turn = [{"toolCalls": [LOOK_UP]}, {"text": "It is 4 degrees."}]
    turns = [{"input": "Oslo?", "gates": TIGHT_GATES[::2]}, {"input": "And now?"}]
    project.fixture({"turns": turns, "mockTools": {"get_weather": "4"}, "script": turn + turn})
    assert survivors(project) == [("noCalls", 1), ("emptyAnswer", 1), ("wrongNumber", 1), ("wrongArgument", 1)]


def test_a_look_up_that_a_later_turn_relies_on_is_missed(project):
    project.suite(agent={"tools": {"get_weather": TOOLS["get_weather"]}})
    turns = [{"input": "Hello"}, {"input": "Oslo?", "gates": [{"madeCalls": [LOOK_UP]}]}]
    script = [{"toolCalls": [LOOK_UP]}, {"text": "OK"}, {"text": "Cold."}]
    project.fixture({"turns": turns, "mockTools": {"get_weather": "cold"}, "script": script})
    assert survivors(project) == [("emptyAnswer", 1)]


def test_thresholds_count(shop):
    like = {"similarity": LOOSE["script"][-1]["text"]}
    shop.fixture(LOOSE | {"gates": TIGHT_GATES[:2], "scorers": [like | {"threshold": 0.8}]})
    assert survivors(shop) == [("wrongNumber", 0)]
    shop.fixture(LOOSE | {"gates": TIGHT_GATES[:2], "scorers": [like | {"threshold": 1}]})
    assert survivors(shop) == []


def test_a_wrong_argument_gets_what_the_mock_would_answer(shop):
    patterns = [{"when": {"city": "Oslo"}, "response": {"tempC": 4}}]
    mocks = LOOSE["mockTools"] | {"get_weather": {"patterns": patterns, "default": {"error": "unknown"}}}
    shop.fixture(LOOSE | {"mockTools": mocks, "gates": ["noToolErrors", *TIGHT_GATES[1:]]})
    assert survivors(shop) == [("droppedCall", 0)]


def test_the_output_schema_catches_an_empty_answer(project):
    project.suite(agent={"structuredOutput": ANSWER, "tools": None})
    project.fixture({"input": "Say 7", "gates": ["noLoops"], "script": [{"text": '{"answer": "7"}'}]})
    assert survivors(project) == [("wrongNumber", 0)]


def test_a_python_scorer_is_run_on_each_mutant(shop):
    code = "def first(run):\n    return run.tool_calls[0].args == {'city': 'Oslo'} and '4' in run.output\n"
    shop.write("suites/s/scorers/mine.py", code)
    shop.fixture(LOOSE | {"gates": [TIGHT_GATES[1], {"python": "first"}]})
    assert survivors(shop) == []


def test_it_calls_no_model_and_keeps_no_history(lab, server):
    lab.fixture()
    report = audit(lab, status=2)
    assert "Run it first" in report["errors"][0]["message"]
    assert server.take() == []
    lab.run()
    server.take()
    history = lab.cli("history").stdout
    assert ("noCalls", 1) in survivors(lab)
    assert (server.take(), lab.cli("history").stdout) == ([], history)


@pytest.mark.parametrize("has_run", [False, True])
def test_a_judge_is_never_asked(lab, server, has_run):
    lab.configure(judge="lab:judge")
    lab.suite(agent={"model": "scripted", "tools": TOOLS})
    lab.fixture(LOOSE | {"gates": [{"judge": "It is right."}]})
    server.behaviour = lambda seen: say('{"reason": "It is fine.", "score": 1}')
    if has_run:
        assert lab.result()["verdict"] == "passed"
        server.take()
    (fixture,) = audit(lab)["fixtures"]
    assert (fixture["judgeOnly"], fixture["hollow"]) == (True, False)
    assert {(each["matters"], each["message"].rpartition("; ")[2]) for each in fixture["survivors"]} == {
        (False, "only a judge could notice")
    }
    assert "Only a judge could defend these" in lab.cli("audit").stdout
    assert server.take() == []


def test_it_counts_what_it_left_out_and_lists_what_no_fixture_tries(shop):
    patterns = [{"when": {"city": "Oslo"}, "error": "down"}, {"when": {"city": "Rome"}, "response": "sun"}]
    shop.suite(
        agent={"tools": TOOLS | {"cancel": {}}}, mockTools={"get_weather": {"patterns": patterns, "default": "rain"}}
    )
    shop.fixture(LOOSE | {"gates": [{"includes": "never"}], "mockTools": {"think": "", "refund": "sent"}}, "fails")
    shop.fixture(LOOSE | {"skip": "later"}, "waits")
    report = audit(shop)
    assert report["fixtures"] == []
    assert report["notAudited"] == [{"id": "s/fails", "reason": "failed"}, {"id": "s/waits", "reason": "skipped"}]
    assert report["suites"]["s"] == {
        "uncalledTools": ["cancel"],
        "unusedPatterns": [
            {"file": "suites/s/suite.yaml", "tool": "get_weather", "label": "#2", "when": 'city equals "Rome"'}
        ],
        "untriedFailures": ["refund", "think"],
    }


def test_the_bundled_suites_have_no_survivor(project):
    shutil.rmtree(project.root / "suites")
    shutil.copytree(REPOSITORY / "suites", project.root / "suites", ignore=shutil.ignore_patterns("tour-of-failures"))
    report = audit(project)
    assert [each for each in report["fixtures"] if each["survivors"] or each["hollow"]] == []
    assert (len(report["fixtures"]), len(report["notAudited"])) == (43, 14)
