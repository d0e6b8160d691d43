"""A file loads to a list of cases, and everything after the loader goes by their keys."""

from dataclasses import replace

import pytest

from studio.domain.case import BrokenFixture
from studio.domain.case_ids import CaseId
from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.project import SCRIPTED


@pytest.fixture
async def session(project):
    """Its loader gives a case for each tag of a fixture, in two variants."""
    session = Session(Settings(), Listener())
    load = session.loader.load

    async def load_many(file):
        loaded = await load(file)
        if isinstance(loaded, BrokenFixture):
            return loaded
        (case,) = loaded
        return [replace(case, id=CaseId(file.id, row, variant)) for row in case.tags for variant in ("big", "mini")]

    session.loader.load = load_many
    yield session
    await session.close()


async def save(session, project, text):
    rerun_affected(session, {str(project.fixture(text))})
    await session.wait()
    return [(result.key, result.verdict) for result in session.ordered_results()]


async def test_the_list_follows_the_cases_of_a_file(session, project):
    session.discover()
    assert await save(session, project, SCRIPTED + "tags: [x]") == [("s/a[x]@big", "passed"), ("s/a[x]@mini", "passed")]
    assert await save(session, project, "input: [") == [("s/a", "error")]
    failing = SCRIPTED.replace("includes: hi", "includes: no")
    assert await save(session, project, failing + "tags: [y]") == [("s/a[y]@big", "failed"), ("s/a[y]@mini", "failed")]
    assert +session.results.verdicts == {"failed": 2}


async def test_one_case_runs_alone_and_has_its_own_history(session, project):
    session.discover()
    await save(session, project, SCRIPTED + "tags: [x, y]")
    batch = session.run(["s/a[y]@mini"], "again")
    await session.wait()
    history = session.workspaces[str(project.root)].history
    assert [(result.id, result.variant) for result in batch.results.values()] == [("s/a[y]", "mini")]
    assert [len(history.of_fixture(key)) for key in ("s/a[y]@big", "s/a[y]@mini")] == [1, 2]
