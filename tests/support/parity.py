"""Runs a user's agent alone, with real tools, and then under the studio, with mocks that give the same results.

A sample agent's real tool starts with `Path("real-tool-ran").touch()`. Alone it must run; under the studio it must not.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support.model_server import ModelServer
from tests.support.project import REPOSITORY, Project

SAMPLES = Path(__file__).parents[1] / "agents/samples"
REAL_TOOL_RAN = "real-tool-ran"
AGENT_PYTHON = os.path.abspath(os.environ.get("STUDIO_TEST_PYTHON", sys.executable))
"""What the agents of `Scenarios` run in. It may hold other versions of the frameworks, and needs no studio."""
_PRELUDE = f"""
import asyncio, importlib, inspect, json, os, sys
from pydantic_core import to_jsonable_python

sys.path.append({str(REPOSITORY)!r})
from studio.api import AgentContext

sys.path.insert(0, ".")
module, name = sys.argv[1].split(":")
loop = asyncio.new_event_loop()

def call(function, *args):
    value = function(*args)
    return loop.run_until_complete(value) if inspect.isawaitable(value) else value

def start(metadata):
    context = AgentContext(os.environ["OPENAI_BASE_URL"], "alone", "thread", "resource", metadata=metadata)
    return call(getattr(importlib.import_module(module), name), context)

def answer(respond, text):
    output = call(respond, text)
    return output if isinstance(output, str) else json.dumps(to_jsonable_python(output), ensure_ascii=False)
"""
FACTORY_ALONE = f"""{_PRELUDE}
respond = start(json.loads(os.environ["STUDIO_METADATA"]))
for line in sys.stdin:
    print(json.dumps(dict(output=answer(respond, json.loads(line)["input"]))), flush=True)
os._exit(0)
"""
_SCENARIOS_ALONE = f"""{_PRELUDE}
outcomes = dict()
for scenario, fixture in json.load(sys.stdin).items():
    outputs, raised = [], None
    respond = start(fixture["metadata"])
    try:
        for text in fixture.get("inputs") or [fixture["input"]]:
            outputs.append(answer(respond, text))
    except Exception as error:
        raised = type(error).__name__
    ran = os.path.exists("{REAL_TOOL_RAN}")
    if ran:
        os.remove("{REAL_TOOL_RAN}")
    outcomes[scenario] = (outputs, ran, raised)
print("\\n" + json.dumps(outcomes), flush=True)
os._exit(0)
"""


@cache
def _agents_packages():
    code = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
    return json.loads(subprocess.check_output([AGENT_PYTHON, "-c", code]))


def agent_has(package, version=()):
    """Whether the agents' interpreter holds the package, in that version or a later one."""
    found = _agents_packages().get(package)
    return found is not None and tuple(map(int, found.split(".")[: len(version)])) >= version


@dataclass
class Outcome:
    requests: list
    outputs: list
    ran_a_real_tool: bool
    raised: str | None = None


def _take_outcome(project, server, outputs):
    marker = project.root / REAL_TOOL_RAN
    outcome = Outcome([(seen.path, seen.body) for seen in server.take()], outputs, marker.exists())
    marker.unlink(missing_ok=True)
    return outcome


