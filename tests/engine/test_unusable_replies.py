"""An unusable reply of a judge or a simulated user is asked for again, once a run."""

import pytest

from tests.support.model_server import say

ROLES = {
    "judge": ({"input": "Hi", "gates": [{"judge": "It is kind."}]}, say('{"score": 1, "reason": "Kind."}')),
    "simulator": ({"user": {"goal": "Greet."}, "gates": [{"includes": "Hello"}]}, say("Hi ###STOP###")),
}


@pytest.fixture(params=ROLES)
def replies(request, lab, server):
    """What the role's model is still to say. The last is usable."""
    fixture, usable = ROLES[request.param]
    left = [usable]
    lab.configure(**{request.param: "lab:role"})
    lab.fixture(fixture)
    server.behaviour = lambda seen: left.pop(0) if seen.body["model"] == "role" else say("Hello")
    return left


def test_the_next_run_asks_again_and_then_replays(lab, replies, monkeypatch, tmp_path_factory):
    replies[:0] = [say(""), say("It", "length")]
    assert "asks again" in lab.error()["message"]
    assert "asks again" in lab.error("--offline")["message"]
    assert len(replies) == 2
    lab.error()
    assert lab.result()["verdict"] == "passed"
    lab.cli("export")
    monkeypatch.setenv("STUDIO_STORE", str(tmp_path_factory.mktemp("empty")))
    assert lab.result("--offline")["verdict"] == "passed"


def test_a_model_that_never_answers_well_is_not_paid_for_ever(lab, replies):
    replies[:0] = [say("")] * 3
    for _ in range(4):
        message = lab.error()["message"]
    assert "fresh" in message
    assert lab.result("--fresh")["verdict"] == "passed"
