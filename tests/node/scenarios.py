"""Runs a sample app alone, and then under the studio, against one model server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.model_server import ModelServer, Raw, call, chat_body, say
from tests.support.node import install
from tests.support.planned_model import follow_the_plan, plan
from tests.support.project import Project

SAMPLES = Path(__file__).parent / "samples"
ORDER = {"order": "A1"}
FINALIZING = {"target": "app.ts#shop", "structuredOutput": {"type": "object"}}


def turn(*steps, **more):
    """Each step is a tool's name, or its name and its arguments."""
    return {"input": plan(*((step, ORDER) if isinstance(step, str) else step for step in steps)), **more}


def scenario(target, *turns, mocks=(), gates=("noLoops",), **more):
    mocks = mocks if isinstance(mocks, dict) else dict.fromkeys(mocks, "done")
    return {"target": target, "turns": list(turns), "mockTools": mocks, "gates": list(gates), **more}


def _reply_to(seen):
    offered = [tool.get("function", tool)["name"] for tool in seen.body.get("tools") or []]
    if "response_format" in seen.body or seen.body.get("tool_choice") == "none":
        return say('{"sure": true}')
    if output_tool := next((name for name in offered if name.startswith("extract")), None):
        return call(output_tool, sure=True)
    if any(message["content"] == "Repeat." for message in seen.history):
        return call("ship", f"call_{len(seen.history)}", **ORDER) if offered else say('{"sure": true}')
    return follow_the_plan(seen)


def _behave(seen):
    """LangGraph takes two replies with one id for the same."""
    reply = _reply_to(seen)
    return reply if seen.body.get("stream") else Raw(200, chat_body(reply) | {"id": f"reply_{len(seen.history)}"})


class Outcome:
    """`compared` are run both ways, and `others` only under the studio. Each target has a suite."""

    def __init__(self, root, sample, version, compared, others, agents):
        project = Project(root)
        shutil.rmtree(root / "suites")
        shutil.copytree(SAMPLES / sample, root, dirs_exist_ok=True)
        shutil.copy(SAMPLES / "mcp_server.cjs", root)
        project.write("package.json", '{"type": "module"}')
        project.write("dot.png", b"\x89PNG\r\n\x1a\n")
        install(project, version)
        trace = root / "real-tool-ran"
        for name, fixture in (compared | others).items():
            target = fixture["target"]
            agent = {"target": f"app.ts#{target}", "provider": "lab", **agents.get(target, {})}
            project.write(f"suites/{target}/suite.yaml", {"agent": agent})
            project.fixture({key: value for key, value in fixture.items() if key != "target"}, name, target)
        with ModelServer() as server:
            server.behaviour = _behave
            project.configure(providers={"lab": {"baseUrl": server.url, "free": True}})
            variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "alone", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
            command = ["node", "--import", "tsx", "alone.ts", json.dumps(list(compared.values()))]
            subprocess.run(command, cwd=root, env=os.environ | variables, check=True, timeout=100)
            trace.unlink()
            self.sent_alone = [seen.body for seen in server.take()]
            process = project.process("run", "--json", "-")
            self.sent = [seen.body for seen in server.take()]
        assert process.stdout, process.stderr
        self.ran_a_real_tool = trace.exists()
        self.results = {each["id"].partition("/")[2]: each for each in json.loads(process.stdout)["fixtures"]}

    def verdict(self, name):
        return self.results[name]["verdict"], [error["message"] for error in self.results[name]["errors"]]

    def ending(self, name):
        last = self.results[name]["turns"][-1]
        return last["stop"], last["finalized"]

    def output(self, name):
        return self.results[name]["turns"][-1]["output"]
