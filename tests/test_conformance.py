"""The rules of the format, as cases in conformance/. `expect` is a part of the fixture's entry in the JSON report."""

import contextlib
from pathlib import Path

import pytest
import yaml

from tests.support.project import Project

SOURCES = sorted(Path(__file__).with_name("conformance").glob("*.yaml"))
CASES = [case for source in SOURCES for case in yaml.load(source.read_bytes(), yaml.CSafeLoader)]
ANY_ARGS = {"type": "object", "properties": {"query": {}, "id": {}, "n": {}, "filter": {}}}


def holds(expected, actual):
    match expected:
        case {"$has": text}:
            return isinstance(actual, str) and text.lower() in actual.lower()
        case {"$some": item}:
            return any(holds(item, each) for each in actual)
        case dict():
            return isinstance(actual, dict) and all(
                key in actual and holds(expected[key], actual[key]) for key in expected
            )
        case list():
            return isinstance(actual, list) and len(actual) == len(expected) and all(map(holds, expected, actual))
        case bool() | None:
            return actual is expected
        case int() | float():
            return not isinstance(actual, bool) and actual == pytest.approx(expected, abs=1e-9)
    return actual == expected


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("conformance"))
    project.agent["tools"] = {name: {"inputSchema": ANY_ARGS} for name in ("lookup", "save")}
    for case in CASES:
        project.suite(case["id"], **case.get("suite", {}))
        project.fixture(case["fixture"], "case", case["id"])
        for name, text in case.get("files", {}).items():
            project.write(name, text)
    with contextlib.chdir(project.root):
        return {fixture["id"]: fixture for fixture in project.run()["fixtures"]}


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(case, report):
    actual = report[f"{case['id']}/case"]
    assert holds(case["expect"], actual), actual
