"""A Node agent is started ahead of a save, and gives what a process started after it would."""

import asyncio
import shutil

import psutil
import pytest

from studio.agents.gateway.forwarding import TurnOrder
from studio.domain.events import turns_of
from tests.session.test_observed_agents import sitting
from tests.support.node import write_studio_tools

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
AGENT = """
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { mocked } from "./studio-tools.mjs";

const ask = async (content) => {
  const tools = [{ type: "function", function: { name: "get_weather" } }];
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "small", messages: [{ role: "user", content }], tools }),
  });
  return reply.status;
};
mocked({ get_weather: { execute() {} } });
let word = readFileSync("word.txt", "utf8");
// ON START
process.title = "waiting for input";
for await (const line of createInterface({ input: process.stdin })) {
  const { STUDIO_METADATA, STUDIO_THREAD_ID } = process.env;
  const status = await ask("Weather in Oslo?");
  const output = [JSON.parse(line).input, word, STUDIO_METADATA, status, process.pid, STUDIO_THREAD_ID].join(" ");
  console.log(JSON.stringify({ output }));
}
"""


@pytest.fixture
def agent(lab):
    write_studio_tools(lab)
    lab.write("agent.mjs", AGENT)
    lab.write("word.txt", "old")
    lab.agent = {"provider": "lab", "command": ["node", "agent.mjs"]}
    lab.suite()
    save(lab, "first")
    return lab


def save(project, text, **keys):
    project.fixture({"input": text, "mockTools": {"get_weather": "sun"}, "gates": [{"excludes": "nonsense"}], **keys})


async def words_after(watch, *start):
    """The words of the output, once it starts with these."""
    async with asyncio.timeout(20):
        while True:
            await watch.session.wait()
            words = [word for turn in turns_of(watch.trial.events) for word in turn.output.split()]
            if watch.session.is_idle and tuple(words[: len(start)]) == start:
                return words
            await asyncio.sleep(0.01)


def waiting():
    children = psutil.Process().children()
    return [str(child.pid) for child in children if child.is_running() and child.name().startswith("waiting")]


async def spare(watch):
    await watch.session.wait()
    async with asyncio.timeout(20):
        while not waiting():
            await asyncio.sleep(0.01)
    (pid,) = waiting()
    return pid


async def test_a_save_takes_over_the_process_that_is_waiting(agent):
    async with sitting() as watch:
        pid = await spare(watch)
        save(agent, "second")
        assert await words_after(watch, "second") == ["second", "old", "{}", "200", pid, watch.trial.thread_id]
        await spare(watch)
    assert not waiting()


async def test_a_spare_that_has_gone_stale_is_not_used(agent):
    async with sitting() as watch:
        await spare(watch)
        agent.write("word.txt", "new")
        await words_after(watch, "first", "new")
        await spare(watch)
        save(agent, "second", metadata={"vip": True})
        assert "vip" in (await words_after(watch, "second"))[2]
        pid = await spare(watch)
        agent.write("node_modules/installed/index.js", "")
        save(agent, "third", metadata={"vip": True})
        assert pid not in await words_after(watch, "third")


async def test_a_spare_spends_nothing_and_is_not_used_if_it_tried_to(agent, server):
    agent.edit("agent.mjs", "// ON START", "word = await ask('Hello');")
    async with sitting() as watch:
        await words_after(watch, "first", "200")
        server.take()
        pid = await spare(watch)
        assert not server.take()
        save(agent, "second")
        words = await words_after(watch, "second")
        assert words[1] == "200"
        assert pid not in words


async def test_an_agent_that_opens_a_port_gets_no_spare(agent):
    agent.edit("agent.mjs", "// ON START", "(await import('node:net')).createServer().listen(0, '127.0.0.1').unref();")
    async with sitting() as watch:
        await words_after(watch, "first")
        assert not [child for child in psutil.Process().children() if child.name().startswith(("node", "waiting"))]


async def test_a_spares_thread_id_is_no_part_of_the_order_of_its_calls(agent, monkeypatch):
    marks = []
    tool_call = TurnOrder.tool_call
    monkeypatch.setattr(TurnOrder, "tool_call", lambda order, mark: marks.append(mark) or tool_call(order, mark))
    call = """
  const body = JSON.stringify({ thread: STUDIO_THREAD_ID });
  await fetch(`${process.env.STUDIO_TOOLS_URL}/get_weather`, { method: "POST", body });
  const status ="""
    agent.edit("agent.mjs", "const status =", call)
    async with sitting() as watch:
        pid = await spare(watch)
        save(agent, "second")
        assert pid in await words_after(watch, "second")
    first, second = marks
    assert first == second
