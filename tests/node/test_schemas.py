"""The app's own schemas judge the mocks, and a built-in agent takes its schemas and models from TypeScript."""

import json

import pytest
import yaml

from studio.domain.events import ModelCall
from studio.features.fixes.fixing import Fixing
from tests.features.accept.test_accepting import sitting, verdict_after
from tests.support.model_server import Raw, say
from tests.support.node import install, needs_node, needs_packages
from tests.support.project import Project, verdicts

pytestmark = [needs_node, needs_packages, pytest.mark.xdist_group("node_schemas")]

TOOLS = """\
import { writeFileSync } from 'node:fs'
import { jsonSchema, tool } from 'ai'
import { z as z3 } from 'zod/v3'
import { z as z4 } from 'zod'
const execute = async () => writeFileSync('real-tool-ran', '')
const order = (z) => z.object({
  total: z.number().refine((total) => total !== 13, 'unlucky'),
  note: z.string().nullable(),
  at: z.date().optional(),
  box: z.object({ size: z.number().min(2) }).nullable().optional(),
})
const made = (z, outputSchema) =>
  tool({ inputSchema: z.object({ id: z.string().describe('Its id.') }), outputSchema, execute })
export const three = made(z3, order(z3))
export const four = made(z4, order(z4))
export const plain = made(z4, jsonSchema({ type: 'object', required: ['note'] }))
export const patch = (tool: string, response) => ({ note: null, ...response })
"""
AGENT = """\
import { ToolLoopAgent } from 'ai'
import { openai } from '@ai-sdk/openai'
import { three, four, plain } from './tools'
export const agent = new ToolLoopAgent({ model: openai.chat('m'), tools: { three, four, plain } })
"""
MASTRA = """\
import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { z } from 'zod/v3'
const order = createTool({
  id: 'order',
  description: 'An order.',
  inputSchema: z.object({ id: z.string() }),
  outputSchema: z.object({ note: z.string().nullable(), box: z.object({ size: z.number().min(2) }).nullable() }),
  execute: async () => { throw new Error('the real body ran') },
})
export const agent = new Agent({ id: 'a', name: 'a', instructions: 'Help.', model: 'openai/m', tools: { order } })
"""
MODELS = """\
import { createOpenAI } from '@ai-sdk/openai'
export const models = [
  { model: 'lab/first', maxRetries: 0 },
  { model: createOpenAI({ baseURL: 'ADDRESS' }).chat('second'), modelSettings: { temperature: 0.5 } },
]
"""
WHOLE = {"total": 1, "note": None}


def fixture(tool, mock, **more):
    script = [{"toolCalls": [{"name": tool, "args": {"id": "A1"}}]}, {"text": "done"}]
    return {"input": "Hi", "mockTools": {tool: mock}, "script": script, "gates": ["noToolErrors"], **more}


def patterns(**pattern):
    return {"patterns": [{"when": {"id": "A1"}, **pattern}], "default": {"$error": "unknown"}}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    install(project)
    project.write("src/tools.ts", TOOLS)
    project.write("src/agent.ts", AGENT)
    project.agent = {"target": "src/agent.ts#agent", "provider": "scripted"}
    project.suite()
    for tool in ("three", "four", "plain"):
        project.fixture(fixture(tool, patterns(response=WHOLE | {"at": "2026-01-15T09:00:00Z"})), f"whole_{tool}")
        project.fixture(fixture(tool, {"total": 1}), f"lacks_{tool}")
    project.fixture(fixture("four", patterns(responses=[WHOLE, WHOLE | {"total": 13}])), "refined")
    project.fixture(fixture("four", patterns(template=WHOLE | {"total": "${args.id}"})), "template")
    project.fixture(fixture("four", patterns(response=WHOLE, when={"idd": "A1"})), "parameter")
    return project


def test_a_mock_that_breaks_the_targets_schema_is_an_error_before_any_request(shop):
    report = json.loads(shop.process("run", "--json", "-").stdout)
    assert verdicts(report) == {name: "passed" if "whole" in name else "error" for name in verdicts(report)}
    results = {each["id"].removeprefix("s/"): each for each in report["fixtures"]}
    for tool in ("three", "four", "plain"):
        (error,) = results[f"lacks_{tool}"]["errors"]
        assert (error["file"], error["line"]) == (f"suites/s/fixtures/lacks_{tool}.yaml", 3)
        assert '"note" is a required property' in error["message"]
    assert "total: unlucky" in results["refined"]["errors"][0]["message"]
    assert "breaks its outputSchema: total" in results["template"]["errors"][0]["message"]
    assert not (shop.root / "real-tool-ran").exists()


