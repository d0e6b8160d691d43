import pytest

from tests.support.model_server import Raw, say, weather
from tests.support.project import TWO_TURNS, verdicts

FIXTURE = "suites/s/fixtures/a.yaml"


def test_a_rerun_calls_the_model_only_from_the_first_changed_request(lab, server):
    lab.fixture()
    lab.run()
    server.take()
    for old, new, requests in [
        ("includes: snow", "includes: sun", 0),
        ("response: wet", "response: dry", 0),
        ("Rome", "Paris", 2),
        ("Paris", "Rome", 0),
        ("default: sun", "default: hot", 1),
    ]:
        lab.edit(FIXTURE, old, new)
        lab.run()
        assert len(server.take()) == requests, new


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("suites/s/suite.yaml", "reasoningEffort: low", "reasoningEffort: high"),
        ("suites/s/suite.yaml", "The weather.", "The forecast."),
        ("suites/s/suite.yaml", "{a: {}, city: {}}", "{city: {}, a: {}}"),
        ("studio.yaml", "/v1", "/other/v1"),
        ("studio.yaml", "free: true", "free: true\n    headers: {x-portkey-provider: other}"),
        ("agent.md", "weather", "forecast"),
    ],
)
def test_any_change_to_a_request_makes_a_new_one(lab, server, file, old, new):
    lab.write(
        "suites/s/suite.yaml",
        """
        agent:
          instructions: agent.md
          model: lab:small
          defaultOptions: {reasoningEffort: low}
          tools: {get_weather: {description: The weather., inputSchema: {properties: {a: {}, city: {}}}}}
        """,
    )
    lab.fixture()
    lab.run()
    lab.edit(file, old, new)
    assert lab.run()["modelCalls"] == {"live": 4, "replayed": 0}


def test_a_replay_keeps_the_originals_latency_and_tokens(lab):
    lab.fixture()
    live, replayed = (lab.result()["turns"][0]["steps"][0] for _ in range(2))
    assert replayed == live | {"replayed": True}
    assert (live["replayed"], live["inputTokens"]) == (False, 1000)


def test_identical_requests_in_flight_are_sent_once(lab, server):
    for name in "abcd":
        lab.fixture(name=name)
    assert lab.run("--fresh")["modelCalls"] == {"live": 4, "replayed": 12}
    assert len(server.requests) == 4


def test_each_trial_has_its_own_replies(lab):
    lab.fixture()
    assert lab.run("--trials", 5)["modelCalls"] == {"live": 20, "replayed": 0}
    assert lab.run("--trials", 5)["modelCalls"] == {"live": 0, "replayed": 20}


def test_fresh_replies_are_the_ones_replayed(lab, server):
    lab.fixture({"input": "Oslo?"})
    server.queue = [say("old"), say("new")]
    assert [lab.result(*flags)["turns"][0]["output"] for flags in ([], ["--fresh"], [])] == ["old", "new", "new"]


@pytest.mark.parametrize("limit", [0, 7, 45])
def test_max_calls_holds_under_concurrency_with_retries_and_judges(lab, server, limit):
    lab.configure(judge="lab:judge")
    lab.suite(agent={"model": "lab:small"}, scorers=["answerRelevancy"])
    lab.many(20)
    server.queue = [Raw(500, "", {"retry-after": 0})] * 2
    server.behaviour = lambda seen: (
        say('{"score": 1, "reason": "ok"}') if seen.body["model"] == "judge" else weather(seen)
    )
    outcome = lab.cli("run", "--max-calls", limit)
    assert (outcome.exit_code, len(server.requests)) == (2, limit)
    assert f"--max-calls {limit} is used up" in outcome.stdout


def test_offline_names_the_missing_step_and_sends_nothing(lab, server):
    lab.fixture()
    lab.run()
    server.take()
    lab.edit(FIXTURE, "Rome", "Paris")
    assert "s/a, turn 2, step 1" in lab.error("--offline")["message"]
    lab.fixture(TWO_TURNS + "  - judge: {rubric: Polite?, model: 'lab:judge'}\n".replace("Polite?", "Polite"))
    assert "the judge" in lab.error("--offline")["message"]
    assert server.requests == []


def test_cost_is_stated_in_studio_yaml_or_unknown(project, server):
    project.use_server(server, free=False)
    project.fixture()
    assert "spent unknown" in project.cli("run").stdout
    project.configure(prices={"lab:small": {"input": 1, "output": 10}})
    replayed, live = project.run()["usage"], project.run("--fresh")["usage"]
    assert (replayed["cost"], replayed["spent"]) == (pytest.approx(0.008), 0)
    assert (live["spent"], live["inputTokens"], live["outputTokens"]) == (pytest.approx(0.008), 4000, 400)


def test_watching_stops_paying_at_its_budget(project, server):
    project.use_server(server, free=False)
    project.configure(watchBudget=5)
    project.fixture()
    with project.watching() as watch:
        project.edit(FIXTURE, "Rome", "Paris")
        assert "watchBudget" in watch.next()["fixtures"][0]["errors"][0]["message"]
        project.edit(FIXTURE, "Paris", "Rome")
        assert watch.verdicts() == {"s/a": "passed"}
    assert len(server.requests) == 5


def test_a_plain_run_has_no_budget_and_never_asks(project, server):
    project.use_server(server, free=False)
    project.configure(watchBudget=1, confirmAbove=1)
    project.many(3)
    assert set(verdicts(project.run()).values()) == {"passed"}
