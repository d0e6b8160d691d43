"""What an agent may reach. The sample agents lead every name to a server here, so nothing leaves if a guard fails."""

import shutil
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.parity import SAMPLES

VERTEX = "us-central1-aiplatform.googleapis.com"
BEDROCK = "bedrock-runtime.eu-west-1.amazonaws.com"
FACTORY = {
    "factory": "reaching:make",
    "tools": {name: {"function": f"reaching:{name}"} for name in ("real_tool", "slow_tool")},
}
KEYS = {
    "provider": "scripted",
    "allow": ["Exact.example", "*.allowed.example"],
    "passthrough": ["real_tool", "slow_tool", "bedrock"],
}
HELLO = {"text": "Hello"}


@pytest.fixture
def reached(lab, server):
    """The last part of each path that the site was asked for."""
    paths = set()

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.add(self.path.rpartition("/")[2])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"reached")

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        variables = f"SITE_PORT={site.server_port}\nPROVIDER_PORT={urlsplit(server.url).port}\n"
        variables += "OTEL_EXPORTER_OTLP_ENDPOINT=https://traces.example:4318\nLLM_URL=https://llm.allowed.example\n"
        lab.write(".env", variables)
        for name in ("reaching.py", "reaching.mjs"):
            shutil.copy(SAMPLES / name, lab.root)
        yield paths
        site.shutdown()


def run(lab, agent, inputs, *args):
    """The result of each input. One that is a pair also names the tool that the model calls."""
    lab.agent = KEYS | agent
    lab.suite()
    for number, each in enumerate(inputs):
        text, *tools = each if isinstance(each, tuple) else (each,)
        script = [step for tool in tools for step in ({"toolCalls": [{"name": tool}]}, HELLO)]
        lab.fixture({"input": text, "script": [*script, HELLO], "gates": [{"excludes": "nonsense"}]}, f"f{number:02}")
    return dict(zip(inputs, lab.run(*args)["fixtures"], strict=True))


def assert_outcomes(results, passing, refused):
    for text, output in passing.items():
        assert (results[text]["verdict"], results[text]["errors"]) == ("passed", []), text
        assert results[text]["turns"][0]["output"] == output, text
    for text, words in refused.items():
        assert results[text]["verdict"] == "error", text
        (error,) = results[text]["errors"]
        assert words in error["message"], text


def assert_place(result, file, mark):
    (error,) = result["errors"]
    assert error["file"] == file
    assert (SAMPLES / file).read_text().splitlines()[error["line"] - 1].endswith(f"line: {mark}")


def test_a_python_agent_reaches_only_what_it_may(lab, server, reached):
    port = urlsplit(server.url).port
    passing = {
        "get('exact.example')": "reached",
        "get('a.b.allowed.example')": "reached",
        "get('localhost')": "reached",
        f"get('{BEDROCK}')": "reached",
        "get(socket.gethostname()) and None": "None",
        "by_address()": "None",
        "pretend_to_connect('192.0.2.1', socket.SOCK_DGRAM).close()": "None",
        "through_a_proxy('exact.example')": "None",
        "get('o1.ingest.sentry.io')": "URLError",
        "get('traces.example')": "URLError",
        "as_an_exporter()": "NoTelemetry",
        "load_over()": "('set', 'False')",
        ("use_tools()", "real_tool"): "None",
    }
    refused = {
        "get('crm.example')": "crm.example was refused. Mock the tool that makes it, list that tool in `passthrough`",
        "get('notallowed.example')": "`allow: [notallowed.example]`",
        "get('llm.allowed.example')": "goes around the gateway",
        f"get('127.0.0.1', {port})": f"localhost:{port} was refused, since it goes around the gateway",
        f"get('{VERTEX}')": "list `vertex` in `passthrough`",
        "pretend_to_connect('192.0.2.1')": "192.0.2.1",
        "pretend_to_connect('192.0.2.1', socket.SOCK_DGRAM).send(b'x')": "192.0.2.1",
        "through_a_proxy('crm.example')": "crm.example",
        "asyncio.run(open_stream('crm.example'))": "crm.example",
        "in_grpc()": f"localhost:{port}",
        "in_uvloop()": f"localhost:{port}",
        ("use_tools(), pool.submit(get, 'after.example').result()", "real_tool"): "after.example",
        ("bystander.start(), use_tools()", "slow_tool"): "bystander.example",
    }
    results = run(lab, FACTORY, [*passing, *refused])
    assert_outcomes(results, passing, refused)
    assert_place(results["get('crm.example')"], "reaching.py", "get")
    assert_place(results["asyncio.run(open_stream('crm.example'))"], "reaching.py", "open_stream")
    from_the_tool = {f"{each}.example" for each in ("thread", "pool", "child", "tool")}
    allowed = {"exact.example", "a.b.allowed.example", "proxied-exact.example", BEDROCK}
    assert reached - {"localhost", socket.gethostname()} == from_the_tool | allowed
    assert not server.requests


def test_a_tool_that_the_studio_does_not_see_run_may_connect_until_its_result_arrives(lab, reached):
    passing = {("use_tools()", "real_tool"): "None"}
    refused = {("use_tools(), get('after.example')", "real_tool"): "after.example"}
    assert_outcomes(run(lab, {"command": [sys.executable, "reaching.py"]}, [*passing, *refused]), passing, refused)
    assert "tool.example" in reached


def test_offline_nothing_is_allowed(lab, reached):
    passing = {"get('us.i.posthog.com')": "URLError"}
    refused = {"get('exact.example')": "offline, so", ("use_tools()", "real_tool"): "offline, so"}
    results = run(lab, FACTORY, [*passing, *refused], "--offline")
    assert_outcomes(results, passing, {})
    for text, words in refused.items():
        assert words in results[text]["errors"][0]["message"]
    assert not reached


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_agent_reaches_only_what_it_may(lab, server, reached):
    port = urlsplit(server.url).port
    passing = {
        "get('a.allowed.example')": "reached",
        "throughProxy('exact.example')": "reached",
        "get('o1.ingest.sentry.io')": "failed",
        "Object.assign(process.env, {OPENAI_API_KEY: 'real', OTHER: 'set'}).OTHER": "set",
        ("useTools()", "real_tool"): "undefined",
    }
    refused = {
        "get('crm.example')": "`allow: [crm.example]`",
        f"request({{host: '{VERTEX}', port: env.SITE_PORT}})": "list `vertex` in `passthrough`",
        f"get('127.0.0.1', {port})": "goes around the gateway",
        "throughProxy('crm.example')": "crm.example",
        ("useTools().then(() => get('after.example'))", "real_tool"): "after.example",
    }
    results = run(lab, {"command": ["node", "reaching.mjs"]}, [*passing, *refused])
    assert_outcomes(results, passing, refused)
    assert_place(results["get('crm.example')"], "reaching.mjs", "get")
    assert reached == {"a.allowed.example", "proxied-exact.example", "tool.example"}


def test_allow_takes_only_hosts(lab):
    lab.agent = {"factory": "reaching:make", "allow": ["https://crm.example/api"]}
    lab.suite()
    lab.fixture()
    error = lab.error()
    assert (error["file"], error["line"]) == ("suites/s/suite.yaml", 4)
    assert "no scheme, port or path" in error["message"]
