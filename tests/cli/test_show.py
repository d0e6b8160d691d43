"""`studio show`."""

import json

from tests.support.project import SCRIPTED, TWO_TURNS

TABLE = "cases: [{id: a, w: hi}, {id: b, w: no}, {id: c, w: no}]\n" + SCRIPTED.replace("hi there", '"{{w}}"')


def test_it_gives_the_turns_the_mocks_and_the_failed_checks_with_their_lines(lab, server):
    lab.fixture(TWO_TURNS.replace("includes: snow", "includes: hail"))
    assert "    Next: studio show s/a\n" in lab.cli("run").stdout
    server.take()
    shown = lab.cli("show", "s/a")
    assert shown.exit_code == 0
    assert shown.stdout.startswith("✗ s/a  failed on lab:small  [suites/s/fixtures/a.yaml]\nturn 1\nuser    What is")
    assert (
        'call    get_weather {"city": "Oslo"}\nresult  snow  [pattern #1, suites/s/fixtures/a.yaml:7]' in shown.stdout
    )
    assert '[default mock, suites/s/fixtures/a.yaml:11]\n        pattern #1 wants city equals "Oslo"' in shown.stdout
    assert "[suites/s/fixtures/a.yaml:13]" in shown.stdout
    assert shown.stdout.endswith("Next: studio run suites/s/fixtures/a.yaml\n")
    assert lab.cli("show", "suites/s/fixtures/a.yaml").stdout == shown.stdout
    assert server.take() == []


def test_it_prints_the_exact_request(lab, server):
    lab.fixture()
    lab.run()
    sent = [seen.body for seen in server.take()]
    assert [json.loads(lab.cli("show", "s/a", "--request", n + 1).stdout) for n in range(4)] == sent
    beyond = lab.cli("show", "s/a", "--request", 5)
    assert (beyond.exit_code, beyond.stderr) == (2, "Error: The latest result of s/a has 4 requests.\n")


def test_it_says_when_the_result_is_out_of_date(project):
    project.fixture(SCRIPTED)
    assert "has no result yet" in project.cli("show", "s/a").stderr
    project.run()
    assert "Out of date" not in project.cli("show", "s/a").stdout
    project.write("agent.md", "Be brief.")
    assert "Out of date: agent.md changed after this run." in project.cli("show", "s/a").stdout
    assert "Did you mean `s/a`?" in project.cli("show", "s/aa").stderr


def test_of_a_table_it_shows_the_first_row_that_failed(project):
    project.fixture(TABLE)
    assert "Next: studio show 's/a[b]'" in project.cli("run").stdout
    shown = project.cli("show", "s/a").stdout
    assert shown.startswith("✗ s/a[b]  failed")
    assert "Its other cases: s/a[c], s/a[a]" in shown
    assert project.cli("show", "s/a[a]").stdout.startswith("✓ s/a[a]  passed")


def test_it_shows_any_trial_and_reruns_on_the_same_model(lab):
    lab.fixture(TWO_TURNS.replace("includes: snow", "includes: hail"))
    lab.run("--trials", "2", "--model", "lab:large")
    shown = lab.cli("show", "s/a", "--trial", 2).stdout
    assert "Trial 2 of 2: failed" in shown
    assert shown.endswith("--model lab:large --trials 2\n")
    assert lab.cli("show", "s/a", "--trial", 3).exit_code == 2
