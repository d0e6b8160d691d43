import json

import msgspec

from studio.reports.json_report import read_report
from tests.support.project import REPOSITORY, SCRIPTED


def test_all_that_is_written_is_read_back(lab):
    lab.fixture()
    lab.fixture(SCRIPTED + "[", "broken")
    lab.fixture(SCRIPTED + "skip: later\n", "skipped")
    lab.fixture({"turns": [{"input": "Hello", "gates": [{"includes": "absent"}]}]}, "failing")
    lab.cli("run", "--trials", "2", "--model", "lab:small", "--model", "lab:large", "--json", "report.json")
    written = json.loads((lab.root / "report.json").read_text("utf-8"))
    assert json.loads(msgspec.json.encode(read_report("report.json"))) == written


def test_the_report_of_each_release_opens():
    reports = [read_report(str(path)) for path in (REPOSITORY / "tests/samples").glob("*/report.json")]
    assert reports
    assert all(fixture.checks and fixture.turns for report in reports for fixture in report.fixtures)
