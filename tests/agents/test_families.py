"""An agent's processes end with the studio."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from studio.agents.processes import child

FACTORY = """
import os, subprocess, time

def make(context):
    children = [subprocess.Popen(["sleep", "60"], env={}), subprocess.Popen(["sleep", "60"], start_new_session=True)]
    with open("python.pids", "w") as file:
        print(os.getpid(), *(child.pid for child in children), file=file)
    return lambda text: time.sleep(60)
"""


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_agents_and_their_children_end_when_the_studio_is_killed(project):
    project.write("app.py", FACTORY)
    project.agent = {"provider": "scripted"}
    project.suite(agent={"factory": "app:make"})
    project.suite("shell", agent={"command": ["sh", "-c", "sleep 60 & echo $$ $! > shell.pids; wait"]})
    for suite in ("s", "shell"):
        project.fixture({"input": "Hi", "script": [{"text": "Hello"}], "gates": [{"includes": "Hello"}]}, suite=suite)

    def pids():
        return [pid for path in project.root.glob("*.pids") for pid in path.read_text().split()]

    with project.spawn("run") as studio:
        try:
            wait_until(lambda: len(pids()) == 5)
            assert all(map(is_alive, pids()))
        finally:
            studio.kill()
    wait_until(lambda: not any(map(is_alive, pids())))


def test_on_windows_a_command_is_found_by_its_ending_on_the_agents_own_path(project, monkeypatch):
    program = project.write("tools/npx.cmd", "")
    program.chmod(0o755)
    monkeypatch.setenv("PATHEXT", os.pathsep.join([".exe", ".cmd"]))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr("shutil._win_path_needs_curdir", lambda *_: False, raising=False)
        found = child.find_program("npx", str(project.root), {"PATH": str(program.parent)})
    assert found == str(program)
