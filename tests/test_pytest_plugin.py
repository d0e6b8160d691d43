import subprocess
import sys

from tests.support.project import SCRIPTED


def run_pytest(project, *args):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *args], cwd=project.root, capture_output=True, text=True
    )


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
