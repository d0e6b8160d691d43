"""The cause of a break is what has changed since the baseline."""

import pytest

from tests.support.model_server import say, weather

FIXTURE = """\
input: What is the weather in Oslo?
mockTools: {get_weather: {patterns: [{when: {city: Rome}, response: 30}], default: 22}}
gates: [{includes: "22"}]
"""


@pytest.mark.parametrize("has_default_changed", [False, True])
def test_a_default_that_answered_before_is_no_cause_and_an_edit_to_it_is_named(lab, server, has_default_changed):
    lab.fixture(FIXTURE)
    server.behaviour = lambda seen: say("22 C") if seen.follows_a_result else weather(seen)
    lab.run()
    lab.cli("history", "--pin", "latest")
    server.behaviour = lambda seen: say("72 F") if seen.follows_a_result else weather(seen)
    lab.write("agent.md", "Use Fahrenheit.")
    if has_default_changed:
        lab.fixture(FIXTURE.replace("default: 22", "default: 72"))
    for command in ("run", "diff"):
        output = lab.cli(command).output
        assert "1 broke" in output
        assert "`default`" not in output
    assert ("The fixture is as it was" in lab.cli("run").output) != has_default_changed


def test_an_edited_mock_of_the_suite_is_not_taken_for_an_edit_of_the_agent(lab):
    lab.suite(mockTools={"get_weather": "sun"})
    lab.fixture({"input": "Weather in Oslo?", "gates": [{"includes": "sun"}]})
    lab.run()
    lab.suite(mockTools={"get_weather": "fog"})
    output = lab.cli("run").output
    assert ("Edited since the baseline" in output, "fog" in output) == (True, True)


def test_diff_passes_over_a_check_that_failed_before(project):
    fixture = "input: Hi\ngates: [{includes: absent}, {excludes: rude}]\nscript: [{text: SAID}]"
    for said in ("kind", "rude"):
        project.fixture(fixture.replace("SAID", said))
        project.run()
    assert "the answer holds banned text" in project.cli("diff").output


def test_an_agent_that_crashes_on_a_mocked_error_is_told_how_to_name_its_class(project):
    project.write("app.py", "def ship():\n    pass\n\n\ndef make(context):\n    return lambda text: ship()\n")
    project.agent = {"factory": "app:make", "provider": "scripted", "tools": {"ship": {"function": "app:ship"}}}
    project.suite()
    project.fixture({"input": "Go", "mockTools": {"ship": {"$error": "down"}}, "script": [{"text": "Hi"}]})
    assert "did not handle its tool's error" in project.cli("run").output
