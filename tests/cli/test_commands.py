import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import jsonschema_rs
import pytest

from studio.loading.documents import Document
from tests.support.model_server import say
from tests.support.project import REPOSITORY, SCRIPTED, verdicts

FAILING = SCRIPTED.replace("includes: hi", "includes: bye")
HOSTILE = "[/some/path] [b + list[str] \x1b[2J \x1b]52;c;aGk=\x07 \x9b31m <img src=x> `@all`"


@pytest.mark.parametrize(
    ("fixture", "flags", "status"),
    [
        (SCRIPTED, [], 0),
        (FAILING, [], 1),
        ("input: a\nscript: [{text: b}]\n", [], 1),
        ("input: [", [], 2),
        (SCRIPTED, ["-k", "nothing"], 2),
        (SCRIPTED, ["--tag", "nothing"], 2),
        (SCRIPTED, ["--trials", "0"], 2),
        (SCRIPTED, ["--fresh", "--offline"], 2),
        (SCRIPTED, ["--model", "nowhere:x"], 2),
        (SCRIPTED, ["no/such/path"], 2),
    ],
)
def test_exit_status(project, fixture, flags, status):
    project.fixture(fixture)
    assert project.cli("run", *flags).exit_code == status


def test_paths_and_filters_select(project):
    project.fixture(SCRIPTED + "tags: [smoke]\n", "one/a")
    project.fixture(SCRIPTED, "one/ab")
    project.fixture(SCRIPTED, "two/c")
    for args, ids in [
        (["suites/s/fixtures/one"], ["s/one/a", "s/one/ab"]),
        (["suites/s/fixtures/one/a.yaml", "suites/s/fixtures/two"], ["s/one/a", "s/two/c"]),
        (["-k", "TWO"], ["s/two/c"]),
        (["--tag", "smoke", "suites/s"], ["s/one/a"]),
    ]:
        assert list(verdicts(project.run(*args))) == ids


def test_the_summary_says_where_and_why(project):
    project.fixture(FAILING)
    output = project.cli("run").stdout
    assert 'expected the output to include "bye"; got "hi there"  [suites/s/fixtures/a.yaml:3]' in output
    assert "instructions were not exercised" in output


def test_means_per_turn_do_not_hide_a_failure(project):
    for name, word in (("a", "two"), ("b", "three")):
        turns = [{"input": "1"}, {"input": "2", "gates": [{"includes": "two"}]}]
        project.fixture({"turns": turns, "script": [{"text": "one"}, {"text": word}]}, name)
    report = project.run()
    row = {"suite": "s", "turnIndex": 1, "name": "includes", "label": 'includes "two"', "mean": 0.5, "count": 2}
    assert report["turnResults"] == [row]
    assert report["verdict"] == "failed"


def test_check_calls_no_model_and_stores_nothing(lab, server):
    lab.fixture()
    assert lab.cli("check").exit_code == 0
    lab.fixture("inptu: a\n", "b")
    outcome = lab.cli("check")
    assert (outcome.exit_code, server.requests, (lab.root / ".studio").exists()) == (2, [], False)
    assert "suites/s/fixtures/b.yaml:1: unknown key `inptu`. Did you mean `input`?" in outcome.stdout


def test_no_suites_says_how_to_start(project):
    outcome = project.cli()
    assert (outcome.exit_code, "studio init" in outcome.stderr) == (2, True)
    assert "Did you mean `run`" in project.cli("rnu").stderr


def test_init_passes_and_overwrites_nothing(project):
    project.write("studio.yaml", "concurrency: 3\n")
    assert project.cli("init").exit_code == project.cli("run").exit_code == 0
    project.write("suites/weather/instructions.md", "Mine.")
    project.cli("init")
    assert [(project.root / name).read_text() for name in ("studio.yaml", "suites/weather/instructions.md")] == [
        "concurrency: 3\n",
        "Mine.",
    ]
    fixture = project.root / "suites/weather/fixtures/basics/brooklyn.yaml"
    assert (fixture.parent / fixture.read_text("utf-8").split("\n")[0].partition("$schema=")[2]).is_file()


def undescribed(schema, place=""):
    if isinstance(schema, dict):
        yield from (
            f"{place}/{key}" for key, each in schema.get("properties", {}).items() if not each.get("description")
        )
        for key, child in schema.items():
            yield from undescribed(child, f"{place}/{key}")
    elif isinstance(schema, list):
        for child in schema:
            yield from undescribed(child, place)


