"""Attaching and running a large code base, looking at a result, comparing rewritten fixtures, the menu and completion.

Each is measured at a large size and at a tenth of it. The rows for TypeScript need STUDIO_TEST_NODE.
"""

import json
from functools import partial

from tests.benchmark.growth import in_step
from tests.benchmark.measuring import STUDIO, cost_of, cost_on_screen, model_server, replace_in
from tests.benchmark.wide import ESCAPE, lab
from tests.support import node
from tests.support.git import commit
from tests.support.project import Project
from tests.support.terminal import Terminal

_UNTRACED = ["env", "OPENAI_AGENTS_DISABLE_TRACING=1", "MASTRA_TELEMETRY_DISABLED=1", STUDIO]
_MODULES_A_TOOL = 5
_PYTHON_HELPER = """
def action_{0}_{1}(context: dict, amount: int) -> int:
    total = sum(row["amount"] for row in context.get("rows", []))
    return total + amount * {1}
"""
_PYTHON_TOOL = '''
from agents import function_tool
{imports}

@function_tool
def balance_{0}(account: str) -> str:
    """The balance of an account at branch {0}."""
    raise RuntimeError("the real tool ran")
'''
_PYTHON_AGENT = """
from agents import Agent
{imports}

agent = Agent("teller", instructions="Be brief.", model="mock", tools=[{tools}])
"""
_TYPESCRIPT_HELPER = """
export function action_{0}_{1}(rows: {{ amount: number }}[], amount: number): number {{
  return rows.reduce((total, row) => total + row.amount, amount * {1})
}}
"""
_TYPESCRIPT_TOOL = """
import {{ createTool }} from '@mastra/core/tools'
import {{ z }} from 'zod'
{imports}

export const balance_{0} = createTool({{
  id: 'balance_{0}',
  description: 'The balance of an account at branch {0}.',
  inputSchema: z.object({{ account: z.string() }}),
  execute: async () => {{ throw new Error('the real tool ran') }},
}})
"""
_TYPESCRIPT_AGENT = """
import {{ createOpenAI }} from '@ai-sdk/openai'
import {{ Agent }} from '@mastra/core/agent'
{imports}

const model = createOpenAI().chat('mock')
const tools = {{ {tools} }}
export const agent = new Agent({{ id: 'teller', name: 'Teller', instructions: 'Be brief.', model, tools }})
"""
_PYTHON = ("py", _PYTHON_HELPER, _PYTHON_TOOL, _PYTHON_AGENT, "import bank.{0}", "from bank.{0} import {0}")
_TYPESCRIPT = (
    *("ts", _TYPESCRIPT_HELPER, _TYPESCRIPT_TOOL, _TYPESCRIPT_AGENT),
    *("import './{0}'", "import {{ {0} }} from './{0}'"),
)


def _calling(tool):
    return {
        "input": f"What does {tool} say of A-7?",
        "mockTools": {tool: "12 crowns"},
        "gates": [{"calledTool": tool}, {"includes": "12"}],
        "script": [{"toolCalls": [{"name": tool, "args": {"account": "A-7"}}]}, {"text": "12 crowns"}],
    }


