"""JUnit XML, which CI servers read. It keeps to the attributes that Jenkins's junit-10.xsd allows."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from studio.domain.results import FixtureResult
from studio.domain.text import visible
from studio.reports.summary import Skipped, caveats, explain


def _time(results: list[FixtureResult]) -> str:
    return f"{sum(result.seconds for result in results):.3f}"


def _counts(results: list[FixtureResult], skipped: int) -> dict[str, str]:
    errors = sum(result.verdict == "error" for result in results)
    failures = sum(result.verdict != "passed" for result in results) - errors
    tests = len(results) + skipped
    return {"tests": str(tests), "failures": str(failures), "errors": str(errors), "time": _time(results)}


def _add_case(suite: Element, suite_name: str, result: FixtureResult, root: str) -> None:
    case = SubElement(suite, "testcase", classname=suite_name, name=visible(result.key), time=_time([result]))
    explanation = [visible(line) for line in explain(result, root)]
    notes = [result.file, f"{result.asked_model or 'no model'}: {result.usage.describe()}"]
    if result.verdict == "passed":
        notes += explanation
    else:
        tag = "error" if result.verdict == "error" else "failure"
        failure = SubElement(case, tag, type=result.verdict, message=explanation[0])
        failure.text = "\n".join(explanation)
    notes += caveats([result])
    SubElement(case, "system-out").text = visible("\n".join(notes))


def _add_skipped(suite: Element, suite_name: str, skipped: Skipped) -> None:
    case = SubElement(suite, "testcase", classname=suite_name, name=visible(skipped.key), time=_time([]))
    SubElement(case, "skipped", message=visible(skipped.reason))
    SubElement(case, "system-out").text = visible(skipped.file)


def junit_report(results: list[FixtureResult], roots: Mapping[str, str], skipped: Sequence[Skipped] = ()) -> bytes:
    """Writes one test case for each result and each skipped case. `roots` gives each fixture's project root."""
    suites: dict[str, list[FixtureResult]] = {}
    for result in results:
        suites.setdefault(visible(result.suite), []).append(result)
    for each in skipped:
        suites.setdefault(visible(each.suite), [])
    report = Element("testsuites", _counts(results, len(skipped)), name="studio")
    for name, members in suites.items():
        not_run = [each for each in skipped if visible(each.suite) == name]
        suite = SubElement(report, "testsuite", _counts(members, len(not_run)), name=name)
        if not_run:
            suite.set("skipped", str(len(not_run)))
        for result in members:
            _add_case(suite, name, result, roots[result.key])
        for each in not_run:
            _add_skipped(suite, name, each)
    indent(report)
    return bytes(tostring(report, encoding="utf-8", xml_declaration=True)) + b"\n"