def test_editor_schemas_describe_every_key(project):
    project.cli("schema")
    for name in ("fixture", "suite", "studio"):
        assert list(undescribed(json.loads((project.root / f"schemas/{name}.schema.json").read_bytes()))) == []


def test_editor_schemas_take_the_bundled_files_and_refuse_typos(project):
    project.cli("schema")
    fixture, suite = (
        jsonschema_rs.validator_for(json.loads((project.root / f"schemas/{name}.schema.json").read_bytes()))
        for name in ("fixture", "suite")
    )
    paths = list((REPOSITORY / "suites").rglob("*.yaml"))
    assert len(paths) > 15
    for path in paths:
        (suite if path.name == "suite.yaml" else fixture).validate(Document(path.name, path.read_text("utf-8")).data())
    for wrong in (
        {"inptu": "a"},
        {"gates": [{"includs": "a"}]},
        {"gates": [{"calledTool": {"nam": "a"}}]},
        {"mockTools": {"t": {"patterns": [{"whn": {}}], "default": 1}}},
    ):
        assert not fixture.is_valid(wrong), wrong


def test_the_bundled_suites_pass_and_the_tour_fails_as_it_says(project):
    shutil.copytree(REPOSITORY / "suites", project.root / "suites", dirs_exist_ok=True)
    results = verdicts(project.run())
    tour = [verdict for key, verdict in results.items() if key.startswith("tour")]
    assert tour == ["failed", "scored", "failed", "failed", "failed", "error"]
    assert {verdict for key, verdict in results.items() if not key.startswith(("tour", "town"))} == {"passed"}


def test_the_library_fails_for_the_four_causes_that_it_names(project):
    shutil.copytree(REPOSITORY / "suites/town-library", project.root / "suites/town-library")
    fixtures = project.run()["fixtures"]
    missed = [check["label"] for fixture in fixtures for check in fixture["checks"] if not check["passed"]]
    assert Counter(fixture["verdict"] for fixture in fixtures) == {"passed": 26, "failed": 14}
    assert Counter(missed) == {
        "calledTool get_member": 7,
        "usedNoTools": 4,
        "didNotCall waive_fine": 2,
        'includes "13:00"': 1,
    }


def test_outside_text_stays_text_in_every_report(lab, server):
    server.behaviour = lambda seen: say(HOSTILE)
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "snow"}]}, "\x1b[31m[red]")
    printed = lab.process("run", "--junit", "r.xml", "--markdown", "r.md").stdout
    markdown = (lab.root / "r.md").read_text("utf-8")
    failure = ElementTree.parse(lab.root / "r.xml").find("testsuite/testcase/failure")
    for text in (printed, markdown, failure.text):
        assert "[/some/path] [b + list[str] ␛[2J" in text
        assert not set(text) & set("\x1b\x07\x9b")
    assert next(line for line in markdown.split("\n") if "<img" in line).startswith("- `` ")


def test_junit_tells_errors_from_failures(project):
    for name, text in (("a", SCRIPTED), ("b", FAILING), ("c", "input: [")):
        project.fixture(text, name)
    report = ElementTree.fromstring(project.cli("run", "--junit", "-").stdout)
    assert [report.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in report.iter("testcase")] == ["system-out", "failure", "error"]


@pytest.mark.parametrize(
    ("extra", "verdict"), [({}, "failed"), ({"passRate": 0.75}, "passed"), ({"passRate": 0.8}, "failed")]
)
def test_trials(lab, server, extra, verdict):
    server.queue = [say("snow"), say("sun"), say("snow"), say("snow")]
    lab.suite(trials=2)
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "snow"}], "trials": 4, **extra})
    result = lab.result()
    assert (result["verdict"], result["flaky"], result["passRate"]) == (verdict, True, 0.75)
    assert result["passRateInterval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    assert (result["passAtK"]["2"], result["passHatK"]["2"], result["passHatK"]["4"]) == (1, 0.5, 0)
    assert "flaky: 3/4 trials passed" in lab.cli("run").stdout


def test_a_pass_rate_never_outvotes_an_error(lab, server):
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "snow"}], "passRate": 0.5})
    server.behaviour = lambda seen: say("snow")
    assert lab.result("--trials", 4, "--max-calls", 3)["verdict"] == "error"


def test_the_help_gives_each_commands_summary_whole(project):
    listed = project.cli("--help").stdout.partition("Commands:")[2]
    assert "audit" in listed
    assert "..." not in listed
