"""Loading a suite as its variants, and keeping each of them up to date."""

import asyncio

import pytest

from studio.domain.settings import Settings
from studio.loading.files import Dependent
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.project import SCRIPTED

BOTH = ("--variant", "default", "--variant", "terse")


@pytest.fixture
def lab(lab):
    lab.write("terse.md", "Be terse.\n")
    lab.suite(variants={"terse": {"instructions": "terse.md"}, "big": {"model": "lab:big"}})
    lab.many(1)
    return lab


def models(report):
    return [(each.get("variant"), each["model"]) for each in report["fixtures"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [(None, "lab:small")]),
        ("--model lab:x", [(None, "lab:x")]),
        ("--variant big --variant default --variant big", [("big", "lab:big"), ("default", "lab:small")]),
        ("--variant big --model lab:x", [("big", "lab:x")]),
        ("--model lab:x --model lab:y", [("lab:x", "lab:x"), ("lab:y", "lab:y")]),
        ("--variant terse --model lab:x --model lab:y", [("terse+lab:x", "lab:x"), ("terse+lab:y", "lab:y")]),
    ],
)
def test_only_what_is_asked_for_runs(lab, options, expected):
    report = lab.run(*options.split())
    assert models(report) == expected
    assert report["modelCalls"] == {"live": 2 * len(expected), "replayed": 0}


def test_an_unknown_name_stops_the_run_before_any_call(lab, server):
    outcome = lab.cli("run", "--variant", "default", "--variant", "ters")
    assert (outcome.exit_code, server.requests) == (2, [])
    assert "Did you mean `terse`?" in outcome.output


def test_a_suite_without_the_variant_is_skipped_for_it(lab):
    lab.suite("other")
    lab.fixture(suite="other")
    report = lab.run("--variant", "terse")
    assert [each["id"] for each in report["fixtures"]] == ["s/c0000"]
    assert [each["reason"] for each in report["skipped"]] == ["its suite has no variant `terse`"]


@pytest.mark.parametrize(
    ("written", "message"),
    [("instructions: gone.md", "no file"), ("model: labs:x", "unknown provider"), ("timeout: 3", "no effect")],
)
def test_an_error_is_at_the_variants_line_and_spares_the_others(project, written, message):
    agent = "agent:\n  instructions: agent.md\n  model: scripted\n"
    project.write("suites/s/suite.yaml", f"{agent}variants:\n  terse:\n    memory: true\n    {written}\n")
    project.fixture(SCRIPTED)
    default, terse = project.run(*BOTH)["fixtures"]
    assert (default["verdict"], terse["errors"][0]["line"]) == ("passed", 7)
    assert message in terse["errors"][0]["message"]


def test_each_variant_of_an_own_agent_runs_its_own_code(project):
    project.write("bots.py", "def kind(_): return lambda text: 'hi'\ndef curt(_): return lambda text: 'no'\n")
    suite = {"agent": {"factory": "bots:kind", "provider": "scripted"}}
    project.write("suites/s/suite.yaml", suite | {"variants": {"terse": {"factory": "bots:curt"}}})
    project.fixture(SCRIPTED)
    assert [each["turns"][0]["output"] for each in project.run(*BOTH)["fixtures"]] == ["hi", "no"]


async def test_a_save_reruns_only_the_variants_that_read_the_file(lab):
    session = Session(Settings(variants=["default", "terse"]), Listener(), watching=True)

    async def rerun_by(path):
        before = dict(session.results)
        rerun_affected(session, {str(path)})
        await session.wait()
        return {key: result.verdict for key, result in session.results.items() if result is not before[key]}

    try:
        session.discover()
        session.run_all("start")
        await session.wait()
        assert await rerun_by(lab.write("terse.md", b"\xff")) == {"s/c0000@terse": "error"}
        assert await rerun_by(lab.write("agent.md", "Other.")) == {"s/c0000@default": "passed"}
        assert await rerun_by(lab.write("terse.md", "Mended.")) == {"s/c0000@terse": "passed"}
        lab.edit("suites/s/fixtures/c0000.yaml", "includes: sun", "includes: snow")
        changed = await rerun_by(lab.root / "suites/s/fixtures/c0000.yaml")
        assert changed == {"s/c0000@default": "failed", "s/c0000@terse": "failed"}
    finally:
        await session.close()


def test_a_broken_suite_stops_only_its_own_fixtures(lab):
    lab.write("suites/other/suite.yaml", "agent: [")
    lab.fixture(suite="other")
    assert [each["verdict"] for each in lab.run("--variant", "terse")["fixtures"]] == ["error", "passed"]
    assert "suites/other/suite.yaml" in lab.cli("run", "--variant", "its-own").output


async def test_a_variant_that_is_saved_while_it_loads_does_not_hold_up_the_others(lab):
    session = Session(Settings(variants=["default", "terse"]), Listener())
    session.discover()
    file = session.fixtures["s/c0000"]
    terse = Dependent("suite", file.suite, file.root, "terse")
    loading = asyncio.create_task(session.loader.load(file))
    while terse not in session.loader._suites:
        await asyncio.sleep(0)
    session.loader.forget(terse)
    assert [case.id.variant for case in await loading] == ["default", "terse"]
    await session.close()
