"""Against a real llama.cpp server. Set STUDIO_TEST_LLAMACPP to its base URL, with the model served as `granite`."""

import os

import pytest

from studio.domain.settings import Settings
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.model_server import Raw
from tests.support.project import verdicts

URL = os.environ.get("STUDIO_TEST_LLAMACPP")
pytestmark = pytest.mark.skipif(not URL, reason="needs a llama.cpp server")
FIXTURE = {
    "inputs": ["What is the weather in Paris?", "Thank you."],
    "mockTools": {"get_weather": {"sky": "sunny"}},
    "gates": [{"calledTool": {"name": "get_weather", "mustIncludeParams": {"city": {"contains": "paris"}}}}],
}


@pytest.fixture
def real(project, server):
    providers = {api: {"baseUrl": URL, "api": api, "free": True} for api in ("chat", "responses")}
    project.configure(providers=providers | {"down": {"baseUrl": server.url, "free": True}})
    project.write("agent.md", "You are a weather agent.")
    project.agent["defaultOptions"] = {"temperature": 0, "maxOutputTokens": 80}
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    project.agent["tools"] = {"get_weather": {"description": "Get the current weather in a city.", "inputSchema": city}}
    project.fixture(FIXTURE)
    return project


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_streamed_conversation_replays_for_a_plain_run(real, api):
    real.suite(agent={"model": f"{api}:granite"})
    listener, texts = Listener(), []
    listener.streamed = lambda fixture, text: texts.append(text)
    session = Session(Settings(), listener)
    session.discover()
    session.focus = "s/a"
    session.run(["s/a"], "test")
    await session.wait()
    await session.close()
    result = session.results["s/a"]
    assert (result.errors, result.trials[0].checks[0].passed, len(texts) > 3) == ([], True, True)
    assert "0 live, 3 replayed" in real.process("run", "--offline").stdout


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_real_fallback_answers_plain_requests(real, server, api):
    server.behaviour = lambda seen: Raw(503, "down")
    real.suite(agent={"model": [{"model": "down:big", "maxRetries": 0}, f"{api}:granite"]})
    result = real.result()
    assert result["checks"][0]["passed"]
    assert result["usage"]["fallbackCalls"] == result["modelCalls"]["live"] > 0
    assert result["usage"]["inputTokens"] > 0


def test_a_real_judge_passes_a_right_answer_and_fails_a_wrong_one(real):
    real.configure(judge="chat:granite")
    real.suite(agent={"model": "scripted"})
    question = {
        "input": "What is the capital of France?",
        "scorers": [{"judge": "The agent says that the capital of France is Paris.", "threshold": 0.5}],
    }
    real.fixture(question | {"script": [{"text": "The capital of France is Paris."}]}, "a")
    real.fixture(question | {"script": [{"text": "I like bananas. Go away."}]}, "b")
    report = real.run()
    assert verdicts(report) == {"s/a": "passed", "s/b": "scored"}
    assert report["modelCalls"]["live"] == 2
