"""Watching must agree with a cold run even when the system's file events do not tell the whole story."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.project import SCRIPTED, verdicts

FIXTURE = "suites/s/fixtures/a.yaml"
FAILING = SCRIPTED.replace("includes: hi", "includes: no")
QUEUE_SIZE = Path("/proc/sys/fs/inotify/max_queued_events")


def warm_up(project, watch):
    """The watcher looks at everything while it sets up, which would hide a lost event."""
    for number in range(40):
        project.fixture(SCRIPTED + f"# {number}\n", "c")
        watch.next()


async def test_a_fixture_that_is_absent_during_a_listing_comes_back(project):
    path = project.fixture(SCRIPTED)
    session = Session(Settings(), Listener())
    session.run(session.discover()[0], "first")
    await session.wait()
    path.unlink()
    rerun_affected(session, {str(project.fixture(SCRIPTED, "b"))})
    project.fixture(FAILING)
    rerun_affected(session, {str(path)})
    await session.wait()
    await session.close()
    assert {key: result.verdict for key, result in session.results.items()} == {"s/a": "failed", "s/b": "passed"}


@pytest.mark.skipif(not QUEUE_SIZE.exists(), reason="needs inotify")
def test_an_edit_is_seen_after_the_event_queue_overflowed(project):
    paths = [project.fixture(SCRIPTED, name) for name in "ab"]
    with project.watching() as watch:
        warm_up(project, watch)
        watch.process.send_signal(signal.SIGSTOP)
        os.waitpid(watch.process.pid, os.WUNTRACED)
        noise = [project.write(f"suites/s/fixtures/{name}.txt", "") for name in "xy"]
        for number in range(int(QUEUE_SIZE.read_text()) + 1):
            os.utime(noise[number % 2])
        paths[1].write_text(FAILING)
        watch.process.send_signal(signal.SIGCONT)
        assert watch.verdicts() == {"s/b": "failed"}


def test_an_edit_through_a_hard_link_is_seen(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "a.yaml"
    elsewhere.hardlink_to(project.fixture(SCRIPTED))
    with project.watching() as watch:
        warm_up(project, watch)
        elsewhere.write_text(FAILING)
        assert watch.verdicts() == {"s/a": "failed"}


def test_a_repointed_links_new_target_can_be_written_at_once(project, tmp_path_factory):
    targets = tmp_path_factory.mktemp("targets")
    first, second = targets / "first.yaml", targets / "second.yaml"
    first.write_text(SCRIPTED)
    second.write_text(SCRIPTED + "# Another.\n")
    project.fixture(SCRIPTED, "b")
    (project.root / FIXTURE).symlink_to(first)
    with project.watching() as watch:
        warm_up(project, watch)
        (project.root / "next").symlink_to(second)
        os.replace(project.root / "next", project.root / FIXTURE)
        watch.next()
        second.write_text(FAILING)
        assert watch.verdicts() == {"s/a": "failed"}


@pytest.mark.parametrize("flags", [[], ["--poll"]])
def test_saves_within_one_second_are_all_seen_where_watchfiles_would_poll(project, monkeypatch, flags):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", "1")
    path = project.fixture(SCRIPTED)
    with project.watching(*flags) as watch:
        second = int(path.stat().st_mtime) + 1
        for text, verdict in [(FAILING, "failed"), (SCRIPTED, "passed")] * 2:
            path.write_text(text)
            os.utime(path, (second, second))
            assert watch.verdicts() == {"s/a": verdict}


def test_a_link_to_itself_is_an_error_for_that_fixture_alone(project):
    project.fixture(SCRIPTED)
    fixtures = project.root / "suites/s/fixtures"
    with project.watching() as watch:
        for name in ("loop.yaml", "folder"):
            (fixtures / name).symlink_to(name)
        assert watch.verdicts() == {"s/loop": "error"}
        assert verdicts(project.run()) == {"s/a": "passed", "s/loop": "error"}
        project.fixture(FAILING)
        assert watch.verdicts() == {"s/a": "failed"}


def test_folders_that_link_to_each_other_are_listed_once(project):
    project.fixture(SCRIPTED, "x/a")
    project.fixture(SCRIPTED, "y/b")
    fixtures = project.root / "suites/s/fixtures"
    (fixtures / "x/to-y").symlink_to("../y")
    (fixtures / "y/to-x").symlink_to("../x")
    assert list(verdicts(project.run())) == ["s/x/a", "s/x/to-y/b", "s/y/b", "s/y/to-x/a"]


@pytest.mark.parametrize("changed", [FIXTURE, "suites/s/suite.yaml"])
async def test_a_save_after_a_cancelled_run_is_not_ignored(project, changed):
    project.fixture(SCRIPTED)
    session = Session(Settings(), Listener())
    session.run(session.discover()[0], "first")
    await session.wait()
    path = project.root / changed
    for comment in ("# One.\n", "# Two.\n"):
        session.cancel()
        path.write_text(path.read_text() + comment)
        rerun_affected(session, {str(path)})
    assert not session.stale
    await asyncio.wait_for(session.wait(), 20)
    await session.close()


def test_an_own_agent_reruns_after_its_input_or_a_mocks_condition_is_edited(lab):
    lab.write("bare.py", (Path(__file__).parents[1] / "agents/samples/bare.py").read_text())
    lab.agent = {"provider": "lab", "command": [sys.executable, "bare.py"]}
    lab.suite()
    mock = {"patterns": [{"when": {"city": {"isNull": False}}, "response": "snow"}], "default": "sun"}
    lab.fixture({"input": "Weather in Oslo?", "mockTools": {"get_weather": mock}, "gates": [{"includes": "snow"}]})
    with lab.watching() as watch:
        lab.edit(FIXTURE, "Oslo", "Rome")
        assert watch.next()["fixtures"][0]["turns"][0]["toolCalls"][0]["args"] == {"city": "Rome"}
        lab.edit(FIXTURE, "isNull", "isNotNull")
        assert watch.verdicts() == {"s/a": "failed"}
