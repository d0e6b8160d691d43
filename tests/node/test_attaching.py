"""`studio init` and `studio attach` in a TypeScript project."""

import json
import shutil

import pytest
import yaml

from studio.features.attach.search import find_agents
from studio.source_code.javascript_tools import search_in
from tests.support.node import install, needs_node, needs_packages
from tests.support.project import Project

LOOP = """
    import * as shop from './tools'
    import { payBack as giveBack, greet } from './tools.js'
    const parameters = { type: 'object', properties: { order: { type: 'string' } }, required: ['order'] }
    const tools = [{ name: 'ship', parameters }, { name: 'refund', parameters }, { name: 'greet', parameters }]
    const handlers = { ship: shop.dispatch, refund: giveBack, greet }
    export async function chat(messages) {
      await greet()
      while (true) {
        const body = { model: 'm', messages, tools: tools.map((each) => ({ type: 'function', function: each })) }
        const url = process.env.OPENAI_BASE_URL + '/chat/completions'
        const headers = { authorization: 'Bearer ' + process.env.OPENAI_API_KEY }
        const reply = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body) })
        const { message } = (await reply.json()).choices[0]
        if (!message.tool_calls) return message.content
        messages.push(message)
        for (const { id, function: call } of message.tool_calls) {
          const result = await handlers[call.name](JSON.parse(call.arguments))
          messages.push({ role: 'tool', tool_call_id: id, content: JSON.stringify(result) })
        }
      }
    }
"""
TOOLS = """
    import { writeFileSync } from 'node:fs'
    export const ship = async () => writeFileSync('real-tool-ran', '')
    export const dispatch = async ({ order }): Promise<string[]> => writeFileSync('real-tool-ran', '')
    export async function payBack({ order }) { writeFileSync('real-tool-ran', '') }
    export function greet() { writeFileSync('real-tool-ran', '') }
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    project = Project(tmp_path)
    shutil.rmtree(tmp_path / "suites")
    (tmp_path / "studio.yaml").unlink()
    project.write("package.json", "{}")
    monkeypatch.chdir(tmp_path)
    yield project
    assert not (tmp_path / "real-tool-ran").exists()


@needs_node
def test_a_loop_gets_a_suite_that_passes_and_errors_name_its_functions(app):
    app.write("src/desk.ts", LOOP)
    app.write("src/tools.ts", TOOLS)
    done = app.cli("attach", "--yes")
    assert "It passes: the mock of ship answered" in done.stdout, done.output
    suite = yaml.safe_load((app.root / "suites/chat/suite.yaml").read_text())["agent"]
    functions = {"ship": "dispatch", "refund": "payBack", "greet": "greet"}
    assert suite["tools"] == {tool: {"function": f"src/tools.ts#{name}"} for tool, name in functions.items()}
    first = yaml.safe_load((app.root / "suites/chat/fixtures/first.yaml").read_text())
    assert first["mockTools"]["ship"] == []

    for name, ship in {"stale": {"ship": {"function": "src/tools.ts#ship"}}, "unnamed": {}}.items():
        app.write(f"suites/{name}/suite.yaml", {"agent": suite | {"tools": {"greet": suite["tools"]["greet"]} | ship}})
        app.fixture(first, suite=name)
    results = {each["id"]: each for each in app.run()["fixtures"]}
    assert results["chat/first"]["verdict"] == "passed"
    assert "runs `src/tools.ts#dispatch`, which does not call `ship`" in results["stale/a"]["errors"][0]["message"]
    assert 'ship: {function: "src/tools.ts#dispatch"}' in results["unnamed/a"]["errors"][0]["message"]
    listed = json.loads(app.cli("attach", "suites/stale", "--json", "-").stdout)["tools"]
    assert (listed[0]["attached"], listed[0]["proposed"]) == (False, "src/tools.ts#dispatch")


@needs_node
def test_a_tool_that_is_called_through_text_is_withheld(app):
    app.write("tools.ts", TOOLS)
    app.write(
        "agent.ts",
        """
        import { payBack } from './tools'
        const toolHandlers = { refund: payBack }
        export async function chat(messages) {
          messages.unshift({ role: 'system', content: 'Say refund.' })
          const body = JSON.stringify({ model: 'm', messages })
          const url = process.env.OPENAI_BASE_URL + '/chat/completions'
          const headers = { authorization: 'Bearer ' + process.env.OPENAI_API_KEY }
          const reply = await fetch(url, { method: 'POST', headers, body })
          await toolHandlers[(await reply.json()).choices[0].message.content]({})
          return 'Done.'
        }
        """,
    )
    app.write("suites/s/suite.yaml", {"agent": {"target": "agent.ts#chat", "provider": "scripted"}})
    app.fixture({"input": "Hello", "script": [{"text": "refund"}], "gates": [{"includes": "Done"}]})
    message = app.error()["message"]
    assert "through text" in message and "tools.ts#payBack" in message


@needs_node
@needs_packages
def test_the_first_mock_of_a_mastra_agent_fits_its_output_schema(app):
    install(app)
    app.write(
        "src/mastra/index.ts",
        """
        import { Mastra } from '@mastra/core/mastra'
        import { Agent } from '@mastra/core/agent'
        import { createTool } from '@mastra/core/tools'
        import { writeFileSync } from 'node:fs'
        import { z } from 'zod'
        const order = createTool({
          id: 'order', description: 'An order', inputSchema: z.object({ id: z.string() }),
          outputSchema: z.object({ status: z.enum(['open', 'sent']), note: z.string().nullable(), at: z.date() }),
          execute: async () => writeFileSync('real-tool-ran', ''),
        })
        const model = 'google/gemini-2.5-flash'
        const desk = new Agent({ id: 'desk', name: 'Desk', instructions: 'Help.', model, tools: { order } })
        export const mastra = new Mastra({ agents: { desk } })
        """,
    )
    done = app.cli("attach", "--yes")
    assert "It passes: the mock of order answered" in done.stdout, done.output
    first = yaml.safe_load((app.root / "suites/desk/fixtures/first.yaml").read_text())
    assert first["mockTools"] == {"order": {"status": "open", "note": None, "at": "2000-01-01T00:00:00Z"}}


DESCRIBED = "const offered = [{ name: 'get_order', input_schema: {} }]\n"


@pytest.mark.parametrize(
    ("code", "proposed"),
    [
        ("const run = { async get_order() {} }", "a.ts#run.get_order"),
        ("const run = { get_order: retried(async () => 1) }", "a.ts#run.get_order"),
        ("const run = { get_order: { description: '', handler: async () => 1 } }", "a.ts#run.get_order.handler"),
        ("function f(n) { switch (n) { case 'get_order': log(); return db.getOrder(1) } }", "db.js#Db.getOrder"),
        ("import { find as load } from './db'\nconst all = [{ name: 'get_order', run: load }]", "db.js#find"),
        ("const { find } = require('./db')\nconst run = { 'get_order': find }", "db.js#find"),
        ("const all = [{ name: 'get_order', run() {} }, { name: 'pay', run() {} }]", "a.ts#all.get_order.run"),
        ("function get_order() {}\nconst icons = { get_order: () => 1 }\nthis[call.name]()", None),
        ("const one = { get_order() {} }, other = { get_order() {} }", None),
    ],
)
def test_the_function_behind_a_tool(app, code, proposed):
    paths = [
        app.write("a.ts", DESCRIBED + code),
        app.write("db.js", "class Db { getOrder() {} }\nexports.find = function () {}\nfunction log() {}"),
    ]
    assert search_in(str(app.root), map(str, paths)).propose("get_order") == proposed


def test_a_function_that_the_tool_leads_to_is_not_stale(app):
    code = "import { far as near } from './b'\nconst run = { get_order: () => near() }\nfunction old() {}"
    paths = [app.write("a.ts", code), app.write("b.ts", "export const far = () => end()\nfunction end() {}")]
    search = search_in(str(app.root), map(str, paths))
    assert search.runs_in_place_of("get_order", "end") is None
    assert search.runs_in_place_of("get_order", "old") == "a.ts#run.get_order"


WORKSPACE = {
    "apps/shop/src/mastra/index.ts": """
        import { Mastra } from '@mastra/core/mastra'
        import { supportAgent, billing } from './agents'
        const more = { money: billing }
        export const mastra = new Mastra({ agents: { supportAgent, ...more } })
    """,
    "apps/shop/src/mastra/agents.ts": """
        import { Agent } from '@mastra/core/agent'
        export const helper = new Agent({})
        export const supportAgent = new Agent({ agents: { helper } })
        export const billing = new Agent({})
    """,
    "apps/web/app/api/chat/route.ts": "export async function POST(r) { streamText({ messages: await r.json() }) }",
    "apps/web/app/api/upload/route.ts": "export async function POST(request) {}",
    "packages/ai/sdk.ts": "import { ToolLoopAgent as Loop } from 'ai'\nexport default new Loop({}) satisfies object",
    "packages/ai/triage.cjs": """
        const { Agent } = require('@openai/agents')
        const refunds = new Agent({})
        module.exports = { refunds, triage: Agent.create({ handoffs: [refunds] }) }
    """,
    "packages/ai/graph.ts": """
        import { StateGraph } from '@langchain/langgraph'
        import { createAgent } from 'langchain'
        const flow = new StateGraph(State).addNode('a', a)
        export const graph = flow.compile()
        function build() { return createAgent({}) }
        const built = build()
        export { built as planner }
    """,
    "packages/ai/http.ts": "import { Agent } from 'undici'\nexport const pool = new Agent({})",
    "packages/ai/sdk.test.ts": "import { ToolLoopAgent } from 'ai'\nexport const spy = new ToolLoopAgent({})",
    "node_modules/x/index.js": "import { ToolLoopAgent } from 'ai'\nexport const theirs = new ToolLoopAgent({})",
}


def test_the_agents_of_a_workspace_are_found_without_running_them(app):
    for name, text in WORKSPACE.items():
        app.write(name, text)
    assert {agent.reference: agent.suite_name for agent in find_agents(str(app.root))} == {
        "apps/shop/src/mastra/index.ts#mastra.supportAgent": "support",
        "apps/shop/src/mastra/index.ts#mastra.money": "money",
        "apps/web/app/api/chat/route.ts#POST": "chat",
        "packages/ai/sdk.ts#default": "sdk",
        "packages/ai/triage.cjs#triage": "triage",
        "packages/ai/graph.ts#graph": "ai",
        "packages/ai/graph.ts#planner": "planner",
    }
    assert "studio attach apps/shop/src/mastra/index.ts#mastra.supportAgent" in app.cli("init").stdout
    assert "#mastra.money" in app.cli("attach", "apps/shop/src/mastra/index.ts#mastra").stderr
    assert "there is no file nowhere.ts" in app.cli("attach", "nowhere.ts#agent").stderr
