"""What each command prints on the bundled suites. `pytest --snapshot-update` records it anew."""

import json
import re
import shutil

import pytest

from studio.cli.main import commands
from tests.support.git import commit
from tests.support.logs import chat_call, json_lines, said
from tests.support.model_server import say, weather
from tests.support.project import REPOSITORY

CHANGING = {
    r'("(?:\w*Ms|\w*[sS]econds|\w+At)": )[^,\n]+': r"\1ANY",
    r'\b(time|timestamp)="[^"]*"': r'\1="ANY"',
    r"thread-[0-9a-f]+": "THREAD",
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?": "WHEN",
    r" +\d+(\.\d+)? m?s\b": " TIME",
}


@pytest.fixture
def printed(project, snapshot):
    def check(*args):
        done = project.cli(*args)
        text = done.output.replace(str(project.root), "ROOT")
        for pattern, stand_in in CHANGING.items():
            text = re.sub(pattern, stand_in, text)
        assert f"$ studio {' '.join(args)}\n{text}status {done.exit_code}" == snapshot

    return check


@pytest.fixture
def bundled(project):
    shutil.rmtree(project.root / "suites")
    shutil.copytree(REPOSITORY / "suites", project.root / "suites", ignore=shutil.ignore_patterns("__pycache__"))
    return project


def test_help(printed):
    printed("--help")
    for name in commands.commands:
        printed(name, "--help")


def test_all_suites(bundled, printed):
    printed("check")
    printed("run")
    printed("audit")
    printed("history")
    printed("export")
    printed("prune", "--yes")


def test_reports(bundled, printed):
    for option in ("--markdown", "--junit"):
        printed("run", "suites/tour-of-failures", option, "-")
    printed("run", "suites/weather", "-k", "brooklyn", "--json", "-")
    printed("audit", "suites/weather", "-k", "brooklyn", "--json", "-")


def test_a_fixture_that_breaks(bundled, printed):
    printed("run", "suites/weather")
    bundled.edit("suites/weather/suite.yaml", "tempC: 22", "tempC: 72")
    printed("run", "suites/weather")
    printed("diff")
    printed("history", "--pin", "1")
    printed("run", "suites/weather", "--markdown", "-")


def test_instructions_that_break_an_agent(lab, server, printed):
    server.behaviour = lambda seen: say("No idea.") if "Never look" in json.dumps(seen.body) else weather(seen)
    lab.many(3)
    commit(lab.root)
    printed("run")
    lab.write("agent.md", "You are a weather agent.\nBe brief.\nNever look anything up.\n")
    printed("run")
    printed("diff")
    printed("compare", "--base", "git:HEAD")
    printed("compare", "--base", "git:HEAD", "--markdown", "-")
    printed("blame", "s/c0000", "--base", "git:HEAD")
    printed("run", "--model", "lab:small", "--model", "lab:large")


def test_commands_that_write(project, printed, snapshot):
    messages = [
        said("system", "Help with parcels."),
        said("user", "Ship order 1042 to Flat 4, 221 Baker Street, London."),
        said("assistant", None, tool_calls=[chat_call("ship", {"order": 1042, "message": "Thanks for waiting!"}, "a")]),
        said("tool", '{"shipped": true}', tool_call_id="a"),
        said("assistant", "Order 1042 is on its way."),
    ]
    project.write("log.jsonl", json_lines({"messages": messages}))
    printed("init", "starter")
    printed("new", "support")
    printed("schema")
    printed("import", "log.jsonl", "--suite", "suites/parcels")
    for path in sorted((project.root / "suites/parcels").rglob("*.*")):
        assert path.read_text("utf-8") == snapshot