def test_check_finds_it_and_a_wrong_parameter(shop):
    checked = shop.process("check")
    assert "lacks_three.yaml:3: the mock of three breaks" in checked.stdout
    assert "the inputSchema of four has no `idd`" in checked.stdout
    assert (checked.returncode, checked.stdout.splitlines()[-1]) == (2, "9 fixtures checked, 5 with errors")
    assert not (shop.root / "real-tool-ran").exists()


def test_a_named_function_gets_dates_whether_or_not_it_is_async(project):
    install(project)
    project.write("src/tools.ts", TOOLS)
    project.write("src/orders.ts", "export function atOnce(args) {}\nexport async function later(args) {}")
    project.write(
        "src/agent.ts",
        """
        import { generateText } from 'ai'
        import { openai } from '@ai-sdk/openai'
        import { atOnce, later } from './orders'
        import { three, four } from './tools'
        export async function chat(messages) {
          await generateText({ model: openai.chat('m'), messages, tools: { three, four } })
          return [atOnce({ id: 'A1' }), await later({ id: 'A1' })].map(({ at }) => at instanceof Date).join()
        }
        """,
    )
    tools = {"three": {"function": "src/orders.ts#later"}, "four": {"function": "src/orders.ts#atOnce"}}
    project.agent = {"target": "src/agent.ts#chat", "provider": "scripted", "tools": tools}
    project.suite()
    mocks = {tool: WHOLE | {"at": "2026-01-15T09:00:00Z"} for tool in tools}
    project.fixture({"input": "Hi", "mockTools": mocks, "script": [{"text": "done"}], "gates": ["noToolErrors"]})
    (result,) = project.run()["fixtures"]
    assert result["turns"][0]["output"] == "true,true"


def test_a_built_in_agent_takes_schemas_models_and_a_patcher_from_typescript(lab, server):
    install(lab)
    lab.write("src/tools.ts", TOOLS)
    lab.write("src/models.ts", MODELS.replace("ADDRESS", server.url))
    tools = {"three": {"inputSchema": "src/tools.ts#three", "outputSchema": "src/tools.ts#three.outputSchema"}}
    lab.agent |= {"model": None, "modelConfig": "src/models.ts", "tools": tools}
    lab.suite(responsePatcher="src/tools.ts#patch")
    lab.suite("bare", {"modelConfig": "src/tools.ts"})
    lab.fixture(suite="bare")
    lab.fixture(fixture("three", {"total": 1}))
    lab.fixture(fixture("three", {"total": 13}), "refined")
    server.queue = [Raw(503, {"error": {"message": "down"}})]
    server.behaviour = lambda seen: say("done")
    with lab.watching() as watch:
        assert verdicts(watch.first) == {"bare/a": "error", "s/a": "passed", "s/refined": "error"}
        assert "name the export, as in `src/tools.ts#three`" in watch.first["fixtures"][0]["errors"][0]["message"]
        first, second = (each.body for each in server.take())
        assert (first["model"], second["model"], second["temperature"]) == ("first", "second", 0.5)
        properties = {"id": {"type": "string", "description": "Its id."}}
        assert first["tools"][0]["function"]["parameters"]["properties"] == properties
        lab.edit("src/tools.ts", "!== 13", "!== 1")
        watch.until(lambda report: verdicts(report).get("s/a") == "error" and verdicts(report)["s/refined"] == "passed")


async def test_the_ready_fix_adds_what_a_mastra_tools_schema_lacks(project):
    install(project)
    project.write("src/agent.ts", MASTRA)
    project.agent = {"target": "src/agent.ts#agent", "provider": "scripted"}
    project.suite()
    path = project.fixture(fixture("order", {"box": {}}))
    async with sitting() as (session, _):
        (trial,) = session.results["s/a"].trials
        assert trial.verdict == "error"
        assert not any(isinstance(event, ModelCall) for event in trial.events)
        (edit,) = await Fixing(session).fixes("s/a", 0, None)
        path.write_text(edit.after)
        assert yaml.safe_load(path.read_text())["mockTools"] == {"order": {"box": {"size": 2}, "note": None}}
        assert await verdict_after(session, path) == "passed"
