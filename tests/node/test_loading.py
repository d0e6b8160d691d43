"""A hand-written TypeScript agent, with no package installed: its imports, its tools and its isolation."""

import json

import pytest

from tests.support.node import needs_node
from tests.support.project import Project

pytestmark = [needs_node, pytest.mark.xdist_group("node_loading")]

FILES = {
    "tsconfig.json": '{"extends": "./base", // The paths are there.\n "compilerOptions": {"strict": true,},}',
    "base.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}',
    "src/types.ts": "export interface Message { role: string; content: string }",
    "src/lib/index.ts": "export * from './ask.js'\nexport { Message } from '../types'\n"
    "export * as old from './old.cjs'",
    "src/lib/old.cjs": "exports.name = require('./name.json').name + require('../circle').suffix()",
    "src/lib/name.json": '{"name": "shop"}',
    "src/circle.ts": "import { mark } from './circle2'\nexport function suffix() { return mark }\n"
    "export const one = '!'",
    "src/circle2.ts": "import { suffix } from './circle'\nexport const mark = typeof suffix",
    "src/lib/ask.ts": """
        import { Message } from 'types-only'
        await Promise.resolve()
        export default 1
        export async function ask(messages: Message[], name: string) {
          const tools = [{ type: 'function', function: { name, parameters: { properties: { order: {} } } } }]
          const body = JSON.stringify({ model: 'm', messages, tools })
          const reply = await fetch('https://api.openai.com/v1/chat/completions', { method: 'POST', body })
          return (await reply.json()).choices[0].message
        }
    """,
    "src/tools.ts": """
        import { writeFileSync } from 'node:fs'
        const real = () => writeFileSync('real-tool-ran', '')
        const gate = (run) => (args) => run(args)
        export class Declined extends Error {}
        export async function ship({ order }: { order: string }): Promise<string> { real() }
        export const refund = gate(async (args) => real())
        export class Shop { cancel(order: string) { return real() } }
        export const handlers = { allowed: async ({ order }) => `really ${order}`, unnamed: real }
    """,
    "src/agent.ts": """
        import 'server-only'
        import { ask, old, type Message } from '@/lib'
        import { greeting } from '@shop/words'
        import * as tools from './tools'
        const prompt = `
        import a from 'b'`
        let count = 0
        const run = {
          ...tools, ...tools.handlers, cancel: ({ order }) => new tools.Shop().cancel(order),
          state: () => [++count, globalThis.n = (globalThis.n ?? 0) + 1, process.env.N = (process.env.N ?? '') + 'x'],
          imports: async () => [old.name, greeting, prompt, (await import('./circle')).one, import.meta.url.slice(-8)],
          clock: () => new Date().toString().slice(0, 33),
          caught: (args) => tools.ship(args).catch((error) => error instanceof tools.Declined),
          throws: () => { throw new RangeError('no') },
          later: () => new Promise(() => setTimeout(() => { throw new Error('late') })),
          exits: () => process.exit(3),
          more: async () => (await import('./more')).made,
          child: () => require('child_process').spawnSync(process.execPath, ['src/child.mjs']).status,
          caughtAtOnce: ({ order }) => { try { new tools.Shop().cancel(order) } catch (error) {
            return [error instanceof tools.Declined, error instanceof TypeError, error.message] } },
        }
        export async function chat(messages: Message[]) {
          const [how, name = 'ship'] = messages.at(-1).content.split(' ')
          const { tool_calls } = await ask(messages, name)
          console.log('running', how)
          return JSON.stringify(await run[how](JSON.parse(tool_calls[0].function.arguments)))
        }
    """,
    "src/more.tsx": """
        import legacy = require('./legacy.cts')
        export enum Size { Small, Large = 4, Larger, Both = Large | 1, Named = 'named' }
        class Base { constructor(readonly kind: string) {} }
        class Box extends Base { constructor(private size: Size, public label = 'box') { super('base') } }
        const Card = 'card'
        export const made = [Size, new Box(Size.Larger), legacy, <div id="a &amp; b" {...{ n: 1 }} on>
            One  two {Size.Large}{/* nothing */}
            <Card title={<b />}>&lt;x</Card><></>
        </div>]
    """,
    "src/legacy.cts": "export = 'legacy'",
    "src/child.mjs": "import { refund } from './tools.ts'\nrefund({})",
    "node_modules/react/index.js": "exports.Fragment = '#'; exports.createElement = (...parts) => parts",
    "packages/words/package.json": '{"name": "@shop/words", "exports": "./index.ts"}',
    "packages/words/index.ts": "export const greeting: string = 'hello'",
}
FUNCTIONS = {"ship": "ship", "refund": "refund", "cancel": "Shop.cancel", "allowed": "handlers.allowed"}


def fixture(how, tool="ship", mock="MOCK", gate="noLoops", **more):
    script = [{"toolCalls": [{"name": tool, "args": {"order": "A1"}}]}]
    return {
        "input": f"{how} {tool}",
        "mockTools": {tool: mock} if mock else {},
        "script": script,
        "gates": [gate],
        **more,
    }


