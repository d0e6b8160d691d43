"""A built-in agent on a provider that speaks the Messages API."""

import json

import pytest

from studio.domain.messages import Attachment, Message, Text
from studio.wire.registry import WIRES
from studio.wire.values import Prompt
from tests.support.anthropic_server import AnthropicServer, reply, text, thought, use, weather
from tests.support.model_server import Raw, call
from tests.support.project import ANSWER

OSLO = {"input": "Weather in Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"maxToolCalls": 9}]}
BUDGET = {"thinking": {"type": "enabled", "budgetTokens": 2000}}


@pytest.fixture
def claude(project):
    with AnthropicServer() as running:
        project.use_server(running, api="messages")
        project.fixture(OSLO)
        yield running


def configure(project, anthropic=None, model="claude-sonnet-4-5", suite=None, **settings):
    entry = {"model": f"lab:{model}", "maxRetries": 0, "modelSettings": settings}
    entry["providerOptions"] = {"anthropic": anthropic or {}}
    project.suite(agent={"model": [entry], **(suite or {})})


def test_a_conversation_runs_with_its_thinking_sent_back_and_then_replays(project, claude, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "key-of-the-lab")
    project.use_server(claude, api="messages", apiKeyEnv="LAB_KEY")
    configure(project, BUDGET)
    project.fixture()
    assert project.result()["verdict"] == "passed"
    last = claude.take()[-1]
    assert (last.path, last.headers["x-api-key"]) == ("/v1/messages", "key-of-the-lab")
    assert last.headers["anthropic-version"] == "2023-06-01"
    assert last.history[1]["content"] == [thought("signed-1"), use("get_weather", city="Oslo")]
    assert project.result()["verdict"] == "passed"
    assert claude.take() == []


def test_an_overload_after_the_status_200_is_tried_again(project, claude):
    claude.queue.append(Raw(200, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}))
    project.suite(agent={"model": [{"model": "lab:small", "maxRetries": 1}]})
    assert project.result()["verdict"] == "passed"
    assert len(claude.take()) == 3


def test_parallel_results_share_a_message_and_errors_are_marked(project, claude):
    calls = reply(text(" "), use("get_weather", "a", city="Oslo"), use("no_such_tool", "b"))
    claude.model = lambda body: calls if len(body["messages"]) == 1 else weather(body)
    assert project.result()["errors"] == []
    results = claude.take()[-1].history[-1]["content"]
    assert [(each["tool_use_id"], each.get("is_error")) for each in results] == [("a", None), ("b", True)]


def test_options_are_spelt_as_the_ai_sdk_sends_them(project, claude):
    own = {"effort": "low", "disableParallelToolUse": True, "speed": "fast", "anthropicBeta": ["new-1"]}
    own |= {"metadata": {"userId": "u1"}, "toolStreaming": False, **BUDGET}
    configure(project, own, "claude-opus-4-5", maxOutputTokens=500, temperature=0.2, stopSequences=["END"])
    assert project.result()["errors"] == []
    first = claude.take()[0]
    assert {key: first.body[key] for key in first.body.keys() - {"model", "messages", "system", "tools", "stream"}} == {
        "max_tokens": 2500,
        "stop_sequences": ["END"],
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "output_config": {"effort": "low"},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "metadata": {"user_id": "u1"},
        "speed": "fast",
    }
    assert first.headers["anthropic-beta"] == "new-1,fast-mode-2026-02-01"


@pytest.mark.parametrize(
    ("own", "settings", "words"),
    [
        ({"mcpServers": []}, {}, "`mcpServers`"),
        ({}, {"seed": 1}, "`seed`"),
        ({"thinking": "yes"}, {}, "a mapping"),
        (BUDGET, {"toolChoice": "required"}, "cannot force a tool call"),
    ],
)
def test_an_option_that_cannot_be_sent_is_refused(project, claude, own, settings, words):
    configure(project, own, **settings)
    assert words in project.cli("run").output
    assert claude.take() == []


