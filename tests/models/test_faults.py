"""Errors that providers send, and replies that are not whole."""

import asyncio
import json

import pytest

from studio.domain.providers import Provider, ProviderSpec, Route
from studio.models.faults import ProviderFault, status_fault, stream_fault
from studio.models.transport import Transport
from tests.support.model_server import Raw, call, say
from tests.support.project import ANSWER

ROUTE = Route(Provider("lab", "http://127.0.0.1/v1", ProviderSpec(), (), None), "m")
ONE_TURN = {"input": "Oslo?", "mockTools": {"get_weather": "snow"}, "gates": ["noLoops"]}


def fault_of(status, body):
    return status_fault(ROUTE, status, {}, json.dumps(body))


def quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProject"}]}, {"retryDelay": "41s"}]
    return [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Over quota", "details": details}}]


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (quota("Minute"), 41),
        ({"error": {"message": "Limit reached. Please try again in 1m2.5s."}}, 62.5),
        ({"error": {"message": "Please try again in 250ms."}}, 0.25),
        ({"error": {"message": "Please retry after 7 seconds."}}, 7),
        ({"error": {"message": "Upstream", "metadata": {"raw": json.dumps(quota("Minute"))}}}, 41),
    ],
)
def test_a_wait_that_the_body_names_is_honoured(body, seconds):
    fault = fault_of(429, body)
    assert (fault.retry_after, fault.rate_limited, fault.lasting) == (seconds, True, False)


def test_a_daily_quota_is_not_waited_for_but_a_fallback_may_answer():
    fault = fault_of(429, quota("Day"))
    assert (fault.lasting, fault.transient) == (True, True)


def test_an_empty_account_stops_the_run_from_asking():
    assert fault_of(400, {"type": "error", "error": {"message": "Your credit balance is too low."}}).lasting


def test_the_cause_behind_a_router_is_shown():
    metadata = {"raw": '{"error": {"message": "The image is too wide"}}', "provider_name": "Acme"}
    fault = fault_of(400, {"error": {"message": "Provider returned error", "metadata": metadata}})
    assert fault.message == "status 400: Provider returned error (Acme: The image is too wide)"


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        ({"code": 400}, False),
        ({"type": "invalid_request_error"}, False),
        ({"code": "context_length_exceeded"}, False),
        ({"type": "overloaded_error"}, True),
        ({"status": "UNAVAILABLE"}, True),
        ({"message": "Oops"}, True),
    ],
)
def test_an_error_inside_a_stream_is_treated_as_its_status(error, is_retried):
    assert stream_fault(ROUTE, error).transient == is_retried


def test_a_400_inside_a_200_is_not_retried(lab, server):
    lab.suite(agent={"model": "lab:small"})
    lab.fixture(ONE_TURN)
    server.behaviour = lambda seen: Raw(200, {"error": {"code": 400, "message": "Too long"}})
    assert ("status 400: Too long" in lab.error()["message"], len(server.requests)) == (True, 1)


@pytest.mark.parametrize(
    ("reply", "stop", "cause"),
    [
        (Raw(400, {"error": {"code": "tool_use_failed", "failed_generation": "<f>"}}), "unfinished", "wrote <f>"),
        (Raw(400, {"error": {"code": "content_filter", "message": "Hate"}}), "filtered", "Hate"),
        (say("Sno", "insufficient_system_resource"), "unfinished", "insufficient_system_resource"),
    ],
)
def test_the_models_outcome_is_graded_and_stored(lab, server, reply, stop, cause):
    server.queue = [reply]
    lab.fixture(ONE_TURN)
    for result in (lab.result(), lab.result("--offline")):
        assert (result["verdict"], result["turns"][0]["stop"]) == ("failed", stop)
        assert cause in result["checks"][-1]["reason"]


def test_a_fallback_to_gemini_in_mid_turn_gets_a_signature(lab, server):
    server.queue = [call("get_weather", city="Oslo"), Raw(503, "down")]
    lab.suite(agent={"model": [{"model": "lab:small", "maxRetries": 0}, "lab:gemini-3-flash"]})
    lab.fixture(ONE_TURN)
    assert lab.result()["verdict"] == "passed"
    signed = ["thought_signature" in json.dumps(seen.history) for seen in server.requests]
    assert signed == [False, False, True]


def test_mistral_gets_no_user_straight_after_a_tool(lab, server):
    server.queue = [call("get_weather", city="Oslo"), say('{"answer": "snow"}')]
    lab.suite(agent={"model": "lab:mistral-large", "structuredOutput": ANSWER})
    lab.fixture(ONE_TURN | {"metadata": {"maxSteps": 1}})
    assert lab.result()["verdict"] == "passed"
    *_, asking, result, bridge, closing = server.requests[1].history
    assert (result["role"], bridge["role"], closing["role"]) == ("tool", "assistant", "user")
    assert asking["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (len(result["tool_call_id"]), result["tool_call_id"].isalnum()) == (9, True)


def test_a_broken_connection_without_a_message_is_named_by_its_type(monkeypatch):
    async def break_off(*_):
        raise ConnectionResetError

    async def send():
        transport = Transport(ROUTE.provider)
        try:
            await transport.send(None, None)
        finally:
            await transport.close()

    monkeypatch.setattr(Transport, "_exchange", break_off)
    with pytest.raises(ProviderFault) as raised:
        asyncio.run(send())
    assert raised.value.message == "the reply broke off: ConnectionResetError"
