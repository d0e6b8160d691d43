"""The released `studio-tools.mjs` with hand-made tools, and crashes of Node. These need only `node`."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.node import write_studio_tools
from tests.support.parity import REAL_TOOL_RAN

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
PRELUDE = """
import { writeFileSync } from 'node:fs'
import { mocked } from './studio-tools.mjs'
const touch = () => writeFileSync('real-tool-ran', '')
const tool = { description: 'kept', execute: async () => touch() }
const answer = (output) => console.log(JSON.stringify({ output }))
async function callFromTheModel() {
  const tools = [{ type: 'function', function: { name: 'get_weather' } }]
  const body = JSON.stringify({ model: 'small', messages: [{ role: 'user', content: 'In Oslo?' }], tools })
  const headers = { Authorization: `Bearer ${process.env.OPENAI_API_KEY}` }
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: 'POST', headers, body })
  return JSON.parse((await response.json()).choices[0].message.tool_calls[0].function.arguments)
}
"""


def write_agent(project, code):
    write_studio_tools(project)
    project.write("agent.mjs", PRELUDE + code)


def run(project, code, mock=None, **agent):
    write_agent(project, code)
    project.suite(agent={"command": ["node", "agent.mjs"], **agent})
    mocks = {"get_weather": mock} if mock else {}
    project.fixture({"input": "Hi", "mockTools": mocks, "gates": ["noLoops"]})
    return project.result()


def run_outside(project, code, **environment):
    write_agent(project, code)
    return subprocess.run(["node", "agent.mjs"], env=os.environ | environment, capture_output=True, text=True)


@needs_node
def test_nothing_changes_in_production(project):
    code = "const tools = { tool }; const { execute } = tool\n"
    code += "answer([mocked(tools) === tools, tool.execute === execute, Date.now.toString().includes('native')])"
    assert json.loads(run_outside(project, code, STUDIO_NOW="").stdout) == {"output": [True] * 3}


@needs_node
@pytest.mark.parametrize("holder", ["tools.get_weather", "tool", "mocked(tools).get_weather"])
def test_only_the_body_is_replaced(own, holder):
    code = "const tools = mocked({ get_weather: tool })\n"
    code += f"answer({holder}.description + await {holder}.execute(await callFromTheModel()))"
    (turn,) = run(own, code, " snow")["turns"]
    assert (turn["output"], [each["blocked"] for each in turn["toolCalls"]]) == ("kept snow", [False])


@needs_node
def test_the_error_of_a_mock_is_thrown(own):
    code = "const { get_weather } = mocked({ get_weather: tool })\n"
    code += "await get_weather.execute(await callFromTheModel()).catch((error) => answer(String(error)))"
    assert (
        run(own, code, {"patterns": [{"when": {"city": "Oslo"}, "error": "down"}], "default": "sun"})["turns"][0][
            "output"
        ]
        == "Error: down"
    )


@needs_node
def test_a_tool_without_a_body_is_withheld(own):
    code = "mocked({ get_weather: {} }); await callFromTheModel(); touch()"
    assert "withheld" in run(own, code, "snow")["errors"][0]["message"]


@needs_node
@pytest.mark.parametrize(
    ("body", "output", "result", "error"),
    [
        ("async ({ city }) => city", "Oslo", "Oslo", None),
        ("() => { throw new RangeError('far') }", "far", None, "RangeError: far"),
        ("async function* () { yield 'a'; yield 'b' }", "ab", "b", None),
    ],
)
def test_passthrough_is_reported(own, body, output, result, error):
    code = f"""
        const {{ get_weather }} = mocked({{ get_weather: {{ execute: {body} }} }})
        const returned = get_weather.execute(await callFromTheModel())
        let text = ''
        try {{
          for await (const part of returned.then ? [returned] : returned) text += part
        }} catch (error) {{ text = error.message }}
        answer(text)"""
    (turn,) = run(own, code, passthrough=["get_weather"])["turns"]
    (recorded,) = turn["toolCalls"]
    assert (turn["output"], recorded["result"], recorded["error"]) == (output, result, error)


@needs_node
def test_no_real_body_runs_when_the_studio_is_out_of_reach(project):
    code = "try { mocked({ tool }) } catch (error) { answer(error.message) }\nawait tool.execute({})"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        process = run_outside(project, code, STUDIO_TOOLS_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}/tools/x")
    assert "does not answer" in process.stdout
    assert "fetch failed" in process.stderr
    assert not (project.root / REAL_TOOL_RAN).exists()


@needs_node
def test_now_pins_the_date(own):
    code = "answer([new Date(), Date.now(), Date().includes('2026'), new Date(0), new Date() instanceof Date])"
    output = json.loads(run(own, code, now="2026-01-15T09:00:00Z")["turns"][0]["output"])
    assert output == ["2026-01-15T09:00:00.000Z", 1768467600000, True, "1970-01-01T00:00:00.000Z", True]


LONG_ERROR = (
    "throw Object.assign(new Error('bad request', { cause: new TypeError('inner') }), { name: 'AI_APICallError' }, "
    "Object.fromEntries(Array.from({ length: 600 }, (_, index) => [`key${index}`, 'Error: not this'])))"
)


@needs_node
@pytest.mark.parametrize(
    ("code", "error", "line"),
    [
        ("throw new RangeError('out of coffee')", "RangeError: out of coffee", 2),
        ("Promise.reject(new Error('out of tea'))", "Error: out of tea", 2),
        ("throw 'out of milk'", "out of milk", None),
        ("throw { code: 'no_sugar', a: 'a'.repeat(50), b: 'b'.repeat(50) }", "no_sugar", None),
        (LONG_ERROR, "[AI_APICallError]: bad request", 2),
        ("const = 1", "SyntaxError: Unexpected token", 2),
        ("import './absent.mjs'", "Cannot find module", None),
    ],
    ids=["error", "rejection", "text", "object", "long", "syntax", "module"],
)
def test_a_crash_is_reported_by_its_error(own, code, error, line):
    own.write("my crash.mjs", f"console.error(new Error('only logged'))\n{code}\n")
    own.suite(agent={"command": ["node", "my crash.mjs"]})
    problem = own.error()
    assert error in problem["message"]
    if line:
        assert (problem["file"], problem["line"]) == ("my crash.mjs", line)
    own.fixture({"input": "Hi", "gates": [{"raises": error}]})
    assert own.result()["verdict"] == "passed"
