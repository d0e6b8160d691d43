"""The built-in `anthropic` and `google`, on their own APIs and on their compatible endpoints."""

import json
import sys

import pytest

from tests.support.anthropic_server import AnthropicServer
from tests.support.gemini_server import USAGE, GeminiServer, reply
from tests.support.model_server import Raw, chat_body, say
from tests.support.project import ANSWER

OSLO = {"input": "Weather in Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"includes": "snow"}]}
KEY = "key-0123456789abcdef"
SENDER = """
import json, os, sys, urllib.request

input()
variable, path, body = sys.argv[1:]
headers = {"Authorization": "Bearer " + os.environ["GEMINI_API_KEY"]}
answer = urllib.request.urlopen(urllib.request.Request(os.environ[variable] + path, body.encode(), headers)).read()
print(json.dumps({"output": answer.decode()}))
"""


@pytest.fixture
def google(project, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    with GeminiServer() as running:
        project.configure(providers={"google": {"baseUrl": running.url}})
        project.agent["model"] = "google:gemini-2.5-flash"
        project.suite()
        project.fixture(OSLO)
        yield running


def use_sender(project, variable, path, body):
    project.write("sender.py", SENDER)
    project.agent = {"provider": "google", "command": [sys.executable, "sender.py", variable, path, json.dumps(body)]}
    project.suite()


def test_anthropic_speaks_messages(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with AnthropicServer() as claude:
        project.configure(providers={"anthropic": {"baseUrl": claude.url}})
        project.suite(agent={"model": "anthropic:claude-sonnet-4-5"})
        project.fixture(OSLO)
        assert project.result()["verdict"] == "passed"
        assert {(seen.path, seen.headers["x-api-key"]) for seen in claude.take()} == {("/v1/messages", KEY)}


def test_google_speaks_generate_content(project, google):
    assert project.result()["verdict"] == "passed"
    sent = {(seen.path, seen.headers["x-goog-api-key"]) for seen in google.take()}
    assert sent == {("/v1/models/gemini-2.5-flash:generateContent", KEY)}


@pytest.mark.parametrize(("model", "gets_schema"), [("gemini-3-flash", True), ("gemini-2.5-flash", False)])
def test_only_gemini_3_gets_a_schema_beside_tools(project, google, model, gets_schema):
    project.suite(agent={"model": f"google:{model}", "structuredOutput": ANSWER})
    project.result()
    body = google.take()[0].body
    assert body["tools"]
    assert ("responseJsonSchema" in body.get("generationConfig", {})) == gets_schema
    assert ("JSON Schema" in str(body["systemInstruction"])) != gets_schema


def test_an_agent_that_speaks_chat_reaches_googles_compatible_endpoint_untouched(project, google):
    google.behaviour = lambda seen: say("snow")
    body = {"model": "gemini-3-flash", "messages": [{"role": "user", "content": "Hi"}], "extra_body": {"google": {}}}
    use_sender(project, "OPENAI_BASE_URL", "/chat/completions", body)
    assert project.result()["verdict"] == "passed"
    (seen,) = google.take()
    assert (seen.path, seen.body) == ("/v1/openai/chat/completions", body)
    assert seen.headers["authorization"] == f"Bearer {KEY}"


def test_geminis_embeddings_are_passed_on_and_stored(project, google):
    google.replies = [Raw(200, {"embeddings": [{"values": [0.25]}]})]
    path = "/models/gemini-embedding-001:batchEmbedContents"
    body = {"requests": [{"content": {"parts": [{"text": "Oslo"}]}}]}
    use_sender(project, "GOOGLE_GEMINI_BASE_URL", f"/v1beta{path}", body)
    outputs = [project.result()["turns"][0]["output"] for _ in range(2)]
    assert all("0.25" in output for output in outputs)
    assert [(seen.path, seen.body) for seen in google.take()] == [(f"/v1{path}", body)]


def test_gemini_can_judge(project, google):
    project.configure(judge="google:gemini-2.5-flash")
    project.suite(agent={"model": "scripted"})
    project.fixture({"input": "Hi", "script": [{"text": "Go away"}], "gates": [{"judge": "Is it polite?"}]})
    google.replies = [reply({"text": "Hm.", "thought": True}, {"text": '{"reason": "It is rude", "score": 0}'})]
    result = project.result()
    assert (result["verdict"], "It is rude" in result["checks"][0]["reason"]) == ("failed", True)
    (seen,) = google.take()
    assert "Go away" in str(seen.body["contents"])


def test_geminis_thinking_is_priced_and_its_searches_are_unknown(project, google):
    answer = reply({"text": "snow"})
    google.replies = [answer]
    outputs = USAGE["candidatesTokenCount"] + USAGE["thoughtsTokenCount"]
    assert project.run()["usage"]["cost"] == pytest.approx((USAGE["promptTokenCount"] * 0.3 + outputs * 2.5) / 1e6)
    answer["candidates"][0]["groundingMetadata"] = {"webSearchQueries": ["Oslo"]}
    google.replies = [answer]
    assert project.run("--fresh")["usage"]["cost"] is None


def test_prune_names_geminis_model_and_keeps_what_is_used(project, google):
    project.run()
    project.fixture(OSLO | {"input": "Weather in Rome?"})
    project.run()
    assert "2 for s/a from gemini-2.5-flash" in project.cli("prune", "--yes").stdout
    assert project.result("--offline")["verdict"] == "passed"


@pytest.mark.parametrize(
    ("vendor", "model", "schema", "key"),
    [
        ("google", "gemini-3-flash", None, "51e399c3a8b6afba172fdfc58ff5505d"),
        ("google", "gemini-3-flash", ANSWER, "9cb20b77bd6d1cdb918f91a696b8dd9f"),
        ("anthropic", "claude-opus-4-7", None, "1fdd8c3a008603341fd4b7f1ad60ff0c"),
        ("anthropic", "claude-opus-4-7", ANSWER, "f78061ae7793af2fae3c31cf188782d1"),
    ],
)
def test_api_chat_replays_what_the_first_release_stored(project, vendor, model, schema, key):
    """The keys are those that release 0.1.0 gave these requests. Each covers the provider's address too."""
    thinking = {
        "google": {"thinkingConfig": {"thinkingLevel": "low"}},
        "anthropic": {"thinking": {"type": "enabled", "budgetTokens": 2000}},
    }
    options = {"temperature": 0, "providerOptions": thinking}
    project.configure(providers={vendor: {"api": "chat"}})
    project.suite(agent={"model": f"{vendor}:{model}", "structuredOutput": schema, "defaultOptions": options})
    project.fixture({"input": "Hi", "gates": ["noLoops"]})
    stored = {"step": "turn 1, step 1", "model": f"{vendor}:{model}", "key": key, "latencyMs": 1, "cost": 0}
    stored["reply"] = chat_body(say('{"answer": "Hi"}'))
    project.write("replies/s/a.json", json.dumps({"version": 1, "fixture": "s/a", "replies": [stored]}))
    assert project.result("--offline")["verdict"] == "passed"
