"""What an agent's own requests hold goes to a provider of the same API unchanged."""

import json
import sys

import pytest

from tests.support.anthropic_server import AnthropicServer
from tests.support.gemini_server import GeminiServer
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


POSTER = """
import json, os, urllib.request

variable, path, headers, body = json.loads(json.loads(input())["input"])
headers["x-api-key"] = os.environ["OPENROUTER_API_KEY"]
urllib.request.urlopen(urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), headers)).read()
print(json.dumps({"output": "done"}))
"""
ASKING = {"model": "m", "max_tokens": 9, "messages": [HELLO]}


def post(project, name, variable, path, body=ASKING, **headers):
    project.write("poster.py", POSTER)
    project.agent = {"command": [sys.executable, "poster.py"]}
    project.suite()
    project.fixture({"input": json.dumps([variable, path, headers, body]), "gates": ["noLoops"]}, name)


def use_vendors(project, **servers):
    project.configure(providers={name: {"baseUrl": each.url, "free": True} for name, each in servers.items()})
    project.write(".env", "".join(f"{name.upper()}_API_KEY=key-of-{name}\n" for name in servers))


def test_the_variables_of_litellm_and_crewai_lead_to_their_vendors(project, server):
    contents = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
    post(project, "a", "ANTHROPIC_API_BASE", "/v1/messages")
    post(project, "b", "GEMINI_API_BASE", "/models/m:generateContent", contents)
    post(project, "c", "OPENROUTER_API_BASE", "/chat/completions")
    post(project, "d", "OPENROUTER_BASE_URL", "/chat/completions")
    with AnthropicServer() as claude, GeminiServer() as gemini:
        use_vendors(project, anthropic=claude, google=gemini, openrouter=server)
        results = [(each["verdict"], each["model"]) for each in project.run()["fixtures"]]
    assert results == [("passed", f"{name}:m") for name in ("anthropic", "google", "openrouter", "openrouter")]


def test_the_version_of_anthropics_api_is_passed_on_and_older_replies_still_replay(project):
    def versions_asked(*versions):
        for version in versions:
            headers = {"anthropic-version": version} if version else {}
            post(project, "a", "ANTHROPIC_BASE_URL", "/v1/messages", **headers)
            assert project.result()["verdict"] == "passed"
        return [seen.headers["anthropic-version"] for seen in claude.take()]

    with AnthropicServer() as claude:
        use_vendors(project, anthropic=claude)
        assert versions_asked("2023-06-01", "2026-10-21", "2026-10-21") == ["2023-06-01", "2026-10-21"]
        # Without the header, a request has the key that release 0.2.0 gave it with any.
        assert versions_asked(None, "2027-01-01") == ["2023-06-01"]
