import threading

import pytest

from tests.support.model_server import weather
from tests.support.project import SCRIPTED
from tests.support.pytest_runs import run_pytest


def test_fixtures_are_tests_and_spread_over_workers(lab, server):
    lab.many(6)
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "hail"}]})
    output = run_pytest(lab, "-n", "2", "suites").stdout
    assert "1 failed, 6 passed" in output
    assert 'expected the output to include "hail"' in output
    assert [line.split()[3] for line in lab.cli("history").stdout.splitlines()] == ["6/7"]
    server.take()
    assert "1 passed" in run_pytest(lab, "--studio-offline", "-k", "c0003").stdout
    assert server.requests == []


def test_a_bare_pytest_does_not_pay(project, server):
    project.use_server(server, free=False)
    project.fixture()
    assert "--studio-pay" in run_pytest(project).stdout
    assert server.requests == []
    assert "1 passed" in run_pytest(project, "suites/s").stdout
    assert "1 passed" in run_pytest(project).stdout


def test_an_unrelated_run_imports_nothing_of_the_studio(project):
    project.fixture(SCRIPTED)
    project.write("tests/fixtures/data.yaml", "a: 1")
    project.write(
        "tests/test_other.py",
        """
        import sys

        def test_modules():
            assert {name for name in sys.modules if name.startswith("studio")} == {"studio", "studio.pytest_plugin"}
        """,
    )
    assert "1 passed" in run_pytest(project, "tests").stdout


@pytest.mark.parametrize(
    ("folder", "suite"),
    [("tests", "name: smoke\n"), ("tests", "agent: curl\nsteps: ["), ("tests/suites/api", b"\xff\xfe")],
)
def test_another_tools_suite_is_left_alone(project, folder, suite):
    (project.root / "studio.yaml").unlink()
    project.write(f"{folder}/suite.yaml", suite)
    project.write(f"{folder}/fixtures/users.yaml", "input: 1\nexpected: 2\n")
    project.write("tests/test_other.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    outcome = run_pytest(project)
    assert (outcome.returncode, "1 passed" in outcome.stdout) == (0, True)
    assert not (project.root / ".studio").exists()


def test_a_broken_suite_fails_by_any_sign_that_it_is_the_studios(project):
    project.write("suites/s/suite.yaml", "")
    project.fixture("a: 1")
    project.write("by-suite/suite.yaml", "agent:\n  instructions: [")
    project.write("by-suite/fixtures/a.yaml", "a: 1")
    project.write("by-fixture/suite.yaml", "agnet: {}")
    project.write("by-fixture/fixtures/a.yaml", SCRIPTED)
    project.write("foreign/suite.yaml", "name: smoke")
    project.write("foreign/fixtures/a.yaml", "a: 1")
    output = run_pytest(project).stdout
    assert ("3 failed" in output, "foreign" in output) == (True, False)


def test_fixtures_run_at_once_unless_pytest_may_stop_early(lab, server):
    lab.many(4)
    lab.edit("suites/s/fixtures/c0000.yaml", "includes: sun", "includes: fog")
    assert "1 failed" in run_pytest(lab, "-x", "suites").stdout
    assert len(server.take()) == 2

    all_have_begun = threading.Barrier(3, timeout=30)

    def model(seen):
        if not seen.follows_a_result:
            all_have_begun.wait()
        return weather(seen)

    server.behaviour = model
    assert "1 failed, 3 passed" in run_pytest(lab, "suites").stdout
