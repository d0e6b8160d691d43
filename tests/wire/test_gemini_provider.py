"""The built-in agent on a provider that speaks generateContent."""

import json

import pytest

from tests.support.gemini_server import PLACEHOLDER, SIGNATURE, GeminiServer, function_call, named, reply
from tests.support.model_server import Raw, call
from tests.support.project import ANSWER, CITY

OSLO = {"input": "Weather in Oslo?", "mockTools": {"get_weather": "snow"}, "gates": [{"includes": "snow"}]}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


@pytest.fixture
def gemini(project, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "key-of-the-lab")
    with GeminiServer() as running:
        project.use_server(running, api="gemini", apiKeyEnv="LAB_KEY")
        project.fixture(OSLO)
        yield running


def test_a_conversation_sends_signatures_back_and_replays(project, gemini):
    mocks = {"get_weather": {"patterns": [{"when": {"city": "Rome"}, "error": "down"}], "default": "snow"}}
    project.fixture(OSLO | {"input": "Weather in Oslo and Rome?", "mockTools": mocks})
    assert project.result()["verdict"] == "passed"
    first, second = gemini.take()
    assert first.path == "/v1/models/small:generateContent"
    assert first.headers["x-goog-api-key"] == "key-of-the-lab"
    assert "authorization" not in first.headers
    assert first.body["systemInstruction"] == {"parts": [{"text": "You are a weather agent.\n"}]}
    assert first.body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == CITY
    _, model, results = second.body["contents"]
    assert model == gemini.model(first)["candidates"][0]["content"]
    assert [each["response"] for each in named(results, "functionResponse")] == [{"output": "snow"}, {"error": "down"}]
    assert project.result()["verdict"] == "passed"
    assert gemini.take() == []


def test_another_model_does_not_replay(project, gemini):
    project.result()
    gemini.take()
    project.result("--model", "lab:large")
    assert [seen.path for seen in gemini.take()] == ["/v1/models/large:generateContent"] * 2


def test_a_models_own_id_goes_back_with_the_result(project, gemini):
    gemini.replies = [reply(function_call("get_weather", "k7", city="Oslo"))]
    project.fixture(OSLO | {"mockTools": {"get_weather": {"sky": "snow"}}})
    assert project.result()["verdict"] == "passed"
    results = named(gemini.take()[1].body["contents"][2], "functionResponse")
    assert results == [{"name": "get_weather", "id": "k7", "response": {"sky": "snow"}}]


def test_a_fallback_in_mid_turn_gets_the_placeholder_signature(project, gemini, server):
    project.configure(providers=project.settings["providers"] | {"other": {"baseUrl": server.url, "free": True}})
    project.suite(agent={"model": [{"model": "other:m", "maxRetries": 0}, {"model": "lab:small"}]})
    server.queue = [call("get_weather", city="Oslo"), Raw(503, "busy")]
    assert project.result()["verdict"] == "passed"
    (seen,) = gemini.take()
    assert seen.body["contents"][1]["parts"][0]["thoughtSignature"] == PLACEHOLDER


def test_finalization_has_the_schema_and_no_tools(project, gemini):
    options = {"maxSteps": 1, "toolChoice": "required"}
    project.suite(agent={"structuredOutput": ANSWER, "defaultOptions": options})
    assert json.loads(project.result()["turns"][0]["output"]) == {"answer": "unknown"}
    step, closing = gemini.take()
    assert step.body["toolConfig"] == {"functionCallingConfig": {"mode": "ANY"}}
    assert closing.body["generationConfig"] == {"responseMimeType": "application/json", "responseJsonSchema": ANSWER}
    assert closing.body["contents"][1]["parts"][1]["thoughtSignature"] == SIGNATURE


@pytest.mark.parametrize("model", ["gemini-3-flash", "gemini-2.5-flash"])
def test_a_results_file_goes_where_the_model_takes_it(project, gemini, model):
    project.write("map.png", PNG)
    project.fixture(OSLO | {"mockTools": {"get_weather": {"response": {"sky": "snow", "map": {"$file": "map.png"}}}}})
    assert project.result("--model", f"lab:{model}")["errors"] == []
    results = gemini.take()[1].body["contents"][2]
    holder = results["parts"][0]["functionResponse"] if model == "gemini-3-flash" else results
    assert named(holder, "inlineData") == [{"mimeType": "image/png", "data": "iVBORw0KGgoAAAAAAAAAAA=="}]


def test_a_malformed_call_is_stored_and_fails(project, gemini):
    gemini.replies = [{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]
    assert [project.result()["verdict"] for _ in range(2)] == ["failed", "failed"]
    assert len(gemini.take()) == 1


def test_the_ai_sdks_options_reach_their_places(project, gemini):
    google = {
        "thinkingConfig": {"thinkingLevel": "low", "includeThoughts": True},
        "threshold": "OFF",
        "labels": {"cost_centre": "a"},
        "serviceTier": "flex",
        "cachedContent": "cachedContents/1",
        "mediaResolution": "MEDIA_RESOLUTION_LOW",
        "structuredOutputs": False,
    }
    options = {"topK": 3, "stopSequences": ["END"], "seed": 7, "providerOptions": {"google": google}}
    project.suite(agent={"defaultOptions": options, "structuredOutput": ANSWER, "tools": {}})
    project.fixture({"input": "Hello", "gates": [{"includes": "unknown"}]})
    assert project.result()["verdict"] == "passed"
    body = gemini.take()[0].body
    assert body["generationConfig"] == {
        "topK": 3,
        "stopSequences": ["END"],
        "seed": 7,
        "thinkingConfig": google["thinkingConfig"],
        "mediaResolution": "MEDIA_RESOLUTION_LOW",
        "responseMimeType": "application/json",
    }
    assert [each["threshold"] for each in body["safetySettings"]] == ["OFF"] * 4
    assert all(body[name] == google[name] for name in ("labels", "serviceTier", "cachedContent"))


@pytest.mark.parametrize(
    "options", [{"parallelToolCalls": False}, {"candidateCount": 2}, {"toolChoice": "some"}, {"reasoningEffort": "top"}]
)
def test_an_option_that_cannot_be_sent_is_refused_by_name(project, gemini, options):
    project.suite(agent={"defaultOptions": options})
    assert f"`{next(iter(options))}`" in project.error()["message"]
    assert gemini.take() == []
