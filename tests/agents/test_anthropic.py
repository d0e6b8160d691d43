"""The Anthropic SDK's tool runner. One server stands in for both the model and STUDIO_TOOLS_URL."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.model_server import Handler, ModelServer, Raw
from tests.support.parity import AGENT_PYTHON, REAL_TOOL_RAN, SAMPLES
from tests.support.planned_model import fixture
from tests.support.project import REPOSITORY

pytestmark = pytest.mark.xdist_group("anthropic")
REFUND = ("refund", {"amount": 8})
ANSWERS = {
    "refund": {"result": {"paid": True}},
    "cancel": {"error": "too late"},
    "track": {"result": "depot"},
    "stock": {"result": "plenty"},
}
# Each has its fixture, and the calls that the studio is asked to answer.
PARITY = {
    "granted": (fixture(REFUND, approved=True), [REFUND]),
    "denied": (fixture(REFUND, approved=False), []),
    "limit": (fixture(REFUND, ("cancel", {}), limit=1), [REFUND]),
    "stop": (fixture(REFUND, ("cancel", {})), [REFUND]),
    "raises": (fixture(("cancel", {})), [("cancel", {})]),
    "eight": (fixture(("refund", {"amount": "8"}), ("refund", {"amount": "lots"})), [REFUND]),
    "direct": (fixture(), [("refund", {"amount": 1}), ("refund", {"amount": 2})]),
    "unknown": (fixture(("drop_tables", {})), []),
    "plain": (fixture(), [("refund", {"amount": 3})]),
    "async": (fixture(("track", {})), [("track", {})]),
    "streaming": (fixture(("track", {})), [("track", {})]),
    "mcp": (fixture(("stock", {"item": "hat"})), [("stock", {"item": "hat"})]),
}
RUN = """
import asyncio, inspect, json, os, sys, types

sys.path.append(sys.argv[2])
from studio.inside import adapters, tools

if sys.argv[1] == "adapted":
    adapters.adapt_frameworks()
import anthropic_runner

outputs = {}
for name, fixture in json.load(sys.stdin).items():
    os.environ["STUDIO_TOOLS_URL"] = os.environ["ANTHROPIC_BASE_URL"] + "/tools/" + name
    tools.start_conversation()
    context = types.SimpleNamespace(metadata={"scenario": name, **fixture["metadata"]})
    output = anthropic_runner.make(context)(fixture["input"])
    outputs[name] = asyncio.run(output) if inspect.isawaitable(output) else output
print(json.dumps(outputs))
"""


class HandlerWithPut(Handler):
    do_PUT = Handler.do_POST


def as_stream(message):
    (block,) = message["content"]
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, text, {"content-type": "text/event-stream"})


def stand_in(seen):
    if seen.path.startswith("/tools/"):
        return Raw(200, ANSWERS.get(seen.path.split("/")[-1], {}))
    steps = json.loads(PARITY[seen.body["model"]][0]["input"])
    last = seen.history[-1]["content"]
    if isinstance(last, list):  # The runner sends only what is new, so a call's id says how many steps were left.
        left = int(last[0]["tool_use_id"].removeprefix("toolu_"))
        steps = steps[len(steps) - left + 1 :]
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.body["model"]}
    message["usage"] = {"input_tokens": 1, "output_tokens": 1}
    if steps:
        block = {"type": "tool_use", "id": f"toolu_{len(steps)}", "name": steps[0][0], "input": steps[0][1]}
        message |= {"content": [block], "stop_reason": "tool_use"}
    else:
        message |= {"content": [{"type": "text", "text": json.dumps(seen.history[-1])}], "stop_reason": "end_turn"}
    return as_stream(message) if seen.body.get("stream") else Raw(200, message)


class Side:
    """All the scenarios, run in one process."""

    def __init__(self, root, mode):
        shutil.copytree(SAMPLES, root, dirs_exist_ok=True)
        with ModelServer() as server:
            server.RequestHandlerClass = HandlerWithPut
            server.behaviour = stand_in
            process = subprocess.run(
                [AGENT_PYTHON, "-c", RUN, mode, REPOSITORY],
                cwd=root,
                env=os.environ | {"ANTHROPIC_BASE_URL": server.url.removesuffix("/v1"), "ANTHROPIC_API_KEY": "key"},
                input=json.dumps({name: each[0] for name, each in PARITY.items()}),
                capture_output=True,
                text=True,
                timeout=100,
            )
            self.seen = server.take()
        assert process.returncode == 0, process.stderr
        self.outputs = json.loads(process.stdout)
        self.ran_a_real_tool = (root / REAL_TOOL_RAN).exists()

    def requests(self, name):
        return [each.body for each in self.seen if each.body.get("model") == name]

    def calls(self, name):
        prefix = f"/tools/{name}/"
        return [(each.path.removeprefix(prefix), each.body) for each in self.seen if each.path.startswith(prefix)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return Side(tmp_path_factory.mktemp("alone"), "alone")


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return Side(tmp_path_factory.mktemp("adapted"), "adapted")


@pytest.mark.parametrize("name", PARITY)
def test_a_runner_behaves_as_it_does_alone(alone, adapted, name):
    assert adapted.requests(name) == alone.requests(name)
    assert adapted.outputs[name] == alone.outputs[name]
    assert adapted.calls(name) == PARITY[name][1]
    assert (alone.ran_a_real_tool, adapted.ran_a_real_tool) == (True, False)


@pytest.mark.parametrize("name", ["granted", "denied"])
def test_each_conversation_first_declares_the_tools_that_are_replaced(adapted, name):
    seen = [each.body for each in adapted.seen if each.path == f"/tools/{name}" or each.body.get("model") == name]
    first = next(body for body in seen if "attached" not in body)
    assert first["replaced"] == ["refund", "cancel"]


def test_only_a_call_that_the_runner_refuses_is_reported_as_not_run(adapted):
    reported = [(each.path, each.body["notRun"]) for each in adapted.seen if "notRun" in each.body]
    assert reported == [
        ("/tools/eight", [{"name": "refund", "id": ""}]),
        ("/tools/unknown", [{"name": "drop_tables", "id": "toolu_1"}]),
    ]
