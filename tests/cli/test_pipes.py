"""A reader that leaves early, as `head` does."""

import json
import os
from contextlib import contextmanager

import pytest

from tests.support.project import SCRIPTED

FAILING = SCRIPTED.replace("includes: hi", "includes: bye")


@contextmanager
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("history", 0),
        ("diff", 1),
        ("check", 0),
        ("run", 1),
        ("run -k good", 0),
        ("run --watch", 1),
        ("run --json -", 1),
        ("run --junit /dev/stdout", 1),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_exit_status(project, command, status):
    project.fixture(SCRIPTED, "good")
    for text in (SCRIPTED, FAILING):
        project.fixture(text)
        project.run()
    with unread_pipe() as pipe, project.spawn(*command.split(), stdout=pipe) as process:
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == status
    assert "pipe" not in errors.lower()


def test_reports_and_history_are_written_though_nobody_reads_either_stream(project):
    project.fixture(FAILING)
    with unread_pipe() as pipe:
        assert project.spawn("run", "--json", "r.json", "--markdown", "-", stdout=pipe, stderr=pipe).wait(60) == 1
        assert project.spawn("run", "-k", "nothing", stdout=pipe, stderr=pipe).wait(60) == 2
    assert json.loads((project.root / "r.json").read_text())["verdict"] == "failed"
    assert "0/1 passed" in project.cli("history").stdout
