"""Watching after edits that are generated from a fixed seed."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.project import SCRIPTED, Project
from tests.support.properties import examples

SUITE = "agent: {instructions: agent.md, model: scripted, structuredOutput: out.json}\n"
PLAIN_SUITE = "agent: {instructions: agent.md, model: scripted}\n"
FIXTURES = [SCRIPTED, SCRIPTED.replace("includes: hi", "includes: no"), "input: [", None]
CONTENTS = {
    "suites/s/fixtures/a.yaml": FIXTURES,
    "suites/s/fixtures/a.yml": FIXTURES,
    "suites/s/fixtures/x/b.yaml": FIXTURES,
    "suites/t/fixtures/c.yaml": FIXTURES,
    "suites/s/suite.yaml": [SUITE, PLAIN_SUITE, PLAIN_SUITE + "gates: [{includes: zebra}]", "agent: 1", None],
    "suites/t/suite.yaml": [SUITE, PLAIN_SUITE, None],
    "agent.md": ["One", "Two", None],
    "src/agent.md": ["One", None],
    "out.json": ["{}", "{", None],
    "studio.yaml": ["", "oops: 1"],
}
EDITS = st.one_of(
    [st.tuples(st.just(name), st.sampled_from(options), st.integers(0, 12)) for name, options in CONTENTS.items()]
)


def outcomes(session):
    return [(each.id, each.verdict, each.errors) for each in session.ordered_results()]


async def watched_and_cold(project, edits):
    sessions = [Session(Settings(), Listener()) for _ in range(2)]
    watched, cold = sessions
    watched.run(watched.discover()[0], "first")
    for name, content, ticks in edits:
        for _ in range(ticks):
            await asyncio.sleep(0)
        path = project.root / name
        path.unlink(missing_ok=True) if content is None else project.write(name, content)
        rerun_affected(watched, {str(path)})
    cold.run(cold.discover()[0], "cold")
    for session in sessions:
        await session.wait()
        await session.close()
    return outcomes(watched), outcomes(cold)


@examples(150)
@example(
    edits=[
        ("suites/s/fixtures/a.yaml", None, 3),
        ("studio.yaml", "oops: 1", 1),
        ("suites/s/fixtures/a.yaml", SCRIPTED, 0),
    ]
)
@given(edits=st.lists(EDITS, min_size=1, max_size=10))
def test_after_any_edits_watching_agrees_with_a_cold_run(edits):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        project = Project(Path(folder).resolve())
        project.fixture(SCRIPTED)
        watched, cold = asyncio.run(watched_and_cold(project, edits))
    assert watched == cold
