"""A Mastra app as a `target`, against that app alone under tsx. It needs STUDIO_TEST_NODE."""

import time

import psutil

from tests.benchmark.measuring import STUDIO, model_server, seconds
from tests.benchmark.own_agents import CONCURRENCY, time_saves, weather_project
from tests.benchmark.targets import cold, ratio_row
from tests.support import node

_APP = """
import { createOpenAI } from '@ai-sdk/openai'
import { Mastra } from '@mastra/core'
import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { z } from 'zod'

const get_weather = createTool({
  id: 'get_weather',
  description: 'Get the weather.',
  inputSchema: z.object({ city: z.string() }),
  outputSchema: z.string(),
  execute: async () => 'Sunny',
  toModelOutput: (sky) => ({ type: 'text', value: `${sky} first` }),
})
const model = createOpenAI().chat('mock')
const weather = new Agent({ id: 'weather', name: 'Weather', instructions: 'Be brief.', model, tools: { get_weather } })
export const mastra = new Mastra({ agents: { weather }, logger: false })
"""
_ALONE = f"""
import {{ mastra }} from './app'

const waiting = Array.from({{ length: Number(process.argv[2]) }}, (_, number) => number)
await Promise.all(Array.from({{ length: {CONCURRENCY} }}, async () => {{
  for (let number; (number = waiting.pop()) !== undefined; ) {{
    await mastra.getAgent('weather').generate(`Weather in City${{number}}?`)
    await mastra.getAgent('weather').generate(`And in Town${{number}}?`)
  }}
}}))
"""
_SCRIPT = [{"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}, {"text": "Sunny"}]


def _app(root, url, count):
    project = weather_project(root, "", url, count)
    node.install(project)
    project.write("package.json", '{"type": "module"}')
    project.write("app.ts", _APP)
    project.write("alone.ts", _ALONE)
    project.agent = {"provider": "lab", "target": "app.ts#mastra.weather"}
    project.suite()
    return project


def _alone(project, url, count):
    environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "x", "MASTRA_TELEMETRY_DISABLED": "1"}
    return seconds(["node_modules/.bin/tsx", "alone.ts", str(count)], project.root, environment)


def _scripted(root, url, count):
    project = _app(root, url, 0)
    project.suite(agent={"provider": "scripted"})
    fixture = {"input": "Oslo?", "mockTools": {"get_weather": "Sunny"}, "script": _SCRIPT, "gates": ["noToolErrors"]}
    for number in range(count):
        project.fixture(fixture, f"c{number}")
    return project


def _megabytes_of_node(watch):
    hosts = [each for each in psutil.Process(watch.process.pid).children() if "host.mjs" in str(each.cmdline())]
    return sum(each.memory_info().rss for each in hosts) / 2**20


def mastra(scratch, promptfoo):
    if not node.PACKAGES:
        return
    with model_server() as url:
        project = _app(scratch / "mastra saves", url, 1)
        one_start = min(_alone(project, url, 1) for _ in range(3))
        saves = time_saves(project, "app.ts", rest=0.5)
        yield ratio_row("Save a Mastra app's code", saves, one_start, "one start", faster=10, unit="ms")
        fifty = seconds([STUDIO, "run"], _scripted(scratch / "mastra scripted", url, 50).root)
        yield ratio_row("50 scripted fixtures, Mastra", fifty, one_start, "one start", at_most=5)
    with model_server(200) as url:
        project = _app(scratch / "mastra batch", url, 100)
        work = "100 conversations at 200 ms a call, Mastra"
        yield ratio_row(work, cold(project.root), _alone(project, url, 100), "the agent alone", at_most=1.5)


def _growth(work, project, rounds):
    """Node lets its heap grow before it collects, so the most of the last half is set against that of the first."""
    sizes = []
    with project.watching() as watch:
        for number in range(rounds):
            project.write("app.ts", f"{_APP}// {number}\n")
            assert watch.next()["verdict"] == "passed"
            sizes.append(_megabytes_of_node(watch))
            time.sleep(0.02)
    first, last = max(sizes[: rounds // 2]), max(sizes[rounds // 2 :])
    return ratio_row(f"Node's memory over {work}", last, first, "the first half", at_most=1.1, unit="MB")


def mastra_memory(scratch, promptfoo):
    if not node.PACKAGES:
        return
    url = "http://127.0.0.1:9/v1"
    yield _growth("1,000 conversations", _scripted(scratch / "mastra many", url, 50), 20)
    yield _growth("200 saves", _scripted(scratch / "mastra often", url, 1), 200)
