"""Requests after odd replies, generated from a fixed seed."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import say, tool_call
from tests.support.project import ANSWER
from tests.support.properties import examples

ARGUMENTS = st.sampled_from(['{"city": "Oslo"}', '{"city": "Rome"}', "", '{"city', "[]", '{"town": 1}'])
CALLS = st.builds(
    tool_call, st.sampled_from(["get_weather", "nope"]), ARGUMENTS, st.sampled_from(["", "a", "b", "call00001"])
)
REPLIES = st.builds(
    say,
    st.sampled_from([None, "", "text"]),
    st.sampled_from(["stop", "length"]),
    tool_calls=st.lists(CALLS, max_size=4),
)


@examples(60)
@given(replies=st.lists(REPLIES, max_size=8), structured=st.booleans(), api=st.sampled_from(["chat", "responses"]))
def test_every_request_is_a_valid_conversation(project, server, replies, structured, api):
    project.use_server(server, api=api)
    project.suite(agent={"structuredOutput": ANSWER if structured else None}, maxSteps=2)
    project.fixture({"inputs": ["a", "b", "c"], "mockTools": {"get_weather": "sun"}})
    server.queue, server.behaviour = replies, lambda seen: say("done")
    assert project.result("--fresh")["errors"] == []
    for seen in server.take():
        open_calls, every_id = [], []
        for item in seen.history:
            made = [{"call_id": call["id"], **call["function"]} for call in item.get("tool_calls", [])]
            if item.get("role") in ("user", "assistant"):
                assert open_calls == []
            for call in [item] if item.get("type") == "function_call" else made:
                assert isinstance(json.loads(call["arguments"]), dict)
                open_calls.append(call["call_id"])
                every_id.append(call["call_id"])
            if item.get("role") == "tool" or item.get("type") == "function_call_output":
                open_calls.remove(item.get("tool_call_id") or item["call_id"])
        assert open_calls == []
        assert all(every_id) and len(set(every_id)) == len(every_id)