@pytest.mark.parametrize(("model", "binds"), [("claude-opus-5-5", True), ("claude-opus-5-20260901", False)])
def test_newer_models_may_drop_thinking_that_was_signed_under_other_tools(project, claude, model, binds):
    configure(project, model=model, reasoning="high")
    project.result()
    first = claude.take()[0]
    assert ("block_binding" in first.body["thinking"], "anthropic-beta" in first.headers) == (binds, binds)


def test_it_takes_over_from_another_provider_in_mid_turn(project, claude, server):
    server.queue += [call("get_weather", "functions.get:0", city=city) for city in ("Oslo", "Rome")]
    server.behaviour = lambda seen: Raw(500, "down")
    project.configure(providers=project.settings["providers"] | {"first": {"baseUrl": server.url, "free": True}})
    fallback = {"model": "lab:small", "providerOptions": {"anthropic": BUDGET}}
    project.suite(agent={"model": [{"model": "first:small", "maxRetries": 0}, fallback]})
    assert project.result()["turns"][0]["output"] == "The weather: snow"
    assert len(claude.take()[0].history) == 5


def test_finalization_follows_calls_without_allowing_more(project, claude):
    def loops(body):
        if "output_config" in body:
            return weather(body)
        return reply(thought("signed"), use("get_weather", f"toolu_{len(body['messages'])}", city="Oslo"))

    claude.model = loops
    schema = ANSWER | {"properties": {"answer": {"type": "string", "minLength": 2}}}
    configure(project, BUDGET, suite={"structuredOutput": schema})
    assert json.loads(project.result()["turns"][0]["output"]) == {"answer": "done"}
    last = claude.take()[-1].body
    assert last["tool_choice"] == {"type": "none"}
    sent = last["output_config"]["format"]["schema"]
    assert sent["additionalProperties"] is False
    assert "minLength" not in sent["properties"]["answer"]


def test_an_answer_may_come_through_a_tool(project, claude):
    project.use_server(claude, api="messages", schemaWithTools=True)
    claude.model = lambda body: reply(use(body["tools"][-1]["name"], answer="cold"))
    configure(project, {"structuredOutputMode": "jsonTool"}, suite={"structuredOutput": ANSWER})
    (turn,) = project.result()["turns"]
    assert (json.loads(turn["output"]), turn["toolCalls"]) == ({"answer": "cold"}, [])


def test_files_go_inside_a_result():
    files = [Attachment.of("image/png", "AAAA"), Attachment.of("application/pdf", "BBBB", "map.pdf")]
    (item,) = WIRES["messages"].write_results([Message("tool", [Text(""), *files], call_id="a")])
    assert item["content"][0]["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": "BBBB"},
            "title": "map.pdf",
        },
    ]


@pytest.mark.parametrize(("own", "lowest", "highest"), [({}, 0.1, 0.25), ({"cacheControl": False}, 1, 1)])
def test_long_instructions_are_paid_for_about_once(project, claude, own, lowest, highest):
    project.write("agent.md", "Answer with care. " * 400)
    configure(project, own)
    project.many(10)
    assert {each["verdict"] for each in project.run()["fixtures"]} == {"passed"}
    assert lowest <= claude.cache.billed / claude.cache.uncached <= highest


def test_the_users_own_cache_time_covers_the_instructions(project, claude):
    hour = {"type": "ephemeral", "ttl": "1h"}
    configure(project, {"cacheControl": hour})
    project.result()
    body = claude.take()[-1].body
    assert body["cache_control"] == body["system"][-1]["cache_control"] == hour
    assert "cache_control" not in json.dumps(body["messages"])


@pytest.mark.parametrize(
    ("model", "is_sent"),
    [
        *[(name, True) for name in ("claude-3-5-haiku-latest", "claude-opus-4-20250514", "claude-opus-4-6", "granite")],
        *[(name, False) for name in ("claude-opus-4-7", "us.anthropic.claude-sonnet-5", "claude-next-preview")],
    ],
)
def test_sampling_options_go_only_to_models_that_take_them(model, is_sent):
    fields, _ = WIRES["messages"].write_head({"model": model, "temperature": 0, "top_k": 3}, Prompt())
    assert ("temperature" in fields, "top_k" in fields) == (is_sent, is_sent)
