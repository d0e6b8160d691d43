"""When a change to the checks grades the last conversation again, and when the agent must run."""

import pytest

from studio.domain.settings import Settings
from studio.session.changes import rerun_affected
from studio.session.listener import Listener
from studio.session.session import Session

AGENT = """
import json, os, urllib.request

def stock():
    return "seven"

def turn(text):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
    return stock()

def make(context):
    return turn
"""


@pytest.mark.parametrize("runs_for_real", [False, True])
async def test_a_conversation_with_a_real_tool_is_run_again(lab, runs_for_real):
    lab.write("shop.py", AGENT)
    lab.agent = {"factory": "shop:make", "provider": "lab", "tools": {"stock": {"function": "shop:stock"}}}
    fixture = {"input": "Hi", "gates": [{"includes": "seven"}]}
    if runs_for_real:
        lab.agent["passthrough"] = ["stock"]
    else:
        fixture["mockTools"] = {"stock": "seven"}
    lab.suite()
    lab.fixture(fixture)
    session = Session(Settings(), Listener(), watching=True)
    try:
        session.run(session.discover()[0], "first")
        await session.wait()
        (first,) = session.results["s/a"].trials
        path = lab.fixture(fixture | {"gates": [{"includes": "eight"}]})
        rerun_affected(session, {str(path)})
        await session.wait()
        (second,) = session.results["s/a"].trials
    finally:
        await session.close()
    assert (first.verdict, second.verdict) == ("passed", "failed"), first.errors
    assert (second.thread_id != first.thread_id) == runs_for_real
