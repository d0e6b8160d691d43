"""A seeded property: with environments and scorers, a verdict depends on nothing but the fixture and the files.

STUDIO_TEST_SEEDS sets the number of seeds.
"""

import asyncio
import os
import random
import time
from functools import partial

import pytest

from studio.domain.settings import Settings
from studio.session.changes import rerun_affected, take_change
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.watcher import watching
from tests.support.model_server import call, say

NUMBERS = ["stock.txt", ".stock", "bonus.txt", "piped.txt"]
WORLD = """
import glob, json, os, sqlite3, tempfile
import helper

SEEN = set()
BONUS = int(open("bonus.txt").read())

class Shop:
    made = []

    def __init__(self, stock):
        self.scratch = tempfile.TemporaryDirectory()
        self.database = sqlite3.connect(os.path.join(self.scratch.name, "shop.db"))
        self.database.execute("create table sales (item)")
        self.total = int(open(stock).read()) + BONUS

    def call(self, name, args):
        self.made.append(name)
        if args["item"] not in SEEN and not os.path.exists("closed"):
            self.total += len(self.made) + len(glob.glob("offers/*")) + helper.count()
        SEEN.add(args["item"])
        return {"total": self.total}

    def state(self):
        return {"parity": self.total % 2, "total": self.total}
"""
HELPER = """
import os
CALLS = []

def count():
    CALLS.append(1)
    os.environ["COUNTED"] = os.environ.get("COUNTED", "") + "xx"
    return len(CALLS) * 10 + len(os.environ["COUNTED"]) + STEP

def stamp(tool, response):
    return response | {"stamp": count()}

STEP = 0
"""
SCORER = """
import helper, subprocess
helper.CALLS.append("imported")

def NAME(run, outside):
    number = helper.count() + int(open(outside).read()) + run.state["total"]
    number += int(subprocess.check_output(["cat", "piped.txt"]))
    return number % 2 == 0, f"{number} after {run.tool_calls[0].result}"
"""


def fixture_of(chance, outside):
    scorers = chance.sample(["one", "two"], chance.randint(0, 2))
    return {
        "input": chance.choice(["pen", "ink"]),
        "trials": chance.randint(1, 2),
        "environment": {"factory": "world:Shop", "args": {"stock": chance.choice(["stock.txt", ".stock", outside])}},
        "gates": [
            {"state": {"parity": chance.randint(0, 1), "total": {"gte": 0}}},
            *({"python": {"function": name, "args": {"outside": outside}}} for name in scorers),
        ],
    }


def save(project, chance, outside):
    number = str(chance.randrange(1000))
    name = chance.choice([*NUMBERS, outside, "closed", "offers/a", "helper.py", "fixture"])
    if name == "fixture":
        project.fixture(fixture_of(chance, outside), chance.choice("abcde"))
    elif name == "helper.py":
        project.write(name, HELPER.replace("STEP = 0", f"STEP = {number}"))
    elif name in ("closed", "offers/a") and (project.root / name).exists():
        (project.root / name).unlink()
    else:
        project.write(name, number)


def shown(session):
    return {
        result.id: (result.verdict, [[check.reason for check in trial.checks] for trial in result.trials])
        for result in session.ordered_results()
    }


async def cold_run(choose=sorted, **settings):
    session = Session(Settings(**settings), Listener())
    try:
        for key in choose(session.discover()[0]):
            session.run([key], "cold")
            await session.wait()
        return shown(session)
    finally:
        await session.close()


async def assert_agreement(project, chance, outside):
    session = Session(Settings(), Listener(), watching=True)
    try:
        async with watching(session, partial(rerun_affected, session)):
            session.run(session.discover()[0], "first")
            await session.wait()
            together = shown(session)
            assert [error for result in session.ordered_results() for error in result.errors] == []
            assert await cold_run(lambda keys: chance.sample(keys, len(keys)), offline=True) == together
            one = chance.choice(sorted(together))
            assert await cold_run(lambda keys: [one]) == {one: together[one]}
            for _ in range(chance.randint(1, 4)):
                if chance.random() < 0.7:
                    await session.wait()
                save(project, chance, outside)
            cold = await cold_run()
            deadline = time.monotonic() + 20
            while not (session.is_idle and shown(session) == cold):
                assert time.monotonic() < deadline, (shown(session), cold)
                await asyncio.sleep(0.05)
    finally:
        await session.close()


@pytest.mark.parametrize("seed", range(int(os.environ.get("STUDIO_TEST_SEEDS", "3"))))
def test_alone_in_any_order_replayed_and_after_saves(lab, server, tmp_path_factory, monkeypatch, seed):
    chance = random.Random(seed)
    if seed % 2:
        monkeypatch.setattr("studio.agents.processes.host_process.CAN_FORK", False)
    server.behaviour = lambda seen: say("Sold.") if seen.follows_a_result else call("sell", item=seen.last_text)
    outside = str(tmp_path_factory.mktemp("outside") / "number.txt")
    for name in (*NUMBERS, outside):
        lab.write(name, str(chance.randrange(1000)))
    lab.write("world.py", WORLD)
    lab.write("helper.py", HELPER)
    for name in ("one", "two"):
        lab.write(f"suites/s/scorers/{name}.py", SCORER.replace("NAME", name))
    lab.configure(concurrency=chance.choice([1, 4]))
    lab.suite(agent={"tools": {"sell": {}}}, **chance.choice([{}, {"responsePatcher": "helper:stamp"}]))
    for name in "abcd":
        lab.fixture(fixture_of(chance, outside), name)
    asyncio.run(assert_agreement(lab, chance, outside))


WRITER = """
import os, subprocess, time

def writes(run):
    os.listdir(".")
    with open("calls.log", "a+") as log:
        log.write("called")
    open(f"trace-{time.time_ns()}", "w").close()
    return True

def spawns(run):
    subprocess.run(["sh", "-c", "sleep 0.02; echo called >> spawned.txt"])
    return bool(open("spawned.txt").read())
"""


async def runs_until_settled():
    session = Session(Settings(), Listener(), watching=True)
    try:
        keys = session.discover()[0]
        for runs in range(1, 10):
            session.run(keys, "saved")
            await session.wait()
            assert [verdict for verdict, _ in shown(session).values()] == ["passed", "passed"]
            if not take_change(session, set(session.files.paths)):
                return runs
    finally:
        await session.close()


@pytest.mark.parametrize(("scorer", "most_runs"), [("writes", 1), ("spawns", 3)])
def test_a_scorers_own_writes_do_not_rerun_it_for_ever(project, scorer, most_runs):
    project.write("writer.py", WRITER)
    for name in "ab":
        project.fixture({"input": "Hi", "script": [{"text": "Hi"}], "gates": [{"python": f"writer:{scorer}"}]}, name)
    assert asyncio.run(runs_until_settled()) in range(1, most_runs + 1)
