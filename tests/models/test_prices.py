"""What a reply costs, and what the prompt cache saved."""

import pytest

from studio.domain.messages import Message
from studio.domain.providers import Price, Provider, ProviderSpec, Route
from studio.models.spending import cache_saving, listed_cost, stated_cost
from studio.wire.registry import WIRES
from studio.wire.values import Reply
from tests.support.model_server import Raw, chat_body, say

PRICE = {"input": 1, "output": 10, "cachedInput": 0.1}
TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}
WRITES = {"prompt_tokens_details": {"cache_write_tokens": 800}}


def route(provider="lab", model="m", price=None, api="chat"):
    spec = ProviderSpec(api=api)
    return Route(Provider(provider, "http://127.0.0.1/v1", spec, (), None), model, price=price and Price(**price))


def reply(usage=None, **fields):
    return WIRES["chat"].read_reply(chat_body(say("Hi")) | {"usage": TOKENS | (usage or {}), **fields})


@pytest.mark.parametrize(
    ("price", "usage", "cost"),
    [
        (PRICE, {"total_tokens": 2000}, 0.011),
        (PRICE, {"num_cached_tokens": 800}, 0.00128),
        (PRICE, {"prompt_cache_hit_tokens": 800}, 0.00128),
        (PRICE | {"cacheWrite": 2}, WRITES, 0.0028),
        (PRICE, WRITES, None),
        (PRICE, {"prompt_tokens_details": {"audio_tokens": 500}}, None),
        (None, {"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        (None, {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
    ],
)
def test_every_kind_of_token_is_priced_or_unknown(price, usage, cost):
    assert stated_cost(route(price=price), reply(usage)) == pytest.approx(cost)


def test_a_tier_has_its_own_listed_price_or_none():
    mini = route("openai", "gpt-5.4-mini")
    costs = {tier: listed_cost(mini, reply(service_tier=tier)) for tier in ("default", "flex", "priority", "gold")}
    assert costs["flex"] < costs["default"] < costs["priority"]
    assert costs["gold"] is None


@pytest.mark.parametrize("price", [None, {"input": 3, "output": 15}])
def test_anthropics_cache_writes_cost_more_the_longer_they_last(price):
    claude = route("anthropic", "claude-sonnet-4-5", price, "messages")
    written = Reply(Message("assistant", []), "reply", 1000, 0, cache_write_tokens=500, long_cache_write_tokens=100)
    assert cache_saving(claude, written) == pytest.approx(-(400 * 0.75 + 100 * 3) / 1e6)


def test_a_run_says_what_the_cache_saved_net_of_writes(project, server):
    project.use_server(server, free=False)
    project.configure(prices={"lab:small": PRICE | {"cacheWrite": 1.25}})
    project.fixture({"inputs": ["Hi", "Bye"], "gates": [{"includes": "sun"}]})
    usages = [TOKENS | WRITES, TOKENS | {"num_cached_tokens": 800}]
    server.queue = [Raw(200, chat_body(say("sun")) | {"usage": usage}) for usage in usages * 2]
    assert "800 tokens cached, saving $0.0005" in project.cli("run").stdout
    usage = project.run("--fresh")["usage"]
    assert (usage["cachedTokens"], usage["cacheSaving"]) == (800, pytest.approx(0.00052))
    assert project.run()["usage"]["cacheSaving"] == 0
