"""A user that a model plays."""

import asyncio
import json

import pytest

from studio.domain.case_ids import FixtureFile
from studio.domain.events import Turn
from studio.features.fixes.freezing import freeze
from studio.loading.files import FileTracker
from studio.loading.loader import Loader
from studio.session.consent import payees_of
from tests.support.model_server import Raw, say, weather

FIXTURE = {
    "user": {"goal": "Learn the weather.", "maxTurns": 2},
    "mockTools": {"get_weather": "hidden result"},
    "gates": [{"calledTool": "get_weather"}, {"maxTokens": 4400}],
}


@pytest.fixture
def user_says(project, server):
    project.use_server(server)
    project.configure(simulator="lab:person")
    project.fixture(FIXTURE)

    def plan(*messages):
        def behaviour(seen):
            if seen.body["model"] == "person":
                return messages[sum(each["role"] == "assistant" for each in seen.history)]
            return say("<think>hidden thought</think>Mild.") if seen.follows_a_result else weather(seen)

        server.behaviour = behaviour

    return plan


def load_case(project):
    suite = project.root / "suites/s"
    file = FixtureFile("s/a", str(suite / "fixtures/a.yaml"), str(suite), str(project.root))
    return asyncio.run(Loader(FileTracker(), None, None, []).load(file))[0]


def test_it_sees_only_answers_and_is_stored_marked_and_costed_apart(project, server, user_says):
    user_says(say("In Oslo?"), say("And Rome? ###STOP###"))
    result = project.result()
    assert result["verdict"] == "passed"
    assert [(turn["input"], turn["simulated"]) for turn in result["turns"]] == [("In Oslo?", True), ("And Rome?", True)]
    assert (result["usage"]["inputTokens"], result["simulator"]["usage"]["inputTokens"]) == (4000, 2000)
    seen = json.dumps([each.body for each in server.requests if each.body["model"] == "person"])
    assert "Mild." in seen and "hidden" not in seen and "get_weather" not in seen
    project.cli("export")
    assert project.result("--offline")["modelCalls"] == {"live": 0, "replayed": 6}


def test_frozen_turns_replay(project, user_says):
    user_says(say("In Oslo?"), say("And Rome?"), say("###STOP###"))
    result = project.result()
    assert result["verdict"] == "passed"
    turns = [Turn(index, turn["input"], 0, 0) for index, turn in enumerate(result["turns"])]
    project.fixture(freeze(load_case(project), turns).after)
    frozen = project.result()
    assert (frozen["verdict"], frozen["modelCalls"]) == ("passed", {"live": 0, "replayed": 4})


def test_talking_past_max_turns_fails(project, user_says):
    user_says(say("In Oslo?"), say("And Rome?"), say("And Bern?"))
    result = project.result()
    assert [check["name"] for check in result["checks"] if not check["passed"]] == ["completed"]
    assert len(result["turns"]) == 2


@pytest.mark.parametrize("reply", [say("**###STOP###**"), say(""), say("In Os", "length"), Raw(400, "no")])
def test_a_simulator_that_fails_is_an_error(project, user_says, reply):
    user_says(reply)
    assert "the simulated user" in project.error()["message"]


def test_it_needs_a_model_and_is_named_before_paying(project, server):
    project.fixture("script: [{text: Hi}]\nuser:\n  goal: Chat.\n")
    assert "set `simulator`" in project.error()["message"]
    project.configure(simulator="paid:person", providers={"paid": {"baseUrl": server.url, "free": False}})
    project.suite(agent={"memory": None})
    case = load_case(project)
    assert [payee.model for payee in payees_of(case)] == ["paid:person"]
    assert "memory: true" in case.warnings[0]


def test_a_farewell_after_the_last_turn_is_a_stop(project, user_says):
    user_says(say("In Oslo?"), say("And Rome?"), say("Thanks, bye! ###STOP###"))
    result = project.result()
    assert (result["verdict"], len(result["turns"])) == ("passed", 2)
