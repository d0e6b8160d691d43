"""Hosts that come from a template give what a new process would."""

import asyncio
import os
import sys
import time
from contextlib import suppress

import psutil
import pytest

from studio.agents.processes import host_process
from studio.session.changes import rerun_affected
from tests.session.test_observed_agents import FIXTURE, KINDS, sitting, use_agent
from tests.support.project import SCRIPTED

LIBRARY = """
import os, sys
IMPORTED_IN = os.getpid()
IS_PRELOADED = "pkg.agent" not in sys.modules
MODE = os.environ.get("LIBRARY_MODE", "plain")
calls = []
"""
BODY = """
    library.calls.append(text)
    origin = "new"
    if library.IS_PRELOADED:
        origin = "spare" if library.IMPORTED_IN == os.getpid() else "fork"
    said = f"one {origin} {library.MODE} {len(library.calls)}"
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def packages(lab, tmp_path_factory, monkeypatch):
    """A folder of installed packages, with a library that the project's agent imports."""
    folder = tmp_path_factory.mktemp("environment") / "site-packages"
    folder.mkdir()
    (folder / "library.py").write_text(LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    use_agent(lab, "factory", BODY)
    lab.edit("pkg/agent.py", "STARTED =", "import library\nSTARTED =")
    return folder


@pytest.fixture(params=[pytest.param("fork", marks=on_linux), "spare"])
def origin(request, monkeypatch):
    monkeypatch.setattr(host_process, "CAN_FORK", request.param == "fork")
    return request.param


async def test_a_save_keeps_the_libraries_and_nothing_else(lab, packages, origin):
    lab.write("word.txt", "two")
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", '"one', "\"{Path('word.txt').read_text()}")
        await watch.shows(f"two {origin} plain 1")
        lab.write("word.txt", "three")
        await watch.shows(f"three {origin} plain 1")
        (packages / "library.py").write_text(LIBRARY.replace("plain", "upgraded"))
        lab.edit("pkg/agent.py", " {origin}", "")  # The edit may be seen with the upgrade, or after it.
        await watch.shows("three upgraded 1")
        lab.write(".env", "LIBRARY_MODE=configured\n")
        await watch.shows("three configured 1")
    assert not [child for child in psutil.Process().children() if "eval_studio_host" in str(child.cmdline())]


@pytest.mark.parametrize("kind", KINDS)
async def test_an_upgrade_is_a_change_to_the_agent_and_to_its_scorers(lab, packages, kind):
    (packages / "rules.py").write_text("WANTED = 'plain'")
    lab.write("scoring.py", "import rules\ndef agrees(run): return rules.WANTED in run.output")
    use_agent(lab, kind, "import library; said = library.MODE")
    lab.fixture(FIXTURE | {"gates": [{"python": "scoring:agrees"}]})
    async with sitting() as watch:
        await watch.shows("plain")
        watch.assert_at_rest()
        for file, text, verdict in [
            ("library.py", "MODE = 'newer'", "failed"),
            ("rules.py", "import extra; WANTED = 'newer'", "error"),
            ("extra.py", "", "passed"),
        ]:
            (packages / file).write_text(text)
            rerun_affected(watch.session, set())  # As the watcher's next sweep would.
            await watch.session.wait()
            assert watch.session.results["s/a"].verdict == verdict
        watch.assert_at_rest()


async def test_a_library_is_imported_at_the_pinned_time(lab, packages, origin):
    (packages / "library.py").write_text(LIBRARY + "import datetime; MODE = datetime.date.today().year")
    lab.fixture(FIXTURE | {"now": "2001-06-01T00:00:00Z"})
    async with sitting() as watch:
        await watch.shows("one new 2001 1")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows(f"two {origin} 2001 1")
        lab.fixture(FIXTURE | {"now": "2002-06-01T00:00:00Z"})
        await watch.shows("two new 2002 1")


async def test_a_variable_that_the_agent_sets_reaches_the_librarys_import(lab, packages, origin):
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", "import library", "os.environ['LIBRARY_MODE'] = 'own'\nimport library")
        await watch.shows("one new own 1")


async def test_a_patch_reaches_the_librarys_import(lab, packages, origin):
    (packages / "library.py").write_text(LIBRARY + "from json import dumps; MODE = type(dumps).__name__")
    async with sitting() as watch:
        await watch.shows("one new function 1")
        patch = "import functools\njson.dumps = functools.partial(json.dumps)\n"
        lab.edit("pkg/agent.py", "import library", f"{patch}import library")
        await watch.shows("one new partial 1")


async def test_a_variable_that_a_turn_sets_reaches_that_turns_import(lab, packages, origin):
    use_agent(lab, "factory", f"    import library{BODY}")
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", "import library", "os.environ['LIBRARY_MODE'] = 'own'; import library")
        await watch.shows("one new own 1")


async def test_a_library_whose_import_is_deleted_is_gone(lab, packages, origin):
    (packages / "extension.py").write_text("import library; library.MODE = 'extended'")
    lab.edit("pkg/agent.py", "import library", "import library, extension")
    async with sitting() as watch:
        await watch.shows("one new extended 1")
        lab.edit("pkg/agent.py", ", extension", "")
        await watch.shows("one new plain 1")


async def test_a_library_whose_import_no_longer_runs_is_gone(lab, packages, origin):
    (packages / "extension.py").write_text("import library; library.MODE = 'extended'")
    lab.edit("pkg/agent.py", "import library", "import library\nif True:\n    import extension")
    async with sitting() as watch:
        await watch.shows("one new extended 1")
        lab.edit("pkg/agent.py", "if True", "if False")
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows(f"two {origin} plain 1")


@pytest.mark.parametrize(
    ("reading", "setting"),
    [
        ("MODE = dict(os.environ).get('OTHER', 'plain')", "os.environ['OTHER'] = 'own'"),
        ("MODE = os.environ.setdefault('OTHER', 'plain')", "os.environ.setdefault('OTHER', 'own')"),
        ("import options; MODE = options.MODE", "import options; options.MODE = 'own'"),
        (
            "import logging; logging.basicConfig(format='plain%(name)s')\n"
            "MODE = logging.root.handlers[0].formatter._fmt[:-8]",
            "import logging; logging.basicConfig(format='own%(name)s')",
        ),
    ],
)
async def test_setup_counts_only_where_it_comes_before_the_import(lab, packages, origin, reading, setting):
    (packages / "library.py").write_text(LIBRARY + reading)
    (packages / "options.py").write_text("MODE = 'plain'")
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", "import library", f"import library\n{setting}")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows(f"two {origin} plain 1")
        lab.edit("pkg/agent.py", "import library", f"{setting}\nimport library")
        await watch.shows("two new own 1")


@on_linux
def test_a_draw_in_a_librarys_import_does_not_keep_forks_from_sharing_the_agents(lab, packages):
    (packages / "library.py").write_text(LIBRARY + "import random; random.randrange(9)")
    lab.edit("pkg/agent.py", "{len(library.calls)}", "{library.IMPORTED_IN}")
    lab.fixture(FIXTURE, "b")
    assert len({fixture["turns"][0]["output"] for fixture in lab.run()["fixtures"]}) == 1


def test_what_one_conversation_imports_does_not_reach_the_next(lab, packages):
    (packages / "extension.py").write_text("import library; library.MODE = 'extended'")
    lab.edit("pkg/agent.py", "library.calls.append(text)", "if text == 'Hi': import extension")
    lab.fixture(FIXTURE | {"input": "Bye"}, "b")
    lab.configure(concurrency=1)
    outputs = [fixture["turns"][0]["output"] for fixture in lab.run()["fixtures"]]
    assert outputs == ["one new extended 0", "one new plain 0"]


async def test_a_new_module_of_the_project_hides_a_library(lab, packages):
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows(f"two {'fork' if host_process.CAN_FORK else 'spare'} plain 1")
        lab.write("library.py", LIBRARY.replace("plain", "own"))
        lab.edit("pkg/agent.py", '"two', '"three')
        await watch.shows("three new own 1")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()", "spare"),
        ("FILE = open(__file__)", "spare"),
        ("import plugin", "new"),
    ],
)
async def test_a_library_that_forks_cannot_share_is_not_forked(lab, packages, line, expected):
    (packages / "library.py").write_text(LIBRARY + line)
    lab.write("plugin.py", "")
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows(f"two {expected} plain 1")


