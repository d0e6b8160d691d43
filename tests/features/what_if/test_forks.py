import sys
from contextlib import asynccontextmanager

import pytest
import yaml
from msgspec.structs import replace

from studio.domain.events import turns_of
from studio.domain.forks import CallEdit, Fork, MessageEdit, edit_of
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.features.what_if.forking import Forking
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from tests.engine.test_environment import READ, WORLD, add, steps
from tests.features.compare.test_sides import PYTHON_AGENT
from tests.support.model_server import call, say, weather
from tests.support.project import SCRIPTED, TWO_TURNS

FAILING = CallEdit(0, 0, "get_weather", {"city": "Oslo"}, 0, error="down")


@asynccontextmanager
async def forks(**settings):
    session = Session(Settings(**settings), Listener())
    session.discover()
    session.run_all("opened")
    await session.wait()
    try:
        yield Forking(session), session
    finally:
        await session.close()


def outputs(trial):
    return [turn.output for turn in turns_of(trial.events)]


async def test_an_edited_message_goes_on_in_its_own_trial_and_leaves_no_history(lab, server):
    lab.fixture(TWO_TURNS + "trials: 2\n")
    server.behaviour = lambda seen: say(f"Reply {len(server.requests)}") if seen.follows_a_result else weather(seen)
    async with forks() as (service, session):
        original = session.results["s/a"]
        before = len(server.requests)
        fork = Fork("s/a", 1, [MessageEdit(1, "And in Bern?")])
        trial = await service.run(fork, "group", 1)
        assert outputs(trial)[0] == outputs(original.trials[1])[0]
        assert len(server.requests) == before + 2
        assert session.results["s/a"] is original
        assert len(session.history_of("s/a").of_fixture("s/a")) == 1
        draft = await service.keep(fork, trial, None)
        assert yaml.safe_load(draft.after) == yaml.safe_load(TWO_TURNS.replace("Rome", "Bern") + "trials: 2")
        assert draft.note == "the fork of trial 2"


async def test_only_one_of_two_equal_calls_fails_and_the_draft_keeps_that(lab, server):
    lab.fixture()
    server.behaviour = lambda seen: (
        call("get_weather", "again", city="Oslo") if "down" in seen.last_text else weather(seen)
    )
    async with forks() as (service, _):
        fork = Fork("s/a", 0, [FAILING])
        trial = await service.run(fork, "group", 1)
        assert trial.verdict == "passed"
        draft = await service.keep(fork, trial, None)
        pattern = yaml.safe_load(draft.after)["mockTools"]["get_weather"]["patterns"][0]
        assert pattern["responses"] == [{"$error": "down"}, "snow"]
        assert draft.note == "the fork"
        lab.edit("suites/s/fixtures/a.yaml", "default: sun", "default: fog")
        assert "do not replay" in (await service.keep(fork, trial, None)).note


async def test_a_fork_obeys_max_calls_and_says_when_its_edit_is_never_reached(lab, server):
    lab.fixture()
    async with forks(max_calls=4) as (service, _):
        trial = await service.run(Fork("s/a", 0, [FAILING]), "group", 1)
        assert "--max-calls" in trial.errors[0].message
        assert len(server.requests) == 4
        with pytest.raises(StudioError, match="another path"):
            await service.run(Fork("s/a", 0, [replace(FAILING, args={"city": "Bern"})]), "group", 1)


async def test_an_edited_reply_of_a_script_is_graded_and_kept_in_the_script(project):
    project.fixture(SCRIPTED)
    async with forks() as (service, session):
        edit = replace(edit_of(session.results["s/a"].trials[0].events, 1), text="Go away")
        fork = Fork("s/a", 0, [edit])
        trial = await service.run(fork, "group", 1)
        assert trial.verdict == "failed"
        assert (await service.keep(fork, trial, None)).after == SCRIPTED.replace("hi there", "Go away")


async def test_a_result_of_an_environment_is_kept_only_if_a_mock_can_stand_in(project):
    project.write("world.py", WORLD)
    project.suite(agent={"tools": {"add": {}, "read": {}}}, environment={"factory": "world:fresh"})
    script = steps({"name": "read", "args": {"unit": "kg"}}, add(2), READ)
    project.fixture({"input": "Go", "gates": [{"state": {"count": 2}}], "script": script})
    async with forks() as (service, _):
        fork = Fork("s/a", 0, [CallEdit(0, 0, "read", {"unit": "kg"}, 0, error="down")])
        draft = await service.keep(fork, await service.run(fork, "reading", 1), None)
        assert draft.note == "the fork"
        assert yaml.safe_load(draft.after)["mockTools"]["read"]["patterns"][1]["response"] == 2
        fork = Fork("s/a", 0, [CallEdit(0, 1, "add", {"by": 2}, 0, result=7)])
        with pytest.raises(StudioError, match="add changes the environment's state"):
            await service.keep(fork, await service.run(fork, "adding", 1), None)


async def test_trying_a_message_leaves_an_own_agents_recording_alone(lab, server):
    # Its prompt differs in each run, so only the recording spares a further call.
    lab.write("shop/words.py", "import os\nWORD = 'word ' + os.urandom(4).hex()\n")
    lab.write("own.py", PYTHON_AGENT)
    lab.agent = {"command": [sys.executable, "own.py"], "provider": "lab"}
    lab.suite()
    path = lab.fixture({"input": "Hi", "gates": [{"includes": "word"}]})
    server.behaviour = lambda seen: say("Hello")
    async with forks() as (service, session):
        await service.try_message("s/a", 0, "And then?", None)
        server.take()
        lab.edit(path, "includes", "excludes")
        rerun_affected(session, {str(path)})
        await session.wait()
        assert (session.results["s/a"].verdict, server.take()) == ("failed", [])
