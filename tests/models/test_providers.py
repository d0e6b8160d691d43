import json
import socket
import threading
import time

import pytest

from tests.support.model_server import ModelServer, Raw, call, chat_body, say, tool_call, weather
from tests.support.project import ANSWER, verdicts

ONE_TURN = {"input": "Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"includes": "snow"}]}
KEY = "sk-lab-0123456789abcdef"


def models(*entries):
    return {"model": [{"model": name, "maxRetries": retries} for name, retries in entries]}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_conversation_runs_and_replays_on_either_api(project, server, api):
    project.use_server(server, api=api)
    project.fixture()
    first, second = project.result(), project.result()
    assert [turn["output"] for turn in first["turns"]] == ["The weather: snow", "The weather: sun"]
    assert (first["modelCalls"], second["modelCalls"]) == ({"live": 4, "replayed": 0}, {"live": 0, "replayed": 4})
    assert {seen.path for seen in server.requests} == {"/v1/chat/completions" if api == "chat" else "/v1/responses"}
    assert not any(
        "stream" in seen.body or "max_tokens" in seen.body or "max_output_tokens" in seen.body
        for seen in server.requests
    )


def test_providers_own_fields_go_back_unchanged_after_a_replay_too(lab, server):
    signature = {"google": {"thought_signature": "abc"}}
    calls = [tool_call("get_weather", '{"city":  "Oslo"}', extra_content=signature)]
    server.queue = [say(None, "stop", reasoning_content="hmm", tool_calls=calls)]
    lab.fixture(ONE_TURN)
    lab.run()
    lab.fixture(ONE_TURN | {"mockTools": {"get_weather": "more snow"}})
    assert lab.result()["modelCalls"] == {"live": 1, "replayed": 1}
    sent_back = {"role": "assistant", "content": "", "reasoning_content": "hmm", "tool_calls": calls}
    assert [seen.history[2] for seen in server.requests[1:]] == [sent_back, sent_back]


@pytest.mark.parametrize("given", ["", "call_1"])
def test_empty_and_reused_ids_are_repaired(lab, server, given):
    calls = [tool_call("get_weather", json.dumps({"city": city}), given) for city in ("Oslo", "Rome")]
    server.behaviour = lambda seen: say("snow") if seen.follows_a_result else say(None, tool_calls=calls)
    lab.fixture()
    lab.run()
    history = server.requests[-1].history
    cities = {
        each["id"]: json.loads(each["function"]["arguments"])["city"]
        for item in history
        for each in item.get("tool_calls", [])
    }
    results = [(cities[item["tool_call_id"]], item["content"]) for item in history if item["role"] == "tool"]
    assert (len(cities), all(cities), results) == (4, True, [("Oslo", "snow"), ("Rome", "sun")] * 2)
    assert lab.result("--offline")["verdict"] == "passed"


@pytest.mark.parametrize(
    ("arguments", "args", "sent"), [("", {}, "{}"), ({"a": 1}, {"a": 1}, '{"a": 1}'), ('{"city', '{"city', "{}")]
)
def test_odd_arguments(lab, server, arguments, args, sent):
    lab.suite(agent={"tools": {"get_weather": {}}})
    server.queue = [say(None, tool_calls=[tool_call("get_weather", arguments)])]
    lab.fixture(ONE_TURN)
    (made,) = lab.result()["turns"][0]["toolCalls"]
    assert made["args"] == args
    assert ("not valid JSON" in (made["error"] or "")) == isinstance(args, str)
    assert server.requests[1].history[2]["tool_calls"][0]["function"]["arguments"] == sent


@pytest.mark.parametrize(
    ("api", "reply", "stop"),
    [
        ("chat", say("snow an", "length"), "truncated"),
        ("chat", say("", "content_filter"), "filtered"),
        ("chat", say(None, refusal="I cannot."), "filtered"),
        (
            "responses",
            Raw(200, {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}),
            "truncated",
        ),
        (
            "responses",
            Raw(200, {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
            "filtered",
        ),
    ],
)
def test_a_cut_or_refused_reply_is_shown_as_such(project, server, api, reply, stop):
    project.use_server(server, api=api)
    server.queue = [reply]
    project.fixture(ONE_TURN)
    result = project.result()
    assert (result["verdict"], result["turns"][0]["stop"], result["checks"][-1]["name"]) == (
        "failed",
        stop,
        "completed",
    )


@pytest.mark.parametrize(
    "reply",
    [
        Raw(200, {"error": {"message": "busy"}}),
        Raw(200, "<html>error</html>"),
        Raw(200, {"choices": []}),
        Raw(200, [1]),
        Raw(500, "error"),
    ],
)
def test_a_bad_reply_is_retried_and_is_never_graded_or_stored(lab, server, reply):
    lab.suite(agent=models(("lab:small", 1)))
    lab.fixture({"input": "Oslo?", "gates": [{"includes": "error"}]})
    server.queue = [reply, reply]
    assert "lab:small" in lab.error()["message"]
    assert len(server.take()) == 2
    server.queue = [reply, say("an error")]
    assert lab.result()["verdict"] == "passed"


def test_a_reply_past_the_limit_is_refused(lab, server):
    server.queue = [say("a" * 17 * 2**20)]
    lab.fixture(ONE_TURN)
    assert "larger than the limit" in lab.error()["message"]


def test_missing_usage_is_unknown(lab, server):
    server.queue = [Raw(200, {"choices": [say("snow")]})]
    lab.fixture(ONE_TURN)
    assert lab.result()["usage"]["inputTokens"] is None
    assert "tokens unknown" in lab.cli("run").stdout


def test_tools_still_get_called_with_an_output_schema(lab, server):
    server.behaviour = lambda seen: say('{"answer": "snow"}') if "response_format" in seen.body else weather(seen)
    lab.suite(agent={"structuredOutput": ANSWER})
    lab.fixture(ONE_TURN | {"gates": [{"calledTool": "get_weather"}, {"output": {"answer": "snow"}}]})
    result = lab.result()
    assert (result["verdict"], result["turns"][0]["finalized"]) == ("passed", False)
    assert [("tools" in seen.body, "response_format" in seen.body) for seen in server.requests] == [
        (True, False)
    ] * 2 + [(False, True)]


def test_finalization_is_one_call_without_tools_and_with_every_result(lab, server):
    calls = [tool_call("get_weather", '{"city": "Oslo"}', f"id{number}") for number in range(4)]
    server.queue = [say(None, tool_calls=calls), say('{"answer": "snow"}')]
    lab.suite(agent={"structuredOutput": ANSWER, "defaultOptions": {"toolChoice": "required"}})
    lab.fixture(ONE_TURN)
    assert lab.result()["verdict"] == "passed"
    _, final = server.take()
    assert not final.body.keys() & {"tools", "tool_choice"}
    assert [item["tool_call_id"] for item in final.history if item["role"] == "tool"] == ["id0", "id1", "id2", "id3"]
    server.queue = [say(None, tool_calls=calls), Raw(500, "down")]
    assert "down" in lab.error("--fresh")["message"]


def test_openai_uses_responses_and_sends_reasoning_back_in_order(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    options = {
        "maxOutputTokens": 99,
        "providerOptions": {"openai": {"reasoningEffort": "low"}, "google": {"thinkingConfig": {}}},
    }
    project.suite(agent={"model": "openai:gpt-5.4-mini", "defaultOptions": options})
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "xyz"}
    first = call("get_weather", city="Oslo")
    first["message"]["reasoning_items"] = [reasoning]
    server.queue = [first]
    project.fixture(ONE_TURN)
    result = project.result()
    sent = server.requests[1]
    assert (sent.path, sent.headers["authorization"]) == ("/v1/responses", f"Bearer {KEY}")
    assert (sent.body["store"], sent.body["reasoning"], sent.body["max_output_tokens"]) == (
        False,
        {"effort": "low"},
        99,
    )
    assert [item.get("type") for item in sent.history] == [None, "reasoning", "function_call", "function_call_output"]
    assert sent.history[1] == reasoning
    assert 0 < result["usage"]["cost"] < 0.01


@pytest.mark.parametrize(
    ("provider", "options", "expected"),
    [
        (
            "lab",
            {"modelSettings": {"topP": 0.5, "stopSequences": ["x"]}, "max_tokens": 5},
            {"top_p": 0.5, "stop": ["x"], "max_tokens": 5},
        ),
        ("lab", {"providerOptions": {"lab": {"minP": 0.1}, "openai": {"user": "u"}}}, {"min_p": 0.1}),
        (
            "lab",
            {"toolChoice": {"type": "tool", "toolName": "get_weather"}},
            {"tool_choice": {"type": "function", "function": {"name": "get_weather"}}},
        ),
        (
            "google",
            {"providerOptions": {"google": {"thinkingConfig": {"thinkingBudget": 0}}}},
            {"extra_body": {"google": {"thinking_config": {"thinking_budget": 0}}}},
        ),
        (
            "anthropic",
            {"providerOptions": {"anthropic": {"thinking": {"budgetTokens": 9}}}},
            {"thinking": {"budget_tokens": 9}},
        ),
    ],
)
def test_options_reach_their_provider(project, server, monkeypatch, provider, options, expected):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    project.configure(providers={provider: {"baseUrl": server.url, "api": "chat", "free": True}})
    project.suite(agent={"model": f"{provider}:m", "defaultOptions": options})
    project.fixture(ONE_TURN)
    project.run()
    assert {
        key: value for key, value in server.requests[0].body.items() if key not in ("model", "messages", "tools")
    } == expected


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("ollama:m", {"temprature": 0}, "Did you mean `temperature`"),
        ("openai:m", {"seed": 1}, "does not take the option `seed`"),
        ("anthropic:m", {"presencePenalty": 1}, "`presencePenalty`"),
        ("google:m", {"providerOptions": {"google": {"safetySetings": []}}}, "Did you mean `safetySettings`"),
        ("ollama:m", {"providerOptions": {"opnai": {}}}, "Did you mean `openai`"),
        ("ollama:m", {"providerOptions": {"ollama": {"stream": True}}}, "the studio sets it"),
    ],
)
def test_options_are_refused_by_name(project, model, options, cause):
    project.suite(agent={"model": model, "defaultOptions": options})
    project.fixture(ONE_TURN)
    outcome = project.cli("check")
    assert (outcome.exit_code, cause in outcome.stdout) == (2, True), outcome.stdout


@pytest.mark.parametrize("status", [429, 500])
def test_a_fallback_answers_after_the_retries_and_is_marked(lab, server, status):
    server.behaviour = lambda seen: (
        Raw(status, "busy", {"retry-after": 0}) if seen.body["model"] == "big" else say("snow")
    )
    lab.suite(agent=models(("lab:big", 2), ("lab:small", 0)))
    lab.fixture(ONE_TURN)
    (step,) = lab.result()["turns"][0]["steps"]
    assert (step["model"], step["fallback"]) == ("lab:small", True)
    assert [seen.body["model"] for seen in server.take()] == ["big"] * 3 + ["small"]
    assert "A fallback model answered in s/a" in lab.cli("run").stdout
    assert server.take() == []


@pytest.mark.parametrize("status", [400, 401, 404])
def test_no_fallback_after_a_lasting_fault(lab, server, status):
    server.queue = [Raw(status, {"error": {"message": "no"}})]
    lab.suite(agent=models(("lab:big", 2), ("lab:small", 0)))
    lab.fixture(ONE_TURN)
    assert f"status {status}" in lab.error()["message"]
    assert len(server.requests) == 1


def test_no_fallback_after_a_wrong_key_that_came_with_status_200(lab, server):
    server.queue = [Raw(200, {"error": {"code": 401, "message": "No auth"}})]
    lab.suite(agent=models(("lab:big", 2), ("lab:small", 0)))
    lab.fixture(ONE_TURN)
    assert ("status 401" in lab.error()["message"], len(server.requests)) == (True, 1)


@pytest.mark.parametrize(
    "message", ["The model called tool 'x', which does not exist", "Invalid schema: 'api_key' is required"]
)
def test_one_fixtures_bad_request_spares_the_others(lab, server, message):
    server.queue = [Raw(400, {"error": {"message": message}})]
    lab.many(2)
    assert list(verdicts(lab.run("--concurrency", 1)).values()) == ["error", "passed"]


def test_no_fallback_after_a_missing_key(lab, server):
    lab.suite(agent=models(("anthropic:claude", 2), ("lab:small", 0)))
    lab.fixture(ONE_TURN)
    assert "ANTHROPIC_API_KEY" in lab.error()["message"]
    assert server.requests == []


def test_a_timeout_falls_back(project, server):
    project.use_server(server, timeout=1)
    server.hold(lambda seen: seen.body["model"] == "big")
    project.suite(agent=models(("lab:big", 0), ("lab:small", 0)))
    project.fixture({"input": "Oslo?", "metadata": {"maxSteps": 1}})
    assert project.result()["usage"]["fallbackCalls"] == 1


def test_retry_after_is_honoured(lab, server):
    times = []

    def limited(seen):
        times.append(time.monotonic())
        return Raw(429, "slow down", {"retry-after": 1}) if len(times) == 1 else say("snow")

    server.behaviour = limited
    lab.suite(agent=models(("lab:small", 1)))
    lab.fixture(ONE_TURN)
    assert lab.result()["verdict"] == "passed"
    assert times[1] - times[0] >= 1


def test_a_large_suite_finishes_against_a_rate_limit(lab, server):
    slots = threading.Semaphore(2)
    refused = []

    def limited(seen):
        if not slots.acquire(blocking=False):
            refused.append(seen)
            return Raw(429, "slow down", {"retry-after-ms": 50})
        time.sleep(0.005)
        slots.release()
        return weather(seen)

    server.behaviour = limited
    lab.suite(agent={"model": "lab:small"})
    lab.many(60)
    assert lab.run()["verdict"] == "passed"
    assert 0 < len(refused) < 120


@pytest.mark.parametrize(
    "reply", [Raw(401, "bad key"), Raw(404, "no such model"), Raw(429, {"error": {"code": "insufficient_quota"}}), None]
)
def test_a_lasting_fault_is_told_once_and_not_tried_for_every_fixture(lab, server, reply):
    server.behaviour = lambda seen: reply
    lab.suite(agent={"model": "lab:small"})
    lab.many(200)
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        if reply is None:
            lab.edit("studio.yaml", str(server.server_port), str(bound_but_deaf.getsockname()[1]))
        outcome = lab.cli("run")
    assert (outcome.exit_code, outcome.stdout.count(".yaml: lab:small")) == (2, 1), outcome.stdout
    assert "200 error" in outcome.stdout
    assert len(server.requests) <= 16


@pytest.mark.parametrize("own_key", [None, KEY])
def test_openais_settings_go_to_no_other_provider(project, server, monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret-of-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-of-openai\nauthorization: secret-of-openai")
    project.write(".env", f"LAB_KEY={KEY}\n")
    project.use_server(server, **({"apiKeyEnv": "LAB_KEY"} if own_key else {}))
    project.fixture(ONE_TURN)
    assert project.result()["verdict"] == "passed"
    headers = server.requests[0].headers
    assert "secret-of-openai" not in str(headers)
    assert headers.get("authorization") == (own_key and f"Bearer {KEY}")


def test_azure_style_endpoints_and_no_redirects(project, server, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", KEY)
    project.use_server(
        server,
        baseUrl=f"{server.url}/deployments/d?api-version=2024-10-21",
        apiKeyEnv="AZURE_KEY",
        apiKeyHeader="api-key",
    )
    project.fixture(ONE_TURN)
    with ModelServer() as elsewhere:
        server.queue = [Raw(307, "", {"location": f"{elsewhere.url}/chat/completions"})]
        assert "status 307" in project.error()["message"]
        assert elsewhere.requests == []
    (sent,) = server.requests
    assert sent.path == "/v1/deployments/d/chat/completions?api-version=2024-10-21"
    assert (sent.headers["api-key"], sent.headers.get("authorization")) == (KEY, None)


@pytest.mark.parametrize("status", [200, 401])
def test_a_key_is_never_shown_or_stored(project, server, monkeypatch, status):
    monkeypatch.setenv("LAB_KEY", KEY)
    secrets = [KEY, "url-secret-0123456789", "header-secret-0123456789"]
    project.use_server(
        server, baseUrl=f"{server.url}?key={secrets[1]}", apiKeyEnv="LAB_KEY", headers={"x-token": secrets[2]}
    )
    server.behaviour = lambda seen: Raw(status, chat_body(say(f"{seen.path} {seen.headers}")))
    project.fixture(ONE_TURN)
    outcome = project.cli("run", "--json", "out/r.json", "--junit", "out/r.xml", "--markdown", "out/r.md")
    project.cli("export")
    assert all(secret in str(server.requests[0]) for secret in secrets)
    written = [
        path.read_bytes() for folder in ("out", ".studio", "replies") for path in (project.root / folder).rglob("*.*")
    ]
    everything = b"".join(written) + outcome.output.encode()
    assert b"[key]" in everything
    assert [secret for secret in secrets if secret.encode() in everything] == []


def test_conversations_run_at_the_stated_concurrency(lab, server):
    together = threading.Barrier(4, timeout=20)
    server.behaviour = lambda seen: (together.wait(), weather(seen))[1]
    lab.many(8)
    assert set(verdicts(lab.run("--concurrency", 4)).values()) == {"passed"}
