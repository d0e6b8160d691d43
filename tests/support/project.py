"""A project on disk, and the command line run on it."""

import asyncio
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import yaml
from click.testing import CliRunner

from studio.cli.main import commands

REPOSITORY = Path(__file__).parents[2]
STUDIO = [sys.executable, "-m", "studio"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "day": {"type": "string"}}, "required": ["city"]}
ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
TWO_TURNS = """\
inputs:
  - What is the weather in Oslo?
  - And in Rome?
mockTools:
  get_weather:
    patterns:
      - when: {city: Oslo}
        response: snow
      - when: {city: Atlantis}
        response: wet
    default: sun
gates:
  - includes: snow
"""
SCRIPTED = "input: Hello\ngates:\n  - includes: hi\nscript:\n  - text: hi there\n"


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.settings = {}
        self.agent = {
            "instructions": "agent.md",
            "model": "scripted",
            "memory": True,
            "tools": {"get_weather": {"description": "The weather.", "inputSchema": CITY}},
        }
        self.configure()
        self.write("agent.md", "You are a weather agent.\n")
        self.suite()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (
                dedent(content) if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
            ).encode()
        path.write_bytes(content)
        return path

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text("utf-8")
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))

    def configure(self, **settings):
        self.settings |= settings
        self.write("studio.yaml", self.settings)

    def use_server(self, server, **provider):
        self.configure(providers={"lab": {"baseUrl": server.url, "api": "chat", "free": True, **provider}})
        self.agent["model"] = [{"model": "lab:small", "maxRetries": 0}]
        self.suite()

    def suite(self, name="s", agent=None, **keys):
        merged = {key: value for key, value in (self.agent | (agent or {})).items() if value is not None}
        return self.write(f"suites/{name}/suite.yaml", {"agent": merged, **keys})

    def fixture(self, content=TWO_TURNS, name="a", suite="s"):
        return self.write(f"suites/{suite}/fixtures/{name}.yaml", content)

    def many(self, count):
        for number in range(count):
            self.fixture(
                {
                    "input": f"Weather in City{number}?",
                    "mockTools": {"get_weather": "sun"},
                    "gates": [{"includes": "sun"}],
                },
                f"c{number:04}",
            )

    def cli(self, *args, input=None):
        return CliRunner().invoke(commands, [str(arg) for arg in args], input=input, catch_exceptions=False)

    def run(self, *args):
        # The command starts an event loop, so a test that has one runs it apart.
        command = self.process if asyncio._get_running_loop() else self.cli
        return json.loads(command("run", "--json", "-", *args).stdout)

    def result(self, *args):
        (only,) = self.run(*args)["fixtures"]
        return only

    def error(self, *args):
        result = self.result(*args)
        assert (result["verdict"], result["checks"]) == ("error", [])
        return result["errors"][0]

    def spawn(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([*STUDIO, *args], cwd=self.root, **pipes | options)

    def process(self, *args, **options):
        return subprocess.run(
            [*STUDIO, *args], cwd=self.root, capture_output=True, encoding="utf-8", timeout=60, **options
        )

    @contextmanager
    def watching(self, *args):
        with open(os.devnull, "w") as nowhere:
            watch = Watch(self.spawn("run", "--watch", "--json", "-", *args, stderr=nowhere))
        try:
            watch.first = watch.next()
            yield watch
        finally:
            watch.process.send_signal(signal.SIGINT)
            assert watch.process.wait(20) == 130


class Watch:
    def __init__(self, process):
        self.process, self._lines = process, queue.Queue()
        threading.Thread(target=lambda: [self._lines.put(line) for line in process.stdout], daemon=True).start()

    def next(self):
        return json.loads(self._lines.get(timeout=30))

    def verdicts(self):
        return verdicts(self.next())

    def until(self, holds):
        while not holds(report := self.next()):
            pass
        return report


def verdicts(report):
    return {fixture["id"]: fixture["verdict"] for fixture in report["fixtures"]}
