"""The screen never shows an old result as current, and the UI never pays unasked or for nothing."""

import psutil

from tests.support.driver import studio
from tests.support.project import SCRIPTED

FIXTURE = "suites/s/fixtures/a.yaml"


def worker():
    (process,) = [child for child in psutil.Process().children() if "studio.worker" in child.cmdline()]
    return process


async def test_a_killed_worker_is_started_again_and_reruns(project):
    project.fixture(SCRIPTED)
    async with studio() as ui:
        await ui.sees("1 passed", "  watching")
        process = worker()
        process.suspend()
        project.edit(FIXTURE, "includes: hi", "includes: no")
        process.kill()
        await ui.sees("0 passed  1 stale  not watching")
        await ui.sees("1 failed  1 broke  watching", "was ended by signal 9")
        project.edit(FIXTURE, "includes: no", "includes: hi")
        await ui.sees("1 passed")


async def test_a_new_worker_keeps_to_max_calls_and_is_not_fresh(lab, server):
    lab.fixture()
    async with studio(max_calls=5, fresh=True) as ui:
        worker().kill()
        await ui.sees("was ended by signal", "4 replayed", "1 passed")
        lab.write("agent.md", "Changed.")
        await ui.sees("1 error")
    assert len(server.requests) == 5


async def test_results_go_stale_while_paused(project):
    for name in "abc":
        project.fixture(SCRIPTED, name)
    async with studio() as ui:
        await ui.press("z", "p", sees="paused")
        project.edit(FIXTURE, "includes: hi", "includes: no")
        await ui.sees("2 passed  1 stale", "s/a is stale")
        assert "- a stale" in ui.pane("fixtures")
        project.suite(gates=["noLoops"])
        await ui.sees("0 passed  3 stale")
        await ui.press("r", sees="0 passed  1 failed  1 broke  2 stale")
        await ui.press("z", "p", sees="2 passed  1 failed  1 broke  watching")


async def test_a_cancelled_rerun_leaves_its_result_stale(lab, server):
    lab.fixture()
    async with studio() as ui:
        server.hold()
        lab.write("agent.md", "Changed.")
        await ui.until(lambda: len(server.requests) == 5)
        await ui.press("x", sees="0 passed  1 stale")
        assert "1.00" not in ui.pane("fixtures")


async def test_another_model_or_more_trials_in_the_suite_are_asked_for(project, server):
    project.use_server(server, free=False)
    project.many(2)
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls to lab:small")
        await ui.press("y", sees="2 passed")
        server.take()
        project.suite(agent={"model": "lab:huge"})
        await ui.sees("Make paid calls to lab:huge for 2 fixtures?")
        await ui.press("n", sees="2 error")
        project.suite(trials=11)
        await ui.sees("for 22 conversations of 2 fixtures?")
        assert server.requests == []
        await ui.press("y", sees="2 passed")


async def test_quitting_waits_for_paid_calls(project, server):
    project.use_server(server, free=False)
    project.many(3)
    server.hold()
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls")
        await ui.press("y")
        await ui.until(lambda: len(server.requests) == 3)
        await ui.press("q", sees="Waiting for 3 paid calls")
        server.released.set()
        await ui.until(lambda: ui.app.return_code is not None)
    assert project.run()["modelCalls"] == {"live": 3, "replayed": 3}


async def test_a_second_press_quits_at_once(project, server):
    project.use_server(server, free=False)
    project.many(1)
    server.hold()
    async with studio(settle=False) as ui:
        await ui.sees("Make paid calls")
        await ui.press("y")
        await ui.until(lambda: server.requests)
        process = worker()
        await ui.press("q", sees="q again leaves at once")
        await ui.press("q")
    assert not process.is_running()


async def test_the_header_says_how_old_replayed_replies_are(lab):
    lab.fixture()
    lab.run()
    async with studio(size=(80, 24)) as ui:
        await ui.sees("4 replayed (<1 h old)")
