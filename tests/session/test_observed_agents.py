"""What the studio observes of an agent's own code. No test here lets a packet or a name look-up leave the machine."""

import asyncio
import os
import shutil
import sqlite3
import sys
import textwrap
from contextlib import asynccontextmanager, closing

import pytest

from studio.domain.events import turns_of
from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.watcher import watching

AGENT = """
import datetime, json, os, socket, sqlite3, subprocess, sys, time, urllib.request, uuid
from pathlib import Path

STARTED = datetime.datetime.now().astimezone().isoformat()

def ask(text):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))

def turn(text):
    prompt = "Hello"
    said = "done"
BODY
    ask(prompt)
    return str(said)

def make(context):
    return turn

if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps({"output": turn(json.loads(line)["input"])}))
"""
NODE_AGENT = """
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { word } from "./words.mjs";
import old from "./old.cjs";

writeFileSync("count", existsSync("count") ? readFileSync("count") + "+" : "");
await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
  body: JSON.stringify({ model: "small", messages: [{ role: "user", content: "Hello" }] }),
});
console.log(JSON.stringify({ output: `${word} ${old} ${await readFile("data.txt")} ${existsSync("extra")}` }));
"""
KINDS = {"factory": {"factory": "pkg.agent:make"}, "command": {"command": [sys.executable, "-m", "pkg.agent"]}}
FIXTURE = {"input": "Hi", "gates": [{"excludes": "nonsense"}]}
both_kinds = pytest.mark.parametrize("kind", KINDS)


def use_agent(project, kind, body, **keys):
    project.write("pkg/agent.py", AGENT.replace("BODY", textwrap.indent(textwrap.dedent(body), "    ")))
    project.agent = {"provider": "lab"}
    project.suite(agent=KINDS[kind] | keys)
    project.fixture(FIXTURE)


class Sitting(Listener):
    """A session with the real watcher."""

    def __init__(self):
        self.session = Session(Settings(), self, watching=True)
        self.runs = 0

    def started(self, key):
        self.runs += 1

    @property
    def trial(self):
        return self.session.results["s/a"].trials[0]

    async def shows(self, output):
        async with asyncio.timeout(20):
            while True:
                await self.session.wait()
                if self.session.is_idle and [turn.output for turn in turns_of(self.trial.events)] == [output]:
                    return
                await asyncio.sleep(0.01)

    def assert_at_rest(self):
        rerun_affected(self.session, set(self.session.files.paths))
        assert self.session.is_idle


