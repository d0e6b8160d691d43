"""A seeded property, with the real watcher: after any work on a project, the session shows what a cold run gives."""

import asyncio
import contextlib
import itertools
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from studio.domain.events import turns_of
from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.watcher import watching
from tests.support.model_server import say, weather
from tests.support.parity import SAMPLES
from tests.support.project import Project

AGENT = (
    (SAMPLES / "bare.py").read_text().replace('"Production prompt."', '"Production " + Path("data.txt").read_text()')
)
FIXTURES = [
    f"inputs: [Hi, Weather in {city}]\nmockTools: {{get_weather: {sky}}}\ngates: [{{includes: {wanted}}}]\n"
    for city, sky, wanted in itertools.product(["Oslo", "Rome"], ["sun", "snow"], ["sun", "snow"])
]
PATHS = st.sampled_from([f"suites/{suite}/fixtures/{name}.yaml" for suite in ("s", "own") for name in ("a", "x/b")])
CONTENT = st.sampled_from(FIXTURES)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["write", "replace", "link"]), PATHS, CONTENT),
    st.tuples(st.sampled_from(["write", "replace", "link"]), st.just("agent.md"), st.sampled_from(["One", "Two"])),
    st.tuples(st.just("replace"), st.just("own.py"), st.sampled_from([AGENT, AGENT.replace("Production", "Two")])),
    st.tuples(st.sampled_from(["write", "replace", "link"]), st.just("data.txt"), st.sampled_from(["A", "B"])),
    st.tuples(st.just("rename"), PATHS, PATHS),
    st.tuples(st.just("fresh"), st.sampled_from(["s/a", "own/a"]), st.none()),
)
_targets = itertools.count()


def carry_out(project, session, action, name, argument):
    path = project.root / name
    if action == "fresh":
        session.run([name], "fresh", fresh=True)
    elif action == "rename" and path.exists():
        (project.root / argument).parent.mkdir(exist_ok=True)
        os.replace(path, project.root / argument)
    elif action == "link":
        path.unlink(missing_ok=True)
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(project.write(f"targets/{next(_targets)}/file", argument))
    elif action in ("write", "replace"):
        if action == "replace":
            path.unlink(missing_ok=True)
        project.write(name, argument)


def shown(session):
    return [
        (result.id, result.verdict, [turn.output for trial in result.trials for turn in turns_of(trial.events)])
        for result in session.ordered_results()
    ]


async def cold_run():
    session = Session(Settings(offline=True), Listener())
    session.run(session.discover()[0], "cold")
    await session.wait()
    await session.close()
    return shown(session)


async def assert_agreement(project, steps):
    session = Session(Settings(), Listener(), watching=True)
    try:
        async with watching(session, partial(rerun_affected, session)):
            session.run(session.discover()[0], "first")
            for step, lets_it_finish in steps:
                if lets_it_finish:
                    await session.wait()
                carry_out(project, session, *step)
            deadline = time.monotonic() + 20
            while True:
                await session.wait()
                cold = await cold_run()
                if session.is_idle and shown(session) == cold:
                    return
                assert time.monotonic() < deadline, (shown(session), cold)
    finally:
        await session.close()


@settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(steps=st.lists(st.tuples(STEPS, st.booleans()), min_size=4, max_size=10))
def test_own_agents_renames_links_and_fresh_runs(server, steps):
    greetings = itertools.count()
    server.behaviour = lambda seen: say(f"Hello {next(greetings)}") if seen.last_text == "Hi" else weather(seen)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        project = Project(Path(folder).resolve())
        project.use_server(server)
        project.write("own.py", AGENT)
        project.write("data.txt", "First")
        project.write("suites/own/suite.yaml", {"agent": {"provider": "lab", "command": [sys.executable, "own.py"]}})
        for suite in ("s", "own"):
            project.fixture(FIXTURES[0], "a", suite)
            project.fixture(FIXTURES[-1], "c", suite)
        asyncio.run(assert_agreement(project, steps))
