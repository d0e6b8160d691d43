"""`studio run`, `studio diff` and the Markdown report group fixtures alike."""

import json

import pytest

CALL = {"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}
WAYS_TO_EXPECT_A_CALL = [
    {"calledTool": "get_weather"},
    {"toolOrder": ["get_weather"]},
    {"trajectory": ["get_weather"]},
    {"calledTool": {"name": "get_weather", "mustIncludeParams": {"city": "Oslo"}}},
]


def write(project, name, gate, script):
    project.fixture({"input": "Hi", "mockTools": {"get_weather": "sun"}, "gates": [gate], "script": script}, name)


@pytest.fixture
def broken(project):
    """Four fixtures break for one reason, through different checks, and a fifth for another."""
    for script, text in (([CALL], "sun"), ([], "```\n@team <b>")):
        for number, gate in enumerate(WAYS_TO_EXPECT_A_CALL):
            write(project, f"call{number}", gate, [*script, {"text": text}])
        write(project, "text", {"includes": "sun"}, [{"text": text}])
        if script:
            project.cli("run", "--json", "before.json")
            project.cli("history", "--pin", "latest")
    return project


def test_the_run_tells_each_cause_once_against_the_pinned_baseline(broken):
    printed = broken.cli("run").stdout
    assert "4 broke against the baseline (as pinned): get_weather is not called" in printed
    assert "1 broke against the baseline (as pinned): the answer lacks the expected text" in printed
    assert "✗ s/call3  turn 1 left out get_weather" in printed


def test_the_diff_groups_stored_runs_and_reports_alike(broken):
    broken.cli("run", "--json", "after.json")
    stored = broken.cli("diff").stdout.splitlines()[1:]
    assert stored == broken.cli("diff", "before.json", "after.json").stdout.splitlines()[1:]
    assert (stored[1], stored[6]) == (
        "4 broke: get_weather is not called",
        "1 broke: the answer lacks the expected text",
    )


def test_a_report_without_causes_is_grouped_by_its_checks(broken):
    report = broken.run()
    for fixture in report["fixtures"]:
        del fixture["cause"]
    broken.write("after.json", json.dumps(report))
    assert "2 broke: calledTool get_weather fails" in broken.cli("diff", "before.json", "after.json").stdout


def test_the_markdown_shows_a_turn_for_each_cause_and_keeps_it_text(broken):
    report = broken.cli("run", "--markdown", "-").stdout
    assert "In the baseline (as pinned), 5 of 5 passed." in report
    assert "### ✗ 4 broke: ` get_weather is not called `" in report
    assert report.count("````text\nuser    Hi\nagent   ``` @team <b>\n````") == 2
    assert "```sh\nstudio run suites/s/fixtures/call0.yaml\n```" in report
