"""Collects fixtures as pytest tests. pytest loads this in every run, so the studio is imported only for a fixture."""

import re
from functools import cache
from pathlib import Path

import pytest

_EXTENSIONS = (".yaml", ".yml")
# Keys that, found together in a file, mark it as the studio's.
_SUITE_MARKS = (
    {"agent", "instructions"},
    {"agent", "factory"},
    {"agent", "target"},
    {"agent", "command", "provider"},
    {"instructions", "model"},
    {"modelConfig"},
    {"mockTools"},
)
_FIXTURE_MARKS = (
    {"input", "gates"},
    {"inputs", "gates"},
    {"input", "scorers"},
    {"inputs", "scorers"},
    {"input", "script", "text"},
    {"inputs", "script", "text"},
    {"mockTools"},
)
_CHARACTERS_SEARCHED = 100_000


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("studio", "eval studio fixtures")
    group.addoption(
        "--studio-model",
        action="append",
        metavar="PROVIDER:NAME",
        help="use this model in place of the suites'; may be repeated",
    )
    group.addoption("--studio-variant", action="append", metavar="NAME", help="run this variant; may be repeated")
    group.addoption("--studio-trials", type=int, metavar="N", help="run each fixture N times")
    group.addoption("--studio-offline", action="store_true", help="use stored replies only")
    group.addoption("--studio-fresh", action="store_true", help="ignore stored replies")
    group.addoption("--studio-pay", action="store_true", help="allow paid calls, though no suite is named")


class _SkippedFixtures:
    """It goes by the reports, since with `-n` the process that gives the exit status runs no fixture."""

    def __init__(self) -> None:
        self._ids: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.skipped and ("verdict", "skipped") in report.user_properties:
            self._ids.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A run of nothing but skipped fixtures has proved nothing."""
        if session.exitstatus == pytest.ExitCode.OK and 0 < session.testscollected <= len(self._ids):
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_SkippedFixtures())


def _has_marks(path: Path, marks: tuple[set[str], ...]) -> bool:
    """Says whether a file has every key of some mark. It searches the text, so a broken file counts too."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_CHARACTERS_SEARCHED)
    except OSError:
        return False
    keys = set(re.findall(r"""\b(\w+)["']? *:""", text))
    return any(mark <= keys for mark in marks)


def _is_placed_as_a_suite(folder: Path) -> bool:
    """Whether it is where a project with a studio.yaml keeps its suites."""
    for root in (folder, *folder.parents):
        if (root / "studio.yaml").is_file():
            return folder == root or folder.is_relative_to(root / "suites") or not (root / "suites").is_dir()
    return False


@cache
def _is_studio_suite(folder: Path) -> bool:
    """Other tools also keep a suite.yaml beside a fixtures folder."""
    if _is_placed_as_a_suite(folder) or _has_marks(folder / "suite.yaml", _SUITE_MARKS):
        return True
    fixtures = (path for path in (folder / "fixtures").rglob("*") if path.suffix.lower() in _EXTENSIONS)
    return any(_has_marks(path, _FIXTURE_MARKS) for path in fixtures)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collects a YAML file that is a fixture of one of the studio's suites, even if it is outside fixtures/."""
    if file_path.suffix.lower() not in _EXTENSIONS:
        return None
    for suite in file_path.parents:
        if not (suite / "suite.yaml").is_file() or file_path == suite / "suite.yaml":
            continue
        if _is_studio_suite(suite):
            from studio.cli.pytest_items import collect

            if collector := collect(file_path, suite, parent):
                return collector
    return None