def _production_environment(server, fixture):
    """As in production: the SDK's environment points straight at the model server."""
    root_url = server.url.removesuffix("/v1")
    environment = os.environ | {
        "OPENAI_BASE_URL": server.url,
        "ANTHROPIC_BASE_URL": root_url,
        "GOOGLE_GEMINI_BASE_URL": root_url,
        "STUDIO_METADATA": json.dumps(fixture.get("metadata", {})),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
    return environment | dict.fromkeys(keys, "alone")


def run_alone(project, server, agent, fixture):
    environment = _production_environment(server, fixture)
    command = agent.get("command") or [sys.executable, "-c", FACTORY_ALONE, agent["factory"]]
    inputs = fixture.get("inputs") or [fixture["input"]]
    lines = "".join(json.dumps({"input": text}) + "\n" for text in inputs)
    process = subprocess.run(
        command, cwd=project.root, env=environment, input=lines, capture_output=True, text=True, timeout=100
    )
    outputs = [json.loads(line)["output"] for line in process.stdout.splitlines() if line.startswith('{"output"')]
    assert len(outputs) == len(inputs), process.stderr
    return _take_outcome(project, server, outputs)


def assert_parity(project, server, agent, fixture, api="chat", runs_tools=True):
    """Gives the studio's result. `server.behaviour` must depend on the request alone, since it serves both runs.

    `runs_tools` says whether the agent, alone, gets as far as a real tool.
    """
    shutil.copytree(SAMPLES, project.root, dirs_exist_ok=True)
    project.use_server(server, api=api)
    project.write("suites/s/suite.yaml", {"agent": {"provider": "lab", **agent}})
    project.fixture(fixture)
    alone = run_alone(project, server, agent, fixture)
    result = project.result()
    assert result["errors"] == []
    studio = _take_outcome(project, server, [turn["output"] for turn in result["turns"]])
    assert studio.requests == alone.requests
    assert studio.outputs == alone.outputs
    assert (alone.ran_a_real_tool, studio.ran_a_real_tool) == (runs_tools, False)
    return result


class Scenarios:
    """Many fixtures of one factory, run in one process alone and in one under the studio, since imports are slow.

    Each fixture's name is in `context.metadata["scenario"]`. The agent must ask for the model of that name, which
    tells the requests apart. Make one in a fixture of module scope, in a module with an `xdist_group` mark.
    """

    def __init__(self, root, behaviour, agent, fixtures, **provider):
        self.project = Project(root)
        shutil.copytree(SAMPLES, root, dirs_exist_ok=True)
        # This provider needs no key, and speaks both Chat Completions and Responses unless `api` is given.
        self.project.write("suites/s/suite.yaml", {"agent": {"provider": "llamacpp", **agent}})
        named = {}
        for name, fixture in fixtures.items():
            named[name] = fixture | {"metadata": {"scenario": name, **fixture.get("metadata", {})}}
            self.project.fixture(named[name], name)
        with ModelServer() as server:
            server.behaviour = behaviour
            self.project.configure(python=AGENT_PYTHON, providers={"llamacpp": {"baseUrl": server.url, **provider}})
            self._run_alone(server, agent["factory"], named)
            self._run_under_the_studio(server)

    @staticmethod
    def _requests(seen, name):
        return [(each.path, each.body) for each in seen if each.body["model"] == name]

    def _run_alone(self, server, factory, fixtures):
        process = subprocess.run(
            [AGENT_PYTHON, "-c", _SCENARIOS_ALONE, factory],
            cwd=self.project.root,
            env=_production_environment(server, {}),
            input=json.dumps(fixtures),
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert process.returncode == 0, process.stderr
        seen = server.take()
        outcomes = json.loads(process.stdout.splitlines()[-1])
        self.alone = {name: Outcome(self._requests(seen, name), *outcome) for name, outcome in outcomes.items()}

    def _run_under_the_studio(self, server):
        process = self.project.process("run", "--json", "-", "--concurrency", "1")
        assert process.stdout, process.stderr
        self.results = {each["id"].removeprefix("s/"): each for each in json.loads(process.stdout)["fixtures"]}
        seen = server.take()
        self.requests = {name: self._requests(seen, name) for name in self.results}
        assert not (self.project.root / REAL_TOOL_RAN).exists()

    def assert_parity(self, name, runs_tools=True):
        """Gives the studio's result. If the agent raises, the fixture must expect that with `raises`."""
        alone = self.alone[name]
        result = self.results[name]
        assert result["errors"] == [], result["errors"]
        assert alone.requests
        assert self.requests[name] == alone.requests
        outputs = [turn["output"] for turn in result["turns"]]
        if alone.raised:
            outputs.pop()
        assert outputs == alone.outputs
        assert alone.ran_a_real_tool == runs_tools
        return result
