import pytest

from tests.support.model_server import Raw, chat_body, responses_body, say

CHAT = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
RESPONSES = {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 800}}
BODIES = {
    "chat": chat_body(say("sun")) | {"usage": CHAT},
    "responses": responses_body(say("sun")) | {"usage": RESPONSES},
}
FIXTURE = {"input": "Oslo?", "gates": [{"includes": "sun"}]}


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize(("cached", "cost"), [({"cachedInput": 0.1}, 0.00128), ({}, 0.002)])
def test_cached_tokens_have_their_stated_price_or_that_of_input(project, server, api, cached, cost):
    server.behaviour = lambda seen: Raw(200, BODIES[api])
    project.use_server(server, api=api, free=False)
    project.configure(prices={"lab:small": {"input": 1, "output": 10, **cached}})
    project.fixture(FIXTURE)
    assert project.run()["usage"]["spent"] == pytest.approx(cost)


def test_cached_tokens_cost_less_at_a_listed_price(project, server):
    project.write(".env", f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY=unused\n")
    project.suite(agent={"model": "openai:gpt-4o-mini"})
    project.fixture(FIXTURE)
    server.queue = [say("sun"), Raw(200, BODIES["responses"])]
    full = project.run()["usage"]["spent"]
    assert 0 < project.run("--fresh")["usage"]["spent"] < full
