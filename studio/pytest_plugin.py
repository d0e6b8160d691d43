"""Collects fixtures as pytest tests. pytest loads this in every run, so the studio is imported only for a fixture."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("studio", "eval studio fixtures")
    group.addoption("--studio-model", metavar="PROVIDER:NAME", help="use this model in place of the suites'")
    group.addoption("--studio-trials", type=int, metavar="N", help="run each fixture N times")
    group.addoption("--studio-offline", action="store_true", help="use stored replies only")
    group.addoption("--studio-fresh", action="store_true", help="ignore stored replies")
    group.addoption("--studio-pay", action="store_true", help="allow paid calls, though no suite is named")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    for folder in file_path.parents:
        if folder.name == "fixtures" and (folder.parent / "suite.yaml").is_file():
            from studio.cli.pytest_items import collect

            return collect(file_path, folder.parent, parent)
    return None