def _bank(root, language, modules):
    """An agent whose tools import all the other modules between them, and no file of the studio's."""
    suffix, helper, tool, agent, import_module, import_tool = language
    made = Project(root)
    for name in ("suites/s/suite.yaml", "studio.yaml", "agent.md"):
        (root / name).unlink()
    for number in range(modules):
        made.write(f"bank/ledger_{number}.{suffix}", "".join(helper.format(number, each) for each in range(20)))
    tools = [f"balance_{number}" for number in range(modules // _MODULES_A_TOOL)]
    for number, name in enumerate(tools):
        imports = [import_module.format(f"ledger_{each}") for each in range(number, modules, len(tools))]
        made.write(f"bank/{name}.{suffix}", tool.format(number, imports="\n".join(imports)))
    imports = "\n".join(map(import_tool.format, tools))
    made.write(f"bank/teller.{suffix}", agent.format(imports=imports, tools=", ".join(tools)))
    return made, tools


def _own_agent(scratch, name, language, modules):
    made, tools = _bank(scratch / f"bank-{name}-{modules}", language, modules)
    if language is _TYPESCRIPT:
        node.install(made)
        made.write("package.json", '{"type": "module"}')
    yield f"{name}: `attach`", cost_of([*_UNTRACED, "attach", "--yes"], made.root)
    (suite,) = (path.parent.name for path in made.root.glob("suites/*/suite.yaml"))
    for number in range(20):
        made.fixture(_calling(tools[number % len(tools)]), f"c{number}", suite)
    yield f"{name}: 20 fixtures of a `target`", cost_of([*_UNTRACED, "run"], made.root)
    with Terminal(_UNTRACED, made.root) as terminal:
        terminal.wait_for(" 21 passed")
        terminal.drain(1)
        save = replace_in(made.root / f"bank/teller.{language[0]}", "Be brief.", "Be kind.")
        yield f"{name}: save its code, to all verdicts", cost_on_screen(terminal, save, "saved bank")


def _scorers(scratch, count):
    made = Project(scratch / f"scorers-{count}")
    for number in range(count // 10):
        scorer = f"export const says_{number} = (run: {{ output: string }}) => run.output.includes('-{number}-')\n"
        made.write(f"suites/s/scorers/says_{number}.ts", scorer)
    for number in range(count):
        gates = [{"typescript": f"says_{number // 10}"}]
        made.fixture({"input": "Hello", "gates": gates, "script": [{"text": f"-{number // 10}-"}]}, f"c{number}")
    yield "A TypeScript scorer for every ten: run", cost_of([STUDIO, "run"], made.root)


def _long_conversation(scratch, url, turns):
    made = lab(scratch, f"show-{turns}", url)
    inputs = [f"And in City{number}?" for number in range(turns)]
    made.fixture({"inputs": inputs, "mockTools": {"get_weather": "sun " * 50}, "gates": [{"includes": "fog"}]})
    cost_of([STUDIO, "run"], made.root, status=1)
    yield "`show`", cost_of([STUDIO, "show", "s/a"], made.root)
    yield "`show`, the last request", cost_of([STUDIO, "show", "s/a", "--request", str(2 * turns)], made.root)


def _rewritten(scratch, url, count):
    """Every fixture fails at the commit, and passes once its gate is rewritten."""
    made = lab(scratch, f"rewritten-{count}", url)
    made.many(count)
    paths = list(made.root.glob("suites/s/fixtures/*.yaml"))
    for path in paths:
        replace_in(path, "includes: sun", "includes: fog")()
    made.write(".gitignore", ".studio\n")
    commit(made.root)
    cost_of([STUDIO, "run"], made.root, status=1)
    made.write("agent.md", "Be brief.\n")
    for path in paths:
        replace_in(path, "includes: fog", "includes: sun")()
    cost_of([STUDIO, "run"], made.root)
    yield "All rewritten: `compare`", cost_of([STUDIO, "compare", "--base", "git:HEAD"], made.root)
    with Terminal([STUDIO], made.root) as terminal:
        terminal.wait_for(f" {count} passed")
        terminal.time("gd", "The last commit")
        yield "All rewritten: compare on screen", cost_on_screen(terminal, "c", "HEAD → now")


def _median_of_five(terminal, keys, pattern, leave):
    costs = []
    for _ in range(5):
        costs.append(cost_on_screen(terminal, keys, pattern))
        terminal.send(leave)
        terminal.drain(0.2)
    return sorted(costs)[2]


def _wide_suite(scratch, count):
    """The first fixture has a mock for every tool."""
    made = Project(scratch / f"wide-{count}")
    fields = {"account": {"type": "string"}} | {f"option_{number}": {"enum": ["on", "off"]} for number in range(20)}
    tools = [f"balance_{number}" for number in range(count // 10)]
    schema = {"type": "object", "properties": fields}
    made.suite(agent={"tools": {name: {"description": f"About {name}.", "inputSchema": schema} for name in tools}})
    for number in range(count):
        made.fixture(_calling(tools[number // 10]), f"c{number}")
    mocks = "".join(f"  {name}: {json.dumps({'default': name})}\n" for name in tools)
    made.fixture(f"input: Hello\nscript: [{{text: hi}}]\nmockTools:\n{mocks}gates:\n  - includes: hi\n")
    with Terminal([STUDIO], made.root) as terminal:
        terminal.wait_for(f" {count + 1} passed")
        terminal.drain(1)
        yield "The menu of a fixture", _median_of_five(terminal, " ", "All keys", ESCAPE)
        terminal.time("g", "Causes")
        yield "The menu of all", _median_of_five(terminal, " ", "All keys", ESCAPE)
        terminal.time("jjji", "save and run")
        terminal.time("\x1b[1;5F  - calledTool:", "calledTool:")
        yield "Completing a tool, at first", cost_on_screen(terminal, " b", "About balance_1")
        terminal.send("\x7f\x7f")
        yield "Completing a tool, again", _median_of_five(terminal, " b", "About balance_1", "\x7f\x7f")
    yield "`show`, one of many", cost_of([STUDIO, "show", "s/c0"], made.root)


def everyday(scratch, promptfoo):
    yield from in_step(partial(_own_agent, scratch, "Python", _PYTHON), 500, "modules")
    if node.PACKAGES:
        yield from in_step(partial(_own_agent, scratch, "TypeScript", _TYPESCRIPT), 300, "modules")
        yield from in_step(partial(_scorers, scratch), 1000, "fixtures")
    with model_server() as url:
        yield from in_step(partial(_long_conversation, scratch, url), 200, "turns")
        yield from in_step(partial(_rewritten, scratch, url), 300, "fixtures")
    yield from in_step(partial(_wide_suite, scratch), 1000, "fixtures with a tenth as many tools")
