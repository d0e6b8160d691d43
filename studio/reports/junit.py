"""JUnit XML, which CI servers read. It keeps to the attributes that Jenkins's junit-10.xsd allows."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from studio.domain.results import FixtureResult
from studio.domain.text import visible
from studio.reports.summary import caveats, explain


def _time(results: list[FixtureResult]) -> str:
    return f"{sum(result.seconds for result in results):.3f}"


def _counts(results: list[FixtureResult]) -> dict[str, str]:
    errors = sum(result.verdict == "error" for result in results)
    failures = sum(result.verdict != "passed" for result in results) - errors
    return {"tests": str(len(results)), "failures": str(failures), "errors": str(errors), "time": _time(results)}


def junit_report(results: list[FixtureResult], roots: Mapping[str, str]) -> bytes:
    """`roots`: each fixture's project root."""
    suites: dict[str, list[FixtureResult]] = {}
    for result in results:
        suites.setdefault(visible(result.suite), []).append(result)
    report = Element("testsuites", _counts(results), name="studio")
    for name, members in suites.items():
        suite = SubElement(report, "testsuite", _counts(members), name=name)
        for result in members:
            case = SubElement(suite, "testcase", classname=name, name=visible(result.key), time=_time([result]))
            lines = [visible(line) for line in explain(result, roots[result.key])]
            if result.verdict != "passed":
                tag = "error" if result.verdict == "error" else "failure"
                SubElement(case, tag, type=result.verdict, message=lines[0]).text = "\n".join(lines)
                lines = []
            notes = [
                result.file,
                f"{result.model or 'no model'}: {result.usage.describe()}",
                *lines,
                *caveats([result]),
            ]
            SubElement(case, "system-out").text = visible("\n".join(notes))
    indent(report)
    return bytes(tostring(report, encoding="utf-8", xml_declaration=True)) + b"\n"
