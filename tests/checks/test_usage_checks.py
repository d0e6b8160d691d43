"""`maxTokens`, `maxCost` and `maxLatency`. Each call of the model server takes 1,100 tokens, and a turn makes two."""

import json

import pytest

from tests.support.model_server import Raw, say

PRICES = {"lab:small": {"input": 100, "output": 0}}


def fixture(*gates, **keys):
    return {"input": "Weather in Oslo?", "mockTools": {"get_weather": "sun"}, "gates": list(gates), **keys}


def passes(result):
    return [check["passed"] for check in result["checks"]]


def test_limits_hold_for_a_turn_and_for_the_conversation(lab):
    lab.configure(prices=PRICES)
    limits = [{"maxTokens": 2200}, {"maxTokens": 2199}, {"maxCost": 0.2}, {"maxCost": 0.19}]
    turns = [{"input": "Oslo?"}, {"input": "Rome?", "gates": limits}]
    lab.fixture({"turns": turns, "mockTools": {"get_weather": "sun"}, "gates": [{"maxTokens": 4399}, {"maxCost": 0.4}]})
    result = lab.result()
    assert passes(result) == [True, False, True, False, False, True]
    assert result["checks"][3]["reason"] == "expected at most $0.19; got $0.2 in 2 model calls"


def test_a_judges_calls_do_not_count(lab, server):
    lab.configure(judge="lab:judge")
    server.queue += [say("Sun."), say('{"score": 1, "reason": "fine"}')]
    lab.fixture(fixture({"judge": "It is polite."}, {"maxTokens": 1100}))
    result = lab.result()
    assert (passes(result), result["usage"]["inputTokens"]) == ([True, True], 2000)


def test_latency_is_the_recorded_one(lab):
    lab.fixture(fixture({"maxLatency": 80}, {"maxLatency": 79.9}))
    lab.run()
    lab.cli("export")
    exported = json.loads((lab.root / "replies/s/a.json").read_text())
    for reply in exported["replies"]:
        reply |= {"latencyMs": 40_000, "recordedAt": "2100-01-01T00:00:00Z"}
    lab.write("replies/s/a.json", json.dumps(exported))
    assert passes(lab.result("--offline")) == [True, False]


def test_an_unknown_price_is_an_error(lab, server):
    lab.use_server(server, free=False)
    lab.fixture(fixture({"maxCost": 100}))
    assert "the price of lab:small is unknown" in lab.error()["message"]


def test_missing_token_counts_are_an_error(lab, server):
    server.queue.append(Raw(200, {"id": "1", "choices": [{"index": 0, **say("Sun.")}]}))
    lab.fixture(fixture({"maxTokens": 10**6}))
    assert "gave no token counts" in lab.error()["message"]


@pytest.mark.parametrize(("others", "verdict"), [([], "unchecked"), ([{"includes": "hi"}], "passed")])
def test_on_a_script_they_check_nothing(project, others, verdict):
    project.fixture(fixture({"maxTokens": 1}, {"maxCost": 0}, {"maxLatency": 1}, *others, script=[{"text": "hi"}]))
    assert project.result()["verdict"] == verdict