@asynccontextmanager
async def sitting():
    current = Sitting()
    session = current.session
    try:
        async with watching(session, lambda paths: rerun_affected(session, paths)):
            session.run(session.discover()[0], "first")
            yield current
    finally:
        await session.close()


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@both_kinds
async def test_whatever_a_python_agent_reads_causes_a_rerun(lab, kind, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "shared.txt"
    outside.write_text("a")
    lab.write(".hidden/data.txt", "a")
    lab.write("notes/one", "")
    execute(lab.root / "facts.db", "CREATE TABLE facts (fact); INSERT INTO facts VALUES ('a')")
    body = f"""
        try:
            plugin = __import__("plugin").NAME
        except ImportError:
            plugin = "none"
        (fact,) = sqlite3.connect("facts.db").execute("SELECT fact FROM facts").fetchone()
        texts = [Path(name).read_text() for name in (".hidden/data.txt", {str(outside)!r})]
        said = " ".join([*texts, fact, str(Path("extra").exists()), str(len(os.listdir("notes"))), plugin])
    """
    use_agent(lab, kind, body)
    async with sitting() as watch:
        await watch.shows("a a a False 1 none")
        for change, output in (
            (lambda: lab.write(".hidden/data.txt", "b"), "b a a False 1 none"),
            (lambda: outside.write_text("b"), "b b a False 1 none"),
            (lambda: execute(lab.root / "facts.db", "UPDATE facts SET fact = 'b'"), "b b b False 1 none"),
            (lambda: lab.write("extra", "x"), "b b b True 1 none"),
            (lambda: lab.write("notes/two", ""), "b b b True 2 none"),
            (lambda: lab.write("plugin.py", "NAME = 'new'"), "b b b True 2 new"),
            (lambda: lab.edit("pkg/agent.py", "str(said)", "said.upper()"), "B B B TRUE 2 NEW"),
        ):
            change()
            await watch.shows(output)
        lab.write("unrelated.txt", "x")
        watch.assert_at_rest()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
async def test_whatever_a_node_agent_imports_or_reads_causes_a_rerun(lab):
    use_agent(lab, "command", "", command=["node", "agent.mjs"])
    lab.write("agent.mjs", NODE_AGENT)
    lab.write("words.mjs", "export const word = 'a';")
    lab.write("old.cjs", "module.exports = require('./older.json');")
    lab.write("older.json", '"a"')
    lab.write("data.txt", "a")
    async with sitting() as watch:
        await watch.shows("a a a false")
        for name, content, output in (
            ("words.mjs", "export const word = 'b';", "b a a false"),
            ("older.json", '"b"', "b b a false"),
            ("data.txt", "b", "b b b false"),
            ("extra", "x", "b b b true"),
        ):
            lab.write(name, content)
            await watch.shows(output)
        watch.assert_at_rest()


@both_kinds
async def test_an_agents_own_writes_cause_no_rerun_and_a_users_edit_of_them_does(lab, kind):
    body = """
        said = Path("state").read_text()
        Path("state").write_text(said + "+")
        os.listdir(".")
        Path(str(uuid.uuid4())).touch()
        database = sqlite3.connect("memory.db")
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES (1)")
    """
    use_agent(lab, kind, body)
    lab.write("state", "a")
    async with sitting() as watch:
        await watch.shows("a")
        watch.assert_at_rest()
        lab.write("state", "b")
        await watch.shows("b")
        watch.assert_at_rest()
        assert watch.runs == 2


async def test_a_file_that_a_subprocess_rewrites_does_not_rerun_for_ever(lab):
    use_agent(lab, "command", """os.system("echo $$ > scratch"); open("scratch"); said = open("data").read()""")
    lab.write("data", "a")
    async with sitting() as watch:
        await watch.shows("a")
        lab.write("data", "b")
        await watch.shows("b")
        watch.assert_at_rest()


@both_kinds
async def test_a_file_edited_while_the_agent_runs_is_not_missed(lab, server, kind):
    use_agent(lab, kind, 'said = Path("data").read_text()')
    lab.write("data", "old")
    answer = server.behaviour
    server.behaviour = lambda seen: (lab.write("data", "new"), answer(seen))[1]
    async with sitting() as watch:
        await watch.shows("new")


async def test_a_renamed_watched_file_is_a_change(lab):
    use_agent(lab, "command", "", watch=["prompts/*"])
    lab.write("prompts/a.md", "x")
    async with sitting() as watch:
        await watch.shows("done")
        thread = watch.trial.thread_id
        os.rename(lab.root / "prompts/a.md", lab.root / "prompts/b.md")
        rerun_affected(watch.session, set())
        await watch.session.wait()
        assert watch.trial.thread_id != thread


@pytest.mark.parametrize(
    ("kind", "body", "is_rescored"),
    [
        ("factory", "open('studio.yaml')", True),
        ("command", "import platform; platform.processor()", True),
        ("factory", "subprocess.run(['true'])", False),
        ("command", "socket.socket(socket.AF_UNIX).connect_ex('nobody')", False),
        ("command", "Path('state').write_text(Path('state').read_text() + '+')", False),
    ],
)
async def test_only_a_conversation_whose_inputs_are_all_known_is_rescored(lab, kind, body, is_rescored):
    use_agent(lab, kind, body)
    lab.write("state", "a")
    async with sitting() as watch:
        await watch.shows("done")
        thread = watch.trial.thread_id
        path = lab.fixture(FIXTURE | {"gates": [{"includes": "nonsense"}]})
        rerun_affected(watch.session, {str(path)})
        await watch.session.wait()
        assert (watch.trial.verdict, watch.trial.thread_id == thread) == ("failed", is_rescored)


@both_kinds
def test_now_pins_the_clock_from_import_on_and_only_where_it_is_set(lab, kind):
    body = """
        began = time.monotonic()
        time.sleep(0.001)
        said = [STARTED, str(datetime.date.today()), time.time(), time.monotonic() > began, "pytest" in sys.modules]
    """
    use_agent(lab, kind, body)
    lab.configure(concurrency=1)
    lab.fixture(FIXTURE | {"now": "2020-01-15T01:00:00+05:30"})
    lab.fixture(FIXTURE, "b")
    lab.fixture(FIXTURE | {"now": "2021-06-01T00:00:00Z"}, "c")
    first, real, last = [fixture["turns"][0]["output"] for fixture in lab.run()["fixtures"]]
    assert first == str(["2020-01-15T01:00:00+05:30", "2020-01-15", 1579030200.0, True, False])
    assert last == str(["2021-06-01T00:00:00+00:00", "2021-06-01", 1622505600.0, True, False])
    assert int(real[2:6]) > 2021


def test_another_sitecustomize_still_runs(lab, monkeypatch):
    lab.write("site/sitecustomize.py", "import os\nos.environ['CUSTOMIZED'] = 'yes'")
    monkeypatch.setenv("PYTHONPATH", str(lab.root / "site"))
    use_agent(lab, "command", "said = os.environ['CUSTOMIZED']")
    assert lab.result()["turns"][0]["output"] == "yes"


@both_kinds
def test_drift_is_shown_across_processes_and_explains_an_offline_error(lab, kind):
    use_agent(lab, kind, 'prompt = f"Today it is {datetime.datetime.now()}, so be brief."')
    assert lab.process("run").returncode == 0
    (warning,) = lab.result()["warnings"]
    assert (warning.count("Today it is 20"), "Set `now`" in warning) == (2, True)
    assert "no stored reply" in lab.error("--offline")["message"]
    assert "Set `now`" in lab.error("--offline")["message"]
    lab.suite(agent=KINDS[kind] | {"now": "2020-01-15T01:00:00Z"})
    assert lab.result()["warnings"] == []
    assert lab.result("--offline")["verdict"] == "passed"


def test_drift_is_not_blamed_for_an_edit_or_a_fresh_run(lab):
    use_agent(lab, "command", 'prompt = f"Ticket {uuid.uuid4()} " + Path("data").read_text()')
    lab.write("data", "a")
    lab.result()
    assert "Pin that value" in lab.result()["warnings"][0]
    for change in (
        lambda: lab.write("data", "b"),
        lambda: lab.edit("pkg/agent.py", "Ticket", "Case"),
        lambda: lab.fixture(FIXTURE | {"input": "Hey"}),
        lambda: lab.write(".env", "MOOD=good"),
    ):
        change()
        assert lab.result()["warnings"] == []
    assert lab.result("--fresh")["warnings"] == []
    assert lab.result("--model", "lab:other")["warnings"] == []
