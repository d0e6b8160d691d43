"""What an agent's own requests hold goes to a provider of the same API unchanged."""

import json
import sys

import pytest

from tests.support.model_server import Raw, event_stream, say

SENDER = """
import json, os, urllib.request

input()
path, bodies = json.load(open("requests.json"))
for body in bodies:
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
    urllib.request.urlopen(request).read()
print(json.dumps({"output": "done"}))
"""
HELLO = {"role": "user", "content": "Hello"}
LOOKUP = {"type": "function", "name": "lookup", "parameters": {"type": "object"}}
PICTURE = [{"type": "input_image", "file_id": "file-1"}]
NEW_ITEMS = [
    {"type": "compaction", "id": "cmp_1", "encrypted_content": "abc"},
    {"type": "tool_search_output", "execution": "client", "call_id": "s", "tools": [LOOKUP]},
    {"type": "function_call_output", "call_id": "c", "output": PICTURE},
    {"type": "item_reference", "id": "msg_of_last_week"},
]
FINDERS = [{"type": "tool_search"}, {"type": "namespace", "name": "crm", "tools": [LOOKUP]}]


def send(project, server, api, path, bodies, *args):
    project.use_server(server, api=api)
    project.agent = {"provider": "lab", "command": [sys.executable, "sender.py"]}
    project.suite()
    project.write("sender.py", SENDER)
    project.write("requests.json", json.dumps([path, [{"model": "m", **body} for body in bodies]]))
    project.fixture({"input": "Go", "gates": [{"equals": "done"}]})
    return project.result(*args)


def test_new_items_and_tools_that_only_find_tools_pass_on(project, server):
    server.behaviour = lambda seen: say("Hi")
    body = {"input": [HELLO, *NEW_ITEMS], "tools": FINDERS, "previous_response_id": "resp_of_last_week"}
    bodies = [body, body | {"stream": True, "text": {"format": {"type": "json_object"}}}]
    assert send(project, server, "responses", "/responses", bodies)["verdict"] == "passed"
    assert [seen.body for seen in server.requests] == [{"model": "m", **each} for each in bodies]


def test_a_tool_without_a_type_is_a_function_and_is_guarded(project, server):
    body = {"messages": [HELLO], "tools": [{"function": {"name": "get_weather"}}]}
    (error,) = send(project, server, "chat", "/chat/completions", [body])["errors"]
    assert "the model called `get_weather`. The call was withheld" in error["message"]


@pytest.mark.parametrize(
    ("api", "body", "words"),
    [
        ("chat", {"tools": FINDERS}, "`tool_search` cannot go"),
        ("chat", {"text": {"format": {"type": "json_object"}}}, "`json_object` cannot go"),
        ("messages", {"context_management": []}, "the option `context_management`, set to [], cannot go"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "shell"}]}]}, "`shell` would run"),
    ],
)
def test_what_would_be_lost_or_run_for_real_is_refused_by_name(project, server, api, body, words):
    (error,) = send(project, server, api, "/responses", [{"input": [HELLO], **body}])["errors"]
    assert (words in error["message"], server.requests) == (True, [])


def test_a_live_call_follows_a_replay_whose_ids_have_expired(project, server):
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    server.queue = [say("Hi", reasoning_items=[thought])]
    send(project, server, "responses", "/responses", [{"input": [HELLO]}])
    forgotten = Raw(404, {"error": {"message": "Item with id 'rs_1' not found."}})
    server.behaviour = lambda seen: forgotten if "_1" in json.dumps(seen.body) else say("Again")
    bodies = [{"input": [HELLO]}, {"input": "More", "previous_response_id": "resp_1"}]
    result = send(project, server, "responses", "/responses", bodies)
    assert (result["verdict"], result["modelCalls"]) == ("passed", {"live": 1, "replayed": 1})
    assert [item["role"] for item in server.requests[-1].history] == ["user", "assistant", "user"]


def test_a_400_inside_a_stream_is_shown_and_not_retried(project, server):
    server.behaviour = lambda seen: event_stream({"error": {"code": 400, "message": "Too long"}})
    (error,) = send(project, server, "chat", "/chat/completions", [{"messages": [HELLO], "stream": True}])["errors"]
    assert ("status 400: Too long" in error["message"], len(server.requests)) == (True, 1)


def test_a_stream_that_is_closed_needs_no_finish_reason(project, server):
    piece = {"choices": [{"delta": {"content": "Hi"}}]}
    server.queue = [event_stream(piece), event_stream(piece, "[DONE]")]
    result = send(project, server, "chat", "/chat/completions", [{"messages": [HELLO], "stream": True}])
    assert (result["verdict"], len(server.requests)) == ("passed", 2)


@pytest.mark.parametrize(("code", "stop"), [("content_filter", "filtered"), ("tool_use_failed", "unfinished")])
@pytest.mark.parametrize("tools", [[], [LOOKUP]])
def test_an_agent_that_dies_of_the_models_outcome_is_graded(project, server, code, stop, tools):
    server.queue = [Raw(400, {"error": {"code": code, "message": "Not that"}})]
    send(project, server, "responses", "/responses", [{"input": [HELLO], "tools": tools}])
    project.fixture({"inputs": ["Go", "Again"], "gates": ["noLoops"]})
    result = project.result("--offline")
    assert (result["verdict"], [turn["stop"] for turn in result["turns"]]) == ("failed", [stop])
    assert f"{code}: Not that" in result["checks"][-1]["reason"]


def test_an_agent_that_dies_after_a_whole_reply_is_an_error(project, server):
    server.queue = [say("", "content_filter"), say("Hi")]
    send(project, server, "chat", "/chat/completions", [{"messages": [HELLO]}, {"messages": [HELLO, HELLO]}])
    project.edit("sender.py", "print(", "raise SystemExit(")
    assert "exited with status 1" in project.error()["message"]
