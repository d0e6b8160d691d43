"""Users' own agents: a save of their code, many conversations, and many suites."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median

import psutil

from tests.benchmark.measuring import STUDIO, model_server, seconds
from tests.benchmark.targets import cold, ratio_row
from tests.support.project import SCRIPTED, Project

CONCURRENCY = 16
_TOOL = '''
SIGNATURE = "first"

def get_weather(city: str) -> str:
    """Get the weather."""
    return "Sunny"
'''
_AGENTS = {
    "LangChain": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

agent = create_agent(ChatOpenAI(model="mock", use_responses_api=False), [get_weather])

async def respond(text):
    result = await agent.ainvoke({"messages": [("user", text)]})
    return result["messages"][-1].text + SIGNATURE
""",
    "Agents SDK": """
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

agent = Agent("weather", model=OpenAIChatCompletionsModel("mock", AsyncOpenAI()), tools=[function_tool(get_weather)])

async def respond(text):
    result = await Runner.run(agent, text)
    return result.final_output + SIGNATURE
""",
    "Pydantic AI": """
from pydantic_ai import Agent

agent = Agent("openai-chat:mock", tools=[get_weather])

async def respond(text):
    result = await agent.run(text)
    return result.output + SIGNATURE
""",
}
_ENTRY_POINTS = f"""
def make(context):
    return respond

if __name__ == "__main__":
    import asyncio, sys

    async def converse(number, slots):
        async with slots:
            await respond(f"Weather in City{{number}}?")
            await respond(f"And in Town{{number}}?")

    async def main():
        slots = asyncio.Semaphore({CONCURRENCY})
        await asyncio.gather(*(converse(number, slots) for number in range(int(sys.argv[1]))))

    asyncio.run(main())
"""


def weather_project(root, agent, url, count):
    project = Project(root)
    project.configure(providers={"lab": {"baseUrl": url, "api": "chat", "free": True}}, concurrency=CONCURRENCY)
    project.write("weather.py", _TOOL + agent + _ENTRY_POINTS)
    project.agent = {"provider": "lab", "factory": "weather:make"}
    project.suite()
    for number in range(count):
        inputs = [f"Weather in City{number}?", f"And in Town{number}?"]
        fixture = {"inputs": inputs, "mockTools": {"get_weather": "Sunny"}, "gates": [{"includes": "first"}]}
        project.fixture(fixture, f"c{number}")
    return project


def _alone(url, count):
    """The command and environment of the agent without the studio."""
    environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "x", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    return [sys.executable, "weather.py", str(count)], environment


def _peaks(command, folder, environment=None):
    """The most processes, and the most megabytes of proportional set size, which counts a shared page once."""
    most_processes = 0
    most_bytes = 0
    with psutil.Popen(command, cwd=folder, env=os.environ | (environment or {}), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                most_processes = max(most_processes, len(family))
                most_bytes = max(most_bytes, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.2)
    assert process.returncode == 0
    return most_processes, most_bytes / 2**20


def time_saves(project, file, rest):
    times = []
    with project.watching() as watch:
        assert watch.first["verdict"] == "passed"
        for old, new, verdict in [("first", "other", "failed"), ("other", "first", "passed")] * 3:
            time.sleep(rest)
            started = time.perf_counter()
            project.edit(file, old, new)
            assert list(watch.verdicts().values()) == [verdict]
            times.append(time.perf_counter() - started)
    return median(times)


def agent_saves(scratch, promptfoo):
    with model_server() as url:
        for name, agent in _AGENTS.items():
            project = weather_project(scratch / f"saves {name}", agent, url, 1)
            command, environment = _alone(url, 1)
            alone = seconds(command, project.root, environment)
            ours = time_saves(project, "weather.py", rest=2 * alone)
            yield ratio_row(f"Save an agent's code, {name}", ours, alone, "a new process", faster=10, unit="ms")


def agent_batches(scratch, promptfoo):
    with model_server(200) as url:
        for name, agent in _AGENTS.items():
            root = weather_project(scratch / f"batch {name}", agent, url, 100).root
            command, environment = _alone(url, 100)
            work = f"100 conversations at 200 ms a call, {name}"
            _, ours = _peaks([STUDIO, "run"], root)
            _, alone = _peaks(command, root, environment)
            yield ratio_row(f"{work}, memory", ours, alone, "the agent alone", unit="MB")
            yield ratio_row(work, cold(root), seconds(command, root, environment), "the agent alone", at_most=1.25)


def without_forks(scratch, promptfoo):
    """The path of macOS and Windows."""
    with model_server(200) as url:
        for name, agent in _AGENTS.items():
            root = weather_project(scratch / f"workers {name}", agent, url, 100).root
            command, environment = _alone(url, 100)
            ours = seconds([STUDIO, "run"], root, {"STUDIO_FORK": "0"})
            work = f"100 conversations at 200 ms a call, {name}, without forks"
            yield ratio_row(work, ours, seconds(command, root, environment), "the agent alone", at_most=2.5)


def many_suites(scratch, promptfoo):
    project = Project(scratch / "many suites")
    project.configure(concurrency=CONCURRENCY)
    project.write("scoring.py", "def greets(run):\n    return 'hi' in run.output\n")
    for number in range(50):
        project.suite(f"s{number}", scorers=[{"python": "scoring:greets"}])
        for name in "abc":
            project.fixture(SCRIPTED, name, f"s{number}")
    processes, megabytes = _peaks(["sh", "-c", 'ulimit -n 256 && exec "$0" run', STUDIO], project.root)
    figures = f"all pass; at most {processes - 1} hosts at `concurrency` {CONCURRENCY}, {megabytes:.0f} MB"
    yield "50 suites with Python scorers, 256 open files", figures, processes - 1 <= CONCURRENCY
