"""The real program in a pseudo-terminal."""

import os
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from tests.support.project import SCRIPTED, STUDIO
from tests.support.terminal import Terminal


@pytest.mark.parametrize("keys", ["q", "\x03"])
def test_quitting_restores_the_terminal_and_leaves_no_process(project, keys):
    project.fixture(SCRIPTED)
    with Terminal(STUDIO, project.root) as terminal:
        terminal.wait_for("1 passed")
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        assert not termios.tcgetattr(terminal.descriptor)[3] & termios.ECHO
        terminal.send(keys)
        assert b"\x1b[?1049l" in terminal.read_to_end()
        assert terminal.process.wait(10) == 0
        assert termios.tcgetattr(terminal.descriptor)[3] & termios.ECHO
    assert (len(children), psutil.wait_procs(children, timeout=5)[1]) == (1, [])


def test_keys_typed_at_once_arrive_in_order(project):
    path = project.fixture(SCRIPTED)
    with Terminal(STUDIO, project.root) as terminal:
        terminal.wait_for("1 passed")
        terminal.send("i\x05 quick Rx\x7f!\x13")
        terminal.wait_for("saved suites")
    assert path.read_text() == SCRIPTED.replace("Hello", "Hello quick R!")


@pytest.mark.parametrize("signals", [[signal.SIGHUP, signal.SIGCONT], [signal.SIGTERM]])
def test_unsaved_text_survives_a_closed_terminal(project, signals):
    path = project.fixture(SCRIPTED)
    with Terminal(STUDIO, project.root) as terminal:
        terminal.wait_for("1 passed")
        terminal.send("i\x05 there")
        terminal.wait_for("Hello there")
        for each in signals:
            os.kill(terminal.process.pid, each)
        terminal.read_to_end()
        assert terminal.process.wait(10) == 130
    assert [rescued.read_text() for rescued in path.parent.glob("*.unsaved")] == [
        SCRIPTED.replace("Hello", "Hello there")
    ]


def test_the_studio_leaves_when_its_terminal_closes_without_a_signal(project):
    path = project.fixture(SCRIPTED)
    with Terminal(STUDIO, project.root) as terminal, open(os.devnull) as nothing:
        terminal.wait_for("1 passed")
        terminal.send("i\x05 there")
        terminal.wait_for("Hello there")
        os.dup2(nothing.fileno(), terminal.descriptor)
        assert terminal.process.wait(20) == 130
    assert len(list(path.parent.glob("*.unsaved"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_studio_leaves_though_its_terminal_takes_no_more_output(project):
    path = project.fixture(SCRIPTED)
    with Terminal(STUDIO, project.root) as terminal:
        terminal.wait_for("1 passed")
        terminal.send("i\x05 there")
        terminal.wait_for("Hello there")
        device = os.open(f"/proc/{terminal.process.pid}/fd/0", os.O_WRONLY | os.O_NOCTTY)
        termios.tcflow(device, termios.TCOOFF)
        os.close(device)
        terminal.process.terminate()
        assert terminal.process.wait(20) == 130
    assert len(list(path.parent.glob("*.unsaved"))) == 1


def test_the_worker_leaves_when_the_ui_is_killed_and_shares_the_project_with_a_run(lab):
    lab.many(20)
    with Terminal(STUDIO, lab.root) as terminal:
        assert lab.process("run").returncode == 0
        terminal.wait_for("20 passed")
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.process.kill()
    assert psutil.wait_procs(children, timeout=10)[1] == []


def test_the_process_that_draws_loads_none_of_the_workers_libraries():
    code = "import sys, studio.cli.main, studio.ui.launch, studio.ui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "textual" in loaded
    assert not {"pydantic", "jsonschema_rs", "openai", "aiohttp"}.intersection(loaded)
