"""A side runs its own agent under the working tree's fixtures, or refuses."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from studio.domain.settings import Settings
from studio.features.compare.other_agents import SideRefused
from studio.features.compare.sides import Sides
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.git import commit
from tests.support.model_server import say

PYTHON_AGENT = """
import json, os, sys, urllib.request
from shop.words import WORD

for line in sys.stdin:
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": WORD}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
    print(json.dumps({"output": WORD}))
"""
NODE_AGENT = """
import { createInterface } from "node:readline";
import { word } from "WORDS";
import { mark } from "installed";
for await (const line of createInterface({ input: process.stdin })) {
  const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" };
  const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: word }] });
  await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", headers, body });
  console.log(JSON.stringify({ output: word + mark }));
}
"""
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.fixture(autouse=True)
def leaves_nothing_behind(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert os.listdir(folder) == []


def with_sides(work, paths=()):
    async def run():
        session = Session(Settings(paths=list(paths)), Listener())
        session.discover()
        try:
            async with Sides(session, "compare") as sides:
                return await work(sides)
        finally:
            await session.close()

    return asyncio.run(run())


def ask(side="git:HEAD", paths=()):
    """The verdict of the side and of the working tree, and the names of the files that differ."""

    async def work(sides):
        base = await sides.named(side)
        results = [await each.run("s/a", [0]) for each in (base, sides.working_tree)]
        assert [result.errors for result in results] == [[], []]
        return [result.verdict for result in results], [file.name for file in await base.changed_files("s/a")]

    return with_sides(work, paths)


def own_agent(lab, command):
    lab.agent = {"command": command, "provider": "lab"}
    lab.suite()
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})


def test_only_the_agent_is_the_revisions(lab, server):
    server.behaviour = lambda seen: say(seen.history[0]["content"])
    lab.write("agent.md", "old")
    lab.write("suites/s/scorers/s.py", "def fine(run):\n    return 0\n")
    lab.suite(gates=[{"includes": "never"}])
    commit(lab.root)
    lab.write("agent.md", "new")
    lab.write("notes.md", "Not the agent's.")
    lab.write("suites/s/scorers/s.py", "def fine(run):\n    return 1\n")
    lab.suite(agent={"tools": {"added": {}}}, scorers=[{"python": "fine"}])
    lab.fixture({"input": "Hi", "mockTools": {"added": "yes"}, "gates": [{"includes": "old"}]})
    status = subprocess.check_output(["git", "status", "--porcelain"])

    assert ask() == (["passed", "failed"], ["agent.md", "suites/s/suite.yaml"])
    assert subprocess.check_output(["git", "status", "--porcelain"]) == status
    assert lab.cli("history").stdout == ""
    assert "Nothing was deleted" in lab.cli("prune", "--yes").stdout


def test_a_mixture_runs_chosen_trials_and_stored_ones_replay(lab, server):
    lab.fixture({"input": "Hi", "gates": [{"includes": "other"}]})
    server.behaviour = lambda seen: say(seen.history[0]["content"])

    async def work(sides):
        mixture = sides.with_files({str(lab.root / "agent.md"): b"other"}, "lab:big")
        await mixture.run("s/a", [3, 4])
        return await mixture.run("s/a", [4, 5])

    result = with_sides(work)
    assert [(trial.index, trial.verdict) for trial in result.trials] == [(4, "passed"), (5, "passed")]
    assert [seen.body["model"] for seen in server.take()] == ["big"] * 3


def test_a_revisions_instructions_get_the_fixtures_variables(lab, server):
    server.behaviour = lambda seen: say(seen.history[0]["content"])
    lab.write("agent.md", "old {{day}}")
    commit(lab.root)
    lab.write("agent.md", "new {{day}}")
    lab.fixture({"input": "Hi", "variables": {"day": "Monday"}, "gates": [{"equals": "old Monday"}]})
    assert ask() == (["passed", "failed"], ["agent.md"])


def test_a_variant_is_a_side(lab, server):
    server.behaviour = lambda seen: say(seen.history[0]["content"])
    lab.write("terse.md", "old")
    lab.suite(variants={"terse": {"instructions": "terse.md"}})
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})
    assert ask("terse") == (["passed", "failed"], [])


def test_an_editable_install_below_the_repositorys_root_runs_the_revision(lab, monkeypatch, tmp_path_factory):
    own_agent(lab, [sys.executable, "agent.py"])
    lab.write("agent.py", PYTHON_AGENT)
    lab.write("src/shop/words.py", "WORD = 'old'")
    inner = lab.root / "services" / "shop"
    names = os.listdir(lab.root)
    inner.mkdir(parents=True)
    for name in names:
        shutil.move(lab.root / name, inner)
    commit(lab.root)
    (inner / "src/shop/words.py").write_text("WORD = 'new'")
    installed = tmp_path_factory.mktemp("site-packages")
    (installed / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(inner / 'src')!r})")
    monkeypatch.setenv("PYTHONPATH", str(installed))
    assert ask(paths=[str(inner)]) == (["passed", "failed"], ["src/shop/words.py"])


def test_code_that_reaches_into_the_working_tree_is_refused(lab):
    own_agent(lab, [sys.executable, "agent.py"])
    lab.write("agent.py", f"import sys; sys.path.insert(0, {str(lab.root / 'lib')!r})" + PYTHON_AGENT)
    lab.write("lib/shop/words.py", "WORD = 'old'")
    commit(lab.root)
    lab.write("lib/shop/words.py", "WORD = 'new'")
    with pytest.raises(SideRefused, match=r"read the working tree's lib/shop/words.py"):
        ask()


def test_built_code_is_refused_before_any_call(lab, server):
    own_agent(lab, ["node", "dist/agent.mjs"])
    lab.write("dist/agent.mjs", NODE_AGENT)
    lab.write(".gitignore", "dist")
    commit(lab.root)
    with pytest.raises(SideRefused, match=r"dist/agent.mjs, which git does not track"):
        ask()
    assert server.take() == []


@needs_node
@pytest.mark.parametrize("words", ["./words/index.mjs", "words/index.mjs"])
def test_node_runs_the_revision_with_the_installed_packages(lab, words):
    own_agent(lab, ["node", "agent.mjs"])
    lab.write("agent.mjs", NODE_AGENT.replace("WORDS", words))
    lab.write("words/index.mjs", "export const word = 'old';")
    commit(lab.root)
    lab.write("node_modules/installed/index.js", "exports.mark = '!';")
    os.symlink("../words", lab.root / "node_modules/words")
    lab.write("words/index.mjs", "export const word = 'new';")
    assert ask() == (["passed", "failed"], ["words/index.mjs"])
