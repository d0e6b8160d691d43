"""Each fixture has its own latest, previous and pinned result."""

import zlib
from contextlib import closing

import pytest

from studio.domain.results import FixtureResult
from studio.store.database import Database
from studio.store.history import History, OpenRun
from tests.support.driver import studio
from tests.support.project import SCRIPTED

FAILING = SCRIPTED.replace("includes: hi", "includes: bye")


@pytest.fixture
def pair(project):
    """Two fixtures that passed in run 1."""
    project.fixture(SCRIPTED, "one")
    project.fixture(SCRIPTED, "two")
    project.run()
    return project


@pytest.fixture
def history(project):
    with closing(Database(str(project.root), pytest.fail)) as database:
        yield History(database)


def broken(project, *args):
    outcome = project.cli("diff", *args)
    names = [line.split()[1].rstrip(":") for line in outcome.stdout.splitlines() if line.startswith("  broke")]
    assert outcome.exit_code == (1 if names else 0), outcome.output
    return names


def result(name, verdict="passed"):
    return FixtureResult(name, "s", f"{name}.yaml", verdict)


def test_a_run_of_another_fixture_does_not_hide_a_regression(pair):
    pair.fixture(FAILING, "one")
    pair.run("-k", "one")
    pair.run("-k", "two")
    assert broken(pair) == broken(pair, "previous", "latest") == broken(pair, "1") == ["s/one"]
    assert broken(pair, "1", "3") == []


def test_a_watched_save_does_not_hide_a_regression(pair):
    with pair.watching() as watch:
        pair.fixture(FAILING, "one")
        watch.until(lambda report: report["verdict"] == "failed")
        pair.fixture(SCRIPTED.replace("Hello", "Hey"), "two")
        watch.until(lambda report: report["fixtures"][-1]["id"] == "s/two")
    assert broken(pair) == ["s/one"]


@pytest.mark.parametrize("pins", [["latest"], ["1", "2"]])
def test_pinning_merges(pair, pins):
    pair.run("-k", "two")
    for name in pins:
        listed = pair.cli("history", "--pin", name).stdout
    assert [line.partition("★ ")[2] for line in listed.splitlines()] == ["baseline", "baseline of 1 fixture"]
    pair.fixture(FAILING, "one")
    pair.run()
    pair.run()
    assert broken(pair) == ["s/one"]
    assert "★" not in pair.cli("history", "--unpin").stdout
    assert (broken(pair), broken(pair, "previous")) == (["s/one"], [])


def test_a_fixture_without_a_pin_is_compared_with_its_first_result(pair):
    pair.cli("history", "--pin", "latest")
    for text in (SCRIPTED, FAILING):
        pair.fixture(text, "new")
        pair.run()
    pair.run()
    assert broken(pair) == broken(pair, "baseline") == ["s/new"]


def test_a_deleted_fixture_counts_only_in_numbered_runs(pair):
    pair.cli("history", "--pin", "latest")
    path = pair.fixture(FAILING, "one")
    pair.run()
    path.unlink()
    assert broken(pair) == broken(pair, "previous") == []
    assert broken(pair, "1", "2") == ["s/one"]


async def test_pinning_in_a_filtered_studio_keeps_the_other_baselines(project):
    project.fixture(SCRIPTED, "one")
    two = project.fixture(SCRIPTED, "two")
    project.run()
    project.process("history", "--pin", "1")
    project.fixture(FAILING, "one")
    project.run()
    async with studio(paths=[str(two)]) as ui:
        await ui.press("d", "b", sees="Pinned the current results")
        await ui.press("d", "H", sees="★ baseline")
        assert ui.screen.count("★") == 1
    assert broken(project) == ["s/one"]


def test_pinned_copies_are_neither_latest_nor_previous(history):
    history.save(OpenRun("first", pending=[result("a"), result("b")]))
    history.pin_run(1)
    history.save(OpenRun("second", pending=[result("a", "failed")]))
    assert history.pin_results([result("a", "failed")])
    assert not history.pin_results([])
    assert (history.previous(), history.latest(), history.baseline()) == ({"a": 1}, {"a": 3, "b": 2}, {"a": 4, "b": 2})


def test_a_slow_run_that_ends_last_does_not_replace_a_newer_result(history):
    history.save(OpenRun("a save", started=2, pending=[result("a", "failed")]))
    history.save(OpenRun("slow", started=1, pending=[result("a")]))
    assert history.result(history.latest()["a"]).verdict == "failed"


def test_pruning_takes_previous_results_last_and_never_the_latest_or_pinned(history):
    history.save(OpenRun("pinned", pending=[result("rare")]))
    history.pin_run(1)
    for _ in range(2):
        history.save(OpenRun("all", pending=[result("rare"), result("often")]))
    for _ in range(50):
        history.save(OpenRun("a save", pending=[result("often")]))
    needed = (history.baseline(), history.latest(), history.previous())

    history.prune(2000 / 2**20)
    assert (history.baseline(), history.latest(), history.previous()) == needed
    assert 2 < len(history.of_fixture("often")) < 10

    history.prune(0)
    assert (history.baseline(), history.latest()) == needed[:2]
    assert [(run.id, run.is_trimmed) for run in history.runs(99)] == [(53, False), (3, True), (1, False)]


def test_an_agent_is_pruned_with_its_last_result(project):
    project.configure(historyMegabytes=0)
    project.fixture(SCRIPTED)
    for version in ("first", "second", "third"):
        project.write("agent.md", version)
        project.cli("run")
    with closing(Database(str(project.root), print)) as database:
        kept = {zlib.decompress(body) for (body,) in database.query("SELECT body FROM contents")}
    assert kept & {b"first", b"second", b"third"} == {b"third"}
