"""Runs a user's agent alone, with real tools, and then under the studio, with mocks that give the same results.

A sample agent's real tool starts with `Path("real-tool-ran").touch()`. Alone it must run; under the studio it must not.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "agents/samples"
REAL_TOOL_RAN = "real-tool-ran"
FACTORY_ALONE = """
import asyncio, importlib, inspect, json, os, sys
from pydantic_core import to_jsonable_python
from studio.api import AgentContext

sys.path.insert(0, ".")
module, name = sys.argv[1].split(":")
metadata = json.loads(os.environ["STUDIO_METADATA"])
context = AgentContext(os.environ["OPENAI_BASE_URL"], "alone", "thread", "resource", metadata=metadata)
loop = asyncio.new_event_loop()

def call(function, *args):
    value = function(*args)
    return loop.run_until_complete(value) if inspect.isawaitable(value) else value

respond = call(getattr(importlib.import_module(module), name), context)
for line in sys.stdin:
    output = call(respond, json.loads(line)["input"])
    if not isinstance(output, str):
        output = json.dumps(to_jsonable_python(output), ensure_ascii=False)
    print(json.dumps({"output": output}), flush=True)
os._exit(0)
"""


@dataclass
class Outcome:
    requests: list
    outputs: list
    ran_a_real_tool: bool


def _take_outcome(project, server, outputs):
    marker = project.root / REAL_TOOL_RAN
    outcome = Outcome([(seen.path, seen.body) for seen in server.take()], outputs, marker.exists())
    marker.unlink(missing_ok=True)
    return outcome


def run_alone(project, server, agent, fixture):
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
    environment |= dict.fromkeys(keys, "alone")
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
