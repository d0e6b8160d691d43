import re
from xml.etree import ElementTree

import pytest

TOTALS = {"name", "tests", "failures", "errors", "time"}
ATTRIBUTES = {
    "testsuites": TOTALS,
    "testsuite": TOTALS,
    "testcase": {"name", "classname", "time"},
    "failure": {"type", "message"},
    "error": {"type", "message"},
    "system-out": set(),
}


def test_junit_has_times_and_only_attributes_that_jenkins_allows(lab):
    lab.fixture()
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "hail"}]}, "b")
    lab.fixture("input: [", "c")
    report = ElementTree.fromstring(lab.cli("run", "--junit", "-").stdout)
    for element in report.iter():
        assert set(element.attrib) == ATTRIBUTES[element.tag]
    times = [case.get("time") for case in report.iter("testcase")]
    assert all(re.fullmatch(r"\d+\.\d{3}", time) for time in times)
    assert 0 < float(report.get("time")) == pytest.approx(sum(map(float, times)), abs=0.002)
    assert "suites/s/fixtures/a.yaml" in report.findtext("testsuite/testcase/system-out")