@on_linux
async def test_a_fork_is_fully_observed_and_its_crash_is_explained(lab, packages):
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        lab.edit("pkg/agent.py", '"one', '"two')
        await watch.shows("two fork plain 1")
        lab.fixture(FIXTURE | {"gates": [{"includes": "nonsense"}]})
        async with asyncio.timeout(20):
            while watch.session.results["s/a"].verdict != "failed":
                await asyncio.sleep(0.01)
        await watch.shows("two fork plain 1")  # Scored again, not run again.
        lab.edit("pkg/agent.py", "library.calls.append(text)", "os._exit(7)")
        async with asyncio.timeout(20):
            while "exited with status 7" not in str(watch.session.results["s/a"]):
                await asyncio.sleep(0.01)


async def _idle_fork():
    async with asyncio.timeout(20):
        while True:
            for child in psutil.Process().children():
                with suppress(psutil.Error, ValueError):
                    if child.cmdline()[-1:] == ["forking"]:
                        (fork,) = child.children()
                        return fork
            await asyncio.sleep(0.01)


@on_linux
@pytest.mark.parametrize("is_lost", [False, True])
async def test_a_save_takes_a_fork_that_was_made_ahead_unless_that_has_gone(lab, packages, is_lost):
    async with sitting() as watch:
        await watch.shows("one new plain 1")
        fork = await _idle_fork()
        if is_lost:
            fork.kill()
            await asyncio.to_thread(fork.wait, 20)
        lab.write("helper.py", f"import os; IS_AHEAD = os.readlink('/proc/self') == '{fork.pid}'")
        code = (lab.root / "pkg/agent.py").read_text()
        lab.write("pkg/agent.py", "import helper\n" + code.replace('"one', '"{helper.IS_AHEAD}'))
        await watch.shows(f"{not is_lost} fork plain 1")


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@on_linux
def test_no_process_outlives_a_killed_studio(lab, packages):
    with lab.spawn("run", "--watch", "--json", "-") as studio:
        try:
            studio.stdout.readline()
            lab.edit("pkg/agent.py", '"one', '"two')
            assert "two fork" in studio.stdout.readline()
            family = psutil.Process(studio.pid).children(recursive=True)
        finally:
            studio.kill()
    assert len(family) >= 2
    deadline = time.monotonic() + 20
    while not all(map(_has_ended, family)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@on_linux
def test_hosts_are_bounded_by_concurrency_and_not_by_suites(project):
    project.configure(concurrency=8)
    scorer = """
        import os

        def is_one_of_few(run):
            with open(f"/proc/{os.getppid()}/task/{os.getppid()}/children") as children:
                return len(children.read().split()) <= 10  # One ends the others, and one may be on its way out.
    """
    project.write("scoring.py", scorer)
    for number in range(16):
        project.suite(f"s{number}", gates=[{"python": "scoring:is_one_of_few"}])
        project.fixture(SCRIPTED, suite=f"s{number}")
    assert project.process("run").returncode == 0
