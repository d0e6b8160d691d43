"""`typescript` checks: plain functions, and Mastra's scorers with their own model calls."""

import json

import pytest

from tests.support.model_server import Raw, responses_body, say
from tests.support.node import install, needs_node, needs_packages
from tests.support.project import Project, verdicts

pytestmark = [needs_node, pytest.mark.xdist_group("node_scorers")]

PLAIN = """\
import { least } from '../../../src/limits'
export const asked = (run, { city }) => run.toolCalls.some((call) => call.args.city === city)
export async function long(run) { return { score: Number(run.output.length >= least), reason: run.input } }
export function throws() {
  throw new RangeError('no')
}
export const hangs = () => new Promise(() => {})
export const tooHigh = () => 5
export const counted = (run) => run.state.calls === 1
"""
ENVIRONMENT = """\
class World:
    calls = 0

    def call(self, name, args):
        self.calls += 1
        return "snow"

    def state(self):
        return {"calls": self.calls}
"""
MASTRA = """\
import { createScorer } from '@mastra/core/evals'
import { extractToolResults } from '@mastra/evals/scorers/utils'
import { createToxicityScorer } from '@mastra/evals/scorers/prebuilt'
export { createToolCallAccuracyScorerCode, createTrajectoryAccuracyScorerCode } from '@mastra/evals/scorers/prebuilt'
export const sawResult = createScorer({ id: 'saw', description: 'd', type: 'agent' })
  .generateScore(({ run }) => Number(extractToolResults(run.output)[0].result === run.groundTruth))
  .generateReason(() => 'the reason')
export const toxicity = () => createToxicityScorer({ model: 'openai/judge' })
"""


def fixture(function, args=None, **more):
    return {
        "input": "Weather?",
        "mockTools": {"get_weather": "snow"},
        "script": [{"toolCalls": [{"name": "get_weather", "args": {"city": "Oslo"}}]}, {"text": "It snows."}],
        "gates": [{"typescript": {"function": function, "args": args or {}}}],
        **more,
    }


def with_plain_scorers(project):
    project.write("suites/s/scorers/plain.ts", PLAIN)
    project.write("src/limits.ts", "export const least: number = 3")
    return project


def by_name(report):
    return {each["id"].removeprefix("s/"): each for each in report["fixtures"]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    project = with_plain_scorers(Project(tmp_path_factory.mktemp("plain")))
    project.configure(pythonTimeout=4)
    project.write("world.py", ENVIRONMENT)
    fixtures = {name: fixture(name) for name in ("throws", "hangs", "tooHigh", "lung")}
    fixtures |= {city: fixture("asked", {"city": city}) for city in ("Oslo", "Rome")}
    fixtures["long"] = fixture("suites/s/scorers/plain.ts#long")
    fixtures["counted"] = fixture("counted", mockTools={}, environment="world:World")
    fixtures["python"] = fixture("long", gates=[{"python": "long"}])
    for name, content in fixtures.items():
        project.fixture(content, name)
    return by_name(json.loads(project.process("run", "--json", "-").stdout))


def test_a_function_scores_the_run(results):
    assert [results[name]["verdict"] for name in ("Oslo", "long", "counted", "Rome")] == ["passed"] * 3 + ["failed"]
    assert results["long"]["checks"][0]["reason"] == "Weather?"


@pytest.mark.parametrize(
    ("name", "place", "words"),
    [
        ("throws", "scorers/plain.ts:5", "RangeError: no"),
        ("hangs", "scorers/plain.ts:7", "took more than 4 s"),
        ("tooHigh", "fixtures/tooHigh.yaml:", "returned 5"),
        ("lung", "fixtures/lung.yaml:", "`long`?"),
        ("python", "fixtures/python.yaml:", "Write `typescript: long`"),
    ],
)
def test_a_faulty_scorer_is_an_error_at_its_line(results, name, place, words):
    (error,) = results[name]["errors"]
    assert place in f"{error['file']}:{error['line']}"
    assert words in error["message"]


def test_what_a_scorer_imports_is_watched(project):
    with_plain_scorers(project).fixture(fixture("long"))
    with project.watching() as watch:
        assert verdicts(watch.first) == {"s/a": "passed"}
        project.edit("src/limits.ts", "3", "300")
        assert watch.verdicts() == {"s/a": "failed"}


@needs_packages
def test_mastras_scorers_get_an_agents_run_and_their_calls_are_a_judges(project, server):
    install(project)
    project.configure(providers={"openai": {"baseUrl": server.url, "free": True}})
    project.write(".env", "OPENAI_API_KEY=sk-for-the-test-server")
    project.write("suites/s/scorers/mastra.ts", MASTRA)
    reply = say('{"verdicts": [{"verdict": "yes", "reason": "rude"}], "reason": "It is rude."}')
    server.behaviour = lambda seen: Raw(200, responses_body(reply) | {"created_at": 1, "model": "judge"})
    for tool in ("get_weather", "other"):
        steps = {"expectedTrajectory": [{"name": tool}]}
        project.fixture(fixture("createToolCallAccuracyScorerCode", {"expectedTool": tool}), f"tool_{tool}")
        project.fixture(fixture("createTrajectoryAccuracyScorerCode", steps), f"steps_{tool}")
    for result in ("snow", "other"):
        project.fixture(fixture("sawResult", {"groundTruth": result}), f"result_{result}")
    project.fixture(fixture("toxicity"), "judged")

    results = by_name(project.run())
    assert {name: each["verdict"] for name, each in results.items()} == {
        name: "failed" if name.endswith("other") else "passed" for name in results
    }
    assert "It is rude." in results["judged"]["checks"][0]["reason"]
    asked = server.take()
    assert [each.body["model"] for each in asked] == ["judge", "judge"]
    assert "It snows." in json.dumps(asked[0].body)

    project.fixture(fixture("toxicity", gates=[{"typescript": "toxicity"}, {"maxTokens": 1}]), "judged")
    assert project.result("--offline", "-k", "judged")["verdict"] == "passed"
    assert "Only a judge could defend these" in project.cli("audit", "-k", "judged").output
    assert not server.take()