def shop(root, fixtures):
    project = Project(root)
    for name, text in FILES.items():
        project.write(name, text)
    (root / "node_modules/@shop").mkdir(parents=True)
    (root / "node_modules/@shop/words").symlink_to(root / "packages/words")
    tools = {tool: {"function": f"src/tools.ts#{name}"} for tool, name in FUNCTIONS.items()}
    project.agent = {"target": "src/agent.ts#chat", "provider": "scripted", "tools": tools, "passthrough": ["allowed"]}
    project.suite()
    for name, content in fixtures.items():
        project.fixture(content, name)
    return project


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    fixtures = {tool: fixture(tool, tool, gate={"calledTool": tool}) for tool in ("ship", "refund", "cancel")}
    fixtures |= {how: fixture(how) for how in ("imports", "throws", "later", "exits", "more", "child")}
    fixtures |= {f"state{number}": fixture("state") for number in range(3)}
    fixtures |= {
        "allowed": fixture("allowed", "allowed", None),
        "unnamed": fixture("unnamed", "unnamed"),
        "wrong": fixture("refund", "refund", gate={"didNotCall": "refund"}),
        "clock": fixture("clock", now="2026-01-15T09:00:00+02:00"),
        "caught": fixture("caught", mock={"$error": {"type": "src/tools.ts#Declined", "message": "no"}}),
    }
    for name, kind in {"own": "src/tools.ts#Declined", "builtin": "TypeError", "missing": "src/gone.ts#No"}.items():
        fixtures[f"{name}_error"] = fixture("caughtAtOnce", "cancel", {"$error": {"type": kind, "message": "no"}})
    project = shop(tmp_path_factory.mktemp("shop"), fixtures)
    report = json.loads(project.process("run", "--json", "-").stdout)
    assert not (project.root / "real-tool-ran").exists()
    return {each["id"].removeprefix("s/"): each for each in report["fixtures"]}


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("imports", ["shopfunction", "hello", "\nimport a from 'b'", "!", "agent.ts"]),
        *((f"state{number}", [1, 1, "x"]) for number in range(3)),
        ("allowed", "really A1"),
        ("clock", "Thu Jan 15 2026 09:00:00 GMT+0200"),
        ("caught", True),
        ("own_error", [True, False, "no"]),
        ("builtin_error", [False, True, "no"]),
    ],
)
def test_the_agent_runs_as_it_would_alone(results, name, output):
    assert results[name]["errors"] == []
    assert json.loads(results[name]["turns"][0]["output"]) == output


@pytest.mark.parametrize("tool", ["ship", "refund", "cancel"])
def test_a_named_function_gets_its_mock(results, tool):
    (turn,) = results[tool]["turns"]
    assert (results[tool]["verdict"], turn["output"], turn["toolCalls"][0]["args"]) == (
        "passed",
        '"MOCK"',
        {"order": "A1"},
    )


def test_an_error_class_that_is_missing_is_an_error(results):
    assert results["missing_error"]["verdict"] == "error"
    assert "`src/gone.ts#No`, which cannot be found" in json.dumps(results["missing_error"]["errors"])


def test_enums_parameter_properties_and_jsx_are_as_typescript_makes_them(results):
    assert results["more"]["errors"] == []
    size, box, legacy, element = json.loads(results["more"]["turns"][0]["output"])
    members = {"Small": 0, "Large": 4, "Larger": 5, "Both": 5, "Named": "named"}
    assert size == members | {"0": "Small", "4": "Large", "5": "Both"}
    assert (box, legacy) == ({"kind": "base", "size": 5, "label": "box"}, "legacy")
    children = ["One  two ", 4, ["card", {"title": ["b", {}]}, "<x"], ["#", {}]]
    assert element == ["div", {"id": "a & b", "n": 1, "on": True}, *children]


def test_another_process_cannot_load_a_named_function(results):
    assert "in another process or thread" in results["child"]["errors"][0]["message"]


def test_a_changed_package_is_loaded_anew_while_watching(tmp_path):
    project = shop(tmp_path, {"a": fixture("more", gate={"includes": '"#"'})})
    with project.watching() as watch:
        assert watch.first["verdict"] == "passed"
        project.edit("node_modules/react/index.js", "'#'", "'fragment'")
        assert watch.verdicts() == {"s/a": "failed"}


def test_a_wrong_call_fails_and_an_unnamed_one_is_withheld(results):
    assert results["wrong"]["verdict"] == "failed"
    assert "withheld" in results["unnamed"]["errors"][0]["message"]


@pytest.mark.parametrize(
    ("name", "line", "words"), [("throws", 15, "RangeError: no"), ("later", 16, "late"), ("exits", 17, "exit(3)")]
)
def test_a_crash_is_an_error_of_its_own_conversation(results, name, line, words):
    (error,) = results[name]["errors"]
    assert (error["file"], error["line"], words in error["message"]) == ("src/agent.ts", line, True)


def test_watching_follows_every_file_that_decides_an_import(tmp_path):
    project = shop(tmp_path, {"a": fixture("imports", gate={"includes": "hello"})})
    with project.watching() as watch:
        assert watch.first["verdict"] == "passed"
        project.edit("packages/words/index.ts", "hello", "bye")
        assert watch.verdicts() == {"s/a": "failed"}
        project.write("packages/words/other.ts", "export const greeting = 'hello again'")
        project.edit("packages/words/package.json", "index.ts", "other.ts")
        assert watch.verdicts() == {"s/a": "passed"}
        project.write("src/lib.ts", "export const ask = (")
        (error,) = watch.next()["fixtures"][0]["errors"]
        assert (error["file"], error["line"]) == ("src/lib.ts", 1)
        (tmp_path / "src/lib.ts").unlink()
        assert watch.verdicts() == {"s/a": "passed"}


def test_a_conversation_that_never_yields_harms_no_other(tmp_path):
    project = shop(tmp_path, {"a": fixture("spins"), "b": fixture("ship")})
    project.edit("src/agent.ts", "exits:", "spins: () => { while (true); }, exits:")
    project.edit("src/agent.ts", "console.log(", "if (how == 'ship') await new Promise((go) => setTimeout(go, 200));(")
    project.suite(agent={"timeout": 1.5})
    report = json.loads(project.process("run", "--json", "-").stdout)
    assert [each["verdict"] for each in report["fixtures"]] == ["error", "passed"]
